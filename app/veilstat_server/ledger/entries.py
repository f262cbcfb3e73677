"""The history: only ever appended to."""

from dataclasses import dataclass

from sqlalchemy import Connection, insert

from veilstat.privacy.accounting import Cost
from veilstat_server.db.schema import now
from veilstat_server.ledger.db import entries

_APPEND = insert(entries)


@dataclass(frozen=True)
class Actor:
    """Who acts, and on which dataset."""

    client: str
    dataset: str
    dataset_id: str


def append(
    connection: Connection,
    actor: Actor,
    kind: str,
    summary: str,
    cost: Cost,
    release_id: str | None = None,
) -> None:
    entry = {"at": now(), "kind": kind, "summary": summary, "release_id": release_id}
    connection.execute(_APPEND, entry | vars(actor) | vars(cost))

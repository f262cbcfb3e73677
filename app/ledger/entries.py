"""The history: only ever appended to."""

from dataclasses import dataclass

from sqlalchemy import Connection, insert

from app.db.schema import now
from app.ledger.tables import entries
from app.privacy.accounting import Cost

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

"""A restored ledger may lack later charges, so it takes no new ones until they are made good.

The hold is on every name but those that have been settled. A name that the ledger has never seen
is held too: it may have been created, and charged, after the backup.
"""

from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, exists, insert, select

from veilstat.core.errors import Conflict
from veilstat_server.ledger.db import hold, settled

_HOLDS = select(hold).where(~exists().where(settled.c.dataset == bindparam("dataset")))


class OnHold(Conflict):
    code, title = "on_hold", "Noisy releases are on hold after a restore"


def is_held(connection: Connection, dataset: str) -> bool:
    return connection.execute(_HOLDS, {"dataset": dataset}).first() is not None


def refuse_if_held(connection: Connection, dataset: str) -> None:
    if is_held(connection, dataset):
        raise OnHold(
            "The service was restored from a backup, and makes no new releases until the admin "
            "has brought the ledger up to date (`veilstat hold show`). Nothing was charged."
        )


def held_since(connection: Connection) -> datetime | None:
    since: datetime | None = connection.scalar(select(hold.c.since))
    return since


def settled_names(connection: Connection) -> set[str]:
    return set(connection.scalars(select(settled.c.dataset)))


def place(connection: Connection, since: datetime) -> None:
    """Holds every name, those settled under an earlier hold included."""
    earliest = min(since, held_since(connection) or since)
    lift(connection)
    connection.execute(insert(hold).values(since=earliest))


def settle(connection: Connection, dataset: str) -> None:
    if is_held(connection, dataset):
        connection.execute(insert(settled).values(dataset=dataset))


def lift(connection: Connection) -> None:
    connection.execute(delete(hold))
    connection.execute(delete(settled))

"""Who owns each dataset's name. A name outlives its dataset, as its ledger does."""

from sqlalchemy import Connection, delete, insert, select

from veilstat_server.ledger.db import owners, terms


def name_owners(connection: Connection) -> dict[str, str | None]:
    """The owner's id for each name that was ever used. It is None where it is not known."""
    with_ledger = dict.fromkeys(connection.scalars(select(terms.c.dataset)))
    return with_ledger | {row.dataset: row.owner_id for row in connection.execute(select(owners))}


def set_owner(connection: Connection, dataset: str, owner_id: str | None) -> None:
    connection.execute(delete(owners).filter_by(dataset=dataset))
    connection.execute(insert(owners).values(dataset=dataset, owner_id=owner_id))

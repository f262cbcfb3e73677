"""The append-only record of acts on data and permissions."""

from sqlalchemy import Column, Connection, Index, String, Table, insert

from veilstat_server.db.schema import Instant, Serial, metadata, now

access_events = Table(
    "access_events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("actor", String, nullable=False),
    Column("action", String, nullable=False),
    Column("dataset", String),
    Column("detail", String, nullable=False),
    Index(None, "dataset", "id"),
)


def record(
    connection: Connection, *, actor: str, action: str, dataset: str | None = None, detail: str = ""
) -> None:
    """Joins the act's own transaction. Auditors read `detail`: no values, row counts or keys."""
    connection.execute(
        insert(access_events).values(
            at=now(), actor=actor, action=action, dataset=dataset, detail=detail
        )
    )

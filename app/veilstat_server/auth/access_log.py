"""The append-only record of acts on data and permissions."""

from enum import StrEnum, auto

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
    Column("subject", String),  # the client or collection that an `AccessChange` is about
    Index(None, "dataset", "id"),
)


class AccessChange(StrEnum):
    """The acts that a restore reads back from the log, so that it does not undo them."""

    ROTATE_KEY = auto()
    REVOKE_KEY = auto()
    ENABLE_CLIENT = auto()
    SET_ROLE = auto()
    SET_POLICY = auto()
    SET_BUDGET = auto()
    WITHDRAW_BUDGET = auto()
    HAND_ON_NAME = auto()
    CHANGE_COLLECTION = auto()
    ROTATE_REPORT_KEY = auto()
    ROTATE_TICKET_KEY = auto()


def record(
    connection: Connection,
    *,
    actor: str,
    action: str,
    dataset: str | None = None,
    subject: str | None = None,
    detail: str = "",
) -> None:
    """Joins the act's own transaction. Auditors read `detail`: no values, row counts or keys."""
    connection.execute(
        insert(access_events).values(
            at=now(), actor=actor, action=action, dataset=dataset, subject=subject, detail=detail
        )
    )

"""Digests of idempotency keys, kept for a day or more so that a retry counts once.

There is a row for each request, so the statements go straight to the driver: binding their
values through SQLAlchemy costs more than the database's own work.
"""

import math
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, delete

from veilstat_server.db.database import Database
from veilstat_server.features.ldp.db import report_receipts


def find(
    connection: Connection, digests: Iterable[bytes | None], now: float
) -> dict[bytes | None, int]:
    """How many reports were accepted under each of these that is still in force."""
    if not (wanted := tuple(filter(None, digests))):
        return {}
    sql = "SELECT digest, accepted, expires FROM report_receipts WHERE digest IN "
    rows = connection.exec_driver_sql(sql + _marks(connection, len(wanted)), wanted)
    return {digest: accepted for digest, accepted, expires in rows if expires > now}


def keep(connection: Connection, accepted: Mapping[bytes, tuple[int, float]]) -> None:
    """Takes each digest's reports and time of expiry. Replaces any that have expired."""
    if not accepted:
        return
    rows = ",".join([_marks(connection, 3)] * len(accepted))
    connection.exec_driver_sql(
        f"INSERT INTO report_receipts (digest, accepted, expires) VALUES {rows} "  # noqa: S608
        "ON CONFLICT (digest) "
        "DO UPDATE SET accepted = excluded.accepted, expires = excluded.expires",
        tuple(
            cell
            for digest, (reports, expires) in accepted.items()
            for cell in (digest, reports, math.ceil(expires / 60) * 60)
        ),
    )


def forget_expired(database: Database, now: float) -> None:
    with database.write() as connection:
        connection.execute(delete(report_receipts).where(report_receipts.c.expires <= now))


def _marks(connection: Connection, count: int) -> str:
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    return f"({','.join([mark] * count)})"

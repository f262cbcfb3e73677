"""Ties a database to its data directory.

With the wrong database, spent budgets would be whole again. With the wrong directory, a replica
would charge for rows that it cannot read. Both therefore hold one id, which a start compares.
"""

from pathlib import Path

from sqlalchemy import Boolean, Column, Connection, String, Table, select, update

from veilstat.core.disk import sync
from veilstat.core.errors import Conflict
from veilstat_server.db.schema import metadata
from veilstat_server.settings import Settings

installation = Table(
    "installation",
    metadata,
    Column("id", String, primary_key=True),
    Column("lineage", String, nullable=False),  # unlike the id, kept by a move or a restore
    Column("paired", Boolean, nullable=False),
)


def pair(connection: Connection, settings: Settings) -> None:
    """Pairs a new database with a new directory, and otherwise checks them. Needs a write."""
    own = connection.execute(select(installation)).one()
    if not own.paired and not id_file(settings).exists():
        mark_directory(settings, own.id)
    check_pairing(connection, settings)
    if not own.paired:
        mark_database(connection, own.id)


def check_pairing(connection: Connection, settings: Settings) -> None:
    if not id_file(settings).exists():
        raise Conflict(
            f"The database belongs to another data directory than {settings.data_dir}. "
            "Give every replica and worker the same one."
        )
    if id_file(settings).read_text().strip() != connection.scalar(select(installation.c.id)):
        raise Conflict(
            f"The data directory {settings.data_dir} belongs to another database. Check "
            "VEILSTAT_DATABASE_URL. To go from SQLite to PostgreSQL, run `veilstat move-state`."
        )


def lineage(connection: Connection) -> str:
    return str(connection.scalar(select(installation.c.lineage)))


def mark_database(connection: Connection, installation_id: str) -> None:
    connection.execute(update(installation).values(id=installation_id, paired=True))


def mark_directory(settings: Settings, installation_id: str) -> None:
    draft = id_file(settings).with_suffix(".new")
    draft.write_text(f"{installation_id}\n")
    sync(draft)
    draft.replace(id_file(settings))
    sync(settings.data_dir)


def id_file(settings: Settings) -> Path:
    return settings.data_dir / "installation"

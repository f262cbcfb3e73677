"""Moves a stopped service's state from SQLite to PostgreSQL."""

from contextlib import closing
from pathlib import Path

from veilstat.core.errors import Conflict
from veilstat_server.auth.access_log import record
from veilstat_server.backup.copying import copy_state, prepare_target
from veilstat_server.backup.recovery import OPERATOR, alone
from veilstat_server.db.database import Database, embedded_file
from veilstat_server.db.migrate import migrate
from veilstat_server.db.pairing import mark_database, mark_directory, pair
from veilstat_server.db.schema import new_id
from veilstat_server.settings import Settings


def move_state(settings: Settings) -> Path:
    """Returns where the old file now is. It can serve no more: two ledgers would spend twice."""
    file = embedded_file(settings)
    if not file.exists():
        raise Conflict(f"There is no SQLite state in {settings.data_dir}. Check --data-dir.")
    with alone(settings), closing(Database.open(settings)) as target:
        if target.is_sqlite:
            raise Conflict("Set VEILSTAT_DATABASE_URL to the PostgreSQL database to move to.")
        prepare_target(target)
        installation_id = new_id()
        with closing(Database.in_file(file)) as source:
            migrate(source)
            with source.write() as old:
                pair(old, settings)
            with source.snapshot() as old, target.write() as new:
                copy_state(old, new)
                mark_database(new, installation_id)
                record(new, actor=OPERATOR, action="move_state")
        # Up to this one rename only the old database can start, and after it only the new.
        mark_directory(settings, installation_id)
        return file.rename(settings.moved_state_file)

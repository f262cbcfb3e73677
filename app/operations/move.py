"""Moves a stopped service's state from SQLite to PostgreSQL."""

import fcntl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from app.access_log.events import record
from app.db.database import Database, embedded_file
from app.db.migrate import migrate
from app.db.pairing import mark_database, mark_directory, pair
from app.db.schema import new_id
from app.errors import Conflict
from app.operations.copying import copy_state
from app.operations.recovery import OPERATOR
from app.settings import Settings
from app.startup import require_durability


def move_state(settings: Settings) -> Path:
    """Returns where the old file now is. It can serve no more: two ledgers would spend twice."""
    file = embedded_file(settings)
    if not file.exists():
        raise Conflict(f"There is no SQLite state in {settings.data_dir}. Check --data-dir.")
    with _alone(settings), closing(Database.open(settings)) as target:
        if target.is_sqlite:
            raise Conflict("Set VEILSTAT_DATABASE_URL to the PostgreSQL database to move to.")
        require_durability(target)
        installation_id = new_id()
        with closing(Database.in_file(file)) as source:
            migrate(source)
            with source.write() as old:
                pair(old, settings)
            migrate(target)
            with source.snapshot() as old, target.write() as new:
                copy_state(old, new)
                mark_database(new, installation_id)
                record(new, actor=OPERATOR, action="move_state")
        # Up to this one rename only the old database can start, and after it only the new.
        mark_directory(settings, installation_id)
        return file.rename(file.with_name("state.moved.sqlite"))


@contextmanager
def _alone(settings: Settings) -> Iterator[None]:
    """Every server and worker shares this lock while it lives: see `claim_scratch`."""
    with settings.scratch_dir.resolve().with_suffix(".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict("The service or a worker is running. Stop them all first.") from None
        yield

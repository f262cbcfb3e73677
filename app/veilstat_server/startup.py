"""What must be in place before a process serves requests or runs jobs."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

import structlog

from veilstat.core.errors import Conflict
from veilstat_server.auth.registry import ensure_admin
from veilstat_server.datasets.parts import sweep_parts
from veilstat_server.db.database import Database
from veilstat_server.db.disk_space import keep_reserve
from veilstat_server.db.migrate import migrate
from veilstat_server.db.pairing import pair
from veilstat_server.ledger.holds import held_since
from veilstat_server.releases.stored_answers import sweep_answers
from veilstat_server.scratch import claim_scratch
from veilstat_server.settings import Settings

log = structlog.get_logger()


def keep_files_private(settings: Settings) -> None:
    """Whatever this process writes is for its owner alone, and stays in the data directory."""
    os.umask(0o077)
    for folder in (settings.data_dir, settings.scratch_dir, settings.rows_dir):
        folder.mkdir(parents=True, exist_ok=True)
    settings.data_dir.chmod(0o700)
    settings.joins_lock_file.touch()  # or a backup by another user would come to own it
    claim_scratch(settings.scratch_dir.resolve())
    tempfile.tempdir = str(settings.scratch_dir.resolve())


def prepare(settings: Settings) -> str | None:
    """Migrates the database. Returns the admin's key if one had to be made."""
    keep_files_private(settings)
    with _turn_to_start(settings), closing(Database.open(settings)) as database:
        require_durability(database)
        require_unicode(database)
        migrate(database)
        with database.write() as connection:
            pair(connection, settings)
        sweep_parts(database, settings)
        sweep_answers(database, settings)
        keep_reserve(settings)
        with database.write() as connection:
            if since := held_since(connection):
                log.warning("releases_on_hold", since=since.isoformat())
            return ensure_admin(
                connection, settings.admin_key.get_secret_value() if settings.admin_key else None
            )


def require_durability(database: Database) -> None:
    with database.read() as connection:
        if not database.is_sqlite and connection.exec_driver_sql("SHOW fsync").scalar() != "on":
            raise Conflict("PostgreSQL has fsync off, so a crash could lose charges. Turn it on.")


def require_unicode(database: Database) -> None:
    """An answer that was paid for must be stored, whatever its text."""
    if database.is_sqlite:
        return
    with database.read() as connection:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):  # which keeps any bytes
        raise Conflict(
            f"The database's encoding is {encoding}, which cannot hold all text. Use one made "
            "with `createdb --encoding UTF8 --template template0`."
        )


@contextmanager
def _turn_to_start(settings: Settings) -> Iterator[None]:
    """SQLite fails, and does not wait, when two processes set up a new file at once."""
    with (settings.data_dir / "start.lock").open("w") as lock:
        if settings.database_url is None:
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield

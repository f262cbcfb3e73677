"""What must be in place before a process serves requests or runs jobs."""

import os
import tempfile

from app.clients.registry import ensure_admin
from app.datasets.parts import sweep_parts
from app.db.database import Database
from app.db.migrate import migrate
from app.files.scratch import claim_scratch
from app.settings import Settings


def keep_files_private(settings: Settings) -> None:
    """Whatever this process writes is for its owner alone, and stays in the data directory."""
    os.umask(0o077)
    for folder in (settings.data_dir, settings.scratch_dir, settings.rows_dir):
        folder.mkdir(parents=True, exist_ok=True)
    settings.data_dir.chmod(0o700)
    claim_scratch(settings.scratch_dir.resolve())
    tempfile.tempdir = str(settings.scratch_dir.resolve())


def prepare(settings: Settings) -> str | None:
    """Migrates the database. Returns the admin's key if one had to be made."""
    keep_files_private(settings)
    database = Database.open(settings)
    try:
        migrate(database)
        sweep_parts(database, settings)
        with database.write() as connection:
            return ensure_admin(
                connection, settings.admin_key.get_secret_value() if settings.admin_key else None
            )
    finally:
        database.close()

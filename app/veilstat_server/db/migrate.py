"""Brings the state database up to this version's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from veilstat.core.errors import Conflict
from veilstat_server.db.database import Database


def migrations_dir() -> Path:
    """A wheel carries the migrations inside the package; a checkout keeps them beside it."""
    package = Path(__file__).parents[1]
    bundled = package / "migrations"
    return bundled if bundled.is_dir() else package.parents[1] / "migrations"


def migrate(database: Database) -> None:
    """All or nothing, and under the writer's lock, so processes may start together."""
    config = Config()
    config.set_main_option("script_location", str(migrations_dir()).replace("%", "%%"))
    with database.write() as connection:
        if _revision(connection) not in (None, *_known_revisions()):
            raise Conflict("This state was written by a later version of Veilstat. Use that one.")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def require_current_schema(connection: Connection) -> None:
    """For commands that run beside a service, and so must not migrate under it."""
    revision = _revision(connection)
    if revision is None:
        raise Conflict("The database holds no state. Check VEILSTAT_DATABASE_URL.")
    if revision != _known_revisions()[0]:
        raise Conflict("This state was written by another version of Veilstat. Use that one.")


def _revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def _known_revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory(migrations_dir()).walk_revisions()]

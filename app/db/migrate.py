"""Brings the state database up to this version's schema."""

from pathlib import Path

from alembic import command
from alembic.config import Config

from app.db.database import Database


def migrations_dir() -> Path:
    """A wheel carries the migrations inside the package; a checkout keeps them beside it."""
    package = Path(__file__).parents[1]
    bundled = package / "migrations"
    return bundled if bundled.is_dir() else package.parent / "migrations"


def migrate(database: Database) -> None:
    """All or nothing, and under the writer's lock, so processes may start together."""
    config = Config()
    config.set_main_option("script_location", str(migrations_dir()).replace("%", "%%"))
    with database.write() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")

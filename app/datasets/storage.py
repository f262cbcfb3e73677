"""Where a version's rows are kept: in read-only files, one for each upload, or on Spark."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from app.datasets.catalog import Version
from app.db.schema import new_id
from app.durability import sync
from app.engines.duck import DuckSession, engine_for
from app.engines.exact import read_columns
from app.engines.session import Session
from app.engines.spark.locations import Location
from app.policy.columns import find_column
from app.settings import Settings

if TYPE_CHECKING:
    from app.engines.spark.tables import RegisteredTable


def part_path(settings: Settings, part: str) -> Path:
    return settings.rows_dir / f"{part}.duckdb"


def new_part_id(successor_of: str | None = None) -> str:
    """A part that replaces another shares the start of its id."""
    return f"{_lineage(successor_of)}_{new_id()}" if successor_of else new_id()


def adopt_part(settings: Settings, file: Path, part: str | None = None) -> str:
    """Makes a finished file durable in its place, before any record names it. Returns its id."""
    part = part or new_part_id()
    sync(file)
    file.rename(part_path(settings, part))
    sync(settings.rows_dir)
    return part


@contextmanager
def open_rows(settings: Settings, version: Version) -> Iterator[Session]:
    """On whichever engine holds them. Opening reads no row."""
    if version.location is None:
        with open_version(settings, version) as session:
            yield session
    else:
        with open_registered(settings, version.location) as table:
            yield table.session(version.columns)


def open_registered(
    settings: Settings, location: Location
) -> AbstractContextManager["RegisteredTable"]:
    """The one way to a table on Spark, which holds it to the locations that are allowed now."""
    location.check(settings)
    from app.engines.spark.tables import registered_table  # an extra, and slow to load

    return registered_table(settings, location)


def open_version(settings: Settings, version: Version) -> AbstractContextManager[DuckSession]:
    """For work that only the embedded engine does."""
    version.require_uploaded("Upload an extract of it.")
    return engine_for(settings).session([_current_path(settings, part) for part in version.parts])


def _current_path(settings: Settings, part: str) -> Path:
    """An erasure may come between a query's charge and its reading. The query must not fail."""
    path = part_path(settings, part)
    if path.exists():
        return path
    return next(settings.rows_dir.glob(f"{_lineage(part)}_*{path.suffix}"), path)


def _lineage(part: str) -> str:
    return part.partition("_")[0]


def load_rows(settings: Settings, version: Version, names: Sequence[str] | None = None) -> pa.Table:
    """The exact rows in the table's order, for the owner's jobs. All columns by default."""
    wanted = version.columns
    if names is not None:
        wanted = tuple(find_column(version.columns, name) for name in dict.fromkeys(names))
    with open_version(settings, version) as session:
        return read_columns(session, version.columns, wanted)

"""Where a version's rows are kept: read-only files, one for each upload."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa

from app.datasets.catalog import Version
from app.db.schema import new_id
from app.durability import sync
from app.engines.duck import DuckSession, engine_for
from app.engines.exact import read_columns
from app.engines.session import Session
from app.policy.columns import find_column
from app.settings import Settings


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


def open_rows(settings: Settings, version: Version) -> AbstractContextManager[Session]:
    """On whichever engine holds them."""
    if version.location is None:
        return open_version(settings, version)
    version.location.check(settings)
    from app.engines.spark.tables import open_table  # the client is an extra, and slow to load

    return open_table(settings, version.location, version.columns)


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

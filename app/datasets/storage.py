"""Where a version's rows are kept: read-only files, one for each upload."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa

from app.datasets.catalog import Version
from app.db.schema import new_id
from app.engines.duck import Session, engine_for
from app.engines.exact import read_columns
from app.policy.columns import find_column
from app.settings import Settings


def part_path(settings: Settings, part: str) -> Path:
    return settings.rows_dir / f"{part}.duckdb"


def adopt_part(settings: Settings, file: Path) -> str:
    """Makes a finished file durable in its place, before any record names it. Returns its id."""
    part = new_id()
    _sync(file)
    file.rename(part_path(settings, part))
    _sync(settings.rows_dir)
    return part


def open_version(settings: Settings, version: Version) -> AbstractContextManager[Session]:
    return engine_for(settings).session([part_path(settings, part) for part in version.parts])


def load_rows(settings: Settings, version: Version, names: Sequence[str] | None = None) -> pa.Table:
    """The exact rows in the table's order, for the owner's jobs. All columns by default."""
    wanted = version.columns
    if names is not None:
        wanted = tuple(find_column(version.columns, name) for name in dict.fromkeys(names))
    with open_version(settings, version) as session:
        return read_columns(session, version.columns, wanted)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

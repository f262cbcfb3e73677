"""Where a version's rows are kept: in read-only files, one for each upload, or on Spark."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from veilstat.core.disk import sync
from veilstat.engines.abilities import Ability
from veilstat.engines.duck import DuckSession, engine_for
from veilstat.engines.session import Session
from veilstat.engines.spark.locations import Location
from veilstat.engines.tables import StoredTable
from veilstat_server.datasets.catalog import Version, version_by_id
from veilstat_server.datasets.descriptions import known_columns
from veilstat_server.db.schema import new_id
from veilstat_server.jobs.db import job_sources
from veilstat_server.settings import Settings

if TYPE_CHECKING:
    from veilstat.engines.spark.tables import RegisteredTable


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
    from veilstat.engines.spark.tables import registered_table

    return registered_table(settings, location)


def open_version(settings: Settings, version: Version) -> AbstractContextManager[DuckSession]:
    """For work that only the embedded engine does."""
    version.engine.require(Ability.READ_ROWS, "Upload an extract of it.")
    return engine_for(settings).session([_current_path(settings, part) for part in version.parts])


def _current_path(settings: Settings, part: str) -> Path:
    """An erasure may come between a query's charge and its reading. The query must not fail."""
    path = part_path(settings, part)
    if path.exists():
        return path
    return next(settings.rows_dir.glob(f"{_lineage(part)}_*{path.suffix}"), path)


def _lineage(part: str) -> str:
    return part.partition("_")[0]


def stored_table(settings: Settings, name: str, version: Version) -> StoredTable:
    opener = partial(open_rows, settings, version)
    return StoredTable(name, version.number, version.columns, version.engine, opener)


def pinned_tables(
    connection: Connection, settings: Settings, job_id: str
) -> dict[str, StoredTable]:
    """The versions that a job named when it was queued, by id."""
    return {
        row.version_id: replace(
            stored_table(settings, row.dataset_name, version_by_id(connection, row.version_id)),
            known=known_columns(connection, row.version_id),
        )
        for row in connection.execute(select(job_sources).filter_by(job_id=job_id)).all()
    }

"""Where a version's rows are kept: in read-only files, which versions share, or on Spark."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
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
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id
from veilstat_server.jobs.db import job_sources
from veilstat_server.settings import Settings

if TYPE_CHECKING:
    from veilstat.engines.spark.tables import RegisteredTable


def part_path(settings: Settings, part: str) -> Path:
    return settings.rows_dir / f"{part}.duckdb"


def adopt_part(settings: Settings, file: Path, part: str | None = None) -> str:
    """Makes a finished file durable in its place, before any record names it. Returns its id."""
    part = part or new_id()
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


@contextmanager
def open_version(settings: Settings, version: Version) -> Iterator[DuckSession]:
    """For work that only the embedded engine does.

    An erasure or a join may replace files between a query's charge and its reading. The query
    must not fail, so the version is then looked up again.
    """
    version.engine.require(Ability.READ_ROWS, "Upload an extract of it.")
    with ExitStack() as opened:
        while True:
            files = [part_path(settings, part) for part in version.parts]
            try:
                opening = engine_for(settings).session(files, version.last_part_rows)
                session = opened.enter_context(opening)
                break
            except FileNotFoundError:
                with closing(Database.open(settings)) as database, database.read() as connection:
                    stale, version = version, version_by_id(connection, version.id)
                if version.parts == stale.parts:
                    raise
        yield session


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

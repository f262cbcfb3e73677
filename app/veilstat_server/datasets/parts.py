"""Keeps the files in step with the versions that name them, even across a crash.

A file is marked before a transaction adds or drops it, and unmarked once its fate is settled.
Only marked files are ever swept, so a service that is started on the wrong database loses nothing.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, select, update

from veilstat.core.errors import Unavailable
from veilstat_server.datasets.catalog import Version
from veilstat_server.datasets.db import versions
from veilstat_server.datasets.storage import adopt_part, part_path
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id
from veilstat_server.settings import Settings

_MARK = ".unsettled"


@dataclass
class PartChanges:
    settings: Settings
    added: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)

    has_deleted_rows: bool = False

    def add(self, file: Path) -> str:
        part = new_id()
        _mark(self.settings, part).touch()
        self.added.append(part)
        return adopt_part(self.settings, file, part)

    def drop(self, parts: Iterable[str], *, are_joined: bool = False) -> None:
        """Parts that no version will name once the transaction has committed."""
        for part in parts:
            _mark(self.settings, part).touch()
            self.dropped.append(part)
            self.has_deleted_rows |= not are_joined


@contextmanager
def changing_parts(
    database: Database, settings: Settings
) -> Iterator[tuple[Connection, PartChanges]]:
    """A write transaction whose files come and go with it."""
    changes = PartChanges(settings)
    try:
        with database.write() as connection:
            yield connection, changes
    except BaseException:
        if changes.added or changes.dropped:
            with suppress(Unavailable):  # whether it committed is then for the next start to find
                sweep_parts(database, settings)
        raise
    for part in changes.dropped:
        part_path(settings, part).unlink(missing_ok=True)
    for part in (*changes.added, *changes.dropped):
        _mark(settings, part).unlink(missing_ok=True)
    if changes.has_deleted_rows:
        database.scrub()


def relist(connection: Connection, version: Version) -> None:
    """Records where a version's rows are now, and how many are left."""
    connection.execute(
        update(versions)
        .filter_by(id=version.id)
        .values(parts=version.parts, last_part_rows=version.last_part_rows, rows=version.rows)
    )


def sweep_parts(database: Database, settings: Settings) -> None:
    """Settle what was interrupted. The write lock keeps out other processes' changes."""
    with database.write() as connection:
        marks = list(settings.rows_dir.glob(f"*{_MARK}"))
        lists = connection.scalars(select(versions.c.parts)) if marks else ()
        named = {part for parts in lists for part in parts}
        for mark in marks:
            if mark.stem not in named:
                part_path(settings, mark.stem).unlink(missing_ok=True)
            mark.unlink(missing_ok=True)


def stray_files(connection: Connection, settings: Settings) -> list[Path]:
    """Files of rows that no version names, as after the database alone was set back in time.

    Call it in a write transaction. They may be somebody's only copy, so nothing removes them.
    """
    named = {part for parts in connection.scalars(select(versions.c.parts)) for part in parts}
    unnamed = [file for file in settings.rows_dir.glob("*.duckdb") if file.stem not in named]
    # A dropped file goes before its mark does, so the mark is looked for first.
    return sorted(f for f in unnamed if not _mark(settings, f.stem).exists() and f.exists())


def _mark(settings: Settings, part: str) -> Path:
    return part_path(settings, part).with_suffix(_MARK)

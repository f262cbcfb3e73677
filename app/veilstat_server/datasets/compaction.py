"""Joins the small files that many appends leave, so that they take little room and time.

Earlier versions move to the joined file too, and read only as far into it as their own rows go.
"""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from veilstat.core.disk import sync
from veilstat.engines.session import MAX_ROWS
from veilstat.ingest.stored import copy_outside, join, workspace
from veilstat_server.datasets.catalog import Dataset, Version, versions_with
from veilstat_server.datasets.parts import PartChanges, relist
from veilstat_server.datasets.storage import part_path
from veilstat_server.settings import Settings

_FEWEST_PARTS = 8
_MOST_BYTES = 2**25  # which bounds what an append can cost, whatever the table's size


@dataclass(frozen=True)
class Joined:
    parts: tuple[str, ...]
    rows: Sequence[int]
    """Of each part."""
    file: Path

    def put_in_place(
        self, connection: Connection, dataset: Dataset, changes: PartChanges
    ) -> Version:
        """Does nothing if the latest version's files have changed meanwhile. Returns that one."""
        if not set(self.parts) <= set(dataset.latest.parts):
            return dataset.latest
        part, latest, unused = changes.add(self.file), dataset.latest, set(self.parts)
        for version in versions_with(connection, dataset, self.parts):
            moved = self._moved(version, part)
            if moved != version:
                relist(connection, moved)
            unused -= set(moved.parts)
            latest = moved if version.id == latest.id else latest
        changes.drop(unused, are_joined=True)
        return latest

    def _moved(self, version: Version, part: str) -> Version:
        """A version keeps its files if they hold an append that was taken back."""
        if self.parts[0] not in version.parts:
            return version
        start = version.parts.index(self.parts[0])
        end = start + len(self.parts)
        run, after = version.parts[start:end], version.parts[end:]
        if run != self.parts[: len(run)]:
            return version
        moved = replace(version, parts=(*version.parts[:start], part, *after))
        if after:
            return moved
        *whole, last = self.rows[: len(run)]
        rows = sum(whole) + (last if version.last_part_rows is None else version.last_part_rows)
        return replace(moved, last_part_rows=rows if rows < sum(self.rows) else None)


def join_latest(parts: Sequence[str], folder: Path, settings: Settings) -> Joined | None:
    paths = [part_path(settings, part) for part in parts]
    try:
        count = parts_to_join([path.stat().st_size for path in paths])
        if not count or _is_paused(settings):
            return None
        file = folder / "joined.duckdb"
        rows = join(paths[-count:], file, settings)
    except FileNotFoundError:
        return None  # one has just been replaced; the next append will try again
    sync(file)
    return Joined(tuple(parts[-count:]), rows, file)


def trim_parts(connection: Connection, changes: PartChanges, kept: Sequence[Version]) -> None:
    """Cuts off the ends of joined files that none of a dataset's versions reads any longer."""
    whole = {part for one in kept for part in one.parts[:-1]}
    whole |= {part for one in kept if one.last_part_rows is None for part in one.parts}
    for part in {part for one in kept for part in one.parts} - whole:
        readers = [one for one in kept if part in one.parts]
        rows = max(one.last_part_rows or 0 for one in readers)
        with workspace(changes.settings) as folder:
            source, copy = part_path(changes.settings, part), folder / "trimmed.duckdb"
            copy_outside(source, copy, rows, MAX_ROWS, changes.settings)
            trimmed = changes.add(copy)
        changes.drop([part])
        for one in readers:
            own = None if one.last_part_rows == rows else one.last_part_rows
            relist(connection, replace(one, parts=(*one.parts[:-1], trimmed), last_part_rows=own))


@contextmanager
def joins_paused(settings: Settings) -> Iterator[None]:
    """In every process, so that a backup finds the files that its snapshot names."""
    with settings.joins_lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


def _is_paused(settings: Settings) -> bool:
    with settings.joins_lock_file.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def parts_to_join(sizes: Sequence[int]) -> int:
    """How many of the last files to join.

    A file waits until those after it outweigh it. A row is then copied a logarithmic number of
    times, and a version has a logarithmic number of small files.
    """
    total = best = 0
    for count, size in enumerate(reversed(sizes), start=1):
        if total + size > _MOST_BYTES:
            break
        if count >= _FEWEST_PARTS and max(sizes[-count:]) <= (total + size) / 2:
            best = count
        total += size
    return best

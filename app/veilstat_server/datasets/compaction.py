"""Joins the small files that many appends leave, so that a query need not open them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from veilstat.core.disk import sync
from veilstat.ingest.stored import join
from veilstat_server.datasets.parts import PartChanges
from veilstat_server.datasets.storage import part_path
from veilstat_server.settings import Settings

_FEWEST_PARTS = 8
_MOST_BYTES = 2**25  # which bounds what an append can cost, whatever the table's size


@dataclass(frozen=True)
class Joined:
    parts: tuple[str, ...]
    file: Path

    def replace_in(self, parts: tuple[str, ...], changes: PartChanges) -> tuple[str, ...]:
        """`parts` with the joined file in place of its sources, unless those have changed."""
        for start in range(len(parts)):
            end = start + len(self.parts)
            if parts[start:end] == self.parts:
                return (*parts[:start], changes.add(self.file), *parts[end:])
        return parts


def join_latest(parts: Sequence[str], folder: Path, settings: Settings) -> Joined | None:
    """Earlier versions keep their own files, so the join serves the versions to come."""
    paths = [part_path(settings, part) for part in parts]
    try:
        count = parts_to_join([path.stat().st_size for path in paths])
        if not count:
            return None
        file = folder / "joined.duckdb"
        join(paths[-count:], file, settings)
    except FileNotFoundError:
        return None  # an erasure has just replaced one; the next append will try again
    sync(file)
    return Joined(tuple(parts[-count:]), file)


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

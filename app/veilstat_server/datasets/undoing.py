"""Takes an append back, as a new version. Earlier versions keep its rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from veilstat.core.disk import sync
from veilstat.core.errors import Conflict
from veilstat.engines.abilities import Ability
from veilstat.ingest.stored import copy_outside, rows_in, workspace
from veilstat_server.auth.access import Caller
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Version, all_versions, find_version, owned_dataset
from veilstat_server.datasets.creation import insert_version
from veilstat_server.datasets.descriptions import keep_labels
from veilstat_server.datasets.parts import changing_parts
from veilstat_server.datasets.schemas import UndoneAppend
from veilstat_server.datasets.storage import part_path
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id
from veilstat_server.settings import Settings

_CHANGED = "The dataset changed in the meantime, and nothing was taken back. Ask again."


def undo_append(
    database: Database, settings: Settings, caller: Caller, name: str, number: int
) -> UndoneAppend:
    with database.snapshot() as connection:
        before = owned_dataset(connection, caller, name)
        before.latest.engine.require(Ability.CHANGE_ROWS, "Delete the rows there.")
        append = find_version(connection, before, number)
        rows = _rows_added_by(append, all_versions(connection, before))
    with workspace(settings) as folder:
        try:
            remaining = list(_parts_without(before.latest, rows, folder, settings))
        except FileNotFoundError:
            raise Conflict(_CHANGED) from None
        with changing_parts(database, settings) as (connection, parts):
            dataset = owned_dataset(connection, caller, name)
            if (latest := dataset.latest) != before.latest:
                raise Conflict(_CHANGED)
            version = replace(
                latest,
                id=new_id(),
                number=dataset.next_version,
                parts=tuple(parts.add(one) if isinstance(one, Path) else one for one in remaining),
                rows=latest.rows - len(rows),
                previous=latest.number,
                undoes=number,
            )
            insert_version(connection, dataset.id, version)
            keep_labels(connection, version.id, {}, latest.id)
            detail = f"version {version.number}, without the rows of version {number}"
            record(connection, actor=caller.name, action="undo_append", dataset=name, detail=detail)
    return UndoneAppend.of(name, version, rows_removed=len(rows))


def _rows_added_by(append: Version, found: Sequence[Version]) -> range:
    """Where they are in the latest version.

    An append's rows begin where the version before it ends, and move up when an earlier append is
    taken back. An erasure keeps this true, since it changes every version.
    """
    if append.previous is None or append.undoes is not None:
        raise Conflict(
            f"Version {append.number} is not an append, so it cannot be taken back. To change all "
            "rows, send a file in the mode `replace`."
        )
    by_number = {version.number: version for version in found}
    start = _previous(append, by_number).rows
    added, later = append.rows - start, found[-1]
    while later.number > append.number:
        if later.previous is None:
            raise Conflict(
                f"Version {later.number} replaced all rows, so those of version {append.number} "
                "are gone already."
            )
        if later.undoes == append.number:
            raise Conflict(f"Version {later.number} has taken that append back already.")
        earlier = _previous(later, by_number)
        if later.undoes is not None and later.undoes < append.number:
            start -= earlier.rows - later.rows
        later = earlier
    return range(start, start + added)


def _previous(version: Version, by_number: Mapping[int, Version]) -> Version:
    if version.previous is None or version.previous not in by_number:
        raise Conflict(
            f"Version {version.previous} has been deleted, and without it the rows of that append "
            "cannot be found. Send the right rows in the mode `replace`."
        )
    return by_number[version.previous]


def _parts_without(
    version: Version, rows: range, folder: Path, settings: Settings
) -> Iterator[str | Path]:
    """The parts that have none of the rows, and copies of those that have others too."""
    offset = 0
    for part in version.parts:
        source = part_path(settings, part)
        size = rows_in(source, settings)
        start, stop = max(rows.start - offset, 0), min(rows.stop - offset, size)
        if start >= stop:
            yield part
        elif stop - start < size or offset == 0:  # a version needs a file, even with no rows
            copy = folder / source.name
            copy_outside(source, copy, start, stop, settings)
            sync(copy)
            yield copy
        offset += size

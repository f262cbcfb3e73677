"""Erases people from every version of a dataset.

Versions keep their ids and numbers, and stored noisy answers stay, so that no analyst can tell
that an erasure took place, or whether it found anybody.
"""

import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
from sqlalchemy import Connection

from veilstat.core.columns import Column, ColumnType, find_column
from veilstat.core.disk import sync
from veilstat.core.errors import Conflict, InvalidRequest, Unavailable
from veilstat.core.values import JsonValue, Value, typed_value
from veilstat.engines.abilities import Ability
from veilstat.engines.groups import ARROW_TYPES
from veilstat.ingest.cells import tidy
from veilstat.ingest.lookalikes import has_lookalike, misreadings
from veilstat.ingest.stored import (
    copy_without,
    row_numbers,
    values_among,
    values_with_digits,
    workspace,
)
from veilstat_server.auth.access import Caller
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Dataset, Version, all_versions, owned_dataset
from veilstat_server.datasets.descriptions import forget_personal_labels
from veilstat_server.datasets.linked_erasure import LinkedCopies, copies_below
from veilstat_server.datasets.parts import (
    PartChanges,
    changing_parts,
    relist,
    stray_files,
    sweep_parts,
)
from veilstat_server.datasets.policies import load_policy
from veilstat_server.datasets.receipts import forget_notes
from veilstat_server.datasets.schemas import Erasure, ErasureRequest
from veilstat_server.datasets.storage import part_path
from veilstat_server.db.database import Database
from veilstat_server.jobs.queue import purge
from veilstat_server.jobs.records import forget_values
from veilstat_server.settings import Settings


@dataclass
class _Copies:
    """Copies, without the units, of the parts that have any of their rows."""

    settings: Settings
    folder: Path
    column: str
    units: Sequence[JsonValue]
    seen: set[str] = field(default_factory=set)
    erased: dict[str, int] = field(default_factory=dict)
    """How many rows each copy lacks."""
    numbers: dict[str, list[int]] = field(default_factory=dict)
    """Which rows those are, for the parts of which some version reads only the start."""
    matched: set[int] = field(default_factory=set)
    """The positions in `units` of the ids that were found."""
    held: dict[str, set[object]] = field(default_factory=dict)
    """Which of the ids that can be misread, and of their misreadings, each part has."""
    _misread: dict[Column, dict[Value, set[Value]]] = field(default_factory=dict)

    def catch_up(self, found: Sequence[Version]) -> None:
        """Before there was a policy, a version may have had other columns, or other types."""
        unlike = _read_otherwise(found, self.column)
        for version in found:
            if version.last_part_rows is not None:
                self.numbers.setdefault(version.parts[-1], [])
        for version in found:
            for position, column in enumerate(version.columns):
                if column.name == self.column:
                    self._search(version, position, unlike)

    def file(self, part: str) -> Path:
        return self.folder / f"{part}.duckdb"

    def keys(self, column: Column) -> pa.Table:
        return pa.table({"k0": pa.array(self._sought(column).values(), ARROW_TYPES[column.type])})

    def unmatched(self) -> list[JsonValue]:
        return [unit for index, unit in enumerate(self.units) if index not in self.matched]

    def refuse_misread(self, found: Sequence[Version]) -> None:
        """Refuses if an id is in one place, and what it may have been misread as is in another.

        Where the two occur together they are different people. An encoding holds for one file,
        and a decimal mark or a date order for a whole version.
        """
        for column in {c for version in found for c in version.columns if c.name == self.column}:
            places = [
                (version, {value for part in parts for value in self.held.get(part, ())})
                for version in found
                for parts in (
                    zip(version.parts) if column.type is ColumnType.TEXT else [version.parts]
                )
            ]
            anywhere = {value for _, held in places for value in held}
            for value, others in self._misreadings(column).items():
                for other in others & anywhere if value in anywhere else ():
                    holders = [(version, held) for version, held in places if other in held]
                    if not any(value in held for _, held in holders):
                        raise Conflict(
                            f"Version {holders[0][0].number} has the id {str(other)!r}, which may "
                            f"be {str(value)!r} as read with other options. Nothing was erased. "
                            "Give both ids, or delete that version, then erase again."
                        )

    def _sought(self, column: Column) -> dict[int, Value]:
        """The ids that fit the column, by their positions in `units`."""
        sought = {}
        for index, unit in enumerate(self.units):
            with suppress(InvalidRequest):
                sought[index] = _as_stored(unit, column)
        return sought

    def _misreadings(self, column: Column) -> dict[Value, set[Value]]:
        """For the ids that have any, apart from those that are to be erased too."""
        if column not in self._misread:
            values = set(self._sought(column).values())
            self._misread[column] = {
                value: others for value in values if (others := misreadings(value) - values)
            }
        return self._misread[column]

    def _search(self, version: Version, position: int, unlike: Sequence[Version]) -> None:
        if not (unseen := [part for part in version.parts if part not in self.seen]):
            return
        column = version.columns[position]
        sought, misread = self._sought(column), self._misreadings(column)
        values, doubtful = list(sought.values()), list(set(misread).union(*misread.values()))
        for part in unseen:
            source = part_path(self.settings, part)
            if doubtful:
                self.held[part] = values_among(source, position, doubtful, self.settings)
            if unlike and self._may_hide_an_id(source, position, column, values):
                raise Conflict(
                    f"Version {(version if version in unlike else unlike[0]).number} read "
                    f"{column.name!r} otherwise than the latest, and the two may write one of "
                    "these ids differently, as with 1.002 and 1002. Nothing was erased. Delete "
                    "that version, then erase again."
                )
            if rows := copy_without(source, self.file(part), position, values, self.settings):
                sync(self.file(part))
                if part in self.numbers:
                    self.numbers[part] = row_numbers(source, position, values, self.settings)
                self.erased[part] = sum(rows.values())
                self.matched |= {index for index, value in sought.items() if value in rows}
            self.seen.add(part)

    def _may_hide_an_id(
        self, source: Path, position: int, column: Column, values: list[Value]
    ) -> bool:
        """Whether a cell that is not among `values` could stand for one of the ids."""
        if column.type is not ColumnType.TEXT and not column.type.is_numeric:
            return True  # a date has too many spellings to compare
        similar = values_with_digits(source, position, self.units, self.settings)
        return has_lookalike(similar.difference(values), self.units)


def _read_otherwise(found: Sequence[Version], name: str) -> list[Version]:
    """The versions in which the column has another type than in the latest."""
    types = [{column.type for column in each.columns if column.name == name} for each in found]
    return [each for each, own in zip(found, types, strict=True) if own and own != types[-1]]


def erase(
    database: Database, settings: Settings, caller: Caller, name: str, request: ErasureRequest
) -> Erasure:
    with database.read() as connection:
        before = owned_dataset(connection, caller, name)
        advice = "Delete the rows there, and have the admin refresh it."
        before.latest.engine.require(Ability.CHANGE_ROWS, advice)
        column = _unit_column(connection, before, request.column)
        found = all_versions(connection, before)
    units = list({json.dumps(unit): unit for unit in request.units}.values())
    sweep_parts(database, settings)  # an erasure that crashed may have left its old files

    with workspace(settings) as folder:
        copies = _Copies(settings, folder, column.name, units)
        with suppress(FileNotFoundError):  # another erasure, or a deletion, came first
            copies.catch_up(found)
        with changing_parts(database, settings) as (connection, parts):
            dataset = owned_dataset(connection, caller, name)
            if dataset.id != before.id:
                raise Conflict("The dataset was made anew during the erasure. Ask again.")
            found = all_versions(connection, dataset)
            _require_no_strays(connection, settings)
            copies.catch_up(found)  # with what has been uploaded meanwhile
            copies.refuse_misread(found)
            unmatched = copies.unmatched()
            for unit in unmatched:
                _as_stored(unit, column)  # an id of the wrong type suggests the wrong column
            _require_column(found, column.name)

            erased = LinkedCopies(dataset, found, [column], copies.keys(column))
            below = list(copies_below(connection, settings, folder, erased))
            rows, jobs_deleted = _put_in_place(
                connection, parts, folder, erased, copies.erased, copies.numbers
            )
            linked = {}
            for table in below:
                counts = {part: len(numbers) for part, numbers in table.numbers.items()}
                lost, jobs = _put_in_place(connection, parts, folder, table, counts, table.numbers)
                linked[table.dataset.name] = lost.get(table.dataset.latest.id, 0)
                jobs_deleted += jobs
                record(
                    connection,
                    actor=caller.name,
                    action="erase",
                    dataset=table.dataset.name,
                    detail=f"with {name}",
                )
            detail = f"ids: {len(copies.matched)} matched, {len(unmatched)} unmatched"
            record(connection, actor=caller.name, action="erase", dataset=name, detail=detail)
    if not database.scrub():
        raise Unavailable(
            f"The rows were erased ({detail}), but a long reader, such as a backup, keeps notes "
            "and results that quote them in the database's log. Ask again when it has ended, and "
            "expect all the ids to be unmatched then."
        )
    return Erasure(
        name=name,
        column=column.name,
        rows_erased=rows.get(dataset.latest.id, 0),
        versions=[version.number for version in found if version.id in rows],
        jobs_deleted=jobs_deleted,
        unmatched=unmatched,
        linked_rows_erased=linked,
    )


def _put_in_place(
    connection: Connection,
    parts: PartChanges,
    folder: Path,
    table: LinkedCopies,
    erased: Mapping[str, int],
    numbers: Mapping[str, Sequence[int]],
) -> tuple[dict[str, int], int]:
    """Swaps a table's parts for copies. Gives the rows lost by version, and the jobs deleted."""
    old = {part for version in table.versions for part in version.parts} & erased.keys()
    new = {part: parts.add(folder / f"{part}.duckdb") for part in old}
    parts.drop(old)
    rows = {}
    for version in table.versions:
        lost = [erased.get(part, 0) for part in version.parts]
        if (last := version.last_part_rows) is not None:
            lost[-1] = bisect_left(numbers.get(version.parts[-1], ()), last)
            last -= lost[-1]
        files = tuple(new.get(part, part) for part in version.parts)
        left = replace(version, parts=files, rows=version.rows - sum(lost), last_part_rows=last)
        if left != version:
            relist(connection, left)
        if sum(lost):
            rows[version.id] = sum(lost)
            for column in table.columns:
                forget_personal_labels(connection, version, column.name)
    dataset_id = table.dataset.id
    jobs_deleted = purge(connection, parts.settings, dataset_id=dataset_id, version_ids=rows)
    forget_notes(connection, dataset_id)
    forget_values(connection, dataset_id)
    return rows, jobs_deleted


def _require_no_strays(connection: Connection, settings: Settings) -> None:
    """Nobody can tell whose rows such a file holds, so it stops every dataset's erasures."""
    if settings.moved_state_file.exists():
        raise Conflict(
            f"No erasure reaches {settings.moved_state_file.name}, which was left by the move to "
            "PostgreSQL. Nothing was erased. Have the operator delete it, then erase again."
        )
    if strays := stray_files(connection, settings):
        raise Conflict(
            f"The data directory has files of rows that the database does not know, such as "
            f"rows/{strays[0].name}, and no erasure reaches them. Nothing was erased. Have the "
            "operator set the directory back as the database was, or remove them."
        )


def _require_column(found: Sequence[Version], name: str) -> None:
    for version in found:
        if all(column.name != name for column in version.columns):
            raise Conflict(
                f"Version {version.number} has no column {name!r} by which to find the rows. "
                "Delete that version, then erase again."
            )


def _unit_column(connection: Connection, dataset: Dataset, name: str | None) -> Column:
    if name is not None:
        return find_column(dataset.latest.columns, name, field="column")
    if dataset.root:
        raise InvalidRequest(
            f"Erase people from {dataset.root!r}, which reaches every table linked to it. To erase "
            "rows of this table by their own key, name it in `column`.",
            field="column",
        )
    unit = load_policy(connection, dataset.policy_id).unit if dataset.policy_id else None
    if unit is None:
        raise InvalidRequest(
            "No policy names a privacy unit. Say in `column` which column identifies people.",
            field="column",
        )
    return unit


def _as_stored(unit: JsonValue, column: Column) -> Value:
    """An id is the same with quotes or without, and is tidied as its cells were."""
    if column.type is ColumnType.TEXT:
        unit = tidy(unit) if isinstance(unit, str) else json.dumps(unit)
    elif isinstance(unit, str) and column.type.is_numeric:
        with suppress(ValueError):
            unit = int(unit) if column.type is ColumnType.INTEGER else float(unit)
    return typed_value(unit, column.type, of=repr(column.name), field="units")

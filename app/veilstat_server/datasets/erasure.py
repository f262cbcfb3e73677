"""Erases people from every version of a dataset.

Versions keep their ids and numbers, and stored noisy answers stay, so that no analyst can tell
that an erasure took place, or whether it found anybody.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, update

from veilstat.core.columns import Column, ColumnType, find_column
from veilstat.core.disk import sync
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.values import JsonValue, Value, typed_value
from veilstat.engines.abilities import Ability
from veilstat.ingest.cells import tidy
from veilstat.ingest.stored import copy_without, workspace
from veilstat_server.auth.access import Caller
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Dataset, Version, all_versions, owned_dataset
from veilstat_server.datasets.db import versions
from veilstat_server.datasets.parts import changing_parts, sweep_parts
from veilstat_server.datasets.policies import load_policy
from veilstat_server.datasets.receipts import forget_notes
from veilstat_server.datasets.schemas import Erasure, ErasureRequest
from veilstat_server.datasets.storage import part_path
from veilstat_server.db.database import Database
from veilstat_server.jobs.queue import purge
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

    def catch_up(self, found: Sequence[Version]) -> None:
        for version in found:
            unseen = [part for part in version.parts if part not in self.seen]
            position, values = self._sought(version) if unseen else (0, [])
            for part in unseen:
                source = part_path(self.settings, part)
                if rows := copy_without(source, self.file(part), position, values, self.settings):
                    sync(self.file(part))
                    self.erased[part] = rows
                self.seen.add(part)

    def file(self, part: str) -> Path:
        return self.folder / f"{part}.duckdb"

    def _sought(self, version: Version) -> tuple[int, list[Value]]:
        """Before there was a policy, a version may have had other columns, or other types."""
        for position, column in enumerate(version.columns):
            if column.name == self.column:
                values = []
                for unit in self.units:
                    with suppress(InvalidRequest):
                        values.append(_as_stored(unit, column))
                return position, values
        raise Conflict(
            f"Version {version.number} has no column {self.column!r} by which to find the rows. "
            "Delete that version, then erase again."
        )


def erase(
    database: Database, settings: Settings, caller: Caller, name: str, request: ErasureRequest
) -> Erasure:
    with database.read() as connection:
        before = owned_dataset(connection, caller, name)
        advice = "Delete the rows there, and have the admin refresh it."
        before.latest.engine.require(Ability.CHANGE_ROWS, advice)
        column = _unit_column(connection, before, request.column)
        found = all_versions(connection, before)
    for unit in request.units:
        _as_stored(unit, column)
    sweep_parts(database, settings)  # an erasure that crashed may have left its old files

    with workspace(settings) as folder:
        copies = _Copies(settings, folder, column.name, request.units)
        with suppress(FileNotFoundError):  # another erasure, or a deletion, came first
            copies.catch_up(found)
        with changing_parts(database, settings) as (connection, parts):
            dataset = owned_dataset(connection, caller, name)
            if dataset.id != before.id:
                raise Conflict("The dataset was made anew during the erasure. Ask again.")
            found = all_versions(connection, dataset)
            copies.catch_up(found)  # with what has been uploaded meanwhile

            touched = [v for v in found if not copies.erased.keys().isdisjoint(v.parts)]
            old = {part for version in touched for part in version.parts} & copies.erased.keys()
            new = {part: parts.add(copies.file(part), successor_of=part) for part in old}
            parts.drop(old)
            rows = {v.id: sum(copies.erased.get(part, 0) for part in v.parts) for v in touched}
            for version in touched:
                connection.execute(
                    update(versions)
                    .where(versions.c.id == version.id)
                    .values(
                        parts=[new.get(part, part) for part in version.parts],
                        rows=version.rows - rows[version.id],
                    )
                )
            jobs_deleted = purge(connection, settings, dataset_id=dataset.id, version_ids=rows)
            forget_notes(connection, dataset.id)
            record(connection, actor=caller.name, action="erase", dataset=name)
    return Erasure(
        name=name,
        column=column.name,
        rows_erased=rows.get(dataset.latest.id, 0),
        versions=[version.number for version in touched],
        jobs_deleted=jobs_deleted,
    )


def _unit_column(connection: Connection, dataset: Dataset, name: str | None) -> Column:
    if name is not None:
        return find_column(dataset.latest.columns, name, field="column")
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

"""Reads a file as a dataset's next version would have it, for an upload and for a preview."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from sqlalchemy import Connection

from veilstat.core.columns import Column
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.engines.abilities import Ability
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import LoadedTable, read_table
from veilstat.privacy.policy import Policy
from veilstat_server.datasets import column_changes
from veilstat_server.datasets.assumptions import KeptReading, check_file, kept_reading
from veilstat_server.datasets.catalog import Dataset, Version, all_versions
from veilstat_server.datasets.descriptions import known_columns
from veilstat_server.datasets.frozen_options import (
    check_frozen,
    for_next_file,
    with_what_was_learnt,
)
from veilstat_server.datasets.links import PinnedTable, linked_columns, tables_above
from veilstat_server.datasets.policies import load_policy
from veilstat_server.settings import Settings

Mode = Literal["append", "replace"]

CHANGED = "The dataset changed during the upload. Send the file again."


@dataclass(frozen=True)
class NextFile:
    dataset: Dataset
    mode: Mode
    stated: ReadOptions
    reset_options: bool
    policy: Policy | None
    earlier: ReadOptions
    """The options that carry over to it."""
    expected: tuple[Column, ...] | None
    """The columns that it must have, with any wider types. None if it may have any."""
    widened_versions: Sequence[Version] = ()
    above: Mapping[str, PinnedTable] = field(default_factory=dict)
    """The tables that its links lead to."""

    @classmethod
    def plan(
        cls,
        connection: Connection,
        dataset: Dataset,
        mode: Mode,
        stated: ReadOptions,
        *,
        reset_options: bool,
    ) -> Self:
        latest, kept = dataset.latest, kept_reading(connection, dataset)
        latest.engine.require(
            Ability.CHANGE_ROWS, "Change it there, and have the admin refresh it."
        )
        policy = load_policy(connection, dataset.policy_id) if dataset.policy_id else None
        if mode == "replace" and policy is None:
            earlier = ReadOptions() if reset_options else kept.stated_options()
            return cls(dataset, mode, stated, reset_options, policy, earlier, None)
        if policy:
            check_frozen(kept, stated)
        expected, widened = column_changes.with_stated_types(latest.columns, stated), []
        if expected != latest.columns:
            description = known_columns(connection, latest.id).stated
            linked = linked_columns(connection, dataset.name, policy) if policy else ()
            column_changes.check_widening(
                latest.columns, expected, policy, kept, description, linked
            )
            found = all_versions(connection, dataset)
            widened = [one for one in found if one.number >= kept.first_checked_version]
        earlier = (kept.with_meanings_alone() if reset_options else kept).options()
        above = tables_above(connection, policy) if policy else {}
        return cls(dataset, mode, stated, reset_options, policy, earlier, expected, widened, above)

    def read(self, settings: Settings, file: Path, target: Path, filename: str) -> LoadedTable:
        """Refuses all that the upload would."""
        latest, options = self.dataset.latest, self._options()
        try:
            loaded = read_table(
                file,
                target,
                filename=filename,
                options=options,
                settings=settings,
                expected=self.expected,
            )
        except InvalidRequest as refusal:
            if notes := self._notes_on_options():
                raise InvalidRequest(f"{refusal} {notes[0]}", field=refusal.field) from None
            raise
        if self.expected is None:
            return _with_notes(loaded, self._notes_on_options())
        if self.mode == "append" and not loaded.rows:
            raise InvalidRequest("The file has no rows to append. Export it again.", field="file")
        try:
            column_changes.check_digits(settings, self.widened_versions, self.expected)
        except FileNotFoundError:
            raise Conflict(CHANGED) from None
        if self.policy:
            loaded = check_file(settings, target, loaded, self.policy, latest, self.above)
        has_policy = self.policy is not None
        notes = column_changes.notes_on_changes(
            latest.columns, loaded.columns, has_policy=has_policy
        )
        return _with_notes(loaded, notes)

    def changes_columns(self, loaded: LoadedTable) -> bool:
        return self.expected is not None and loaded.columns != self.dataset.latest.columns

    def still_fits(self, dataset: Dataset, loaded: LoadedTable) -> bool:
        """Whether the file may join the dataset as that is now. Other appends may come between."""
        before = self.dataset
        if self.changes_columns(loaded):
            return dataset == before
        if self.expected is None:
            return (dataset.id, dataset.policy_id) == (before.id, None)
        is_checked = not loaded.assumptions or dataset.policy_id == before.policy_id
        return is_checked and (dataset.id, dataset.latest.columns) == (before.id, self.expected)

    def reading_after(
        self, kept: KeptReading, loaded: LoadedTable, version: Version
    ) -> KeptReading:
        if self.expected is None:
            return KeptReading.of(loaded, version, self._options())
        if self.reset_options:
            kept = kept.with_meanings_alone()
        rows_above = version.rows - loaded.rows
        kept = kept.with_file(loaded, self.stated, rows_above, has_policy=self.policy is not None)
        names = [column.name for column in loaded.columns]
        return with_what_was_learnt(kept, self.stated, loaded.options, names)

    def _options(self) -> ReadOptions:
        names = [column.name for column in self.dataset.latest.columns]
        is_free = self.expected is None
        return for_next_file(self.earlier, self.stated, names, may_lack_columns=is_free)

    def _notes_on_options(self) -> list[str]:
        """A replacement before any policy may be another table, for which they were not meant."""
        carried = self.earlier.model_dump(exclude_defaults=True)
        if self.expected is not None or not carried:
            return []
        names = ", ".join(f"`{name}`" for name in carried)
        return [f"Earlier files' options were kept: {names}. `reset_options` drops them."]


def _with_notes(loaded: LoadedTable, notes: Sequence[str]) -> LoadedTable:
    reading = loaded.reading.model_copy(update={"notes": [*notes, *loaded.reading.notes]})
    return replace(loaded, reading=reading)

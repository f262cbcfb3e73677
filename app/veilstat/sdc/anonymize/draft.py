"""The working copy of a table, which each step of a recipe changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_column
from veilstat.core.conversion import ArrowColumn
from veilstat.core.description import Description
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize.methods.randomization import Transitions
from veilstat.sdc.utility.released import Hierarchy


@dataclass(frozen=True)
class SourceTable:
    """The dataset's rows, which a search shares between its candidates."""

    dataset: str
    version: int
    table: pa.Table
    privacy_unit: str | None = None
    keys: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    description: Description = field(default_factory=Description)
    """Of the columns that were read."""

    @cached_property
    def units(self) -> Coded | None:
        """None if each row is a different person."""
        if self.privacy_unit is None:
            return None
        units = code_column(self.table[self.privacy_unit])
        return None if units.size == self.table.num_rows else units


class Draft:
    def __init__(self, source: SourceTable, seed: int | None = None) -> None:
        self.source = source
        self.rng = np.random.default_rng(seed)
        """Seeded by the operating system, but in a search, which makes no file."""
        self.table = source.table
        self.origins: Integers = np.arange(source.table.num_rows)
        """Where each row is in the source."""
        self.truth = source.table
        """What an intruder knows of each row: its true values, or its true labels."""
        self.label_losses: dict[str, Floats] = {}
        """For generalised columns, the loss of each cell."""
        self.hierarchies: dict[str, Hierarchy] = {}
        """The labels that do not say by themselves which values they cover."""
        self.transitions: dict[str, Transitions] = {}
        """For randomised columns, the probabilities that an intruder is taken to know."""
        self.tails: dict[str, tuple[float, float]] = {}
        """Where a column was bottom and top coded; infinite at an end that was not."""
        self.value_labels = {one.name: one.value_labels for one in source.description.columns}
        """What each column's codes mean now."""
        self.added: list[str] = []
        self.written: list[str] = []
        """The columns that were changed or added."""
        self.side_tables: dict[str, pa.Table] = {}
        """By file name."""
        self.dropped_rows = 0
        self.notes: list[str] = []
        self.warnings: list[str] = []

    @property
    def units(self) -> Coded | None:
        return self.source.units and self.source.units.take(self.origins)

    def set(self, columns: dict[str, ArrowColumn]) -> None:
        self.table = with_columns(self.table, columns)
        self.written += columns

    def add(self, name: str, column: ArrowColumn) -> None:
        if name in self.table.column_names:
            raise InvalidRequest(
                f"The recipe adds a column {name!r}, but already uses one of that name. "
                "Rename it, or if it holds the weights, name it as the weight."
            )
        self.table = self.table.append_column(name, column)
        self.truth = self.truth.append_column(name, column)
        self.added.append(name)
        self.written.append(name)

    def attach(self, file_name: str, rows: pa.Table) -> None:
        earlier = [self.side_tables[file_name]] if file_name in self.side_tables else []
        self.side_tables[file_name] = pa.concat_tables([*earlier, rows], promote_options="default")

    def drop(self, rows: Flags) -> None:
        """Leave out rows that cannot be protected. They count as lost."""
        self.dropped_rows += int(np.count_nonzero(rows))
        self.take(~rows)

    def take(self, rows: Integers | Flags) -> None:
        self.origins = self.origins[rows]
        positions = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        self.table = self.table.take(positions)
        true_values = {name: self.truth[name].take(positions) for name in {*self.written}}
        self.truth = with_columns(self.table, true_values)
        self.label_losses = {name: loss[rows] for name, loss in self.label_losses.items()}
        self.transitions = {name: one.take(positions) for name, one in self.transitions.items()}


def with_columns(table: pa.Table, columns: dict[str, ArrowColumn]) -> pa.Table:
    for name, column in columns.items():
        table = table.set_column(table.column_names.index(name), name, column)
    return table

"""Equivalence classes: the people who agree on every quasi-identifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import (
    Coded,
    code_column,
    code_columns,
    combine,
    densify,
    greatest_by,
    run_edges,
    sum_by,
)


@dataclass(frozen=True)
class EquivalenceClasses:
    of_row: Coded
    """Each row's class."""
    sizes: Integers
    """The number of people in each class."""
    units: Coded | None
    """Each row's person, or None where every row is a different person."""

    @property
    def k(self) -> int:
        """The size of the smallest class; 0 for a table with no rows."""
        return int(self.sizes.min()) if len(self.sizes) else 0

    @property
    def fk(self) -> Integers:
        """The size of each row's class."""
        return self.sizes[self.of_row.codes]

    @cached_property
    def people(self) -> int:
        """The number of people in the table."""
        return int(np.count_nonzero(self.units.counts())) if self.units else len(self.of_row.codes)

    def people_in(self, chosen: Flags) -> int:
        """The number of people who have a row in any of the `chosen` classes."""
        if self.units is None:
            return int(self.sizes[chosen].sum())
        return int(np.count_nonzero(self.units.take(chosen[self.of_row.codes]).counts()))

    def worst_by_person(self, by_class: Floats) -> Floats:
        """For each person, the greatest of the non-negative values of their rows' classes."""
        by_row = by_class[self.of_row.codes]
        return greatest_by(self.units, by_row) if self.units else by_row

    def weighted_sizes(self, weights: Floats) -> Floats:
        """Each class's summed weight, in which a person counts once, with their mean weight."""
        if self.units is not None:
            members = combine([self.of_row, self.units])
            weights = weights / members.counts()[members.codes]
        return sum_by(self.of_row.codes, weights, self.of_row.size)


def equivalence_classes(keys: Sequence[Coded], units: Coded | None = None) -> EquivalenceClasses:
    """Group rows by `keys`, of which a missing cell is one more value.

    With `units`, classes count people. Rows with no unit count together as one person, since
    nothing shows that they are more.
    """
    of_row = combine(keys)
    return EquivalenceClasses(of_row, count_people(of_row, units), units)


def count_people(groups: Coded, units: Coded | None) -> Integers:
    """The number of different people in each group."""
    if units is None:
        return groups.counts()
    bits = units.size.bit_length()
    pairs = np.left_shift(groups.codes, bits, dtype=np.int64)
    pairs |= units.codes
    pairs.sort()
    return np.bincount(pairs[run_edges(pairs)[:-1]] >> bits, minlength=groups.size)


def groups_of(table: pa.Table, names: list[str]) -> Coded:
    """Rows that agree on `names` share a code; with no names, all rows do."""
    return combine(code_columns(table, names)) if names else Coded.alike(table.num_rows)


def households_of(table: pa.Table, name: str | None) -> Coded:
    """A row with no household lives alone, as censuses record those who live in none."""
    if name is None:
        return Coded.apart(table.num_rows)
    named = code_column(table[name])
    keys = np.where(named.is_missing(), named.size + np.arange(table.num_rows), named.codes)
    return densify(keys, named.size + table.num_rows)

"""The variables of a set, and the axis of the joint table that those of one column share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.values import Value
from veilstat.dp.tables.margins import JointAxis, indicator
from veilstat.engines.groups import ARROW_TYPES, one_spelling
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression, Operation

OTHER = "(other)"

Values = tuple[Value | None, ...]


@dataclass(frozen=True, eq=False)
class TableVariable:
    """With none of `edges`, `ranges` and `groups`, each value is a category."""

    name: str
    key: Expression
    edges: Sequence[float] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """From the first number up to below the second."""
    groups: Mapping[str, Values] = field(default_factory=dict)

    @property
    def shows_values(self) -> bool:
        return not (self.edges or self.ranges or self.groups)


@dataclass(frozen=True)
class CategoryList:
    labels: Sequence[Value | None]
    members: csr_array
    """Which cells of the axis each has."""
    level: int
    expected: Integers
    """The positions of all but a remainder, which is shown only if it proves not to be empty."""


@dataclass(frozen=True, eq=False)
class Dimension:
    """A key's variables, once its values are known.

    Every row falls in one class: a listed value, or else a band between edges, or else missing. So
    no row is lost to any table. Classes that no variable tells apart are one cell of the axis.
    """

    variables: Sequence[TableVariable]
    values: Values
    ruled_out_bands: Sequence[int] = ()
    """Those that no row can be in, by their numbers in `band_key`. They count as missing."""
    expects_unlisted: bool = False
    """Whether rows are likely to have other values than those listed."""

    @property
    def key(self) -> Expression:
        return self.variables[0].key

    @cached_property
    def axis(self) -> JointAxis:
        return JointAxis([blocks[self._a_class_of_cell] for blocks in self._levels[0]])

    @cached_property
    def is_remainder(self) -> Flags:
        """By cell, whether it has only what nobody listed, so that it may well be empty."""
        bands = ~np.isnan(self._band_starts) & (self.expects_unlisted or not self.values)
        is_expected = np.r_[np.ones(len(self.values)), bands, False]
        is_remainder = np.bincount(self._cell_of_class, is_expected) == 0
        return np.asarray(is_remainder & ~is_remainder.all())

    @cached_property
    def categories(self) -> dict[TableVariable, CategoryList]:
        found = {}
        for variable, (labels, of_classes) in self._memberships.items():
            members = of_classes[:, self._a_class_of_cell]
            is_expected = members @ ~self.is_remainder > 0
            if variable.edges or variable.ranges:  # even those that have no listed value
                is_expected |= of_classes @ ~np.isnan(self._class_starts) > 0
            expected = np.flatnonzero(is_expected | ~is_expected.any())
            found[variable] = CategoryList(labels, members, self._levels[1][variable], expected)
        return found

    def scanned_keys(self) -> list[Expression]:
        """The listed value or null, and the band. Neither has more values than the axis."""
        key = self.key
        listed: Expression = operations.NULL
        if self.values:
            listed = operations.case([operations.is_among(key, self.values)], [key, listed])
        return [listed, self.band_key()]

    def band_key(self) -> Expression:
        """How many edges lie at or below the value. One more than all of them if it is missing."""
        key, constant = self.key, operations.constant
        below = [operations.compare(Operation.LESS, key, constant(edge)) for edge in self.edges]
        tests = [*below, operations.is_not_null(key)]
        return operations.case(tests, [*map(constant, range(len(tests) + 1))])

    def cells(self, listed: pa.Array, bands: pa.Array) -> Integers:
        """From what `scanned_keys` gave."""
        unlisted = len(self.values) + np.arange(len(self.edges) + 2)
        if None in self.values:
            unlisted[-1] = self.values.index(None)
        classes = unlisted[bands.to_numpy()]
        if self.values:
            known = pa.array(self.values, ARROW_TYPES[self.key.type])
            places = pc.index_in(one_spelling(listed), known, skip_nulls=True).fill_null(-1)
            classes = np.where(places.to_numpy() < 0, classes, places.to_numpy())
        return np.asarray(self._cell_of_class[classes])

    @cached_property
    def edges(self) -> list[float]:
        ends = (end for item in self.variables for pair in item.ranges.values() for end in pair)
        edges = (edge for item in self.variables for edge in item.edges)
        return sorted({*edges, *ends} - {-np.inf, np.inf})

    @cached_property
    def _band_starts(self) -> Floats:
        starts = np.array([-np.inf, *self.edges])
        starts[list(self.ruled_out_bands)] = np.nan
        return starts

    @cached_property
    def _class_starts(self) -> Floats:
        """For a key of numbers: each class's lowest, or NaN."""
        return np.array([*self.values, *self._band_starts, None], dtype=float)

    @cached_property
    def _memberships(self) -> dict[TableVariable, tuple[Sequence[Value | None], csr_array]]:
        return {variable: self._membership(variable) for variable in self.variables}

    def _membership(self, variable: TableVariable) -> tuple[Sequence[Value | None], csr_array]:
        """The labels, and which classes each has."""
        if variable.edges or variable.ranges:
            numbers = self._class_starts
            if variable.ranges:
                inside = [(numbers >= low) & (numbers < up) for low, up in variable.ranges.values()]
                return list(variable.ranges), csr_array(np.array(inside, dtype=np.int64))
            bands = np.searchsorted(variable.edges, numbers, side="right") + np.isnan(numbers)
            return [*operations.band_labels(variable.edges), None], indicator(bands)
        labels = list(variable.groups) or self.values
        groups = variable.groups.values() or [(value,) for value in self.values]
        place = {value: index for index, group in enumerate(groups) for value in group}
        listed = [place.get(value, len(labels)) for value in self.values]
        unlisted = [len(labels)] * (len(self.edges) + 2)
        return [*labels, OTHER], indicator(np.array(listed + unlisted))

    @cached_property
    def _levels(self) -> tuple[list[Integers], dict[TableVariable, int]]:
        """The classes' blocks at each level, and each variable's level. Coarse ones come first."""
        partitions = {
            variable: _partition(members) for variable, (_, members) in self._memberships.items()
        }
        chain, levels = [np.zeros(len(self.values) + len(self.edges) + 2, dtype=np.int64)], {}
        for variable, own in sorted(partitions.items(), key=lambda item: item[1].max()):
            refined = np.unique(chain[-1] * len(own) + own, return_inverse=True)[1]
            if refined.max() > chain[-1].max():
                chain.append(refined)
            levels[variable] = len(chain) - 1
        return chain, levels

    @property
    def _cell_of_class(self) -> Integers:
        return self._levels[0][-1]

    @cached_property
    def _a_class_of_cell(self) -> Integers:
        return np.unique(self._cell_of_class, return_index=True)[1]


def _partition(members: csr_array) -> Integers:
    """Numbers the classes alike if they are in the same categories."""
    numbers: dict[tuple[int, ...], int] = {}
    owners = members.T.tolil().rows
    return np.array([numbers.setdefault(tuple(own), len(numbers)) for own in owners])

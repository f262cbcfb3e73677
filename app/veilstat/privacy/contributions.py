"""Contribution bounding. Every vector that gets noise is made here, with its sensitivity.

Neighbouring tables differ by one privacy unit with all of its rows. Each bound below holds because
what a unit adds depends on its own rows alone, and is floored on the integer grid.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.privacy.plan.terms import GRID, OnGrid, Term, UnitWeight, portion

_LARGEST_TOTAL = 2**61


@dataclass(frozen=True)
class Bounded:
    """Exact integers that one unit moves by at most `l1` in the L1 norm and `l2` in the L2 norm."""

    values: Integers
    l1: int
    l2: int

    def __getitem__(self, cells: Any) -> "Bounded":
        """Precondition: no cell is picked twice."""
        return Bounded(self.values[cells], self.l1, self.l2)

    def __add__(self, other: "Bounded") -> "Bounded":
        """Precondition: no unit is in both."""
        return Bounded(self.values + other.values, max(self.l1, other.l1), max(self.l2, other.l2))

    def merged(self, add_up: Callable[[Integers], Integers]) -> "Bounded":
        """Precondition: `add_up` gives sums of cells or of their parts, and uses nothing twice."""
        return Bounded(add_up(self.values), self.l1, self.l1)


@dataclass(frozen=True)
class ContributionBound:
    """Scales a unit's rows down evenly, so that their weights add up to `limit` at most."""

    cap: int
    """The size, in rows or any other amount, at which a unit reaches the limit."""
    limit: int = GRID

    def weight(self, amount: Any, unit_size: Any, greatest: Callable[..., Any] = np.maximum) -> Any:
        """Of a row that is `amount` of its unit's size. For arrays, and for SQL expressions."""
        return amount * self.limit // greatest(unit_size, self.cap)

    def totals(self, sums: Integers) -> Bounded:
        """Precondition: a row adds at most its weight to `sums`, in absolute value, in all."""
        return Bounded(sums, self.limit, self.limit)


@dataclass(frozen=True)
class WeightedRows:
    """Rows in memory, with weights that keep to `bound`."""

    weights: Integers
    bound: ContributionBound

    @classmethod
    def of_units(cls, units: Integers, bound: ContributionBound) -> "WeightedRows":
        """`units` numbers each row's unit."""
        return cls(bound.weight(1, np.bincount(units))[units], bound)

    def split(self, rows: Integers) -> "WeightedRows":
        """Items, each of the row at its place in `rows`, that share their row's weight evenly."""
        return WeightedRows(self.weights[rows] // np.bincount(rows)[rows], self.bound)

    def histogram(self, cells: Integers, size: int) -> Bounded:
        """Precondition: a row's cell depends only on its unit's rows and on what is public."""
        return self.bound.totals(_summed(cells, self.weights, size))


@dataclass(frozen=True)
class RowWeight:
    """The weight that an engine is to give each row."""

    term: Term
    bound: ContributionBound
    worth: float
    """What a weight of 1 stands for: rows, or survey weight."""
    is_survey: bool = False
    is_capped: bool = False

    @classmethod
    def of(cls, cap: int, survey_weight: OnGrid | None, *, is_user_level: bool) -> "RowWeight":
        """Between 0 and GRID. Where each row is a unit, `cap` is 1."""
        term: Term = UnitWeight(cap) if is_user_level else GRID
        bound = ContributionBound(cap, cap * GRID)
        if survey_weight is None:
            return cls(term, bound, 1 / GRID, is_capped=is_user_level)
        term, worth = portion(term, survey_weight), survey_weight.high / GRID
        return cls(term, bound, worth, is_survey=True, is_capped=is_user_level)

    @property
    def of_whole_row(self) -> int:
        return self.bound.limit // self.bound.cap


ONE_ROW_A_UNIT = RowWeight(1, ContributionBound(1, 1), 1.0)


def unit_counts(counts: Integers) -> Bounded:
    """Precondition: each unit is counted in one cell at most."""
    return ONE_ROW_A_UNIT.bound.totals(counts)


def units_by_size(sizes: Integers, units: Integers, edges: Sequence[int] | Integers) -> Bounded:
    """How many units have a size up to each edge, or beyond. `units[i]` have `sizes[i]`."""
    return unit_counts(_summed(np.searchsorted(edges, sizes), units, len(edges) + 1))


def distances(tables: Sequence[Bounded], guesses: Sequence[Floats], less: Floats) -> Bounded:
    """Scores for a noisy choice: each table's L1 distance from its guess, less a penalty.

    Guesses and penalties must be public or noisy. They are made integers first, so that a unit
    moves a score by no more than it moves that table.
    """
    gaps = [np.abs(t.values - _integers(g)).sum() for t, g in zip(tables, guesses, strict=True)]
    most = max(table.l1 for table in tables)
    return Bounded(np.array(gaps, dtype=np.int64) - _integers(less), most, most)


def median_scores(histograms: Bounded) -> Bounded:
    """For each cell of each row, minus the weight that would have to move for it to be the middle.

    A unit moves a row's scores by no more than it adds to that row.
    """
    cells = histograms.values
    below = np.cumsum(cells, axis=1) - cells
    above = cells.sum(axis=1, keepdims=True) - below - cells
    return Bounded(np.minimum(cells - np.abs(below - above), 0), histograms.l1, histograms.l1)


def _summed(cells: Integers, weights: Integers, size: int) -> Integers:
    sums = np.zeros(size, np.int64)
    np.add.at(sums, cells, weights)
    return sums


def _integers(values: Floats) -> Integers:
    """Scaled down if need be, so that no sum with real weights can overflow."""
    values = np.maximum(values, 0)
    return (values * min(1.0, _LARGEST_TOTAL / max(values.sum(), 1))).astype(np.int64)

"""Attribute disclosure in equivalence classes: l-diversity and t-closeness."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine, run_starts, sum_by
from veilstat.core.equivalence import EquivalenceClasses, count_people


@dataclass(frozen=True)
class ValueCounts:
    """The occupied cells of the table of classes by values, sorted by class and then value.

    Every measure has one entry for each class.
    """

    classes: Integers
    values: Integers
    counts: Integers
    """The people who have the value, on which t is measured."""
    attributed: Integers
    """The people who count towards l under the value: see `attribute_people`."""
    class_count: int

    def distinct_l(self) -> Integers:
        return np.bincount(self.classes[self.attributed > 0], minlength=self.class_count).clip(1)

    def entropy_l(self) -> Floats:
        """exp(entropy), rounded so that l equally frequent values give exactly l."""
        shares = self.attributed / self._per_class(self.attributed).clip(1)[self.classes]
        entropy = -self._per_class(shares * np.log(np.where(shares > 0, shares, 1)))
        return np.exp(entropy).round(12)

    def recursive_c(self, diversity: int) -> Floats:
        """A class is recursive (c, l)-diverse for every c above this; infinite if for none."""
        counts = self.attributed[np.lexsort((-self.attributed, self.classes))]
        rank = np.arange(len(counts)) - self._starts[self.classes]
        tail = self._per_class(counts * (rank >= diversity - 1))
        ratio = np.full(len(tail), np.inf)
        np.divide(counts[self._starts], tail, out=ratio, where=tail > 0)
        return ratio

    def t(self, *, ordered: bool) -> Floats:
        """The earth mover's distance from each class to the whole table."""
        totals = sum_by(self.values, self.counts, 0)
        if ordered:
            return self._ordered_distance(totals)
        excess = self._shares - totals[self.values] / totals.sum()
        return self._per_class(np.maximum(excess, 0))

    def _ordered_distance(self, totals: Floats) -> Floats:
        """The area between two cumulative distributions, summed over the steps of the class's."""
        position = (np.cumsum(totals > 0) - 1)[self.values]
        whole = np.cumsum(totals[totals > 0]) / totals.sum()
        area = np.concatenate([[0], np.cumsum(whole)])
        running = np.cumsum(self.counts)
        before = (running - self.counts)[self._starts]
        level = (running - before[self.classes]) / self._totals[self.classes]
        end = np.roll(position, -1)
        end[self._starts - 1] = len(whole)
        crossing = np.clip(np.searchsorted(whole, level), position, end)
        above = level * (crossing - position) - (area[crossing] - area[position])
        below = area[end] - area[crossing] - level * (end - crossing)
        distance = self._per_class(above + below) + area[position[self._starts]]
        scaled: Floats = np.maximum(distance, 0) / max(len(whole) - 1, 1)
        return scaled

    def _per_class(self, amounts: Floats | Integers) -> Floats:
        return sum_by(self.classes, amounts, self.class_count)

    @cached_property
    def _totals(self) -> Floats:
        return self._per_class(self.counts)

    @cached_property
    def _shares(self) -> Floats:
        return self.counts / self._totals[self.classes]

    @cached_property
    def _starts(self) -> Integers:
        return run_starts(self.classes)


def value_counts(
    classes: EquivalenceClasses, sensitive: Coded, blank: Flags | None = None
) -> ValueCounts:
    """Count each class's people by value. Missing is one more value, and the last in order.

    `blank` flags the values that add nothing to l.
    """
    cells = combine([classes.of_row, sensitive])
    rows = cells.representatives()
    counts, values = count_people(cells, classes.units), sensitive.codes[rows]
    counted = counts if blank is None else counts * ~blank[values]
    attributed = attribute_people(cells, counted, classes.of_row, classes.units)
    return ValueCounts(classes.of_row.codes[rows], values, counts, attributed, len(classes.sizes))


def attribute_people(
    cells: Coded, counts: Integers, classes: Coded, units: Coded | None
) -> Integers:
    """The people of each cell, when each counts only under the most widely shared of their values.

    That is the value which an intruder would guess, and a person's other values do not hide it.
    So l is 1 wherever everybody has one value in common. Cells with a count of 0 get nobody.
    """
    if units is None:
        return counts
    members = combine([classes, units])
    # Ties go to the later cell, so that people with the same values agree.
    preference = counts.astype(np.int64) * cells.size + np.arange(cells.size)
    best = np.zeros(members.size, dtype=np.int64)
    np.maximum.at(best, members.codes, preference[cells.codes])
    return np.bincount(best[best >= cells.size] % cells.size, minlength=cells.size)

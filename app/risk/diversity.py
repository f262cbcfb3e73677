"""What a class gives away about a sensitive column: l-diversity and t-closeness."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.risk.classes import EquivalenceClasses, count_people
from app.risk.coding import Coded, Floats, Integers, combine, sum_by


@dataclass(frozen=True)
class ValueCounts:
    """The occupied cells of the table of classes by values, sorted by class and then value.

    Every measure has one entry for each class. A class is never more diverse than it has people,
    however many values one of them has.
    """

    classes: Integers
    values: Integers
    counts: Integers
    people: Integers

    def distinct_l(self) -> Integers:
        return np.minimum(np.bincount(self.classes, minlength=len(self.people)), self.people)

    def entropy_l(self) -> Floats:
        """exp(entropy), rounded so that l equally frequent values give exactly l."""
        entropy = -self._per_class(self._shares * np.log(self._shares))
        return np.minimum(np.exp(entropy).round(12), self.people)

    def recursive_c(self, diversity: int) -> Floats:
        """A class is recursive (c, l)-diverse for every c above this; infinite if for none."""
        counts = self.counts[np.lexsort((-self.counts, self.classes))]
        rank = np.arange(len(counts)) - self._starts[self.classes]
        tail = self._per_class(counts * (rank >= diversity - 1))
        diverse = self.distinct_l() >= diversity
        ratio = np.full(len(tail), np.inf)
        np.divide(counts[self._starts], tail, out=ratio, where=diverse)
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
        return sum_by(self.classes, amounts, len(self.people))

    @cached_property
    def _totals(self) -> Floats:
        return self._per_class(self.counts)

    @cached_property
    def _shares(self) -> Floats:
        return self.counts / self._totals[self.classes]

    @cached_property
    def _starts(self) -> Integers:
        return np.flatnonzero(np.diff(self.classes, prepend=-1))


def value_counts(classes: EquivalenceClasses, sensitive: Coded) -> ValueCounts:
    """Count each class's people by value. Missing is one more value, and the last in order."""
    cells = combine([classes.of_row, sensitive])
    rows = cells.representatives()
    counts = count_people(cells, classes.units)
    return ValueCounts(classes.of_row.codes[rows], sensitive.codes[rows], counts, classes.sizes)

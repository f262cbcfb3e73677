"""Measures totals with no clamping bound and no cap, by counting units at every power of two.

A unit of size r, with t <= r < 2t, puts 2 - r/t of its weight on the rung t and the rest on the
rung 2t. It moves all cells together by no more than its weight, whatever its size, and the sum of
each rung's height times its cell is the exact total. Which rungs hold more than noise is decided
afterwards, for free.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.privacy.contributions import Bounded, ContributionBound, WeightedRows
from veilstat.privacy.ladder_reading import LadderReading, read_ladder
from veilstat.privacy.meter import Meter

# Where a whole ladder for each group would take more draws than this, groups get a part of it.
_MOST_DRAWS_WHOLE = 4_000
_RUNGS_BELOW, _RUNGS_ABOVE = 10, 12
CELLS_IN_PART = _RUNGS_BELOW + _RUNGS_ABOVE + 2
_SCOUTING_SHARES = (Fraction(1, 20), Fraction(1, 4))


@dataclass(frozen=True)
class Rungs:
    """Zero, then the powers of two between these exponents. The last stands for all above it."""

    lowest: int
    highest: int

    @classmethod
    def up_to(cls, highest: int) -> "Rungs":
        """As many as an engine's exact sums can span."""
        return cls(highest - 86, highest)

    def __len__(self) -> int:
        return self.highest - self.lowest + 2

    @property
    def heights(self) -> Floats:
        return np.append(0, 2.0 ** np.arange(self.lowest, self.highest + 1))

    @property
    def grain(self) -> float:
        """To which an engine rounds what it sums."""
        return 2.0 ** (self.lowest - 6)

    def around(self, height: float) -> "Rungs":
        lowest = int(np.ceil(np.log2(max(height, 2.0**self.lowest)))) - _RUNGS_BELOW
        lowest = max(self.lowest, min(lowest, self.highest - CELLS_IN_PART + 2))
        return Rungs(lowest, min(lowest + CELLS_IN_PART - 2, self.highest))


COUNT_RUNGS = Rungs(0, 30)
NUMBER_RUNGS = Rungs.up_to(54)
INTEGER_RUNGS = Rungs.up_to(66)


@dataclass(frozen=True)
class Steps:
    """Sums of weights, for each group, side and pair of neighbouring rungs that occurs."""

    groups: Integers
    sides: Integers
    """0 for positive values and 1 for negative ones."""
    lower_rungs: Integers
    weights: Integers
    upper_weights: Integers
    """The part of `weights` that goes to the upper rung: from 0 up to all, for each row."""


@dataclass(frozen=True)
class Ladder:
    """Exact weights, by group, side and rung."""

    rungs: Rungs
    cells: Bounded
    whole_row: float
    """The weight that stands for one row or unit."""

    @classmethod
    def of_steps(
        cls, steps: Steps, rungs: Rungs, bound: ContributionBound, *, groups: int, sides: int
    ) -> "Ladder":
        """Precondition: the weights keep to `bound`."""
        cells = np.zeros((groups, sides, len(rungs)), dtype=np.int64)
        lower_weights = steps.weights - steps.upper_weights
        for rung, weights in enumerate((lower_weights, steps.upper_weights)):
            np.add.at(cells, (steps.groups, steps.sides, steps.lower_rungs + rung), weights)
        return cls(rungs, bound.totals(cells), bound.limit / bound.cap)

    @classmethod
    def of_values(cls, values: Floats, rows: WeightedRows, rungs: Rungs) -> "Ladder":
        """One group's ladder of weighted values that are in memory. NaN is left out."""
        present = ~np.isnan(values)
        steps = _steps(values[present], rows.weights[present], 1, rungs)
        return cls.of_steps(steps, rungs, rows.bound, groups=1, sides=2)

    @classmethod
    def of_unit_sizes(cls, sizes: Floats | Integers, units: Integers, rungs: Rungs) -> "Ladder":
        """`units[i]` units have the size `sizes[i]`, in rows or in any other amount."""
        bound = ContributionBound(1)
        steps = _steps(np.abs(sizes, dtype=float), np.array(bound.limit), units, rungs)
        return cls.of_steps(steps, rungs, bound, groups=1, sides=1)

    def measure(
        self,
        meter: Meter,
        share: Fraction,
        near: float | None = None,
        at_least: Floats | None = None,
    ) -> LadderReading:
        """Spends `share` at most.

        `near` is a public or noisy guess at the largest sizes, which saves looking for them.
        `at_least` is, by group and side, a size up to which to read whether or not anything shows.
        """
        groups = len(self.cells.values)
        if groups == 1 or self.cells.values.size <= _MOST_DRAWS_WHOLE:
            return self._read(meter, share, at_least)
        left = share
        for scouting in _SCOUTING_SHARES:
            if near is None:
                near = self._pooled()._read(meter, share * scouting).highest_rung()
                left -= share * scouting
        if near is None:
            return LadderReading.of_nothing(self.cells.values.shape[:2])
        return self._shortened(self.rungs.around(near))._read(meter, left, at_least)

    def _read(self, meter: Meter, share: Fraction, at_least: Floats | None = None) -> LadderReading:
        noisy = meter.noise(self.cells, share)
        return read_ladder(noisy, self.rungs.heights, self.whole_row, at_least)

    def _pooled(self) -> "Ladder":
        pooled = self.cells.merged(lambda cells: cells.sum(axis=0, keepdims=True))
        return Ladder(self.rungs, pooled, self.whole_row)

    def _shortened(self, rungs: Rungs) -> "Ladder":
        """Rungs above go to the last one. Those below are split between zero and the lowest.

        Both parts of a split cell grow with the cell and add up to it, so the bound still holds.
        """
        first = rungs.lowest - self.rungs.lowest + 1
        last = first + len(rungs) - 2

        def folded(cells: Integers) -> Integers:
            below = cells[..., 1:first]
            raised = (below >> np.minimum(np.arange(first - 1, 0, -1), 63)).sum(axis=-1)
            kept = cells[..., first - 1 : last + 1].copy()
            kept[..., 0] = cells[..., :first].sum(axis=-1) - raised
            kept[..., 1] += raised
            kept[..., -1] = cells[..., last:].sum(axis=-1)
            return kept

        return Ladder(rungs, self.cells.merged(folded), self.whole_row)


def _steps(values: Floats, weights: Integers, copies: Integers | int, rungs: Rungs) -> Steps:
    heights = rungs.heights
    sizes = np.minimum(np.abs(values), heights[-1])
    lower = np.searchsorted(heights[1:-1], sizes, side="right")
    upper = np.rint((sizes - heights[lower]) / np.diff(heights)[lower] * weights).astype(np.int64)
    sides = (values < 0).astype(np.int64)
    return Steps(np.zeros_like(lower), sides, lower, weights * copies, upper * copies)

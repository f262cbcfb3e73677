"""How large units are, read from a ladder: the unclipped total, and what a cap would cost."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.privacy.ladder import COUNT_RUNGS, Ladder
from veilstat.privacy.meter import Meter


@dataclass(frozen=True)
class NoisySizes:
    """All of it is noisy, so any number of caps can be chosen from it for free."""

    caps: Floats
    """Powers of two, up to the highest that units were seen to reach."""
    units: Floats
    """At each of `caps`. A unit between two of them is shared."""
    total: float
    """Of all sizes that were seen. It is 0 if too few units were."""
    low: float
    high: float
    """The upper end of the total's 95% interval: infinite if the noise hides it."""

    @classmethod
    def measure(
        cls, meter: Meter, sizes: Floats | Integers, units: Integers, *shares: Fraction
    ) -> Self:
        """`units[i]` units have `sizes[i]`. Each share buys a try, until the interval is closed."""
        ladder = Ladder.of_unit_sizes(sizes, units, COUNT_RUNGS)
        found = cls(np.ones(1), np.zeros(1), 0, 0, math.inf)
        for share in shares:
            reading = ladder.measure(meter, share)
            bars = reading.total()
            if (total := float(bars.values[0])) > 0:
                rungs = slice(1, np.flatnonzero(reading.occupied)[-1] + 1)
                seen = (reading.weights * reading.occupied)[0, 0, rungs].clip(0)
                low, high = max(total - float(bars.below[0]), 0), total + float(bars.above[0])
                found = cls(reading.heights[rungs], seen, total, low, high)
            if found.is_bounded:
                break
        return found

    @property
    def is_bounded(self) -> bool:
        return self.high < math.inf

    @property
    def covering_cap(self) -> int:
        """Above all units that were seen, with room for a tail that falls into the noise."""
        has_tail = len(self.units) > 2 and (np.diff(self.units[-3:]) < 0).all()
        return int(self.caps[-1]) * (2 if has_tail else 1)

    def excess(self, cap: float) -> float:
        """How much of the total lies beyond `cap`."""
        return min(float(np.maximum(self.caps - cap, 0) @ self.units), self.total * (1 - 1e-9))

    def cap_exceeded_by(self, units: float) -> int:
        """The lowest cap that no more than so many units exceed."""
        return int(self.caps[np.argmax(self.units.sum() - np.cumsum(self.units) <= units + 1e-6)])

    def cap_restoring(self, cap: int) -> int:
        """The lowest cap that keeps most of what `cap` cuts off."""
        return next(int(high) for high in self.caps if self.excess(high) <= self.excess(cap) / 4)

    def cap_keeping(self, weight: float) -> int:
        """The highest cap under which units weigh this much together, if each weighs 1 at most."""
        weights = np.minimum(self.caps / self.caps[:, None], 1) @ self.units
        return int(self.caps[weights >= weight].max(initial=1))

    def cap_for_counts(self, cells: int, standard_deviation: float) -> int:
        """With the least squared error in a cell's count. `standard_deviation` is at a cap of 1."""
        losses = np.array([self.excess(cap) for cap in self.caps]) / cells
        return int(self.caps[np.argmin(np.hypot(losses, standard_deviation * self.caps))])

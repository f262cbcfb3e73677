"""The one door from real trips to the model: noisy histograms in which a person weighs at most 1.

A trip's mass is floor(GRID / max(cap, its unit's trips)). An item's mass is floor(its trip's mass
/ the trip's items in that histogram). Both depend on the unit's own rows alone, and a unit's items
sum to at most GRID, in L1 and so in L2. Every cell gets noise, whether or not anything is in it.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.trajectories.trips import Trips, changes
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.terms import GRID

_CAPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 512])
# In deviations of the noise: so much mass that losing more of it to a higher cap does no harm.
_PLENTY = 20_000


@dataclass(frozen=True)
class TripHistogram:
    """In people."""

    values: Floats
    deviation: float

    def above(self, deviations: float | Floats) -> Floats:
        return np.where(self.values > deviations * self.deviation, self.values, 0)


class Tallies:
    def __init__(self, trips: Trips, meter: Meter, cap: int | None, cap_share: Fraction) -> None:
        self._meter = meter
        owners = np.cumsum(changes(trips.units[trips.first])) - 1
        trips_of_unit = np.bincount(owners)
        self.cap = cap or self._private_cap(trips_of_unit, cap_share)
        self._masses = GRID // np.maximum(trips_of_unit, self.cap)[owners]

    def deviation(self, share: Fraction) -> float:
        return float(self._meter.calibrate(GRID, share).deviation / GRID)

    def noisy(
        self, cells: Integers, size: int, share: Fraction, trips: Integers | None = None
    ) -> TripHistogram:
        """`trips` says which trip each item is of. By default there is one item for each."""
        masses = self._masses
        if trips is not None:
            masses = masses[trips] // np.bincount(trips)[trips]
        exact = np.zeros(size, np.int64)
        np.add.at(exact, cells, masses)
        noisy = self._meter.noise(exact, GRID, share)
        return TripHistogram(noisy.values / GRID, noisy.deviation / GRID)

    def _private_cap(self, trips_of_unit: Integers, share: Fraction) -> int:
        """From a histogram in which each unit counts once.

        A higher cap is truer to busy people's trips, and leaves less mass to stand out from noise.
        """
        bins = np.searchsorted(_CAPS[:-1], trips_of_unit)
        noisy = self._meter.noise(np.bincount(bins, minlength=len(_CAPS)), 1, share)
        people = np.where(noisy.values > 2.5 * noisy.deviation, noisy.values, 0)
        masses = np.minimum(_CAPS / _CAPS[:, None], 1) @ people
        enough = min(0.7 * people.sum(), _PLENTY * self.deviation(Fraction(1)))
        covers_most = np.searchsorted(np.cumsum(people), 0.95 * people.sum())
        return int(_CAPS[min(np.flatnonzero(masses >= enough)[-1], covers_most)])

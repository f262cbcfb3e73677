"""The only way from real trips to the model: noisy histograms in which a unit weighs 1 at most."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.trajectories.trips import Trips, changes
from veilstat.privacy.contributions import ContributionBound, WeightedRows
from veilstat.privacy.limits import units_by_cap
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.terms import GRID

_CAPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 512])
# In standard deviations of the noise: so much weight that a higher cap does no harm.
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
        self.cap = cap or self._private_cap(np.bincount(owners), cap_share)
        self._trips = WeightedRows.of_units(owners, ContributionBound(self.cap))

    def deviation(self, share: Fraction) -> float:
        return float(self._meter.calibrate(GRID, share).deviation / GRID)

    def noisy(
        self, cells: Integers, size: int, share: Fraction, trips: Integers | None = None
    ) -> TripHistogram:
        """`trips` says which trip each item is of. By default there is one item for each."""
        items = self._trips if trips is None else self._trips.split(trips)
        noisy = self._meter.noise(items.histogram(cells, size), share)
        return TripHistogram(noisy.values / GRID, noisy.deviation / GRID)

    def _private_cap(self, trips_of_unit: Integers, share: Fraction) -> int:
        """From a histogram in which each unit counts once.

        A higher cap is truer to busy people's trips, and leaves less weight beside the noise.
        """
        sizes, units = np.unique(trips_of_unit, return_counts=True)
        people = units_by_cap(self._meter, sizes, units, _CAPS.tolist(), share)
        weights = np.minimum(_CAPS / _CAPS[:, None], 1) @ people
        enough = min(0.7 * people.sum(), _PLENTY * self.deviation(Fraction(1)))
        covers_most = np.searchsorted(np.cumsum(people), 0.95 * people.sum())
        return int(_CAPS[min(np.flatnonzero(weights >= enough)[-1], covers_most)])

"""The only way from real rows to the synthesiser: noisy tables, and noisy choices between them."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded
from veilstat.privacy.contributions import Bounded, WeightedRows, distances
from veilstat.privacy.meter import Meter


@dataclass(frozen=True)
class NoisyCounts:
    counts: Floats
    """In rows."""
    deviation: float


@dataclass(frozen=True)
class Measurer:
    """Precondition: each row's codes depend only on that row and on what is public or noisy."""

    meter: Meter
    rows: WeightedRows
    whole_row: float
    """The weight that stands for one row, or with survey weights for one person."""

    def deviation(self, share: Fraction) -> float:
        """In rows, the noise that `share` would buy. Spends nothing."""
        return self.meter.calibrate(self.rows.bound.limit, share).deviation / self.whole_row

    def exact(self, columns: list[Coded]) -> Bounded:
        """The flat table of weights, with every cell. For `measure` and `choose` alone."""
        cells, size = np.zeros(len(self.rows.weights), dtype=np.int64), 1
        for column in columns:
            cells, size = cells * column.size + column.codes, size * column.size
        return self.rows.histogram(cells, size)

    def measure(self, exact: Bounded, share: Fraction) -> NoisyCounts:
        noisy = self.meter.noise(exact, share)
        return NoisyCounts(noisy.values / self.whole_row, noisy.deviation / self.whole_row)

    def choose(
        self, exact: list[Bounded], guesses: list[Floats], penalties: Floats, share: Fraction
    ) -> int:
        """A table whose L1 distance from its noisy guess, less its penalty, is large."""
        weights = [guess * self.whole_row for guess in guesses]
        return self.meter.choose(distances(exact, weights, penalties * self.whole_row), share)

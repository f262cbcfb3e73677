"""The only way from real rows to the synthesiser: noisy tables, and noisy choices between them."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded
from veilstat.privacy.meter import Meter

_MAX_COUNT = 2**61


@dataclass(frozen=True)
class WeightedRows:
    """How much each row counts. One privacy unit's rows have at most `per_unit` together."""

    of_row: Integers
    whole_row: float
    """The mass that stands for one row, or with survey weights for one person."""
    per_unit: int


@dataclass(frozen=True)
class NoisyCounts:
    counts: Floats
    """In rows."""
    deviation: float


@dataclass(frozen=True)
class Measurer:
    """Precondition: each row's codes depend only on that row and on what is public or noisy.

    A row then falls in one cell of any table, so a unit moves a table by at most `per_unit` in L1.
    """

    meter: Meter
    masses: WeightedRows

    def deviation(self, share: Fraction) -> float:
        """In rows, the noise that `share` would buy. Spends nothing."""
        return self.meter.calibrate(self.masses.per_unit, share).deviation / self.masses.whole_row

    def exact(self, columns: list[Coded]) -> Integers:
        """The flat table of masses, with every cell. For `measure` and `choose` alone."""
        cells, size = np.zeros(len(self.masses.of_row), dtype=np.int64), 1
        for column in columns:
            cells, size = cells * column.size + column.codes, size * column.size
        table = np.zeros(size, dtype=np.int64)
        np.add.at(table, cells, self.masses.of_row)
        return table

    def measure(self, exact: Integers, share: Fraction) -> NoisyCounts:
        noisy = self.meter.noise(exact, self.masses.per_unit, share)
        whole = self.masses.whole_row
        return NoisyCounts(noisy.values / whole, noisy.deviation / whole)

    def choose(
        self, exact: list[Integers], guesses: list[Floats], penalties: Floats, share: Fraction
    ) -> int:
        """A table whose L1 distance from its guess, less its penalty, is large.

        Guesses and penalties must come from noisy values. They are put on the grid first, so that
        the distance is a sum of integers and a unit moves it by no more than it moves the table.
        """
        errors = [
            np.abs(table - self._on_grid(guess)).sum()
            for table, guess in zip(exact, guesses, strict=True)
        ]
        scores = np.array(errors, dtype=np.int64) - self._on_grid(penalties)
        return self.meter.choose(scores, self.masses.per_unit, share)

    def _on_grid(self, counts: Floats) -> Integers:
        """Scaled down if need be, so that no sum with real masses can overflow."""
        masses = np.maximum(counts, 0) * self.masses.whole_row
        masses *= min(1.0, _MAX_COUNT / max(masses.sum(), 1))
        return masses.astype(np.int64)

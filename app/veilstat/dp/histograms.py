"""Noisy histograms of weighted rows: the only way from real rows to a table's or a trip's model."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, table_cells
from veilstat.privacy.contributions import Bounded, WeightedRows, distances
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.terms import GRID


@dataclass(frozen=True)
class NoisyCounts:
    counts: Floats
    standard_deviation: float
    """The standard deviation of each count's noise."""

    def above(self, deviations: float | Floats) -> Floats:
        """The counts, with 0 for those within so many standard deviations of it."""
        return np.where(self.counts > deviations * self.standard_deviation, self.counts, 0)


@dataclass(frozen=True)
class Measurer:
    """Precondition: a row's cell depends only on its unit's rows and on what is public or noisy."""

    meter: Meter
    rows: WeightedRows
    weight_of_one: float = GRID
    """The weight that is reported as a count of 1."""

    def standard_deviation(self, share: Fraction) -> float:
        """Of the noise that `share` would buy. Spends nothing."""
        return (
            self.meter.calibrate(self.rows.bound.limit, share).standard_deviation
            / self.weight_of_one
        )

    def noisy(
        self, cells: Integers, size: int, share: Fraction, rows: Integers | None = None
    ) -> NoisyCounts:
        """Counts items. `rows` says which row each is of; by default every row has one."""
        items = self.rows if rows is None else self.rows.split(rows)
        return self.measure(items.histogram(cells, size), share)

    def exact(self, columns: list[Coded]) -> Bounded:
        """The flat table of weights, with every cell. For `measure` and `choose` alone."""
        cells = table_cells([Coded.alike(len(self.rows.weights)), *columns])
        return self.rows.histogram(cells.codes, cells.size)

    def measure(self, exact: Bounded, share: Fraction) -> NoisyCounts:
        noisy = self.meter.noise(exact, share)
        return NoisyCounts(
            noisy.values / self.weight_of_one, noisy.standard_deviation / self.weight_of_one
        )

    def choose(
        self, exact: list[Bounded], guesses: list[Floats], penalties: Floats, share: Fraction
    ) -> int:
        """A table whose L1 distance from its noisy guess, less its penalty, is large."""
        weights = [guess * self.weight_of_one for guess in guesses]
        return self.meter.choose(distances(exact, weights, penalties * self.weight_of_one), share)

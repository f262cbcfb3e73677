"""Counts, sums, means and variances, from components that split each row's weight.

A row of weight m with its value at t within [0, 1] adds m t and m (1 - t) for a mean; or m t^2,
2 m t (1 - t) and m (1 - t)^2 for a variance. The parts are never negative and add up to m, so the
whole vector has the sensitivity of one count.
"""

from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.privacy.contributions import Bounded, RowWeight
from veilstat.privacy.estimate import Estimate, fraction, variance, weighted_sum, within_sign
from veilstat.privacy.meter import Noisy
from veilstat.privacy.plan.operations import all_of, is_not_null
from veilstat.privacy.plan.query import Aggregate, Function
from veilstat.privacy.plan.terms import GRID, Difference, OnGrid, Sum, portion

# The components are (t, 1 - t) for a mean, and (t^2, (1 - t)^2, the rest) for a variance.
_POWERS: dict[Kind, list[list[float]]] = {
    Kind.MEAN: [[1, 1], [1, 0]],
    Kind.VARIANCE: [[1, 1, 1], [1, 0, 0.5], [1, 0, 0]],
}


@dataclass(frozen=True)
class Moments:
    statistic: Statistic
    row_weight: RowWeight
    low: float = 0
    high: float = 1

    def sums(self) -> list[Sum]:
        """What the engine must add up."""
        statistic, weight = self.statistic, self.row_weight.term
        value, where = statistic.value, statistic.filter
        if value is None:  # a distinct count's filter is already in its scan
            return [Sum(weight, None if statistic.kind is Kind.UNITS else where)]
        if statistic.kind is Kind.SUM:
            return [Sum(portion(weight, OnGrid.from_zero(value, self.low, self.high)), where)]
        position = OnGrid.from_low(value, self.low, self.high)
        upper = portion(weight, position)
        parts = [upper]
        if statistic.kind is Kind.VARIANCE:
            lower = Difference(weight, upper)
            parts = [portion(upper, position), portion(lower, Difference(GRID, position))]
        sums = [Sum(part, where) for part in parts]
        sums.append(Sum(weight, all_of(where, is_not_null(value))))
        return [*sums, Sum(weight, where)] if statistic.counts_missing else sums

    def components(self, sums: Integers) -> Bounded:
        """Turns the last sums, of present and of all rows, into what the earlier ones leave."""
        components = sums.copy()
        ends = {Kind.MEAN: 1, Kind.VARIANCE: 2}.get(self.statistic.kind)
        if ends is not None:
            components[:, ends] -= sums[:, :ends].sum(axis=1)
            components[:, ends + 1 :] -= sums[:, ends : ends + 1]
        return self.row_weight.bound.totals(components)

    def typical(self, rows: int) -> Integers:
        """The components of `rows` rows whose values are spread evenly between the bounds."""
        parts = {Kind.MEAN: [1 / 2] * 2, Kind.VARIANCE: [1 / 3] * 3}.get(self.statistic.kind, [1.0])
        if self.statistic.kind is Kind.SUM:
            parts = [(self.low + self.high) / 2 / max(-self.low, self.high)]
        weight = rows * self.row_weight.of_whole_row
        components = [round(part * weight) for part in parts] + [0] * self.statistic.counts_missing
        return np.array([components], dtype=np.int64)

    def estimate(self, aggregate: Aggregate, noisy: Noisy) -> Estimate:
        worth, extent = self.row_weight.worth, self.high - self.low
        match aggregate.function:
            case Function.COUNT | Function.COUNT_DISTINCT:
                counts_all = aggregate.value is None or self.statistic.value is None
                counted = np.ones(noisy.values.shape[1]) if counts_all else self._weights(0)
                return within_sign(weighted_sum(noisy, counted * worth), 0, 1).mapped(np.rint)
            case Function.SUM:
                return self._sum(noisy)
            case Function.AVG:
                mean = fraction(noisy, self._weights(1), self._weights(0))
                return mean.mapped(lambda t: np.minimum(self.low + t * extent, self.high))
        spread = variance(noisy, self._weights(1), self._weights(2), self._weights(0))
        factor: Floats | float = extent**2
        if (
            aggregate.function in (Function.VARIANCE, Function.STDDEV)
            and not self.row_weight.is_survey
        ):
            rows = np.maximum(noisy.values @ self._weights(0) * worth, 2)
            factor = extent**2 * rows / (rows - 1)
        spread = spread.mapped(lambda t: t * factor)
        is_root = aggregate.function in (Function.STDDEV, Function.STDDEV_POP)
        return spread.mapped(np.sqrt) if is_root else spread

    def _sum(self, noisy: Noisy) -> Estimate:
        if self.statistic.kind is Kind.SUM:
            weights = np.array([max(-self.low, self.high)])
        else:
            weights = self.low * self._weights(0) + (self.high - self.low) * self._weights(1)
        total = within_sign(
            weighted_sum(noisy, weights * self.row_weight.worth), self.low, self.high
        )
        return total.mapped(np.rint) if self.statistic.is_whole else total

    def _weights(self, power: int) -> Floats:
        """Combine the components into the sum of m t^power."""
        weights = _POWERS[self.statistic.kind][power] + [0.0] * self.statistic.counts_missing
        return np.array(weights, dtype=float)

"""Covariance, correlation and slope, from nine components that split each row's weight.

A row's weight is split three ways by its first value, as for a variance in `moments`, and each part
three ways again by its second. The parts are never negative and add up to the weight, so the whole
vector has the sensitivity of one count. Below, both values are scaled to [-1, 1].
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.queries.statistics import Statistic
from veilstat.privacy.contributions import Bounded, RowWeight
from veilstat.privacy.estimate import ALPHA, Estimate, Interval, fraction, weighted_sum
from veilstat.privacy.meter import Noisy
from veilstat.privacy.plan.query import Aggregate, Function
from veilstat.privacy.plan.terms import GRID, Difference, OnGrid, Sum, Term, portion

Bounds = tuple[float, float]

# These combine the three parts of a weight m into m, m u and m u^2.
_POWERS = np.array([[1.0, 1, 1], [-1, 0, 1], [1, -1, 1]])
_MEAN_SHARE = 0.1  # of the chance of a miss, for each mean. Their errors are of the second order.
_COUNT_SHARE = 0.02
_NARROWINGS = 3


@dataclass(frozen=True)
class PairMoments:
    statistic: Statistic
    row_weight: RowWeight
    bounds: tuple[Bounds, Bounds]

    def sums(self) -> list[Sum]:
        """Every term is missing where either value is, so only complete pairs count."""
        first, second = (
            OnGrid.from_low(value, *ends)
            for value, ends in zip(self.statistic.values, self.bounds, strict=True)
        )
        thirds = _split(self.row_weight.term, first)
        return [Sum(part, self.statistic.filter) for x in thirds for part in _split(x, second)]

    def components(self, sums: Integers) -> Bounded:
        return self.row_weight.bound.totals(sums)

    def typical(self, rows: int) -> Integers:
        """The components of `rows` rows whose values are independent and spread evenly."""
        return np.full((1, 9), rows * self.row_weight.of_whole_row // 9, dtype=np.int64)

    def estimate(self, aggregate: Aggregate, noisy: Noisy) -> Estimate:
        """Null where the noise hides whether it is defined: too few rows, or too little spread."""
        first, second = (0, 1) if aggregate.value == self.statistic.value else (1, 0)
        radii = [(high - low) / 2 for low, high in self.bounds]
        covariance = _central_moment(noisy, 0, 1)
        if aggregate.function is Function.CORR:
            spreads = [_central_moment(noisy, axis, axis).mapped(np.sqrt) for axis in (0, 1)]
            return _quotient(covariance, spreads).mapped(lambda r: np.clip(r, -1, 1))
        if aggregate.function is Function.REGR_SLOPE:
            slope = _quotient(covariance, [_central_moment(noisy, second, second)])
            return slope.mapped(lambda b: b * radii[first] / radii[second])
        if aggregate.function is Function.COVAR_SAMP and not self.row_weight.is_survey:
            rows = weighted_sum(noisy, np.full(9, self.row_weight.worth))
            shrinkage = rows.mapped(lambda n: 1 - 1 / np.maximum(n, 1))
            covariance = _quotient(covariance, [shrinkage], _COUNT_SHARE)
        return covariance.mapped(lambda c: c * radii[0] * radii[1])


def _split(weight: Term, position: OnGrid) -> list[Term]:
    """m (1 - t)^2, the rest, and m t^2."""
    upper = portion(weight, position)
    high = portion(upper, position)
    low = portion(Difference(weight, upper), Difference(GRID, position))
    return [low, Difference(Difference(weight, high), low), high]


def _weights(*axes: int) -> Floats:
    """Combine the components into the sum of m times the values on these axes."""
    return np.outer(_POWERS[axes.count(0)], _POWERS[axes.count(1)]).ravel()


def _central_moment(noisy: Noisy, one: int, other: int) -> Estimate:
    """The mean c of (u - a)(v - b), where a and b are the true means of u and v.

    The sum of m ((u - a)(v - b) - c) is zero before noise, and linear in the components. So c is
    off by that sum's noise over the noisy weight, and by the product of the means' errors. Its
    noise is largest at a corner of the box that holds a, b and c, which is narrowed in turns.
    """
    whole, least = _weights(), 0.0 if one == other else -1.0
    rows = weighted_sum(noisy, whole)
    is_clear = rows.interval(ALPHA)[0] > 0
    weight = np.where(is_clear, rows.values, np.nan)
    own, others, products = _weights(one), _weights(other), _weights(one, other)
    means = [noisy.values @ own / weight, noisy.values @ others / weight]
    centre = noisy.values @ products / weight - means[0] * means[1]

    def interval(alpha: float) -> Interval:
        ranges = [
            [2 * end - 1 for end in fraction(noisy, (x + whole) / 2, whole).interval(alpha * share)]
            for x, share in ((own, _MEAN_SHARE), (others, _MEAN_SHARE))
        ]
        errors = [np.abs(ends - mean).max(axis=0) for ends, mean in zip(ranges, means, strict=True)]
        spread = noisy.noise.sum_margin(alpha * (1 - 2 * _MEAN_SHARE)) * noisy.standard_deviation
        ends = np.full_like(centre, least), np.ones_like(centre)
        for _ in range(_NARROWINGS):
            corners = (
                products - np.outer(b, own) - np.outer(a, others) + np.outer(a * b - c, whole)
                for a, b, c in product(*ranges, ends)
            )
            norm = np.max([np.linalg.norm(corner, axis=1) for corner in corners], axis=0)
            half_width = spread * norm / weight + errors[0] * errors[1]
            ends = np.clip(centre - half_width, least, 1), np.clip(centre + half_width, least, 1)
        return ends

    return Estimate(np.clip(centre, least, 1), interval)


def _quotient(top: Estimate, divisors: list[Estimate], share: float = 0.4) -> Estimate:
    """By positive divisors, which together get `share` of the chance of a miss."""

    def divisor_ends(alpha: float) -> Floats:
        each = [divisor.interval(alpha * share / len(divisors)) for divisor in divisors]
        ends: Floats = np.prod(each, axis=0)
        return np.where(ends[0] > 0, ends, np.nan)

    def interval(alpha: float) -> Interval:
        ends = divisor_ends(alpha)
        corners = [end / by for end in top.interval(alpha * (1 - share)) for by in ends]
        return np.min(corners, axis=0), np.max(corners, axis=0)

    divisor = np.prod([divisor.values for divisor in divisors], axis=0)
    is_clear = ~np.isnan(divisor_ends(ALPHA)[0])
    return Estimate(top.values / np.where(is_clear, divisor, np.nan), interval)

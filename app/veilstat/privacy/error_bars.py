"""Noisy values whose errors may be lopsided or unbounded, and arithmetic on them."""

import math
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.privacy.estimate import ALPHA, Estimate, Interval


@dataclass(frozen=True)
class ErrorBars:
    """For each group a value, or NaN, and how far below and above it the truth may lie, at 95%.

    An infinite distance is an open end. Errors of different measurements add in quadrature.
    """

    values: Floats
    below: Floats
    above: Floats

    def __add__(self, other: "ErrorBars") -> "ErrorBars":
        below, above = np.hypot(self.below, other.below), np.hypot(self.above, other.above)
        return ErrorBars(self.values + other.values, below, above)

    def shifted(self, offset: Floats) -> "ErrorBars":
        return ErrorBars(self.values + offset, self.below, self.above)

    def times(self, factor: Floats | float) -> "ErrorBars":
        with np.errstate(invalid="ignore"):
            below, above = (
                np.where(factor == 0, 0, np.abs(factor) * end) for end in (self.below, self.above)
            )
        flips = np.less(factor, 0)
        values = np.where(factor == 0, 0, self.values * factor)
        return ErrorBars(values, np.where(flips, above, below), np.where(flips, below, above))

    def over(self, count: "ErrorBars") -> "ErrorBars":
        """No value where the count may be under a third of what it seems."""
        is_clear = count.below < count.values * 2 / 3
        middle, short = (
            np.where(is_clear, count.values, np.nan),
            count.below / count.values.clip(1e-9),
        )
        short = np.where(is_clear, short, 0)
        # A count that is too high shrinks the quotient, at most to nothing.
        inverse = ErrorBars(
            np.ones_like(middle), 1 - 1 / (1 + count.above / middle), short / (1 - short)
        )
        quotient = self.times(1 / middle)
        own = quotient.times(1 / np.sqrt(1 - short**2))
        errors = own + inverse.times(quotient.values)
        return ErrorBars(quotient.values, errors.below, errors.above)

    def estimate(self, least: float = -math.inf, most: float = math.inf) -> Estimate:
        """`least` and `most` are what is known without the data."""

        def interval(alpha: float) -> Interval:
            stretch = math.log(alpha) / math.log(ALPHA)
            low, high = self.values - stretch * self.below, self.values + stretch * self.above
            low, high = np.where(np.isnan(low), least, low), np.where(np.isnan(high), most, high)
            return np.clip(low, least, most), np.clip(high, least, most)

        return Estimate(np.clip(self.values, least, most), interval)

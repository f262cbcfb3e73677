"""Estimates from noisy integers, with their intervals. All of this is post-processing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.privacy.meter import FEWEST_UNITS, Noisy
from veilstat.privacy.noise import margin

ALPHA = 0.05

Interval = tuple[Floats, Floats]


@dataclass(frozen=True)
class Estimate:
    """A value for each group."""

    values: Floats
    interval: Callable[[float], Interval]
    """Misses the value before noise with at most the given probability."""

    def mapped(self, rising: Callable[[Floats], Floats]) -> "Estimate":
        def interval(alpha: float) -> Interval:
            low, high = self.interval(alpha)
            return rising(low), rising(high)

        return Estimate(rising(self.values), interval)


def within_sign(total: Estimate, low: float, high: float) -> Estimate:
    """Of values between `low` and `high`, whose totals may be known never to be negative.

    Cutting each total at zero would overstate the sum of many empty groups. So what is cut is taken
    back from the smallest of the totals that could be zero, and the others stay unbiased.
    """
    if low < 0 < high:
        return total
    sign, (lows, highs) = (1 if low >= 0 else -1), total.interval(ALPHA / len(total.values))
    values = sign * total.values
    faint = np.flatnonzero((np.minimum(sign * lows, sign * highs) <= 0) & ~np.isnan(values))
    faint = np.random.default_rng().permutation(faint)  # so that ties favour no group
    faint = faint[np.argsort(-values[faint], kind="stable")]
    kept = np.cumsum(values[faint].clip(0)).clip(0, max(values[faint].sum(), 0))
    values[faint] = np.diff(kept, prepend=0)

    def interval(alpha: float) -> Interval:
        ends = total.interval(alpha)
        least, most = np.fmin(ends[0], sign * values), np.fmax(ends[1], sign * values)
        return (least.clip(0), most.clip(0)) if sign > 0 else (least.clip(max=0), most.clip(max=0))

    return Estimate(sign * values + 0.0, interval)


def weighted_sum(noisy: Noisy, weights: Floats) -> Estimate:
    """Of each group's components."""
    values = noisy.values @ weights

    def interval(alpha: float) -> Interval:
        if np.count_nonzero(weights) == 1:
            half_width = margin(noisy.noise, alpha) * np.abs(weights).max()
        else:
            half_width = (
                noisy.noise.sum_margin(alpha) * noisy.standard_deviation * np.linalg.norm(weights)
            )
        return values - half_width, values + half_width

    return Estimate(values, interval)


def selected_counts(noisy: Noisy, threshold: int) -> Estimate:
    """Counts that are shown because they reached `threshold`.

    One that passed it narrowly may be a much smaller group's luck, so its interval reaches down.
    """
    values = noisy.values.astype(float)

    def interval(alpha: float) -> Interval:
        half_width = margin(noisy.noise, alpha)
        return np.where(
            values - half_width < threshold, FEWEST_UNITS, values - half_width
        ), values + half_width

    return Estimate(values, interval)


def fraction(noisy: Noisy, part: Floats, whole: Floats) -> Estimate:
    """One weighted sum over another, known to lie within [0, 1].

    The interval is Fieller's: every p for which part - p * whole could be noise alone.
    """
    top, bottom = noisy.values @ part, noisy.values @ whole
    # Where the whole is lost in the noise, lean to the middle and not to a wild quotient.
    padding = np.maximum(noisy.standard_deviation - bottom, 0)
    values = np.clip((top + padding / 2) / np.maximum(bottom + padding, 1), 0, 1)

    def interval(alpha: float) -> Interval:
        slack = (noisy.noise.sum_margin(alpha) * noisy.standard_deviation) ** 2
        square = bottom**2 - slack * (whole @ whole)
        linear = top * bottom - slack * (part @ whole)
        root = np.sqrt(np.maximum(linear**2 - square * (top**2 - slack * (part @ part)), 0))
        is_clear = (square > 0) & (bottom > 0)
        divisor = np.where(is_clear, square, 1)
        low = np.where(is_clear, (linear - root) / divisor, 0)
        high = np.where(is_clear, (linear + root) / divisor, 1)
        return np.clip(low, 0, values), np.clip(high, values, 1)

    return Estimate(values, interval)


def variance(noisy: Noisy, first: Floats, second: Floats, whole: Floats) -> Estimate:
    """Of values within [0, 1], from their first two moments. Intervals by the delta method."""
    mean, mean_square = fraction(noisy, first, whole), fraction(noisy, second, whole).values
    unclipped = mean_square - mean.values**2
    count = noisy.values @ whole

    def interval(alpha: float) -> Interval:
        centre = mean.values[:, None]
        gradient = second - mean_square[:, None] * whole - 2 * centre * (first - centre * whole)
        spread = noisy.noise.sum_margin(alpha) * noisy.standard_deviation
        least_count = count - spread * np.linalg.norm(whole)
        half_width = spread * np.linalg.norm(gradient, axis=1) / np.maximum(least_count, 1)
        half_width = np.where(least_count > 0, half_width, 2)
        return np.clip(unclipped - half_width, 0, 0.25), np.clip(unclipped + half_width, 0, 0.25)

    return Estimate(np.clip(unclipped, 0, 0.25), interval)

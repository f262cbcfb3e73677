"""Ranges for a column of numbers, from its bounds alone."""

import math

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.sdc.synthesis.variables import EvenScale

_ROUND_STEPS = (1, 2, 5, 10)
_LADDER = (1, 1.5, 2, 3, 4, 5, 7.5)
_SHORT_LADDER = (1, 2, 5)
_WIDE = 1_000


def make_bins(low: float, high: float, *, whole: bool, count: int, skewed: bool) -> EvenScale:
    """About `count` even ranges that start at round numbers, where people also cut their tables.

    Amounts crowd near zero whatever their bounds. So if `skewed`, zero is a range of its own, and
    the ranges near it are narrower.
    """
    if whole:
        low, high = math.ceil(low), max(math.ceil(low), math.floor(high))
    if low == high:
        return EvenScale(np.array([float(low)]), np.array([float(low)]), whole)
    span = high - low
    skewed = skewed and low <= span / 20 and high >= -span / 20 and (not whole or span >= _WIDE)
    step = _round_step(span / (count / 2 if skewed else count), whole=whole)
    starts = np.arange(math.floor(low / step), math.floor(high / step) + 1) * step
    if skewed:
        top = math.ceil(math.log10(max(abs(low), abs(high))))
        rungs = _LADDER if count >= 16 else _SHORT_LADDER
        ladder = np.outer(10.0 ** np.arange(top - 4, top), rungs).ravel()
        ladder = ladder[(ladder >= span / 2_000) & (ladder < 4 * step)]
        above_zero = 1 if whole else np.nextafter(0, 1)
        starts = np.concatenate(
            [starts[np.abs(starts) >= 4 * step], ladder, -ladder[::3], [0, above_zero]]
        )
    starts = np.ceil(starts) if whole else np.array([float(f"{start:.15g}") for start in starts])
    inside = (starts > low) & ((starts <= high) if whole else (starts < high))
    lows = np.unique(np.append(starts[inside], low))
    ends = lows[1:] - 1 if whole else np.nextafter(lows[1:], -np.inf)
    return EvenScale(lows, np.append(ends, high), whole)


def locate(scale: EvenScale, numbers: Floats) -> Integers:
    """Each number's range. Those beyond the bounds go to the ends."""
    return np.searchsorted(scale.lows[1:], numbers, side="right")


def _round_step(least: float, *, whole: bool) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1 if whole else 1e-300)))
    return next(step * power for step in _ROUND_STEPS if step * power >= least * 0.8)

"""Divides a column's numbers into ranges, from public and noisy facts alone."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from veilstat.core.arrays import Floats, Integers

_ROUND_WIDTHS = (1, 2, 5, 10)
_SKEWED_STARTS = (1, 1.5, 2, 3, 4, 5, 7.5)
_FEW_SKEWED_STARTS = (1, 2, 5)
_WIDE = 1_000  # steps
_TAIL_WIDTHS = 2.0 ** np.arange(-3, 3)  # as multiples of the span
MOST_CODES = 25
"""Up to this many numbers may well be codes, so neighbours are not taken to be alike."""


@dataclass(frozen=True)
class Span:
    """Where most of a column's numbers lie."""

    low: float
    high: float
    near_zero: bool
    core: tuple[float, float] = (-math.inf, math.inf)
    """The part that is surely occupied: an estimated span overshoots."""

    def joined(self, heaps: Floats, step: Fraction) -> Self:
        """With the heaps that continue it. Those that lie far off, as 9999 does, stay outside."""
        low, high = self.low, self.high
        for heap in sorted(heaps, key=lambda heap: max(self.low - heap, heap - self.high)):
            if max(low - heap, heap - high) <= high / 4 - low / 4 + 2 * float(step):
                low, high = min(low, heap), max(high, heap)
        return replace(self, low=low, high=high)

    def value_count(self, heaps: Floats, step: Fraction) -> float:
        """How many numbers a column can hold in this span and at these heaps."""
        outside = np.sum((heaps < self.low) | (heaps > self.high))
        return float((self.high - self.low) / float(step) + 1 + outside)


@dataclass(frozen=True)
class Rounding:
    """How finely a column's numbers are recorded."""

    step: Fraction
    coarser: dict[Fraction, float]
    """For larger steps, the share of numbers that were rounded to that one or beyond."""


@dataclass(frozen=True)
class SteppedScale:
    """Ascending ranges, each a single number or the multiples of a step between two ends."""

    lows: Floats
    highs: Floats
    rounding: Rounding

    def draw(self, ranges: Integers, rng: np.random.Generator) -> Floats:
        lows, highs = self.lows[ranges], self.highs[ranges]
        numbers, (positions, roundness) = lows.copy(), rng.random((2, len(ranges)))
        for step, share in [(self.rounding.step, 1), *sorted(self.rounding.coarser.items())]:
            first, last = _steps_between(lows, highs, step)
            rows = (roundness < share) & (first <= last)
            numbers[rows] = multiples(np.floor(first + (last + 1 - first) * positions)[rows], step)
        return np.clip(numbers, lows, highs)

    def locate(self, numbers: Floats) -> Integers:
        """Each number's range, or the number of ranges if it lies a step or more from all."""
        below = np.searchsorted(self.lows[1:], numbers, side="right")
        is_inside = (numbers >= self.lows[0]) & (numbers <= self.highs[below])
        is_inside |= np.abs(numbers / 2 - self.highs[below] / 2) < float(self.rounding.step) / 2
        return np.where(is_inside, below, len(self.lows))


def multiples(counts: Floats, step: Fraction) -> Floats:
    """By division, which gives 19.99 where a product with 0.01 would give 19.990000000000002."""
    return counts * float(step.numerator) / float(step.denominator)


def make_scale(
    span: Span, rounding: Rounding, heaps: Floats, *, count: int, limits: tuple[float, float]
) -> SteppedScale:
    """About `count` ranges over the span, one for each heap, and wider ones towards the limits."""
    step, size = rounding.step, float(rounding.step)
    with np.errstate(over="ignore"):
        least, most = _steps_between(np.array(limits[0]), np.array(limits[1]), step)
    most = max(most, least)
    low, high = np.clip([np.floor(span.low / size), np.ceil(span.high / size)], least, most)
    # The tail of amounts is thin and long, and narrow ranges would hide it in the noise.
    widths = _TAIL_WIDTHS[2:] if span.near_zero and high - low >= _WIDE else _TAIL_WIDTHS
    tail = np.cumsum(np.ceil(widths * (high - low + 1)))
    first, last = max(low - tail[-1], least), min(high + tail[-1], most)

    nearby = heaps[(heaps >= first * size) & (heaps <= last * size)] / size
    on_step = np.rint(nearby[np.abs(nearby - np.rint(nearby)) < 1e-6])
    inner = _starts(low, high, count, skewed=span.near_zero)
    cuts = [first, low, high + 1, *(low - tail), *(high + 1 + tail), *inner]
    starts = np.unique([*cuts, *on_step, *(np.floor(nearby + 1e-6) + 1)])
    starts = starts[(starts >= first) & (starts <= last)]
    ends, kept = np.append(starts[1:] - 1, last), ~np.isin(starts, on_step)
    lows, highs = (np.append(multiples(end[kept], step), heaps) for end in (starts, ends))
    order = np.argsort(lows)
    return SteppedScale(lows[order], highs[order], rounding)


def _steps_between(lows: Floats, highs: Floats, step: Fraction) -> tuple[Floats, Floats]:
    """The first and the last multiple of `step` in each range, counted in steps."""
    return np.ceil(lows / float(step) - 1e-6), np.floor(highs / float(step) + 1e-6)


def _starts(low: float, high: float, count: int, *, skewed: bool) -> Floats:
    """In steps. Ranges start at round numbers, where people also cut their tables.

    Amounts crowd near zero whatever their bounds. So if `skewed`, zero is a range of its own, and
    the ranges near it are narrower.
    """
    span = high - low
    if span < MOST_CODES:
        return low + np.arange(span + 1)
    skewed = skewed and low <= span / 20 and high >= -span / 20 and span >= _WIDE
    width = _round_width(span / (count / 2 if skewed else count))
    starts = np.arange(math.floor(low / width), math.floor(high / width) + 1) * width
    if skewed:
        top = math.ceil(math.log10(max(abs(low), abs(high))))
        leading = _SKEWED_STARTS if count >= 16 else _FEW_SKEWED_STARTS
        near = np.ceil(np.outer(10.0 ** np.arange(top - 4, top), leading).ravel())
        near = near[(near >= span / 2_000) & (near < 4 * width)]
        negative = -near if -low > high else -near[::3]
        starts = np.concatenate([starts[np.abs(starts) >= 4 * width], near, negative, [0, 1]])
    return np.asarray(starts[(starts > low) & (starts <= high)], float)


def _round_width(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1)))
    return next(width * power for width in _ROUND_WIDTHS if width * power >= least * 0.8)

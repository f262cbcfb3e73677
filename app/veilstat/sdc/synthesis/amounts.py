"""Draws amounts within ranges, with generalised Pareto tails, and never repeats a rare real one."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import run_starts
from veilstat.sdc.synthesis.variables import group_neighbours

COMMON = 10
"""An amount that this many households hold is a heap, such as 0 or 20,000, and may be repeated."""

_RANGES = 120
_MAX_HEAPS = 500
_TAIL_SHARE = 0.01
_MAX_TAIL_SHAPE = 0.5  # beyond it the variance is infinite
_DECOYS_PER_AMOUNT = 3
_DENSE = 0.9
_OUTLYING = 5


@dataclass(frozen=True)
class Precision:
    """The multiples of `unit` times ten to the `exponent`: how finely a column was recorded."""

    exponent: int
    unit: int = 1

    @classmethod
    def of_seconds(cls, seconds: Floats) -> Self:
        """Whole days, hours, minutes or seconds."""
        return cls(0, next(unit for unit in (86_400, 3_600, 60, 1) if not (seconds % unit).any()))

    @property
    def step(self) -> float:
        return float(self.unit * 10.0**self.exponent)

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        typical = float(np.median(np.abs(numbers[numbers != 0]))) if numbers.any() else 1.0
        finest = max(math.ceil(math.log10(typical)) - 12, -100)
        for exponent in range(max(3, finest), finest, -1):
            grid = cls(exponent)
            if np.allclose(grid.number(grid.index(numbers)), numbers, rtol=1e-14, atol=0):
                return grid
        return cls(min(finest, 0))

    def index(self, numbers: Floats) -> Floats:
        return np.rint(numbers * 10.0**-self.exponent / self.unit)

    def number(self, indices: Floats) -> Floats:
        # Dividing by an exact power gives 0.3, where multiplying by 0.1 would not.
        power = 10.0 ** abs(self.exponent)
        return self.unit * (indices / power if self.exponent < 0 else indices * power)

    def within(self, numbers: Floats, lows: Floats | float, highs: Floats | float) -> Floats:
        """The nearest multiples that lie within the bounds."""
        indices = self.index(np.clip(numbers, lows, highs))
        return self.number(indices + (self.number(indices) < lows) - (self.number(indices) > highs))


@dataclass(frozen=True)
class Reserved:
    """Grid points that are never written: the rare real amounts, and decoys.

    Without the decoys, the gaps in a large population would list the real amounts.
    """

    grid: Precision
    points: Floats

    @classmethod
    def around(
        cls, rare: Floats, common: Floats, grid: Precision, rng: np.random.Generator
    ) -> Self:
        points = np.unique(grid.index(rare))
        reserved = [np.zeros(0)]
        for run in np.array_split(points, max(1, len(points) // 50)) if len(points) else []:
            room = run[-1] - run[0] + 1
            # Where nearly every possible value occurs, as birth dates do, a value tells nothing.
            if len(run) >= COMMON and len(run) > _DENSE * room:
                continue
            decoys = int(min(_DECOYS_PER_AMOUNT * len(run), (room - len(run)) / 2))
            reserved += [run, np.rint(rng.uniform(run[0], run[-1], decoys))]
        return cls(grid, np.setdiff1d(np.concatenate(reserved), grid.index(common)))

    def holds(self, numbers: Floats) -> Flags:
        return np.isin(self.grid.index(numbers), self.points)

    def nearest_free(self, numbers: Floats, ceilings: Floats | float) -> Floats:
        """Round to the grid, stepping up past reserved points, or down at the ceiling."""
        indices = self.grid.index(numbers)
        rank = indices - np.searchsorted(self.points, indices)
        free_before = self.points - np.arange(len(self.points))
        above = self.grid.number(rank + np.searchsorted(free_before, rank, side="right"))
        below = self.grid.number(rank - 1 + np.searchsorted(free_before, rank - 1, side="right"))
        # Going down must not turn a positive amount into none.
        down = (above > ceilings) & ((below > 0) | (numbers <= 0)) & self.holds(numbers)
        return np.where(down, below, above)


@dataclass(frozen=True)
class ParetoTail:
    """A generalised Pareto distribution of the distance beyond a threshold, cut off at `cutoff`."""

    shape: float
    scale: float
    cutoff: float

    @classmethod
    def fit(cls, excesses: Floats, cutoff: float) -> Self:
        """By probability-weighted moments (Hosking and Wallis 1987), which suit few points."""
        ordered = np.sort(excesses)
        # One or two people far beyond the rest would otherwise set the tail, and show in it.
        if ordered[-1] > (limit := _OUTLYING * ordered[-3]):
            ordered, cutoff = ordered.clip(max=limit), float(f"{limit:.0e}")
        mean = float(ordered.mean())
        weighted = float(np.mean(ordered * (1 - (np.arange(len(ordered)) + 0.65) / len(ordered))))
        shape = 2 - mean / (mean - 2 * weighted) if mean > 2 * weighted else -1.0
        shape = float(np.clip(shape, -1, _MAX_TAIL_SHAPE)) or 1e-9
        return cls(shape, max(mean * (1 - shape), 1e-300), cutoff)

    def quantile(self, shares: Floats) -> Floats:
        beyond = max(1 + self.shape * self.cutoff / self.scale, 0.0) ** (-1 / self.shape)
        excesses: Floats = (
            self.scale / self.shape * ((1 - shares * (1 - beyond)) ** -self.shape - 1)
        )
        return excesses


@dataclass(frozen=True)
class Amounts:
    """`Ranges` fitted to real amounts. Heaps keep their share; the rest is spread smoothly."""

    lows: Floats
    highs: Floats
    heaps: Floats
    """Of each distinct real amount in order: itself if common, else NaN."""
    cumulative: Floats
    """The index of the amount's range, plus the share of the range up to and with the amount."""
    tails: tuple[ParetoTail | None, ParetoTail | None]
    reserved: Reserved

    def draw(self, ranges: Integers, rng: np.random.Generator) -> Floats:
        heaps = self.heaps[np.searchsorted(self.cumulative, ranges + 1 - rng.random(len(ranges)))]
        shares = rng.random(len(ranges))
        lows, highs = self.lows[ranges], self.highs[ranges]
        numbers = lows * (1 - shares) + highs * shares
        lower, upper = self.tails
        if lower:
            numbers[ranges == 0] = self.highs[0] - lower.quantile(shares[ranges == 0])
        if upper:
            last = ranges == len(self.lows) - 1
            numbers[last] = self.lows[-1] + upper.quantile(shares[last])
        return np.where(np.isnan(heaps), self.reserved.nearest_free(numbers, highs), heaps)

    def between(self, lows: Floats, highs: Floats, rng: np.random.Generator) -> Floats:
        """A number drawn evenly from part of a range."""
        numbers = self.reserved.grid.within(rng.uniform(lows, highs), lows, highs)
        return self.reserved.nearest_free(numbers, highs)


def fit_amounts(
    values: Floats, holders: Integers, totals: Floats, reserved: Reserved
) -> tuple[Amounts, Integers]:
    """The scale of sorted distinct `values`, and the range that each falls in."""
    ranges = _cut(values, holders)
    firsts = run_starts(ranges)
    lasts = np.append(firsts[1:], len(values)) - 1
    common = holders >= COMMON
    lows, highs = _edges(values[firsts], values[lasts], common[firsts], common[lasts])

    def tail(index: int, threshold: float, limit: float) -> ParetoTail | None:
        rare = values[(ranges == index) & ~common]
        if len(firsts) < 3 or len(rare) < COMMON:
            return None
        return ParetoTail.fit(np.abs(rare - threshold), abs(limit - threshold))

    tails = tail(0, highs[0], lows[0]), tail(len(firsts) - 1, lows[-1], highs[-1])
    within = totals / np.bincount(ranges, totals)[ranges]
    cumulative = np.cumsum(within)
    cumulative[lasts] = np.arange(1, len(lasts) + 1)
    heaps = np.where(common, values, np.nan)
    return Amounts(lows, highs, heaps, cumulative, tails, reserved), ranges


def _cut(values: Floats, holders: Integers) -> Integers:
    """Ranges of like counts, with one for the upper tail. None spans a change of sign."""
    if len(values) <= _MAX_HEAPS and (holders >= COMMON).all():
        return np.arange(len(values))  # they may be codes, of which other columns are functions
    total = int(holders.sum())
    ranges = group_neighbours(holders, int(np.clip(total // (2 * COMMON), 1, _RANGES)))
    in_tail = np.cumsum(holders[::-1])[::-1] <= max(2 * COMMON, _TAIL_SHARE * total)
    starts = np.diff(ranges) > 0
    if len(starts) and starts.any():
        starts = (starts & ~in_tail[1:]) | (in_tail[1:] & ~in_tail[:-1])
    return np.append(0, np.cumsum(starts | (np.diff(np.sign(values)) != 0)))


def _edges(
    least: Floats, most: Floats, starts_common: Flags, ends_common: Flags
) -> tuple[Floats, Floats]:
    """Each range's ends, rounded outwards where they would otherwise be somebody's amount."""
    slack = np.where(most > least, most - least, np.abs(most))
    unit = 10.0 ** np.floor(np.log10(np.maximum(slack, 1e-300)))
    lows = np.where(starts_common, least, np.floor(least / unit) * unit)
    highs = np.where(ends_common, most, np.ceil(most / unit) * unit)
    # An amount that is alone in its range must not be given away by a narrow one.
    alone = (least == most) & ~starts_common
    lows = np.where(alone, lows - unit / 2, lows)
    highs = np.where(alone, highs + unit / 2, highs)
    between = most[:-1] / 2 + least[1:] / 2
    lows[1:] = np.maximum(lows[1:], between)
    highs[:-1] = np.minimum(highs[:-1], between)
    return np.where(least >= 0, np.maximum(lows, least / 2), lows), np.where(
        most <= 0, np.minimum(highs, most / 2), highs
    )

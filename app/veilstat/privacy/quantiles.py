"""Quantiles from a few noisy histograms, each zooming in where the last one points.

A histogram's cells partition the positions, so it costs the same however many quantiles and groups
it serves. Its edges depend only on earlier noisy histograms. Medians of large groups end with a
noisy choice among fine cells, which unlike a histogram gains from any number of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.privacy.estimate import Estimate, Interval
from veilstat.privacy.meter import Noisy
from veilstat.privacy.noise import Noise

_FIRST_BINS, _BINS = 12, 8
_SCOUTING_SHARES = (Fraction(1, 8), Fraction(1, 6), Fraction(1, 8), Fraction(1, 8))
_LOST_QUANTILE = 0.003  # how often a scouting round may point to the wrong window

_GLANCE_SHARE = Fraction(1, 32)
_LARGE_GROUP = 60  # in standard deviations of the noise on a cell of that first glance
_CANDIDATES, _MOST_CHOICES = 256, 200

Bracket = tuple[Integers, Integers]

CELLS_PER_QUANTILE = 2 * (_FIRST_BINS + 2) + len(_SCOUTING_SHARES) * (_BINS + 2)


@dataclass(frozen=True)
class Windows:
    """For each group and window, the edges start + i * width, for i from 0 to `bins`."""

    starts: Integers
    widths: Integers
    bins: int

    @classmethod
    def covering(cls, bracket: Bracket, bins: int) -> "Windows":
        lows, highs = bracket
        widest = int((highs - lows).max())
        bins = widest if widest <= _FIRST_BINS else bins
        return cls(lows, -((lows - highs) // bins), bins)

    def edges(self) -> Integers:
        """Each group's edges in order. A cell lies before, between or after them."""
        edges = self.starts[..., None] + self.widths[..., None] * np.arange(self.bins + 1)
        return np.sort(edges.reshape(len(edges), -1), axis=1)


# Takes windows and a share of the statistic's cost. Gives a row of noisy cells for each group.
Histogram = Callable[[Windows, Fraction], Noisy]


# Takes the same. Gives each group's cell that holds its median, by a noisy choice.
MedianCell = Callable[[Windows, Fraction], Integers]


class QuantileSearch:
    """Of positions that are whole numbers from 0 to `size` - 1.

    `start` is where to look first in each group. `lost` is weight that a group's histograms
    leave out, which the intervals allow for wherever it lies. `lost_by_few` is more of it, from
    units too few to tell where, and is taken to lie within `start`.
    """

    def __init__(
        self,
        histogram: Histogram,
        quantiles: Floats,
        *,
        groups: int,
        size: int,
        start: Bracket | None = None,
        lost: Floats | float = 0,
        lost_by_few: Floats | float = 0,
    ) -> None:
        self._histogram, self._quantiles, self._size = histogram, quantiles, size
        self._lost = np.full(groups, lost)[:, None, None]
        self._all_lost = np.full(groups, lost + lost_by_few)[:, None, None]
        zeros = np.zeros((groups, len(quantiles)), dtype=np.int64)
        self._whole: Bracket = zeros, zeros + size
        self._start = (
            self._whole if start is None else (zeros + start[0][:, None], zeros + start[1][:, None])
        )
        self._window = self._start
        self._rounds: list[_Ranks] = []
        self._remaining = Fraction(1)

    def estimates(self, median_cell: MedianCell) -> list[Estimate]:
        """A value is a real number, as if each position's weight were spread up to the next."""
        positions = self._by_choice(median_cell)
        if positions is None:
            positions = self._by_histograms()
        order = np.argsort(self._quantiles)
        positions[:, order] = np.sort(positions[:, order], axis=1)  # quantiles must not cross

        def estimate(index: int) -> Estimate:
            position = positions[:, index]

            def interval(alpha: float) -> Interval:
                low, high = (end[:, index] for end in self._interval(alpha))
                return np.minimum(low, position), np.maximum(high - 1, position)

            return Estimate(position, interval)

        return [estimate(index) for index in range(len(self._quantiles))]

    def _by_choice(self, median_cell: MedianCell) -> Floats | None:
        """Medians of large groups, to about two ranks. None if histograms would do better."""
        is_median = self._quantiles.tolist() == [0.5]
        if not is_median or len(self._lost) > _MOST_CHOICES or self._width <= _CANDIDATES:
            return None
        ranks = self._scout(self._window, _FIRST_BINS, _GLANCE_SHARE)
        if np.mean(ranks.total > _LARGE_GROUP * ranks.noise.standard_deviation) < 0.9:
            return None
        near = ranks.around(*self._window)
        ranks = self._scout(near, _FIRST_BINS, _SCOUTING_SHARES[0])
        if ranks.is_coarse(self._window, math.inf) or self._width <= _FIRST_BINS:
            return None
        windows = Windows.covering(self._window, _CANDIDATES)
        cells = median_cell(windows, self._remaining)[:, None]
        middles = windows.starts + (cells - 0.5) * windows.widths
        return np.clip(middles, self._window[0], self._window[1] - 0.001)

    def _by_histograms(self) -> Floats:
        for round_, share in enumerate(_SCOUTING_SHARES):
            if self._width <= _FIRST_BINS:
                break
            lows, highs = self._window
            if round_ == 0:  # so far, all quantiles have one window
                ranks = self._scout((lows[:, :1], highs[:, :1]), _FIRST_BINS, share)
            else:
                ranks = self._scout(self._window, _BINS, share)
            if not ranks.is_coarse(self._window, float(share / self._remaining)):
                break
        return self._scout(self._window, _BINS, self._remaining).crossing(*self._window)

    @property
    def _width(self) -> int:
        return int((self._window[1] - self._window[0]).max())

    def _scout(self, where: Bracket, bins: int, share: Fraction) -> "_Ranks":
        """Narrows the window, or moves it if the quantile surely lies outside."""
        windows = Windows.covering(where, bins)
        ranks = _Ranks.of(self._histogram(windows, share), windows, self._quantiles, self._size)
        self._rounds.append(ranks)
        self._remaining -= share
        lows, highs = self._bracket(_LOST_QUANTILE, 0)
        inner = np.maximum(lows, self._window[0]), np.minimum(highs, self._window[1])
        overlaps = inner[0] < inner[1]
        self._window = np.where(overlaps, inner[0], lows), np.where(overlaps, inner[1], highs)
        return ranks

    def _bracket(self, alpha: float, lost: Floats | float) -> Bracket:
        known = self._whole
        for ranks in self._rounds:
            known = ranks.bracket(
                alpha if ranks is self._rounds[-1] else _LOST_QUANTILE, known, lost
            )
        return known

    def _interval(self, alpha: float) -> Bracket:
        lows, highs = self._bracket(alpha, self._all_lost)
        seen_lows, seen_highs = self._bracket(alpha, self._lost)
        (first, last), is_bounded = self._start, np.isfinite(self._all_lost[..., 0])
        return (
            np.where(is_bounded & (seen_lows >= first), np.maximum(lows, first), lows),
            np.where(is_bounded & (seen_highs <= last), np.minimum(highs, last), highs),
        )


@dataclass(frozen=True)
class _Ranks:
    """Arrays run over groups, quantiles and edges."""

    edges: Integers
    excess: Floats
    """The noisy weight below an edge, less the quantile's share of all weight."""
    standard_deviation: Floats
    total: Floats
    quantiles: Floats
    noise: Noise

    @classmethod
    def of(cls, noisy: Noisy, windows: Windows, quantiles: Floats, size: int) -> "_Ranks":
        inner = np.minimum(windows.edges(), size)
        edges = np.pad(inner, ((0, 0), (1, 1)), constant_values=((0, 0), (0, size)))
        has_width = np.diff(edges) > 0  # the other cells hold nothing but noise
        below, cells_below = (
            np.pad(np.cumsum(cells, axis=1, dtype=float), ((0, 0), (1, 0)))[:, None]
            for cells in (noisy.values * has_width, has_width)
        )
        share, total = quantiles[:, None], below[..., -1:]
        cells_above = cells_below[..., -1:] - cells_below
        variance = (1 - share) ** 2 * cells_below + share**2 * cells_above
        standard_deviation = noisy.standard_deviation * np.sqrt(variance)
        return cls(
            edges[:, None], below - share * total, standard_deviation, total, share, noisy.noise
        )

    def bracket(self, alpha: float, known: Bracket, lost: Floats | float = 0) -> Bracket:
        """The nearest edges within `known` that surely lie on either side of each quantile."""
        noise = self.noise.sum_margin(alpha) * self.standard_deviation
        floor, ceiling = known
        is_below = self.excess < -noise - lost * (1 - self.quantiles)
        is_above = self.excess > noise + lost * self.quantiles
        lows = (
            np.where(is_below, self.edges, floor[..., None]).max(axis=-1).clip(floor, ceiling - 1)
        )
        highs = (
            np.where(is_above, self.edges, ceiling[..., None]).min(axis=-1).clip(floor + 1, ceiling)
        )
        return np.where(lows < highs, lows, floor), np.where(lows < highs, highs, ceiling)

    def around(self, lows: Integers, highs: Integers) -> Bracket:
        """Where the quantile probably lies, if weight is spread about evenly within a cell."""
        fullest = np.diff(self.excess).max(axis=-1)
        margin = 4 * self.standard_deviation.max(axis=-1) + fullest / 16
        ends = (replace(self, excess=self.excess + sign * margin[..., None]) for sign in (1, -1))
        first, last = (ranks.crossing(lows, highs).astype(np.int64) for ranks in ends)
        return first, np.maximum(first, last) + 1

    def crossing(self, lows: Integers, highs: Integers) -> Floats:
        """Where the excess, made monotone, passes zero."""
        from_below = np.maximum.accumulate(self.excess, axis=-1)
        from_above = np.minimum.accumulate(self.excess[..., ::-1], axis=-1)[..., ::-1]
        rising = (from_below + from_above) / 2
        after = np.clip((rising < 0).sum(axis=-1, keepdims=True), 1, rising.shape[-1] - 1)
        edges = np.broadcast_to(self.edges, rising.shape)
        left, right = (np.take_along_axis(edges, i, -1)[..., 0] for i in (after - 1, after))
        short, past = (np.take_along_axis(rising, i, -1)[..., 0] for i in (after - 1, after))
        within = np.clip(-short / np.maximum(past - short, 1e-9), 0, 0.999)
        positions = np.where(
            self.total[..., 0] > 0, left + within * (right - left), edges[..., -1] / 2
        )
        return np.clip(positions, lows, highs - 0.001)

    def is_coarse(self, window: Bracket, noise_ratio: float) -> bool:
        """Whether to scout again, given how much less noise the last histogram would have."""
        lows, highs = window
        starts, ends = self.edges[..., :-1], self.edges[..., 1:]
        inside = (starts < highs[..., None]) & (ends > lows[..., None])
        fullest = (np.diff(self.excess) * inside).max(axis=-1)
        cell_noise = self.noise.standard_deviation
        # Much of a group in one cell may be bunched anywhere within it.
        may_be_bunched = (fullest > self.total[..., 0] / 8) & (fullest > 8 * cell_noise)
        # Interpolating within a cell is then off by more than the noise will be.
        is_crowded = fullest / _BINS > 400 * noise_ratio * cell_noise
        wants_more = ((may_be_bunched | is_crowded) & (highs - lows > _FIRST_BINS)).any(axis=1)
        weights = np.maximum(self.total.ravel(), 1)
        return bool(max(wants_more.mean(), np.average(wants_more, weights=weights)) > 0.1)

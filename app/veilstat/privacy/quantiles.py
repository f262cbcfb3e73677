"""Quantiles from a few noisy histograms, each zooming in where the last one points.

A histogram's cells partition the positions, so it costs the same however many quantiles and groups
it serves. Its edges depend only on earlier noisy histograms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.privacy.estimate import Estimate, Interval
from veilstat.privacy.meter import Noisy
from veilstat.privacy.noise import Noise

_FIRST_BINS, _BINS = 12, 8
_SCOUTING_SHARES = (Fraction(1, 8), Fraction(1, 6), Fraction(1, 8), Fraction(1, 8))
_LOST_QUANTILE = 0.003  # how often a scouting round may point to the wrong window

Bracket = tuple[Integers, Integers]

CELLS_PER_QUANTILE = 2 * (_FIRST_BINS + 2) + len(_SCOUTING_SHARES) * (_BINS + 2)


@dataclass(frozen=True)
class Windows:
    """For each group and window, the edges start + i * width, for i from 0 to `bins`."""

    starts: Integers
    widths: Integers
    bins: int

    @classmethod
    def covering(cls, lows: Integers, highs: Integers, bins: int) -> "Windows":
        widest = int((highs - lows).max())
        bins = widest if widest <= _FIRST_BINS else bins
        return cls(lows, -((lows - highs) // bins), bins)

    def edges(self) -> Integers:
        """Each group's edges in order. A cell lies before, between or after them."""
        edges = self.starts[..., None] + self.widths[..., None] * np.arange(self.bins + 1)
        return np.sort(edges.reshape(len(edges), -1), axis=1)


# Takes windows and a share of the statistic's cost. Gives a row of noisy cells for each group.
Histogram = Callable[[Windows, Fraction], Noisy]


def find_quantiles(
    histogram: Histogram,
    quantiles: Floats,
    *,
    groups: int,
    size: int,
    start: Bracket | None = None,
    lost: Floats | None = None,
) -> list[Estimate]:
    """An estimate for each quantile, of positions that are whole numbers from 0 to `size` - 1.

    A value is a real number, as if each position's mass were spread up to the next position.
    `start` is where to look first in each group. `lost` is the most weight that a group's
    histograms leave out, which the intervals allow for wherever it lies.
    """
    lows = np.zeros((groups, len(quantiles)), dtype=np.int64)
    highs = np.full_like(lows, size)
    known = lows, highs
    if start is not None:
        lows, highs = (np.repeat(end[:, None], len(quantiles), axis=1) for end in start)
    slack = np.zeros((groups, 1, 1)) if lost is None else lost[:, None, None]
    remaining = Fraction(1)
    for round_, share in enumerate(_SCOUTING_SHARES):
        if (highs - lows).max() <= _FIRST_BINS:
            break
        if round_ == 0:
            windows = Windows.covering(lows[:, :1], highs[:, :1], _FIRST_BINS)
        else:
            windows = Windows.covering(lows, highs, _BINS)
        ranks = _Ranks.of(histogram(windows, share), windows, quantiles, size)
        known = ranks.bracket(_LOST_QUANTILE, known, slack)
        lows, highs = ranks.zoomed((lows, highs), known)
        remaining -= share
        if not ranks.is_coarse(lows, highs, float(share / remaining)):
            break

    windows = Windows.covering(lows, highs, _BINS)
    final = _Ranks.of(histogram(windows, remaining), windows, quantiles, size)
    positions = final.crossing(
        *((lows, highs) if start is None else final.zoomed((lows, highs), known))
    )
    order = np.argsort(quantiles)
    positions[:, order] = np.sort(positions[:, order], axis=1)  # quantiles must not cross

    def estimate(index: int) -> Estimate:
        def interval(alpha: float) -> Interval:
            low, high = (end[:, index] for end in final.bracket(alpha, known, slack))
            position = positions[:, index]
            return np.minimum(low, position), np.maximum(high - 1, position)

        return Estimate(positions[:, index], interval)

    return [estimate(index) for index in range(len(quantiles))]


@dataclass(frozen=True)
class _Ranks:
    """Arrays run over groups, quantiles and edges."""

    edges: Integers
    excess: Floats
    """The noisy mass below an edge, less the quantile's share of all mass."""
    deviation: Floats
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
        deviation = noisy.deviation * np.sqrt(variance)
        return cls(edges[:, None], below - share * total, deviation, total, share, noisy.noise)

    def bracket(self, alpha: float, known: Bracket, lost: Floats | float = 0) -> Bracket:
        """The nearest edges within `known` that surely lie on either side of each quantile."""
        noise = self.noise.sum_margin(alpha) * self.deviation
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

    def zoomed(self, window: Bracket, known: Bracket) -> Bracket:
        """Where to look next: within the last window, unless the quantile surely lies outside."""
        lows, highs = self.bracket(_LOST_QUANTILE, known)
        inner = np.maximum(lows, window[0]), np.minimum(highs, window[1])
        overlaps = inner[0] < inner[1]
        return np.where(overlaps, inner[0], lows), np.where(overlaps, inner[1], highs)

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

    def is_coarse(self, lows: Integers, highs: Integers, noise_ratio: float) -> bool:
        """Whether to scout again, given how much less noise the last histogram would have."""
        inside = (self.edges[..., :-1] >= lows[..., None]) & (
            self.edges[..., 1:] <= highs[..., None]
        )
        fullest = (np.diff(self.excess) * inside).max(axis=-1)
        cell_noise = self.noise.deviation
        # Much of a group in one cell may be bunched anywhere within it.
        may_be_bunched = (fullest > self.total[..., 0] / 8) & (fullest > 8 * cell_noise)
        # Interpolating within a cell is then off by more than the noise will be.
        is_crowded = fullest / _BINS > 400 * noise_ratio * cell_noise
        wants_more = ((may_be_bunched | is_crowded) & (highs - lows > _FIRST_BINS)).any(axis=1)
        masses = np.maximum(self.total.ravel(), 1)
        return bool(max(wants_more.mean(), np.average(wants_more, weights=masses)) > 0.1)

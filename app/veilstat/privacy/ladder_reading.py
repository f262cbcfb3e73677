"""Decides which rungs of a noisy ladder to believe, and what may hide above them.

This is all post-processing: a poor choice here costs accuracy, never privacy. Arrays run over
groups, sides and rungs. Evidence is minus the logarithm of how often noise alone goes as far.
"""

from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.privacy.error_bars import ErrorBars
from veilstat.privacy.meter import Noisy
from veilstat.privacy.noise import Laplace, Noise

# The evidence that a run of rungs needs, on its own and at so many rungs from one that is sure.
# A false rung far up would ruin the answer, and noise alone gives _SURE a few times in a million.
_SURE, _SURE_BESIDE, _SURE_PER_RUNG = 17.0, 5.0, 3.0
_DOUBTFUL, _DOUBTFUL_BESIDE, _DOUBTFUL_PER_RUNG = 8.5, 2.0, 1.0
_OPENS_BEYOND = 4  # rungs between the top and a doubtful run
_POOLED = 3.0  # for weight that only the sum over groups shows
_USUAL = 0.97  # the share of all weight whose rungs a group reads if it shows none of its own

_HALF_WIDTH = 2.25  # in standard deviations: 95% of one Laplace draw, and more of all else
_HIDDEN = 2.0  # in standard deviations: the weight that the rung above the top is taken to hide
_RARE = 0.1  # in units: a tail is followed until a rung is expected to hold less
_ROUNDING = 2.0**-28  # the share of a total that flooring on the grid may lose


@dataclass(frozen=True)
class LadderReading:
    heights: Floats
    weights: Floats
    """In rows or units. Zero above the top rung that is believed."""
    variances: Floats
    occupied: Flags
    """From about the lowest rung that holds weight up to the top one."""
    unseen: Floats
    """By group and side, how much of the total may lie above the top rung. Infinite if open."""
    is_seen: Flags
    """By group, whether any size but zero stands out, in it or in all groups together."""

    @classmethod
    def of_nothing(cls, shape: tuple[int, ...]) -> "LadderReading":
        empty = np.zeros((*shape, 1))
        return cls(np.zeros(1), empty, empty, empty > 0, np.zeros(shape), np.zeros(shape[0], bool))

    def total(self, signs: tuple[int, int] = (1, -1)) -> ErrorBars:
        """The sum of all sizes, each side with its sign. NaN where nothing stands out."""
        return self._sum(self._signed(signs), self.weights, self.variances, signs)

    def total_about(self, centres: Floats) -> ErrorBars:
        """Of values that were measured less their group's centre, where a row is a unit."""
        values = self._signed() + centres[:, None, None] * self.occupied
        return self._sum(values, self.weights, self.variances)

    def count(self) -> ErrorBars:
        """The weight on the occupied rungs."""
        error = _HALF_WIDTH * np.sqrt(_by_group(self.variances * self.occupied))
        return ErrorBars(_by_group(self.weights * self.occupied), error, error)

    def mean(self) -> ErrorBars:
        """Of the sizes, by weight. Noise in a cell moves the total and the count together."""
        count = self.count()
        mean = np.nan_to_num(self.total().values) / np.maximum(count.values, 1e-9)
        return self.total_about(-mean).over(count).shifted(mean)

    def span(self) -> tuple[Floats, Floats]:
        """Each group's lowest and highest occupied rung, with their signs. NaN if it has none."""
        heights = np.where(self.occupied, self._signed(), np.nan)
        return np.fmin.reduce(heights, axis=(1, 2)), np.fmax.reduce(heights, axis=(1, 2))

    def highest_rung(self) -> float | None:
        """Over all groups and sides."""
        return float((self.heights * self.occupied).max()) or None

    def beyond(self, caps: Floats) -> Floats:
        """For each group and cap, how much of the total the cap cuts off, of what was seen."""
        excess = np.maximum(self.heights[:, None] - caps, 0)
        return np.asarray(np.maximum(self.weights.sum(axis=1) @ excess, 0))

    def _signed(self, signs: tuple[int, int] = (1, -1)) -> Floats:
        return np.outer(signs[: self.weights.shape[1]], self.heights)

    def _sum(
        self, values: Floats, weights: Floats, variances: Floats, signs: tuple[int, int] = (1, -1)
    ) -> ErrorBars:
        noise = _HALF_WIDTH * np.sqrt(_by_group(variances * values**2))
        # An engine's sums are exact to a small part of the lowest rung.
        grain = _ROUNDING * self.heights + self.heights[1:2].sum() / 256 * (self.heights > 0)
        noise += _by_group(np.abs(weights) * grain)
        below, above = (
            np.hypot(noise, self.unseen[:, np.equal(signs[: weights.shape[1]], sign)].sum(axis=1))
            for sign in (-1, 1)
        )
        return ErrorBars(np.where(self.is_seen, _by_group(weights * values), np.nan), below, above)


def read_ladder(
    noisy: Noisy, heights: Floats, whole_row: float, at_least: Floats | None
) -> LadderReading:
    cells, deviation = noisy.values.astype(float) / whole_row, noisy.deviation / whole_row
    groups, rungs = len(cells), np.arange(len(heights))
    pool = cells.sum(axis=0, keepdims=True)
    own = _Runs.of(_evidence(noisy.noise, cells / deviation, 1), groups)
    common = _Runs.of(_evidence(noisy.noise, pool / deviation, groups), 1)

    # A group reads both sides as far as its own top, wherever the pool shows weight there.
    shown = np.cumsum((pool * common.sure)[..., 1:].sum(axis=(0, 1)))
    usual = np.searchsorted(shown, _USUAL * shown[-1]) + 1
    either = own.sure.max(axis=1, keepdims=True)
    first, last = _bottom(either)[..., None] - 2, _top(either)[..., None]
    borrowed = np.where(last > 0, (rungs >= first) & (rungs <= last), rungs <= usual)
    believed = own.sure | (common.sure & borrowed)
    top = _top(believed)
    is_seen = top.max(axis=1) > 0
    unseen = _tail(cells, top, heights, deviation)
    if at_least is not None:
        top = np.maximum(top, np.searchsorted(heights[:-2], at_least))
    is_read = rungs <= top[..., None]
    weights, variances = cells * is_read, np.where(is_read, deviation**2, 0.0)

    if groups > 1:
        rest, readers = (cells * ~is_read).sum(axis=0), np.maximum((~is_read).sum(axis=0), 1)
        evidence = _evidence(noisy.noise, rest / deviation, readers)
        is_near = ((rungs <= top[..., None] + 2) & (top[..., None] >= 0) & ~is_read).any(axis=0)
        is_shared = (evidence > _POOLED) & (is_near | _Runs.of(evidence[None], 1).sure[0])
        is_shared &= (rungs <= _top(common.sure)[0, :, None]) & (rungs > 0)
        portions = _portions(weights @ heights, ~is_read)
        expected = portions * rest * is_shared
        spread = (
            expected / 2 + (expected / 4) ** 2 + is_shared * portions**2 * deviation**2 * readers
        )
        trust = spread / (spread + deviation**2)
        weights = weights + expected + trust * (cells - expected)
        variances = variances + trust * deviation**2
        last = _top(is_shared[None])
        portion = np.take_along_axis(portions, np.maximum(last, 0)[..., None], -1)[..., 0]
        unseen = np.maximum(unseen, portion * _tail(pool, last, heights, deviation * groups**0.5))

    highest = np.maximum(top, _top(common.sure)).max(axis=1, keepdims=True)
    unseen += np.maximum(
        _doubt(cells, own.doubtful, top, highest, heights, deviation),
        _doubt(pool, common.doubtful, _top(common.sure), highest, heights, deviation) / groups**0.5,
    )
    unseen[(top == rungs[-1]) | (weights[..., -1] > 0)] = np.inf
    occupied = is_read & (believed | (rungs >= _bottom(believed[..., 1:])[..., None]))
    return LadderReading(heights, weights, variances, occupied, unseen, is_seen)


@dataclass(frozen=True)
class _Runs:
    """The cells of runs of neighbouring rungs that stand out from the noise."""

    sure: Flags
    doubtful: Flags

    @classmethod
    def of(cls, evidence: Floats, groups: int) -> "_Runs":
        floor = 1.5 + 1.5 * np.log(groups)  # more groups give noise more tries
        # After a very full rung, a cliff is likelier than a tiny step.
        before = np.pad(evidence[..., 1:-1], ((0, 0), (0, 0), (2, 0)))
        stands_out = evidence > floor + np.maximum(np.log(np.maximum(before, 1)) / 2 - 1, 0)
        rungs = np.arange(evidence.shape[-1])
        # Zero is no neighbour of the lowest rung.
        starts = stands_out & ((rungs <= 1) | ~np.roll(stands_out, 1, axis=-1))
        run = np.cumsum(starts).reshape(starts.shape) * stands_out
        score = np.bincount(run.ravel(), ((evidence - floor) * stands_out).ravel())[run]

        alone = ((score > _SURE) & (rungs > 0)).any(axis=1, keepdims=True)
        gaps = np.maximum(_bottom(alone)[..., None] - rungs, rungs - _top(alone)[..., None]) - 1
        gaps = np.where(alone.any(axis=-1, keepdims=True) & (rungs > 0), gaps.clip(0), np.inf)
        gap_of_run = np.full(run.max() + 1, np.inf)
        np.minimum.at(gap_of_run, run[stands_out], np.broadcast_to(gaps, run.shape)[stands_out])
        gap = gap_of_run[run]
        sure = score > np.minimum(_SURE, _SURE_BESIDE + _SURE_PER_RUNG * gap)
        sure[..., 0] = score[..., 0] > _SURE_BESIDE
        doubtful = score > np.minimum(_DOUBTFUL, _DOUBTFUL_BESIDE + _DOUBTFUL_PER_RUNG * gap)
        return cls(sure, doubtful & ~sure)


def _evidence(noise: Noise, standardised: Floats, draws: Integers | int) -> Floats:
    """For sums of so many draws, in standard deviations of one: a saddlepoint approximation."""
    sums = np.maximum(standardised, 0)
    if not isinstance(noise, Laplace):
        rate = sums**2 / draws / 2
        return np.asarray(rate + np.log1p(np.pi * rate) / 2)
    root = np.sqrt(1 + 2 * (sums / draws) ** 2)
    rate = draws * (root - 1 - np.log((1 + root) / 2))
    return np.where(np.equal(draws, 1), sums * 2**0.5, rate + np.log1p(2 * np.pi * rate) / 2)


def _tail(cells: Floats, top: Integers, heights: Floats, deviation: float) -> Floats:
    """The total that a tail could hold above `top`, if it goes on falling as it did below."""
    padded = np.pad(np.maximum(cells, 0), ((0, 0), (0, 0), (3, 1)))
    last = np.take_along_axis(padded, top.clip(0)[..., None] + np.arange(5), -1)
    following = last[..., 4] + _HIDDEN * deviation
    slope = (last[..., 2:4].sum(axis=-1) + deviation) / (last[..., :2].sum(axis=-1) + deviation)
    fall = np.sqrt(np.minimum(slope, following / (following + last[..., 2:4].sum(axis=-1))))
    steps = np.arange(12)
    expected = following[..., None] * fall.clip(0.05, 0.6)[..., None] ** steps
    counted = (expected >= _RARE) | (steps == 0)
    return np.where(top > 0, heights[top] * ((expected * counted) @ 2.0 ** (steps + 1)), 0)


def _doubt(
    cells: Floats,
    doubtful: Flags,
    top: Integers,
    highest: Integers,
    heights: Floats,
    deviation: float,
) -> Floats:
    """The total that doubtful rungs above the top could hold. Infinite if they lie far up."""
    last = _top(doubtful)
    total = (cells * doubtful) @ heights + _HALF_WIDTH * deviation * heights[last]
    return np.where(last > highest + _OPENS_BEYOND, np.inf, np.where(last > top, total, 0))


def _portions(totals: Floats, takes_part: Flags) -> Floats:
    """How groups divide weight that none shows alone: mostly by their totals, a little evenly."""
    totals = np.maximum(totals, 0)
    claims = (totals + totals.mean(axis=0) / 10 + 1e-300)[..., None] * takes_part
    return np.asarray(claims / np.maximum(claims.sum(axis=0), 1e-300))


def _top(flags: Flags) -> Integers:
    """The last rung that is flagged, or -1."""
    return np.asarray(np.where(flags, np.arange(flags.shape[-1]), -1).max(axis=-1))


def _bottom(flags: Flags) -> Integers:
    """The first rung that is flagged, or one past the last."""
    return np.asarray(np.where(flags, np.arange(flags.shape[-1]), flags.shape[-1]).min(axis=-1))


def _by_group(cells: Floats) -> Floats:
    return np.asarray(cells.sum(axis=(1, 2)))

"""Decides which rungs of a noisy ladder to believe, and what may hide above them.

This is all post-processing: a poor choice here costs accuracy, never privacy. Arrays run over
groups, sides and rungs. Evidence is minus the logarithm of how often noise alone goes as far.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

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
_FAINT = 40  # in standard deviations: so little weight that much of it may hide a rung higher
_FAR = 16  # times the size of most values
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
    suspected: Flags
    """Where a group's weight probably lies: as `occupied`, but with no need to be sure."""
    unseen: Floats
    """By group and side, how much of the total may lie above the top rung. Infinite if open."""
    is_seen: Flags
    """By group, whether any size but zero stands out, in it or in all groups together."""

    @classmethod
    def of_nothing(cls, shape: tuple[int, ...]) -> "LadderReading":
        empty = np.zeros((*shape, 1))
        return cls(
            np.zeros(1),
            empty,
            empty,
            empty > 0,
            empty > 0,
            np.zeros(shape),
            np.zeros(shape[0], bool),
        )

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

    def span(self, spared: float = 0) -> tuple[Floats, Floats]:
        """Each group's lowest and highest suspected rung, with their signs. NaN if it has none.

        Up to the share `spared` of a large group is left out if it lies far beyond the rest.
        """
        count, from_top = self.count(), (self.weights * self.occupied).sum(axis=1)[:, ::-1]
        is_needed = np.cumsum(from_top, axis=1)[:, ::-1] > spared * count.values[:, None]
        is_near = self.heights <= _FAR * self.heights[_top(is_needed), None]
        is_near[(count.values < 10 * count.below) | (spared == 0)] = True
        heights = np.where(self.suspected & is_near[:, None], self._signed(), np.nan)
        return np.fmin.reduce(heights, axis=(1, 2)), np.fmax.reduce(heights, axis=(1, 2))

    def highest_rung(self) -> float | None:
        """Over all groups and sides."""
        return float((self.heights * self.occupied).max()) or None

    def beyond(self, caps: Floats) -> Floats:
        """For each group and cap, how much of the total the cap cuts off, of what was seen."""
        excess = np.maximum(self.heights[:, None] - caps, 0)
        return np.asarray(np.maximum(self.weights.sum(axis=1) @ excess, 0))

    def error_beyond(self, caps: Floats) -> Floats:
        """How far the noise may have moved `beyond`."""
        excess = np.maximum(self.heights[:, None] - caps, 0)
        return np.asarray(_HALF_WIDTH * np.sqrt(self.variances.sum(axis=1) @ excess**2))

    def _signed(self, signs: tuple[int, int] = (1, -1)) -> Floats:
        return np.outer(signs[: self.weights.shape[1]], self.heights)

    def _sum(
        self, values: Floats, weights: Floats, variances: Floats, signs: tuple[int, int] = (1, -1)
    ) -> ErrorBars:
        noise = _HALF_WIDTH * np.sqrt(_by_group(variances * values**2))
        # An engine's sums are exact to a small part of the lowest rung.
        grain = _ROUNDING * self.heights + self.heights[1:2].sum() / 64 * (self.heights > 0)
        noise += _by_group(np.abs(weights) * grain)
        below, above = (
            np.hypot(noise, self.unseen[:, np.equal(signs[: weights.shape[1]], sign)].sum(axis=1))
            for sign in (-1, 1)
        )
        return ErrorBars(np.where(self.is_seen, _by_group(weights * values), np.nan), below, above)


def read_ladder(
    noisy: Noisy, heights: Floats, whole_row: float, at_least: Floats | None
) -> LadderReading:
    own = _Cells(
        noisy.values / whole_row, noisy.noise, noisy.standard_deviation / whole_row, heights
    )
    pool, rungs = own.pooled(), np.arange(len(heights))
    believed = _believed(own, pool)
    top = _top(believed)
    is_seen, unseen = top.max(axis=1) > 0, own.tail(top)
    if at_least is not None:
        top = np.maximum(top, np.searchsorted(heights[:-2], at_least))
    is_read = rungs <= top[..., None]
    weights, variances = own.values * is_read, np.where(is_read, own.standard_deviation**2, 0.0)
    if pool.draws > 1:
        shared, its_variances, its_tail = _shared_out(own, pool, top)
        weights, variances = weights + shared, variances + its_variances
        unseen = np.maximum(np.minimum(unseen, _most_above(pool, top)), its_tail)

    common_top = _top(pool.runs.sure)
    highest = np.maximum(top, common_top).max(axis=1, keepdims=True)
    unseen += np.maximum(own.doubt(top, highest), pool.doubt(common_top, highest) / pool.draws**0.5)
    unseen[(top == rungs[-1]) | (weights[..., -1] > 0)] = np.inf
    occupied = is_read & (believed | (rungs >= _bottom(believed[..., 1:])[..., None]))

    hints = own.runs.doubtful & ~own.runs.sure.any(axis=(1, 2), keepdims=True)
    suspected = np.where(hints.any(axis=(1, 2), keepdims=True), hints, occupied)
    weight = (own.values * suspected).sum(axis=-1, keepdims=True)
    is_faint = weight < _FAINT * own.standard_deviation
    suspected[..., 1:] |= suspected[..., :-1] & is_faint & (rungs[:-1] > 0)
    suspected[..., 1:-1] |= hints[..., 2:]
    return LadderReading(heights, weights, variances, occupied, suspected, unseen, is_seen)


def _believed(own: "_Cells", pool: "_Cells") -> Flags:
    """A group's own runs, and over their span the pool's, so that a thin side is not lost."""
    rungs, either_side = np.arange(len(own.heights)), own.runs.sure.max(axis=1, keepdims=True)
    first, last = _bottom(either_side)[..., None] - 2, _top(either_side)[..., None]
    shown = np.cumsum((pool.values * pool.runs.sure)[..., 1:].sum(axis=(0, 1)))
    usual = np.searchsorted(shown, _USUAL * shown[-1]) + 1
    span = np.where(last > 0, (rungs >= first) & (rungs <= last), rungs <= usual)
    return own.runs.sure | (pool.runs.sure & span)


def _most_above(pool: "_Cells", top: Integers) -> Floats:
    """A group has no more above its top than all groups together, whose tail is better known."""
    rungs, last = np.arange(len(pool.heights)), _top(pool.runs.sure)
    is_between = (rungs > top[..., None]) & (rungs <= last[..., None])
    seen = (np.maximum(pool.values, 0) * is_between) @ pool.heights
    return np.where(last >= top, seen + pool.tail(last), np.inf)


def _shared_out(own: "_Cells", pool: "_Cells", top: Integers) -> tuple[Floats, Floats, Floats]:
    """Weight above the groups' tops that only their sum shows, its variance, and its unseen tail.

    Groups divide it mostly by their totals, and each part is then drawn towards its own cell.
    """
    rungs, top = np.arange(len(own.heights)), top[..., None]
    is_above = rungs > top
    rest = replace(own, values=own.values * is_above).pooled(np.maximum(is_above.sum(axis=0), 1))
    is_near = (is_above & (rungs <= top + 2) & (top >= 0)).any(axis=0)
    is_shared = (rest.evidence > _POOLED) & (is_near | rest.runs.sure)
    is_shared &= (rungs > 0) & (rungs <= _top(pool.runs.sure)[..., None])

    totals = np.maximum((own.values * ~is_above) @ own.heights, 0)
    claims = (totals + totals.mean(axis=0) / 10 + 1e-300)[..., None] * is_above
    portions = claims / np.maximum(claims.sum(axis=0), 1e-300)
    expected = portions * rest.values * is_shared
    noise = own.standard_deviation**2
    spread = expected / 2 + (expected / 4) ** 2 + is_shared * portions**2 * noise * rest.draws
    trust = spread / (spread + noise)
    last = _top(is_shared)
    portion = np.take_along_axis(portions, last.clip(0)[..., None], -1)[..., 0]
    return expected + trust * (own.values - expected), trust * noise, portion * pool.tail(last)


@dataclass(frozen=True)
class _Cells:
    values: Floats
    noise: Noise
    standard_deviation: float
    """Of one draw."""
    heights: Floats
    draws: Any = 1
    """How many draws a cell is the sum of."""

    def pooled(self, draws: Integers | None = None) -> "_Cells":
        values = self.values.sum(axis=0, keepdims=True)
        return replace(self, values=values, draws=len(self.values) if draws is None else draws)

    @cached_property
    def evidence(self) -> Floats:
        """By the saddlepoint approximation, except for one Laplace draw."""
        sums, draws = np.maximum(self.values, 0) / self.standard_deviation, self.draws
        if not isinstance(self.noise, Laplace):
            rate = sums**2 / draws / 2
            return np.asarray(rate + np.log1p(np.pi * rate) / 2)
        root = np.sqrt(1 + 2 * (sums / draws) ** 2)
        rate = draws * (root - 1 - np.log((1 + root) / 2))
        return np.where(draws == 1, sums * 2**0.5, rate + np.log1p(2 * np.pi * rate) / 2)

    @cached_property
    def runs(self) -> "_Runs":
        return _Runs.of(self.evidence)

    def tail(self, top: Integers) -> Floats:
        """The total that a tail could hold above `top`, if it goes on falling as it did below."""
        standard_deviation = self.standard_deviation * self.draws**0.5
        padded = np.pad(np.maximum(self.values, 0), ((0, 0), (0, 0), (3, 1)))
        nearby = np.take_along_axis(padded, top.clip(0)[..., None] + np.arange(5), -1)
        earlier, last = nearby[..., :2].sum(axis=-1), nearby[..., 2:4].sum(axis=-1)
        following = nearby[..., 4] + _HIDDEN * standard_deviation
        slope = np.minimum(
            (last + standard_deviation) / (earlier + standard_deviation),
            following / (following + last),
        )
        steps = np.arange(12)
        expected = following[..., None] * np.sqrt(slope).clip(0.05, 0.6)[..., None] ** steps
        expected *= (expected >= _RARE) | (steps == 0)
        return np.where(top > 0, self.heights[top] * (expected @ 2.0 ** (steps + 1)), 0)

    def doubt(self, top: Integers, highest: Integers) -> Floats:
        """The total that doubtful rungs above `top` could hold. Infinite if they lie far up."""
        last, noise = (
            _top(self.runs.doubtful),
            _HALF_WIDTH * self.standard_deviation * self.draws**0.5,
        )
        total = (self.values * self.runs.doubtful) @ self.heights + noise * self.heights[last]
        return np.where(last > highest + _OPENS_BEYOND, np.inf, np.where(last > top, total, 0))


@dataclass(frozen=True)
class _Runs:
    """The cells of runs of neighbouring rungs that stand out from the noise."""

    sure: Flags
    doubtful: Flags

    @classmethod
    def of(cls, evidence: Floats) -> "_Runs":
        floor = 1.5 + 1.5 * np.log(len(evidence))  # more groups give noise more tries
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


def _top(flags: Flags) -> Integers:
    """The last rung that is flagged, or -1."""
    return np.asarray(np.where(flags, np.arange(flags.shape[-1]), -1).max(axis=-1))


def _bottom(flags: Flags) -> Integers:
    """The first rung that is flagged, or one past the last."""
    return np.asarray(np.where(flags, np.arange(flags.shape[-1]), flags.shape[-1]).min(axis=-1))


def _by_group(cells: Floats) -> Floats:
    return np.asarray(cells.sum(axis=(1, 2)))

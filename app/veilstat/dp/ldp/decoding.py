"""From tallies to population shares, with intervals and detection."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import convolve1d
from scipy.special import ndtr, ndtri

from veilstat.core.arrays import Floats, on_one_thread
from veilstat.dp.ldp import regression
from veilstat.dp.ldp.robustness import without_false_reports
from veilstat.dp.ldp.schemas import ValueShare
from veilstat.dp.ldp.tally import Counts, Tally
from veilstat_client.randomizers import Dictionary, ItemSet, Pair, Rappor

CONFIDENCE = 0.95
FALSE_DISCOVERY_RATE = 0.05
_Z = float(ndtri((1 + CONFIDENCE) / 2))
_EM_ROUNDS = 200
_SMOOTHING = (0.03, 0.94, 0.03)
_POSTERIOR_CELLS = 64
_POSTERIOR_HALF_WIDTH = 6  # standard errors
_TINY = 1e-300
_SUMS_AT_ONCE = 32


@dataclass(frozen=True)
class Decoded:
    shares: Floats
    low: Floats
    high: Floats
    detected: NDArray[np.bool_]
    unexplained: ValueShare | None = None
    indistinguishable: list[list[int]] = field(default_factory=list)
    robust: tuple[Floats, Floats] | None = None
    """The intervals that allow for false reports, if a number of those was given."""


def most_repeats(window_sizes: Sequence[int]) -> float:
    """An upper bound on the reports per device, weighted by reports, if each sends one a window.

    Two windows share at most as many devices as the smaller has reports.
    """
    sizes = np.sort(np.array(window_sizes, float))[::-1]
    return float(sizes @ (2 * np.arange(len(sizes)) + 1) / sizes.sum()) if sizes.any() else 1.0


def decode_dictionary(
    dictionary: Dictionary | ItemSet,
    tally: Tally,
    repeats: float = 1,
    false_reports: int | None = None,
) -> Decoded:
    """A device may repeat its report exactly, so only reports / repeats of them are independent."""
    size = len(dictionary.values)
    least, most = (0, dictionary.most_items) if isinstance(dictionary, ItemSet) else (1, 1)
    if not tally.reports:
        return _unknown(size, share=least / size, false_reports=false_reports)
    absent, present = dictionary.rates
    devices, rates = max(tally.reports / repeats, 1), tally.ones[0, :size] / tally.reports
    estimates = (rates - absent) / (present - absent)
    errors = np.sqrt(_rate_variance(rates, devices)) / (present - absent)
    decoded = _summarize(estimates, errors, shrink(estimates, errors, least=least, most=most))
    scores = -absent / (present - absent), (1 - absent) / (present - absent)
    return _allow_for(decoded, false_reports, tally.reports, scores)


def decode_question(
    pair: Pair, question: int, tally: Tally, repeats: float = 1, false_reports: int | None = None
) -> Decoded:
    """The shares of one question's answers, from the sums of their pairs' unshrunk estimates."""
    sizes = [len(one.values) for one in pair.questions]
    if not tally.reports:
        return _unknown(sizes[question], share=1 / sizes[question], false_reports=false_reports)
    absent, present = pair.dictionary.rates
    devices, others = max(tally.reports / repeats, 1), 1 - question
    rates = tally.ones[0].reshape(sizes) / tally.reports
    estimates = (rates - absent).sum(axis=others) / (present - absent)
    if pair.mechanism == "rr":
        variance = _rate_variance(rates.sum(axis=others), devices)
    else:  # the bits are independent once the pair is given
        held = estimates.clip(0, 1)
        noise = (sizes[others] - held) * absent * (1 - absent) + held * present * (1 - present)
        sampling = (present - absent) ** 2 * _bernoulli_variance(held)
        variance = np.maximum(noise + sampling, 1 / (devices + 4)) / devices
    errors = np.sqrt(variance) / (present - absent)
    decoded = _summarize(estimates, errors, shrink(estimates, errors, least=1, most=1))
    least = -sizes[others] * absent / (present - absent)
    most_ones = 1 if pair.mechanism == "rr" else sizes[others]
    scores = least, least + most_ones / (present - absent)
    return _allow_for(decoded, false_reports, tally.reports, scores)


def _allow_for(
    decoded: Decoded, false_reports: int | None, reports: int, scores: tuple[float, float]
) -> Decoded:
    if false_reports is None:
        return decoded
    if false_reports >= reports:
        return replace(decoded, robust=_unknown(len(decoded.low), 0, false_reports).robust)
    low, high = without_false_reports(decoded.low, decoded.high, scores, false_reports / reports)
    return replace(decoded, robust=(low.clip(0, decoded.low), high.clip(decoded.high, 1)))


class RapporDecoder:
    """Decodes any number of tallies against one list of candidates."""

    def __init__(self, rappor: Rappor, candidate_map: Counts) -> None:
        self._rappor = rappor
        self._filters = bloom_matrix(rappor, candidate_map)

    def decode(self, tally: Tally, repeats: float = 1, false_reports: int | None = None) -> Decoded:
        if not tally.reports:
            unexplained = ValueShare(share=0, low=0, high=1)
            if false_reports is not None:
                unexplained.robust_low, unexplained.robust_high = 0, 1
            unknown = _unknown(self._filters.shape[1], 0, false_reports)
            return replace(unknown, unexplained=unexplained)
        solution, cohorts = self._solve(tally, repeats)
        # Sampling error does not average out over a value's h bits, or over repeats.
        shared = (repeats - 1 / self._rappor.h) / tally.reports
        estimates, total = solution.estimates, solution.estimates.sum(keepdims=True)
        errors = np.sqrt(solution.errors**2 + shared * _bernoulli_variance(estimates))
        total_error = np.sqrt(solution.total_error**2 + shared * _bernoulli_variance(total))
        unexplained = _remainder(1 - total, total_error)
        if not solution.notices_others:
            unexplained.high = 1
        decoded = _apportion(replace(solution, errors=errors), unexplained)
        if false_reports is None:
            return decoded
        shifts = false_reports * self._influence(tally, solution, cohorts)
        if false_reports >= tally.reports:
            shifts[:] = 1
        unexplained.robust_low = max(unexplained.low - float(shifts[-1]), 0)
        unexplained.robust_high = min(unexplained.high + float(shifts[-1]), 1)
        own = shifts[solution.groups]
        return replace(
            decoded, robust=((decoded.low - own).clip(0), (decoded.high + own).clip(0, 1))
        )

    @on_one_thread
    def _influence(self, tally: Tally, solution: regression.Solution, cohorts: Counts) -> Floats:
        """The most that one report moves each group's estimate, and last their sum, in this fit.

        It picks the cohort where it weighs most, and sets each bit in the way that pushes furthest.
        """
        absent, present = tally.as_sent(self._rappor).rates
        reach = max(absent, 1 - absent, present, 1 - present) / abs(present - absent)
        rows, groups = np.arange(len(cohorts)), solution.groups[:, None]
        by_cohort = sparse.csr_array((reach / tally.cohort_sizes[cohorts], (cohorts, rows)))

        def influence(sums: Floats) -> Floats:
            return np.asarray((by_cohort @ np.abs(solution.row_weights(sums))).max(axis=0))

        numbers = np.arange(groups.max() + 1)
        parts = np.split(numbers, numbers[_SUMS_AT_ONCE::_SUMS_AT_ONCE])
        each = [influence((groups == part).astype(float)) for part in parts]
        return np.concatenate([*each, influence(np.ones(groups.shape))])

    def _solve(self, tally: Tally, repeats: float) -> tuple[regression.Solution, Counts]:
        """With the cohort of each row that was fitted."""
        rappor = tally.as_sent(self._rappor)
        absent, present = rappor.rates
        sizes = np.repeat(tally.cohort_sizes, rappor.k)
        background = np.tile(_background(rappor), rappor.m)
        rows = np.flatnonzero((sizes > 0) & (background > 0))
        filters, sizes, background = self._filters[rows].tocsc(), sizes[rows], background[rows]
        observed = (tally.ones.ravel()[rows] / sizes - absent) / (present - absent)

        def solve(expected: Floats) -> regression.Solution:
            rates = absent + (present - absent) * expected.clip(0, 1)
            variance = np.maximum(_bernoulli_variance(rates), 1 / (sizes + 4)) / sizes
            variance /= (present - absent) ** 2
            inflation = 1 + (repeats - 1) * _lasting_part(rappor, expected)
            return regression.solve(
                regression.Equations(filters, background, observed, variance, inflation)
            )

        # Weights taken from the observations themselves would bias the fit; a first fit's do not.
        return solve(solve(background).fitted), rows // rappor.k


def bloom_matrix(rappor: Rappor, candidate_map: Counts) -> sparse.csr_array:
    """A column for each candidate, with a 1 in the row of each bit that it sets."""
    candidates, bits = candidate_map.shape
    ones = (candidate_map.ravel(), np.repeat(np.arange(candidates), bits))
    shape = (rappor.m * rappor.k, candidates)
    return sparse.csr_array((np.ones(candidate_map.size), ones), shape=shape).sign()


def _background(rappor: Rappor) -> Floats:
    """The probability that an unknown value sets each bit: uneven unless k divides the hash."""
    words = 256 if rappor.hash == "python" else 256**2
    probability = np.bincount(np.arange(words) % rappor.k, minlength=rappor.k) / words
    return np.asarray(1 - (1 - probability) ** rappor.h)


def _lasting_part(rappor: Rappor, expected: Floats) -> float:
    """The largest part of a bit's variance that comes back with each report of the same device."""
    kept = rappor.f / 2 + (1 - rappor.f) * expected.clip(0, 1)
    lasting = _bernoulli_variance(kept) * (rappor.q - rappor.p) ** 2
    whole = _bernoulli_variance(rappor.p + (rappor.q - rappor.p) * kept)
    return float((lasting / whole).max())


def _remainder(estimate: Floats, error: Floats) -> ValueShare:
    """Zero until the estimate stands out from its noise, and ever closer to it from there."""
    if not error[0]:
        return ValueShare(share=1, low=0, high=1)
    low, high = (float(end[0]) for end in intervals(estimate, error))
    share = float((estimate - (1.645 * error) ** 2 / estimate)[0]) if low else 0.0
    return ValueShare(share=min(max(share, low), high), low=low, high=high)


def _apportion(solution: regression.Solution, unexplained: ValueShare) -> Decoded:
    """Treats candidates that cannot be told apart as one, then splits its share evenly."""
    groups = solution.groups
    sizes = np.bincount(groups)
    estimates = np.bincount(groups, solution.estimates).astype(float)
    errors = np.bincount(groups, np.nan_to_num(solution.errors, posinf=0)).astype(float)
    errors[errors == 0] = 1e3  # a filter that looks just like the background
    shares = shrink(estimates, errors, least=0, most=1 - unexplained.share)
    whole = _summarize(estimates, errors, shares, solution.skewness)
    alone = sizes[groups] == 1
    return Decoded(
        shares=(whole.shares / sizes)[groups],
        low=np.where(alone, whole.low[groups], 0),
        high=whole.high[groups],
        detected=whole.detected[groups] & alone,
        unexplained=unexplained,
        indistinguishable=[np.flatnonzero(groups == g).tolist() for g in np.flatnonzero(sizes > 1)],
    )


def _summarize(estimates: Floats, errors: Floats, shares: Floats, skewness: float = 0) -> Decoded:
    """Shrinkage gives the shares alone; an interval is only ever widened, to hold its share."""
    low, high = intervals(estimates, errors)
    detected = detections(estimates, errors, skewness)
    return Decoded(shares, np.minimum(low, shares), np.maximum(high, shares), detected)


def _unknown(size: int, share: float, false_reports: int | None) -> Decoded:
    anything = np.zeros(size), np.ones(size)
    robust = None if false_reports is None else anything
    return Decoded(np.full(size, share), *anything, np.zeros(size, bool), robust=robust)


def _rate_variance(rates: Floats, trials: float) -> Floats:
    """With Agresti and Coull's two added successes and failures, so a count of 0 is not certain."""
    return _bernoulli_variance((rates * trials + 2) / (trials + 4)) / trials


def _bernoulli_variance(probabilities: Floats) -> Floats:
    return np.asarray(probabilities.clip(0, 1) * (1 - probabilities.clip(0, 1)))


def intervals(estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Feldman and Cousins's (1998) intervals for a share, which cannot leave [0, 1].

    Away from the ends they are the usual ones. Near an end they keep their coverage and their
    width, where cutting the usual interval off would leave [0, 0] for one absent value in forty.
    """
    mirrored = estimates > 0.5
    z = np.where(mirrored, 1 - estimates, estimates) / errors
    means, least, most = _acceptance_belt()
    near = np.where(z > most[-1], z - _Z, np.interp(z, most, means)) * errors
    far = np.where(z > least[-1], z + _Z, np.interp(z, least, means)) * errors
    low, high = np.where(mirrored, 1 - far, near), np.where(mirrored, 1 - near, far)
    return low.clip(0, 1), high.clip(0, 1)


@cache
def _acceptance_belt() -> tuple[Floats, Floats, Floats]:
    """Neyman's belt: for each mean of a unit normal, the ends of its acceptance interval."""
    means = np.concatenate([np.geomspace(0.001, 0.1, 50), np.linspace(0.11, _Z + 0.1, 200)])
    short, long = np.zeros_like(means), np.full_like(means, 3.0)
    for _ in range(40):
        half_width = (short + long) / 2
        # The point below the mean whose likelihood ratio equals that of mean + half_width.
        least = np.where(
            half_width < means, means - half_width, (means**2 - half_width**2) / (2 * means)
        )
        enough = ndtr(half_width) - ndtr(least - means) >= CONFIDENCE
        short, long = np.where(enough, short, half_width), np.where(enough, half_width, long)
    means[0] = 0
    return means, least, means + half_width


def detections(estimates: Floats, errors: Floats, skewness: float = 0) -> NDArray[np.bool_]:
    """The shares that are above zero, by Benjamini and Hochberg's (1995) step-up rule."""
    z = estimates / errors
    if skewness > 1e-6:  # the tail of a gamma law, by Wilson and Hilferty's cube root
        z = 6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + skewness / 6
    p_values = ndtr(-z)
    ordered = np.sort(p_values)
    passing = ordered <= FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)
    return np.asarray(p_values <= ordered[passing].max(initial=-1))


@on_one_thread
def shrink(estimates: Floats, errors: Floats, *, least: float, most: float) -> Floats:
    """The non-negative shares with the least expected L1 error whose sum is within the bounds.

    This is empirical Bayes, with a mixture of uniform laws as the prior (after Stephens 2017).
    They are the posteriors' medians or, where those break a bound, another common quantile.
    """
    estimates = estimates.clip(-_POSTERIOR_HALF_WIDTH * errors, 1)
    edges, cumulative = _posteriors(estimates, errors, *_prior(estimates, errors))
    rows = np.arange(len(estimates))

    def quantiles(level: float) -> Floats:
        cell = (cumulative[:, 1:-1] < level).sum(axis=1)
        start, end = cumulative[rows, cell], cumulative[rows, cell + 1]
        part = (level - start) / np.maximum(end - start, _TINY)
        return np.asarray(edges[rows, cell] * (1 - part) + edges[rows, cell + 1] * part)

    total, below, above = quantiles(0.5).sum().clip(least, most), 0.0, 1.0
    for _ in range(40):
        level = (below + above) / 2
        below, above = (level, above) if quantiles(level).sum() < total else (below, level)
    shares = quantiles(level)
    return np.asarray(shares * total / max(shares.sum(), _TINY))


def _prior(estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Knots and values of the fitted distribution function of the shares."""
    least = min(float(np.median(errors)), 1 / len(estimates)) / 100
    ends = np.geomspace(least, 1, int(2 * np.log2(1 / least)))
    starts, widths = ends / 3, ends * 2 / 3
    z, scale = (estimates / errors)[:, None], errors[:, None]
    likelihood = (ndtr(z - starts / scale) - ndtr(z - ends / scale)) / widths + _TINY
    weights = np.full(len(ends), 1 / len(ends))
    smoothing = convolve1d(np.eye(len(ends)), _SMOOTHING, mode="nearest")
    for _ in range(_EM_ROUNDS):
        members = weights * ((1 / (likelihood @ weights)) @ likelihood)
        # Against overfitting: one pseudo-count spread over all scales, and a little smoothing.
        weights = smoothing @ (members + 1 / len(ends)) / (len(estimates) + 1)
    knots = np.union1d(starts, ends)
    masses = ((knots[:, None] - starts) / widths).clip(0, 1)
    return knots, masses @ weights


def _posteriors(
    estimates: Floats, errors: Floats, knots: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    """For each share, a grid and its posterior distribution function on that grid."""
    first = np.maximum(estimates - _POSTERIOR_HALF_WIDTH * errors, 0)[:, None]
    last = np.minimum(np.maximum(estimates, 0) + _POSTERIOR_HALF_WIDTH * errors, 1)[:, None]
    steps = np.linspace(0, 1, _POSTERIOR_CELLS + 1)
    # Most of the prior's detail is next to zero, so a grid that starts there is finer there.
    edges = first + (last - first) * np.where(first > 0, steps, steps**3)
    z = ((edges[:, 1:] + edges[:, :-1]) / 2 - estimates[:, None]) / errors[:, None]
    mass = np.diff(np.interp(edges, knots, prior)) * np.exp(-(z**2) / 2) + _TINY
    cumulative = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
    return edges, cumulative / cumulative[:, -1:]

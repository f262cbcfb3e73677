"""From tallies to population shares, with intervals and detection."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilstat.core.arrays import Floats
from veilstat.dp.ldp import regression
from veilstat.dp.ldp.inference import detections, intervals
from veilstat.dp.ldp.schemas import ValueShare
from veilstat.dp.ldp.shrinkage import shrink
from veilstat.dp.ldp.tally import Counts, Tally
from veilstat_client.randomizers import Dictionary, Rappor


@dataclass(frozen=True)
class Decoded:
    shares: Floats
    low: Floats
    high: Floats
    detected: NDArray[np.bool_]
    unexplained: ValueShare | None = None
    indistinguishable: list[list[int]] = field(default_factory=list)


def most_repeats(window_sizes: Sequence[int]) -> float:
    """An upper bound on the reports per device, weighted by reports, if each sends one a window.

    Two windows share at most as many devices as the smaller has reports.
    """
    sizes = np.sort(np.array(window_sizes, float))[::-1]
    return float(sizes @ (2 * np.arange(len(sizes)) + 1) / sizes.sum()) if sizes.any() else 1.0


def decode_dictionary(dictionary: Dictionary, tally: Tally, repeats: float = 1) -> Decoded:
    """A device repeats its report exactly, so only reports / repeats of them are independent."""
    size = len(dictionary.values)
    if not tally.reports:
        return _unknown(size, share=1 / size)
    absent, present = dictionary.rates
    devices, rates = max(tally.reports / repeats, 1), tally.ones[0] / tally.reports
    estimates = (rates - absent) / (present - absent)
    errors = np.sqrt(_rate_variance(rates, devices)) / (present - absent)
    return _summarize(estimates, errors, shrink(estimates, errors, least=1, most=1))


class RapporDecoder:
    """Decodes any number of tallies against one list of candidates."""

    def __init__(self, rappor: Rappor, candidate_map: Counts) -> None:
        self._rappor = rappor
        self._filters = bloom_matrix(rappor, candidate_map)

    def decode(self, tally: Tally, repeats: float = 1) -> Decoded:
        if not tally.reports:
            return replace(
                _unknown(self._filters.shape[1], 0), unexplained=ValueShare(share=0, low=0, high=1)
            )
        solution = self._solve(tally, repeats)
        # Sampling error does not average out over a value's h bits, or over repeats.
        shared = (repeats - 1 / self._rappor.h) / tally.reports
        estimates, total = solution.estimates, solution.estimates.sum(keepdims=True)
        errors = np.sqrt(solution.errors**2 + shared * _bernoulli_variance(estimates))
        total_error = np.sqrt(solution.total_error**2 + shared * _bernoulli_variance(total))
        unexplained = _remainder(1 - total, total_error)
        if not solution.notices_others:
            unexplained.high = 1
        return _apportion(replace(solution, errors=errors), unexplained)

    def _solve(self, tally: Tally, repeats: float) -> regression.Solution:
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
        return solve(solve(background).fitted)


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


def _unknown(size: int, share: float) -> Decoded:
    return Decoded(np.full(size, share), np.zeros(size), np.ones(size), np.zeros(size, bool))


def _rate_variance(rates: Floats, trials: float) -> Floats:
    """With Agresti and Coull's two added successes and failures, so a count of 0 is not certain."""
    return _bernoulli_variance((rates * trials + 2) / (trials + 4)) / trials


def _bernoulli_variance(probabilities: Floats) -> Floats:
    return np.asarray(probabilities.clip(0, 1) * (1 - probabilities.clip(0, 1)))

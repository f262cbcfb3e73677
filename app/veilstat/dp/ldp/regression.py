"""Least squares on Bloom filters, for any number of candidates, complete or not.

Each bit of each cohort is one equation. A value that nobody listed sets bits at random, so it adds
a known background and some scatter; a common one adds spikes, whose rows are dropped. With
too many candidates to fit together, the clear ones are fitted and each of the others is tried on
what they leave. Either way the errors are widened by the scatter that is seen.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from veilstat.core.arrays import Floats, on_one_thread

Indices = NDArray[np.intp]

_MAX_TERMS = 2500
_MAX_PRODUCTS = 20_000_000  # terms times candidates, which are held in memory
_FEW_CANDIDATES = 256
_MAX_ROUNDS = 30
_CLEAR_CANDIDATE = 3.5  # standard errors
_CLEAR_SPIKE = 6.0
_DEPENDENT = 1e-8
_ENOUGH_TO_MEASURE_SCATTER = 200  # degrees of freedom


@dataclass(frozen=True)
class Equations:
    """observed = filters @ shares + some multiple of the background + noise of that variance."""

    filters: sparse.csc_array
    background: Floats
    observed: Floats
    variance: Floats
    worst_inflation: float
    """How much larger the variance may be because devices report more than once."""


@dataclass(frozen=True)
class Solution:
    estimates: Floats
    errors: Floats
    total_error: float
    """The standard error of the sum of the estimates."""
    groups: Indices
    """Candidates with the same number cannot be told apart; only their sum is estimated."""
    fitted: Floats
    skewness: float
    """Of an estimate's error. Values that were not fitted can only push a candidate up."""
    notices_others: bool
    row_weights: Callable[[Floats], Floats]
    """For each column of multipliers of the estimates, what that sum multiplies each row by."""


@on_one_thread
def solve(equations: Equations) -> Solution:
    rows, candidates = equations.filters.shape
    everything, nothing = np.arange(candidates), np.arange(0)
    picked = _grow(equations, nothing, nothing)
    is_cheap = candidates <= min(rows, max(_FEW_CANDIDATES, min(rows, _MAX_TERMS) / 4))
    # Fitting all at once costs degrees of freedom; it pays where many shares stand out little.
    may_pay = candidates <= _MAX_TERMS and picked.scatter * (rows - candidates) > picked.freedom
    if not (is_cheap or may_pay):
        return picked.solution()

    # Any term hides part of the spikes that it meets, so they are best found with few terms.
    full = _Fit(equations, everything, picked.spikes)
    if full.spike_height < picked.spike_height / 1.5:
        full = _grow(equations, everything, picked.spikes)
    if full.mimics_background:
        # The candidates fill the filter, as with a bit for each: no other value could be noticed.
        full = _Fit(replace(equations, background=np.zeros(rows)), everything, nothing)
    is_better = is_cheap or np.median(full.variances) < np.median(picked.variances)
    return (full if is_better else picked).solution()


def _grow(equations: Equations, terms: Indices, spikes: Indices) -> "_Fit":
    """Adds the candidates and the spikes that stand out, strongest first, until none does."""
    most = min(_MAX_TERMS, _MAX_PRODUCTS // equations.filters.shape[1])
    for _ in range(_MAX_ROUNDS):
        fit = _Fit(equations, terms, spikes)
        scores = np.where(fit.is_tried, fit.estimates / np.sqrt(fit.variances), 0)
        heights = np.where(fit.residuals > fit.spike_height, fit.residuals, 0) / fit.scatter**0.5
        # Either can pass for the other, so a round takes only the kind that explains more.
        bar, spikes_lead = max(scores.max(), heights.max()) / 2, heights.max() > 1.1 * scores.max()
        new_terms = np.flatnonzero((scores > max(bar, _CLEAR_CANDIDATE)) & ~spikes_lead)
        new_spikes = np.flatnonzero((heights > bar) & spikes_lead)
        added = len(new_terms) + len(new_spikes)
        if not 0 < added <= fit.freedom / 2 or len(fit.terms) + len(new_terms) > most:
            break
        terms, spikes = np.union1d(fit.terms, new_terms), np.union1d(spikes, new_spikes)
    return fit


class _Fit:
    """Weighted least squares on some candidates (`terms`), without the rows that have spikes."""

    def __init__(self, equations: Equations, terms: Indices, spikes: Indices) -> None:
        self._equations, self.spikes = equations, spikes
        self._weights = equations.variance**-0.5
        self._weights[spikes] = 0
        self._filters = (sparse.diags_array(self._weights) @ equations.filters).tocsc()
        # The background's level is unknown, so its direction is projected out of everything.
        background = self._weights * equations.background
        self._background = background / (np.linalg.norm(background) or 1)
        self._overlap = self._filters.T @ self._background
        target = self._weights * equations.observed
        target -= self._background * (self._background @ target)

        lengths = self._filters.power(2).sum(axis=0)
        tolerance = _DEPENDENT * lengths.max()
        lengths -= self._overlap**2
        products = (self._filters[:, terms].T @ self._filters).toarray()
        products -= np.outer(self._overlap[terms], self._overlap)
        kept, self._inverse = _invert(products[:, terms], tolerance)
        self.terms = terms[kept]
        self._others = np.setdiff1d(np.arange(len(lengths)), self.terms)
        products = products[kept][:, self._others]

        self._shares = np.zeros(len(lengths))
        self._shares[self.terms] = self._inverse @ (self._filters.T @ target)[self.terms]
        self.residuals = target - self._predict(self._shares)
        self.freedom = len(target) - len(spikes) - len(self.terms) - bool(background.any())
        seen = self.residuals @ self.residuals / max(self.freedom, 1)
        measurable = self.freedom >= _ENOUGH_TO_MEASURE_SCATTER
        self.scatter = max(seen, 1 if measurable else equations.worst_inflation)
        # Spikes inflate the scatter and so would hide each other; the median ignores them.
        distances = np.abs(self.residuals - np.median(self.residuals))
        self.spike_height = _CLEAR_SPIKE * max(1.4826 * np.median(distances), 1)
        if len(spikes):
            # Rows near the cut drop out as they rise, which costs precision (Huber's sandwich).
            near = np.mean(self.residuals > 0.6 * self.spike_height)
            self.scatter /= max(1 - 2.5 * near, 0.5) ** 2

        # How the terms imitate each other candidate, and how much of it they cannot imitate.
        self._imitation = self._inverse @ products
        remainder = lengths[self._others] - np.einsum("ij,ij->j", products, self._imitation)
        self._is_hidden = remainder <= tolerance
        self._leverage = np.where(self._is_hidden, 0, 1 / np.maximum(remainder, tolerance))
        self.is_tried = np.zeros(len(lengths), bool)
        self.is_tried[self._others] = ~self._is_hidden

        self.estimates = self._shares.copy()
        self.estimates[self._others] = (self._filters.T @ self.residuals)[
            self._others
        ] * self._leverage
        self.variances = np.empty(len(lengths))
        self.variances[self._others] = np.where(self._is_hidden, np.inf, self._leverage)
        # A term may be a proxy for a similar candidate, so the closest one adds to its variance.
        rivalry = (self._imitation**2 * self._leverage).max(axis=1, initial=0)
        self.variances[self.terms] = self._inverse.diagonal() + rivalry
        self.variances *= self.scatter

    @property
    def mimics_background(self) -> bool:
        """Whether some mixture of the candidates looks just like the background."""
        gap = self._overlap[self._others] - self._overlap[self.terms] @ self._imitation
        return bool((np.abs(gap[self._is_hidden]) > 1e-6 * self._overlap.max()).any())

    def _predict(self, shares: Floats) -> Floats:
        background = np.multiply.outer(self._background, self._overlap @ shares)
        return np.asarray(self._filters @ shares - background)

    def _coefficients(self, sums: Floats) -> Floats:
        """A sum of estimates is linear in the weighted observations. `sums` has one a column."""
        shares = np.zeros(sums.shape)
        shares[self._others] = self._leverage[:, None] * sums[self._others]
        shares[self.terms] = (
            self._inverse @ sums[self.terms] - self._imitation @ shares[self._others]
        )
        return self._predict(shares)

    def solution(self) -> Solution:
        size = len(self.estimates)
        term, hidden = np.nonzero(np.abs(self._imitation[:, self._is_hidden]) > 1e-6)
        links = (self.terms[term], self._others[self._is_hidden][hidden])
        graph = sparse.coo_array((np.ones(len(term)), links), shape=(size, size))

        noise = np.sqrt(self.scatter) * np.linalg.norm(self._coefficients(np.ones((size, 1))))
        # Terms that were picked for standing out took some of the others' weight. This allowance
        # is empirical: the loss grows with the terms' errors and with the number of candidates.
        crowding = len(self._others) / len(self.residuals)
        selection = crowding * np.sqrt(self.variances[self.terms]).sum()
        third_moment = np.mean(self.residuals**3) / self.scatter**1.5
        filters, background = self._equations.filters, self._equations.background
        return Solution(
            estimates=self.estimates,
            errors=np.sqrt(self.variances),
            total_error=float(np.hypot(noise, selection)),
            skewness=float(max(third_moment, 0) / np.sqrt(filters.nnz / size)),
            notices_others=bool(background.any()),
            row_weights=lambda sums: self._weights[:, None] * self._coefficients(sums),
            groups=connected_components(graph, directed=False)[1],
            fitted=filters @ self._shares + background * (1 - self._shares.sum()),
        )


def _invert(gram: Floats, tolerance: float) -> tuple[Indices, Floats]:
    """A largest set of independent columns, and the inverse of their Gram matrix."""
    if not len(gram) or gram.diagonal().max() <= tolerance:
        return np.empty(0, np.intp), np.empty((0, 0))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=tolerance)
    inverse = np.triu(linalg.lapack.dpotri(factor[:rank, :rank])[0])
    return pivots[:rank] - 1, inverse + np.triu(inverse, 1).T

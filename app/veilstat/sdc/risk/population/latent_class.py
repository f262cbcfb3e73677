"""A latent-class model: a mixture of groups of people, within which the keys are independent.

It is fitted by collapsed variational Bayes (CVB0), in which a record's group is judged from all
the other records. That resists overfitting, and yields leave-one-out probabilities for free.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, sum_by
from veilstat.sdc.risk.population.sample import KeyFrequencies

Matrix = NDArray[np.float32]

_GROUPS = 24
_SWEEPS = 30
_SETTLING_SWEEPS = 4  # before these, the groups are too random to learn the smoothing from
_FITTED_PEOPLE = 30_000
_BLOCK_RECORDS = 1_024
_BINS = 64
_BANDWIDTH = 0.07  # of the range of an ordered key
# A record looks too rare when it is left out of the fit, and too common when it is counted.
_WEIGHT_WHEN_COUNTED = 1 / 3


def log_probabilities(sample: KeyFrequencies, others: Sequence[Integers]) -> Floats:
    """The log of the population's share for each of the sample's combinations, then `others`.

    `others` has a row of codes for each key; -1 is a value that the sample lacks.
    """
    rng = np.random.default_rng(0)
    counts = rng.binomial(sample.counts, min(_FITTED_PEOPLE / sample.size, 1))
    fitted = np.flatnonzero(counts)
    codes = np.hstack([np.array([key.codes for key in sample.keys]), others])
    restarts = int(np.clip(_FITTED_PEOPLE // len(fitted), 2, 5))
    total = np.full((2, codes.shape[1]), -np.inf)
    for _ in range(restarts):
        mixture = _Mixture(sample, fitted, counts[fitted], rng)
        for sweep in range(_SWEEPS):
            mixture.sweep(learn=sweep >= _SETTLING_SWEEPS)
        total = np.logaddexp(total, mixture.score(codes))
    left_out, counted = total - np.log(restarts)
    blended: Floats = left_out + _WEIGHT_WHEN_COUNTED * (counted - left_out)
    return blended


class _Key:
    """One key's distribution in each group.

    It blends the group's own counts, those of nearby values if the key is ordered, and the whole
    sample's shares. Arrays by value end with an entry for a value that the sample lacks.
    """

    def __init__(self, key: Coded, ordered: bool, counts: Integers) -> None:
        totals = np.append(sum_by(key.codes, counts, key.size), 1)
        discounted = totals - _discount(totals[:-1])
        self.shares = (discounted / counts.sum()).astype(np.float32)[:, None]
        self.trust = (discounted / totals).astype(np.float32)[:, None]
        self.prior = 2.0
        self.smoothing = 0.5 if ordered and key.size > 6 else 0.0
        widths = np.sqrt(totals[:-1])
        places = np.append((np.cumsum(widths) - widths / 2) / widths.sum(), 0)
        self.bins = (places * _BINS).astype(np.intp)
        distances = np.abs(np.subtract.outer(np.arange(_BINS), np.arange(_BINS))) / _BINS
        kernel = np.exp(-distances / _BANDWIDTH)
        coverage = kernel @ sum_by(self.bins, self.shares[:, 0], _BINS) / self.shares.sum()
        self.kernel = (kernel / coverage).astype(np.float32)
        self.binning = _indicator(self.bins, np.ones(len(totals)), _BINS)

    def count(self, counts: Matrix) -> None:
        self.own = counts * self.trust
        self.near = self.shares * (self.kernel @ (self.binning @ counts))[self.bins]
        self.near_self = self.shares * self.kernel.diagonal()[self.bins, None]

    def parts(self, codes: Integers, removed: Matrix) -> tuple[Matrix, Matrix | float, Matrix]:
        """The three pseudo-counts of each record's value in each group, less `removed` of it."""
        own = np.maximum(self.own[codes] - removed * self.trust[codes], 0)
        prior = self.prior * self.shares[codes]
        if not self.smoothing:
            return own, 0.0, prior
        near = np.maximum(self.near[codes] - removed * self.near_self[codes], 0)
        return own * (1 - self.smoothing), near * self.smoothing, prior


class _Mixture:
    def __init__(
        self, sample: KeyFrequencies, fitted: Integers, counts: Integers, rng: np.random.Generator
    ) -> None:
        self._keys = [
            _Key(key, ordered, sample.counts)
            for key, ordered in zip(sample.keys, sample.ordered, strict=True)
        ]
        self._fitted, self._counts = fitted, counts.astype(np.float32)
        self._codes = np.array([key.codes[fitted] for key in sample.keys], dtype=np.intp)
        self._tallies = [
            _indicator(key.codes[fitted], self._counts, key.size + 1) for key in sample.keys
        ]
        self._membership = rng.dirichlet(np.full(_GROUPS, 0.3), len(fitted)).astype(np.float32)
        self._count()

    def sweep(self, *, learn: bool) -> None:
        """Reassign every record, and move each key's blend towards what predicted them best."""
        credit = np.zeros((len(self._keys), 4))
        for block in _blocks(len(self._counts)):
            _, membership, parts = self._predict(self._codes[:, block], self._membership[block])
            if learn:
                people = membership * self._counts[block, None]
                rest = np.maximum(self._sizes - self._membership[block], 0)
                for row, key, (own, near, prior) in zip(credit, self._keys, parts, strict=True):
                    scaled = people / (own + near + prior)
                    smoothed = np.vdot(scaled, near) if key.smoothing else 0
                    expected = np.vdot(people, key.prior / (rest + key.prior))
                    row += np.vdot(scaled, own), smoothed, np.sum(prior.T @ scaled), expected
            self._membership[block] = membership
        if learn:
            for key, (own, near, prior, expected) in zip(self._keys, credit + 1e-9, strict=True):
                key.prior = float(np.clip(key.prior * prior / expected, 0.1, 1e4))
                if key.smoothing:
                    key.smoothing = float(np.clip(near / (near + own), 0.02, 0.98))
        self._count()

    def score(self, codes: Integers) -> Floats:
        """Each record's log-probability with one copy of it left out, and with that one counted."""
        position = np.full(codes.shape[1], -1)
        position[self._fitted] = np.arange(len(self._fitted))
        held = np.vstack([self._membership, np.zeros(_GROUPS, dtype=np.float32)])
        scores = np.empty((2, codes.shape[1]))
        for block in _blocks(codes.shape[1]):
            removed = held[position[block]]
            scores[0, block], membership, _ = self._predict(codes[:, block], removed)
            scores[1, block] = self._predict(codes[:, block], removed - membership)[0]
        return scores

    def _count(self) -> None:
        self._sizes = self._counts @ self._membership
        for key, tally in zip(self._keys, self._tallies, strict=True):
            key.count(tally @ self._membership)

    def _predict(
        self, codes: Integers, removed: Matrix
    ) -> tuple[Matrix, Matrix, list[tuple[Matrix, Matrix | float, Matrix]]]:
        """Each record's log-probability and group membership, and its keys' pseudo-counts."""
        rest = np.maximum(self._sizes - removed, 0)
        parts = [key.parts(column, removed) for key, column in zip(self._keys, codes, strict=True)]
        logs = np.log((rest + 1 / _GROUPS) / (rest.sum(axis=1, keepdims=True) + 1))
        for key, (own, near, prior) in zip(self._keys, parts, strict=True):
            logs += np.log((own + near + prior) / (rest + key.prior))
        peak = logs.max(axis=1, keepdims=True)
        joint = np.exp(np.maximum(logs - peak, -30))  # subnormal numbers are very slow
        total = joint.sum(axis=1, keepdims=True)
        return (peak + np.log(total))[:, 0], joint / total, parts


def _discount(counts: Floats) -> float:
    """Good and Turing's correction: a value seen once is rarer than its share of the sample.

    One pair is imagined where few values are rare. Many lone values and no pair mean that values
    do not repeat.
    """
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    repeats = 2 * twice + max(float(np.exp(-once / 20)), 1e-6)
    return (once + 0.5) / (once + 0.5 + repeats)


def _indicator(codes: Integers, weights: Floats | Matrix, size: int) -> sparse.csr_array:
    """The matrix that sums weighted rows by code."""
    entries = weights.astype(np.float32), (codes, np.arange(len(codes)))
    return sparse.csr_array(entries, shape=(size, len(codes)))


def _blocks(records: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_RECORDS) for start in range(0, records, _BLOCK_RECORDS))

"""The Gaussian copula model of Rocher, Hendrickx and de Montjoye (2019)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy import optimize, special

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, combine, concentration, sum_by
from veilstat.sdc.risk.population.sample import KeyFrequencies

_FITTED_RECORDS = 10_000  # at most, for a correlation; a smaller sample is simulated repeatedly
_MAX_CORRELATION = 0.99
_BISECTIONS = 7
_SIMULATED_RECORDS = 2_000
_PATHS = 32
_BLOCK_RECORDS = 2_000
_TINY = 1e-300


@dataclass(frozen=True)
class Copula:
    marginals: Sequence[Floats]
    """Each key's probabilities by code. Values that the sample lacks may follow the last code."""
    correlation: Floats

    @classmethod
    def fit(cls, sample: KeyFrequencies) -> Self:
        rng = np.random.default_rng(0)
        marginals = [_marginal(sum_by(key.codes, sample.counts, key.size)) for key in sample.keys]
        people = rng.choice(sample.size, min(sample.size, _FITTED_RECORDS), replace=False)
        records = np.searchsorted(np.cumsum(sample.counts), people, side="right")
        keys = [key.take(records) for key in sample.keys]
        matrix = np.eye(len(keys))
        for i, j in combinations(range(len(keys)), 2):
            matrix[i, j] = matrix[j, i] = _matching_correlation(keys[i], keys[j], rng)
        return cls(marginals, _positive_definite(matrix))

    @property
    def _factor(self) -> Floats:
        return np.linalg.cholesky(self.correlation).astype(np.float64)

    def unique_share(self, population: float) -> float:
        """The expected share of uniques among `population` simulated records.

        Averaging (1 - q)^(N - 1) over simulated records gives it without simulating all N.
        """
        rng = np.random.default_rng(0)
        factor, shares = self._factor, []
        for _ in range(_SIMULATED_RECORDS // 100):  # each time with the values in another order
            points = special.ndtr(factor @ rng.standard_normal((len(factor), 100)))
            starts, sides = np.empty((2, *points.shape))
            for key, marginal in enumerate(self.marginals):
                shuffled = rng.permutation(marginal)
                ends = np.cumsum(shuffled)
                values = np.searchsorted(ends[:-1], points[key], side="right")
                starts[key], sides[key] = ends[values] - shuffled[values], shuffled[values]
            mass = _box_mass(factor, starts[..., None], sides[..., None], rng)
            shares.append(np.exp(special.xlog1py(population - 1, -mass)))
        return float(np.mean(shares))

    def probabilities(self, codes: Sequence[Integers]) -> Floats:
        """Each record's probability q: the Gaussian mass of its box, averaged over placements.

        A code of -1 is a value that the sample lacks, taken to be as rare as the rarest.
        """
        factor = self._factor
        masses = []
        for start in range(0, len(codes[0]), _BLOCK_RECORDS):
            rng = np.random.default_rng(0)
            sides = np.array(
                [
                    np.append(marginal, marginal.min())[column[start : start + _BLOCK_RECORDS]]
                    for marginal, column in zip(self.marginals, codes, strict=True)
                ]
            )[..., None]
            masses.append(_box_mass(factor, (1 - sides) * _spread(len(factor), rng), sides, rng))
        return np.concatenate(masses)


def _spread(keys: int, rng: np.random.Generator) -> Floats:
    """A Latin hypercube: for each key, evenly spaced fractions in a random order."""
    return rng.permuted(np.tile((np.arange(_PATHS) + 0.5) / _PATHS, (keys, 1, 1)), axis=2)


def _box_mass(factor: Floats, starts: Floats, sides: Floats, rng: np.random.Generator) -> Floats:
    """Gaussian mass by Genz's method. Boxes are in quantiles, indexed by key, record and path."""
    low, high = (special.ndtri(np.clip(edge, 0, 1)) for edge in (starts, starts + sides))
    draws = np.zeros((len(factor), sides.shape[1], _PATHS))
    mass = np.ones(draws.shape[1:])
    for key, fraction in enumerate(_spread(len(factor), rng)):
        centre = np.tensordot(factor[key, :key], draws[:key], 1)
        below, upto = (
            special.ndtr((edge[key] - centre) / factor[key, key]) for edge in (low, high)
        )
        mass *= upto - below
        draws[key] = special.ndtri(np.clip(below + fraction * (upto - below), 1e-15, 1 - 1e-15))
    masses: Floats = np.clip(mass.mean(axis=1), _TINY, 1)
    return masses


def _marginal(counts: Floats) -> Floats:
    """The observed shares or, if BIC prefers it, a law on the values' ranks by frequency."""
    order = np.argsort(-counts, kind="stable")
    seen, people = counts[order], counts.sum()
    ranks = np.arange(2 * len(counts))
    laws: list[tuple[Callable[[Floats], Floats], list[float]]] = [
        (lambda x: -np.exp(x[0]) * ranks, [-2]),  # geometric
        (lambda x: -np.exp(x[0]) * ranks - np.log1p(ranks), [-2]),  # logarithmic
        (lambda x: -np.exp(x[0]) * ranks + _log_binomial(ranks, np.exp(x[1])), [-2, 0]),
    ]

    def bic(log_shares: Floats, parameters: int) -> float:
        return float(parameters * np.log(people) - 2 * seen @ log_shares[: len(seen)])

    def fitted(law: Callable[[Floats], Floats], start: list[float]) -> tuple[float, Floats]:
        def cost(x: Floats) -> float:
            return bic(special.log_softmax(law(x)), len(start))

        best = optimize.minimize(cost, start, method="L-BFGS-B", bounds=[(-20, 5)] * len(start))
        return best.fun, special.softmax(law(best.x))

    observed = seen / people
    options = [(bic(np.log(np.maximum(observed, _TINY)), len(seen) - 1), observed)]
    if len(counts) > 2:
        options += [fitted(law, start) for law, start in laws]
    by_rank = min(options, key=lambda option: option[0])[1]
    return np.concatenate([by_rank[np.argsort(order)], by_rank[len(order) :]])


def _log_binomial(ranks: Integers, successes: float) -> Floats:
    """The part of a negative binomial's log-probability that a geometric law lacks."""
    logs: Floats = special.gammaln(ranks + successes) - special.gammaln(ranks + 1)
    return logs


def _matching_correlation(first: Coded, second: Coded, rng: np.random.Generator) -> float:
    """The latent correlation at which simulated records share as much information as these do.

    Simulated records take the sample's own values by rank, so that the information which chance
    alone gives, the adjustment by permutation, is the same on both sides and cancels. So do the
    marginal entropies, which leaves the joint one to compare.
    """
    people = len(first.codes)
    repeats = min(_FITTED_RECORDS // people, 8)
    run = Coded(np.repeat(np.arange(repeats), people), repeats)
    left, right = (_in_shuffled_runs(key, repeats, rng) for key in (first, second))
    latent, noise = rng.standard_normal((2, repeats, people))
    latent.sort()
    target, low, high = concentration(combine([first, second])), 0.0, _MAX_CORRELATION
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        order = np.argsort(middle * latent + np.sqrt(1 - middle**2) * noise)
        paired = np.take_along_axis(left, order, axis=1)
        simulated = [run, Coded(paired.ravel(), first.size), Coded(right.ravel(), second.size)]
        too_weak = concentration(combine(simulated)) < repeats * target
        low, high = (middle, high) if too_weak else (low, middle)
    return low


def _in_shuffled_runs(key: Coded, repeats: int, rng: np.random.Generator) -> Integers:
    """Rows of the key's cells, with equal values together and the values in a random order."""
    orders = (rng.permutation(key.size) for _ in range(repeats))
    return np.array([np.repeat(order, key.counts()[order]) for order in orders])


def _positive_definite(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    repaired = vectors * np.maximum(values, 1 - _MAX_CORRELATION) @ vectors.T
    scale = np.sqrt(np.diag(repaired))
    correlation: Floats = repaired / np.outer(scale, scale)
    return correlation

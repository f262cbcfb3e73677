"""Brings a population to known counts: first the sample's weights, then the households drawn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from pandas.util import hash_array
from scipy.optimize import minimize
from scipy.sparse import csr_array

from veilstat.core.arrays import Floats, Integers

SPARE = -1
"""The place of a household that was drawn and is not used."""

# What a margin gives way for each unit of its multiplier: of its count, and of a sampled household.
_GIVE, _GIVE_OF_HOUSEHOLD = 1e-4, 0.02
_PRECISION = 0.5  # people, in a margin that counts everybody
_ALLOTMENT_ITERATIONS = 150
_MOST_SHARES = 1_000_000
_PROPOSALS = 4_000
_PATIENCE = 5
_MAX_ROUNDS = 400


def rake(
    members: csr_array, sizes: Integers, weights: Floats, targets: Floats, iterations: int = 500
) -> Floats:
    """Households' weights, as near to `weights` as meets the targets, or else comes close to them.

    This is generalised raking (Deville and Särndal 1992), solved through its dual. The distance is
    summed over people, so that a larger population does not mean larger households. A ridge lets
    margins that disagree meet in the middle.
    """
    total = weights @ sizes
    by_cell = members.T.tocsr()
    give = _GIVE * targets + _GIVE_OF_HOUSEHOLD * weights.mean()
    steps = np.sqrt(total / (by_cell.power(2) @ (weights / sizes) + give))

    def raked(scaled: Floats) -> Floats:
        result: Floats = weights * np.exp(np.clip(members @ (scaled * steps) / sizes, -30, 30))
        return result

    def dual(scaled: Floats) -> tuple[float, Floats]:
        tried, multipliers = raked(scaled), scaled * steps
        value = tried @ sizes + (give * multipliers / 2 - targets) @ multipliers
        return value / total, (by_cell @ tried + give * multipliers - targets) * steps / total

    options = {"maxiter": iterations, "ftol": 1e-14, "gtol": _PRECISION / total}
    best = minimize(dual, np.zeros(len(steps)), jac=True, method="L-BFGS-B", options=options)
    return raked(best.x)


@dataclass(frozen=True)
class Allotment:
    """Shares out each sampled household's weight among areas, so that they meet their margins.

    The shares are a multinomial logit, the raking solution in which no household's weight changes.
    The areas together therefore keep every margin that the weights have.
    """

    multipliers: Floats
    """By area and cell."""

    @classmethod
    def fit(cls, members: csr_array, sizes: Integers, weights: Floats, targets: Floats) -> Self:
        """`targets` has a row for each area, with NaN for what is free.

        The first two cells count all people and all households, and one of them is given.
        """
        total, listed, targets = weights @ sizes, ~np.isnan(targets), np.nan_to_num(targets)
        give = _GIVE * targets + _GIVE_OF_HOUSEHOLD
        steps = listed * np.sqrt(total / (targets + 1))
        start = np.zeros(targets.shape)
        start[:, 0] = np.log(np.where(listed[:, 0], targets[:, 0], targets[:, 1]))

        def dual(scaled: Floats) -> tuple[float, Floats]:
            change = scaled.reshape(steps.shape) * steps
            value, slope = np.sum((give * change / 2 - targets) * change), give * change - targets
            for rows, shares, log_sums in cls(start + change).shares(members, sizes):
                value += (weights * sizes)[rows] @ log_sums
                slope += (members[rows].T @ (shares * weights[rows, None])).T
            return value / total, (slope * steps).ravel() / total

        options = {"maxiter": _ALLOTMENT_ITERATIONS, "ftol": 1e-14, "gtol": _PRECISION / total}
        best = minimize(dual, np.zeros(steps.size), jac=True, method="L-BFGS-B", options=options)
        return cls(start + best.x.reshape(steps.shape) * steps)

    def shares(self, members: csr_array, sizes: Integers) -> Iterator[tuple[slice, Floats, Floats]]:
        """For some households at a time: their rows, shares by area, and log-partitions."""
        length = max(1, _MOST_SHARES // len(self.multipliers))
        for rows in (slice(start, start + length) for start in range(0, len(sizes), length)):
            scores = members[rows] @ self.multipliers.T / sizes[rows, None]
            highest = scores.max(axis=1, keepdims=True)
            shares = np.exp(scores - highest)
            sums = shares.sum(axis=1, keepdims=True)
            yield rows, shares / sums, (highest + np.log(sums)).ravel()


def exchange(
    members: csr_array,
    kinds: Integers,
    places: Integers,
    gaps: Floats,
    slack: Floats,
    rng: np.random.Generator,
) -> Integers:
    """Give households' places to spare ones of the same kind, while that narrows the gaps.

    What cannot be closed is left on the cells in proportion to their `slack`.
    """
    places, gaps = places.copy(), gaps.copy()
    stalled = 0
    for _ in range(_MAX_ROUNDS):
        if stalled == _PATIENCE or np.abs(gaps).max() < 0.5:
            break
        leaving, entering = _pairs(kinds, places, rng)
        changes = members[entering] - members[leaving]
        gains = 2 * (changes @ (gaps / slack)) - changes.power(2) @ (1 / slack)
        helpful = np.flatnonzero(gains > 1e-12)[:300]
        stalled = 0 if len(helpful) else stalled + 1
        for pair, change in zip(helpful, changes[helpful].toarray(), strict=True):
            if (2 * gaps - change) @ (change / slack) > 1e-12:
                gaps -= change
                places[entering[pair]], places[leaving[pair]] = places[leaving[pair]], SPARE
    return places


def alike(kinds: Integers, members: csr_array) -> Integers:
    """A code for each household, shared by those of one kind that add the same to each cell."""
    marks = hash_array(np.arange(members.shape[1]) + 1).view(np.int64)
    hashes = members.astype(np.int64) @ marks + kinds
    return np.unique(hashes, return_inverse=True)[1]


def _pairs(
    kinds: Integers, places: Integers, rng: np.random.Generator
) -> tuple[Integers, Integers]:
    """Random pairs of a placed and a spare household of one kind, with none in two pairs."""
    some = rng.permutation(len(kinds))[: 8 * _PROPOSALS]
    some = some[np.argsort(kinds[some], kind="stable")]
    first, second = some[: len(some) // 2 * 2].reshape(-1, 2).T
    placed = places != SPARE
    mixed = rng.permutation(
        np.flatnonzero((kinds[first] == kinds[second]) & (placed[first] != placed[second]))
    )
    first, second = first[mixed], second[mixed]
    return np.where(placed[first], first, second), np.where(placed[first], second, first)

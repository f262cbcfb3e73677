"""Post-randomisation (PRAM) and randomized response: categories change by a transition matrix.

`matrix[i, j]` is the probability that a cell of category i is released as j.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, cross_tabulate, sort_keys

MAX_CATEGORIES = 1000
MAX_PROBABILITIES = 4_000_000


@dataclass(frozen=True)
class Transitions:
    """How a column was randomised: the matrix, and each row's category before and after.

    Within strata, the matrix has a row for each category of each stratum.
    """

    matrix: Floats
    before: Integers
    after: Integers

    def take(self, rows: Integers | Flags) -> Self:
        return type(self)(self.matrix, self.before[rows], self.after[rows])

    def then(self, later: Self) -> Self:
        """Both in turn, on the same rows. Other steps may have recoded the column in between."""
        sides = Coded(self.after, len(self.matrix.T)), Coded(later.before, len(later.matrix))
        between = cross_tabulate(sides)
        between /= between.sum(axis=1, keepdims=True).clip(1)
        return type(self)(self.matrix @ between @ later.matrix, self.before, later.after)


def retention_matrix(size: int, retention: float) -> Floats:
    """A cell stays with probability `retention`, and otherwise becomes any other category alike."""
    if size == 1:
        return np.ones((1, 1))
    return np.where(np.eye(size, dtype=np.bool_), retention, (1 - retention) / (size - 1))


def response_matrix(size: int, epsilon: float) -> Floats:
    """The truth is e^epsilon times as likely as each other answer."""
    return retention_matrix(size, 1 / (1 + (size - 1) * math.exp(-epsilon)))


def invariant(matrix: Floats, counts: Integers) -> Floats:
    """A matrix under which the expected counts are `counts` (Gouweleeuw et al. 1998).

    It is `matrix` followed by a draw from the posterior of the original category.
    """
    joint = counts[:, None] * matrix
    released = joint.sum(axis=0)
    posterior = np.divide(joint, released, out=np.eye(len(counts)), where=released > 0).T
    result: Floats = matrix @ posterior
    return result


def stratum_matrix(counts: Integers, retention: float) -> Floats:
    """`retention_matrix` among the categories that occur, so that a stratum gains no other."""
    matrix, present = np.eye(len(counts)), np.flatnonzero(counts)
    matrix[np.ix_(present, present)] = retention_matrix(len(present), retention)
    return matrix


def transition(codes: Integers, matrix: Floats, rng: np.random.Generator) -> Integers:
    order, ordered = sort_keys(codes, len(matrix))
    bounds = ordered.searchsorted(np.arange(len(matrix) + 1))
    released = np.empty_like(codes)
    for probabilities, start, end in zip(matrix, bounds[:-1], bounds[1:], strict=True):
        released[order[start:end]] = rng.choice(
            len(probabilities), end - start, p=probabilities / probabilities.sum()
        )
    return released

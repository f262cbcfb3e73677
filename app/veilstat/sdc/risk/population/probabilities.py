"""From the number of unseen people expected to share a record's values, to its chances."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from veilstat.core.arrays import Floats, Integers

_LOG_ERROR = 1.5  # how far the model is off for a single record, as a standard deviation
_GRID = np.linspace(-30, 30, 1201)


@dataclass(frozen=True)
class Chances:
    unique: Floats
    """That nobody else in the population has the record's values."""
    correct_match: Floats
    """That a person picked from all who have them is the right one."""


def _averaged(chance: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    """`chance` of an expected number, as a function of its log, averaged over the model's error."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)
    table = chance(np.exp(_GRID[:, None] + _LOG_ERROR * nodes)) @ weights / weights.sum()
    return lambda log_expected: np.interp(log_expected, _GRID, table.round(10))


chance_of_nobody = _averaged(lambda expected: np.exp(-expected))
_chance_of_right_pick = _averaged(lambda expected: special.exprel(-expected))


def modelled_chances(log_shares: Floats, sizes: Integers, seen: int, unseen: Floats) -> Chances:
    """For records that `sizes` of the `seen` people have, with `unseen` people to come."""
    # Others in the sample are evidence on the share, beside the model's one person's worth.
    expected = unseen * sizes / (seen + np.exp(-np.maximum(log_shares, -500)))
    crowd = sizes + expected
    log_expected = log_shares + np.log(unseen)
    alone = sizes == 1
    return Chances(
        np.where(alone, chance_of_nobody(log_expected), 0),
        np.where(alone, _chance_of_right_pick(log_expected), 1 / (crowd - expected / crowd)),
    )


def copula_chances(shares: Floats, sizes: Integers, population: float) -> Chances:
    """The paper's formulas, bounded by what the sample itself shows."""
    unique = np.exp(special.xlog1py(population - 1, -shares))
    correct = -np.expm1(special.xlog1py(population, -shares)) / (population * shares)
    return Chances(np.where(sizes == 1, unique, 0), np.minimum(correct, 1 / sizes))


def solve(falling: Callable[[float], float], reach: float) -> float:
    """Where a falling function is zero, or the nearer end of [-reach, reach]."""
    if falling(0) == 0:
        return 0.0
    if falling(-reach) <= 0:
        return -reach
    if falling(reach) >= 0:
        return reach
    return float(optimize.brentq(falling, -reach, reach, xtol=1e-4))

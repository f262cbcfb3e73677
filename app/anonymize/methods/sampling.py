"""Simple random sampling without replacement, stratum by stratum."""

import numpy as np

from app.anonymize.methods.permutations import grouped_at_random
from app.risk.coding import Coded, Flags, Floats


def sample(strata: Coded, fraction: float, rng: np.random.Generator) -> tuple[Flags, Floats]:
    """Which members are drawn, and the factor by which each one's weight must grow.

    A stratum's sample size is rounded at random. One that expects less than one member gives one or
    none, since always giving one would release for certain the people who are alone in theirs.
    """
    sizes = strata.counts()
    expected = fraction * sizes
    drawn = np.floor(expected + rng.random(len(sizes)))
    order = grouped_at_random(strata, rng)
    turn = np.empty(len(order), dtype=np.intp)
    turn[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[strata.codes[order]]
    factors = np.where(expected < 1, 1 / fraction, sizes / np.maximum(drawn, 1))
    return turn < drawn[strata.codes], factors[strata.codes]

"""Simple random sampling without replacement, stratum by stratum."""

import numpy as np

from veilstat.core.arrays import Flags
from veilstat.core.coding import Coded
from veilstat.sdc.anonymize.methods.permutations import grouped_at_random


def sample(strata: Coded, fraction: float, rng: np.random.Generator) -> Flags:
    """Which members are drawn.

    A stratum's sample size is rounded at random, so every member's chance is exactly `fraction`.
    One weight therefore suits all. A weight of size / drawn would tell the strata apart.
    """
    sizes = strata.counts()
    drawn = np.floor(fraction * sizes + rng.random(len(sizes)))
    order = grouped_at_random(strata, rng)
    turn = np.empty(len(order), dtype=np.intp)
    turn[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[strata.codes[order]]
    chosen: Flags = turn < drawn[strata.codes]
    return chosen

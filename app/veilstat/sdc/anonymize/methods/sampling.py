"""Random choices of rows within groups: a stratified sample, and the surplus of large classes."""

import numpy as np

from veilstat.core.arrays import Flags
from veilstat.core.coding import Coded, combine
from veilstat.sdc.anonymize.methods.permutations import random_ranks

# A class keeps this many times k people for each column, which small classes near it may need.
_LENT = 2


def sample(strata: Coded, fraction: float, rng: np.random.Generator) -> Flags:
    """Which members are drawn.

    A stratum's sample size is rounded at random, so the inclusion probability is `fraction`.
    One weight therefore suits all. A weight of size / drawn would tell the strata apart.
    """
    sizes = strata.counts()
    drawn = np.floor(fraction * sizes + rng.random(len(sizes)))
    return np.less(random_ranks(strata, rng), drawn[strata.codes])


def surplus_rows(
    classes: Coded, units: Coded | None, k: int, columns: int, rng: np.random.Generator
) -> Flags:
    """Flags rows that are safe among their equals, so that the search for groups can skip them.

    They are those of at least k people in each large class, which keeps more than k others.
    """
    lenders = _LENT * k * columns
    if classes.counts().max() < lenders + k:
        return np.zeros(len(classes.codes), dtype=np.bool_)
    members = Coded.apart(len(classes.codes)) if units is None else combine([classes, units])
    people = classes.take(members.representatives())
    # Which of several equal rows may be changed must not tell of the file's order.
    beyond = random_ranks(people, rng) >= lenders
    surplus: Flags = beyond & (people.counts() >= lenders + k)[people.codes]
    return surplus[members.codes]

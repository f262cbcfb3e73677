"""Rows of large equivalence classes that are safe already, so grouping can leave them out."""

import numpy as np

from veilstat.core.arrays import Flags
from veilstat.core.coding import Coded, combine, sort_keys

# A class keeps this many times k people for each column, to lend to small classes near it.
_LENT = 2


def surplus_rows(classes: Coded, units: Coded | None, k: int, columns: int) -> Flags:
    """Flags the rows of at least k people in each large class, and leaves it more than k others."""
    lenders = _LENT * k * columns
    if classes.counts().max() < lenders + k:
        return np.zeros(len(classes.codes), dtype=np.bool_)
    rows = np.arange(len(classes.codes))
    members = Coded(rows, len(rows)) if units is None else combine([classes, units])
    # Which of several equal rows may be changed must not tell of the file's order.
    shuffled = np.random.default_rng().permutation(members.size)
    order, class_of = sort_keys(classes.codes[members.representatives()[shuffled]], classes.size)
    people = np.bincount(class_of, minlength=classes.size)
    place = np.arange(members.size) - (np.cumsum(people) - people)[class_of]
    surplus = np.empty(members.size, dtype=np.bool_)
    surplus[shuffled[order]] = (place >= lenders) & (people >= lenders + k)[class_of]
    return surplus[members.codes]

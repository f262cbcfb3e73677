"""Rounding, and top and bottom coding. A missing cell is NaN, and stays so."""

from decimal import Decimal

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.errors import InvalidRequest

# Of two people, each could work out the other's value from their mean.
FEWEST_IN_MEAN = 3


def round_to(values: Floats, base: float) -> Floats:
    """To the nearest multiple of `base`; halves go away from zero."""
    multiples = np.sign(values) * np.floor((np.abs(values) / base).round(9) + 0.5)
    decimals = max(0, -int(Decimal(repr(base)).as_tuple().exponent))
    rounded: Floats = (multiples * base).round(decimals)
    return rounded


def can_average(values: Floats, people: Integers, tail: Flags) -> bool:
    """Whether the tail has a mean that is not somebody's own value."""
    return len(np.unique(people[tail])) >= FEWEST_IN_MEAN and bool(np.isfinite(values[tail]).all())


def top_threshold(values: Floats, people: Integers, share: float) -> float:
    """The value above which `share` of the values lie, or a lower one if only one person has it."""
    present = np.isfinite(values)
    values, people = values[present], people[present]
    if not len(values):
        return np.inf
    others = values[people != people[values.argmax()]]
    if not len(others):
        raise InvalidRequest(
            "Only one person has a value, so a share cannot hide it. Give top or bottom instead."
        )
    return float(min(np.sort(values)[-1 - int(share * len(values) + 1e-9)], others.max()))


def standardise(values: Floats, like: Floats | None = None) -> Floats:
    """Columns on the scale on which `like` has mean 0 and variance 1. NaN stays NaN."""
    mean, standard_deviation = moments(values if like is None else like)
    scaled = values - mean
    scaled /= np.where(standard_deviation > 0, standard_deviation, 1)
    return scaled


def moments(values: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of each column's numbers; 0 if it has none."""
    found = np.zeros((2, values.shape[1]))
    for position, column in enumerate(values.T):
        if len(present := column[~np.isnan(column)]):
            found[:, position] = present.mean(), present.std()
    return found[0], found[1]

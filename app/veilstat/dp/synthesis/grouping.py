"""Joins a column's classes that a fitted model shows to be alike. No real data here."""

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded, cross_tabulate

Grouping = tuple[int, ...]
"""The group of each of a column's classes."""

_LEAST_CLASSES = 6
_FEWEST_GROUPS = 3


def group_classes(own: Coded, others: list[Coded], positions: Floats) -> Grouping | None:
    """About the square root of their number, by Ward's method. None if they are few already.

    The columns are a sample of the model. `positions` has a row for each class, which places it by
    what is public: its rank in an ordered column, or its parents in a hierarchy.
    """
    if own.size < _LEAST_CLASSES:
        return None
    weights = own.counts() + 1.0
    # The distance between the roots of two profiles is Hellinger's.
    profiles = [
        np.sqrt((cross_tabulate([own, other]) + other.counts() / len(own.codes)) / weights[:, None])
        for other in others
    ]
    centres, groups = np.hstack([*profiles, positions / 2]), np.arange(own.size)
    while len(centres) > max(_FEWEST_GROUPS, round(own.size**0.5)):
        products = centres @ centres.T
        distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
        costs = distances / (1 / weights[:, None] + 1 / weights)
        np.fill_diagonal(costs, np.inf)
        kept, gone = pair = sorted(divmod(int(costs.argmin()), len(costs)))
        centres[kept] = np.average(centres[pair], axis=0, weights=weights[pair])
        weights[kept] += weights[gone]
        centres, weights = np.delete(centres, gone, axis=0), np.delete(weights, gone)
        groups = np.where(groups == gone, kept, groups - (groups > gone))
    return tuple(groups.tolist())

"""Joins a column's classes that a fitted model shows to be alike. No real data here."""

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.dp.synthesis.estimation import Grouping, ModelSample

_LEAST_CLASSES = 6
_FEWEST_GROUPS = 3


def group_classes(
    sample: ModelSample, column: int, related: list[int], positions: Floats
) -> Grouping | None:
    """About the square root of their number, by Ward's method. None if they are few already.

    Classes are alike if the `related` columns are spread alike in them. `positions` has a row for
    each class, which places it by what is public: its rank, or its parents in a hierarchy.
    """
    size = sample.columns[column].size
    if size < _LEAST_CLASSES:
        return None
    weights = sample.counts([column]) + 1
    tables = [sample.counts([column, other]) for other in related]
    # The distance between the roots of two profiles is Hellinger's.
    profiles = [np.sqrt((t + t.sum(axis=0) / t.sum()) / weights[:, None]) for t in tables]
    centres, groups = np.hstack([*profiles, positions / 2]), np.arange(size)
    while len(centres) > max(_FEWEST_GROUPS, round(size**0.5)):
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

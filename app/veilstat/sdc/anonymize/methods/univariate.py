"""The best microaggregation of one column, as a shortest path (Hansen and Mukherjee 2003)."""

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded


def group_numbers(numbers: Floats, k: int) -> Coded:
    """Groups of k to 2k - 1 with the least sum of squared distances to their means."""
    order = np.argsort(numbers)
    sums = np.append(0, np.cumsum(numbers[order]))
    # A grouping loses the sum of squares, less each group's squared sum over its size.
    kept = np.append(0, np.full(len(numbers), -np.inf))
    last_size = np.zeros(len(kept), dtype=np.intp)
    sizes = np.arange(k, 2 * k)
    for first in range(k, len(kept), k):  # k ends at once, since no group lies between them
        ends = np.arange(first, min(first + k, len(kept)))
        starts = ends[:, None] - sizes
        starts[starts < 0] = 1  # where no group ends
        options = kept[starts] + np.square(sums[ends, None] - sums[starts]) / sizes
        kept[ends], last_size[ends] = options.max(axis=1), k + options.argmax(axis=1)

    begins, end = np.zeros(len(numbers), dtype=np.intp), len(numbers)
    while end := end - last_size[end]:
        begins[end] = 1
    groups = np.empty(len(numbers), dtype=np.intp)
    groups[order] = np.cumsum(begins)
    return Coded(groups, int(begins.sum()) + 1)

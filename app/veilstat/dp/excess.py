"""Gives back to cells what a cap took from them. This is post-processing.

A low cap keeps the noise on each cell small, and the ladder says how much it cut off in all. A
second, noisier measurement under a high cap shows where that excess lies, wherever it departs from
the capped counts' own pattern.
"""

import math

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.dp.histograms import NoisyCounts

LEAST_MEASURED = 8
"""In standard deviations of the noise: a smaller excess is not worth a measurement of its own."""


def place_excess(expected: Floats, seen: NoisyCounts) -> Floats:
    """The total of `expected`, moved between cells as far as `seen` gives reason to.

    Counts far above what was expected are taken as read, and the others are shrunk towards it by
    empirical Bayes.
    """
    total, noise = expected.sum(), seen.standard_deviation**2
    stands_out = seen.counts - expected > seen.standard_deviation * (
        4 + math.log(len(expected)) / 2**0.5
    )
    left = np.clip(1 - seen.counts[stands_out].sum() / total, 0, 1)
    prior = np.where(stands_out, seen.counts, left * expected)
    misses = seen.counts - prior
    # Less what noise alone would give, and two standard deviations of that.
    misfit = max(misses @ misses - noise * (len(misses) + 2 * (5 * len(misses)) ** 0.5), 0)
    variances = misfit * (expected**2 / (expected @ expected) + 1 / len(expected)) / 2
    placed = prior + misses * variances / (variances + noise)
    return np.asarray(placed + (total - placed.sum()) * np.abs(placed) / np.abs(placed).sum())

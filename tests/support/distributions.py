"""Ways to judge random results, written apart from the code that they check."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-9


def fits(draws, mechanism, scale):
    """Pearson's test on about twenty cells of equal probability."""
    support = np.arange(-int(60 * scale) - 5, int(60 * scale) + 6)
    exponent = np.abs(support) / scale if mechanism == "laplace" else (support / scale) ** 2 / 2
    cumulative = np.cumsum(np.exp(-exponent)) / np.exp(-exponent).sum()
    ends = np.unique(np.searchsorted(cumulative, np.linspace(0.01, 0.99, 20)))
    expected = np.diff(cumulative[ends], prepend=0, append=1) * len(draws)
    observed = np.bincount(np.searchsorted(support[ends], draws), minlength=len(ends) + 1)
    return stats.chisquare(observed, expected).pvalue > FALSE_ALARM


def could_cover(covered, least, most=1.0):
    """Whether these outcomes fit a true coverage between `least` and `most`."""
    hits, trials = int(np.sum(covered)), len(covered)
    return (
        stats.binom.cdf(hits, trials, least) > FALSE_ALARM
        and stats.binom.sf(hits - 1, trials, most) > FALSE_ALARM
    )


def typical(draw, times=15):
    """The middle of several draws, so that a rare false alarm cannot fail a test."""
    return np.median([draw() for _ in range(times)], axis=0)

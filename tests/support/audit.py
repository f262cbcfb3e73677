"""An empirical audit: a lower confidence bound on a mechanism's epsilon.

Draw a score from the mechanism many times on two neighbouring tables. Half of the draws pick the
event "score above (or below) a threshold" that best tells the tables apart. The other half bound
that event's probabilities by Clopper and Pearson's method, and DP demands p <= e^epsilon q + delta.
"""

import os

import numpy as np
from scipy.stats import beta

FALSE_ALARM = 1e-6

# `make audit` raises this.
EFFORT = int(os.environ.get("VEILSTAT_AUDIT_EFFORT", "1"))


def epsilon_lower_bound(first, second, delta=0.0):
    """From scores drawn on each table. It passes the true epsilon with probability FALSE_ALARM."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    events = []
    for sign in (1, -1):
        for likely, unlikely in ((sign * first, sign * second), (sign * second, sign * first)):
            thresholds = np.unique(np.quantile(likely[::2], np.linspace(0, 1, 201), method="lower"))
            trial = _bounds(likely[::2], unlikely[::2], thresholds, delta)
            events.append((trial.max(), thresholds[trial.argmax()], likely, unlikely))
    _, threshold, likely, unlikely = max(events, key=lambda event: event[0])
    # Where the scores lie far apart, a cut at the very edge of one half would lose the other's.
    if (below := unlikely[::2][unlikely[::2] < threshold]).size:
        threshold = (threshold + below.max()) / 2
    return max(0.0, float(_bounds(likely[1::2], unlikely[1::2], np.array([threshold]), delta)[0]))


def _bounds(likely, unlikely, thresholds, delta):
    hits = len(likely) - np.searchsorted(np.sort(likely), thresholds)
    false_hits = len(unlikely) - np.searchsorted(np.sort(unlikely), thresholds)
    low = np.nan_to_num(beta.ppf(FALSE_ALARM / 2, hits, len(likely) - hits + 1), nan=0)
    high = np.nan_to_num(
        beta.isf(FALSE_ALARM / 2, false_hits + 1, len(unlikely) - false_hits), nan=1
    )
    return np.log(np.maximum(low - delta, 1e-300) / high)

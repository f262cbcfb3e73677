"""Turns noisy estimates into shares, by empirical Bayes.

The distribution of shares is learnt from the estimates themselves, as a mixture of uniform laws
(after Stephens 2017). It pulls in the many estimates that are mostly noise and leaves clear ones.
"""

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import ndtr

from veilstat.core.arrays import Floats, on_one_thread

_EM_ROUNDS = 200
_SMOOTHING = (0.03, 0.94, 0.03)
_POSTERIOR_CELLS = 64
_POSTERIOR_HALF_WIDTH = 6  # standard errors
_TINY = 1e-300


@on_one_thread
def shrink(estimates: Floats, errors: Floats, *, least: float, most: float) -> Floats:
    """The non-negative shares with the least expected L1 error whose sum is within the bounds.

    They are the posteriors' medians or, where those break a bound, another common quantile.
    """
    estimates = estimates.clip(-_POSTERIOR_HALF_WIDTH * errors, 1)
    edges, cumulative = _posteriors(estimates, errors, *_prior(estimates, errors))
    rows = np.arange(len(estimates))

    def quantiles(level: float) -> Floats:
        cell = (cumulative[:, 1:-1] < level).sum(axis=1)
        start, end = cumulative[rows, cell], cumulative[rows, cell + 1]
        part = (level - start) / np.maximum(end - start, _TINY)
        return np.asarray(edges[rows, cell] * (1 - part) + edges[rows, cell + 1] * part)

    total, below, above = quantiles(0.5).sum().clip(least, most), 0.0, 1.0
    for _ in range(40):
        level = (below + above) / 2
        below, above = (level, above) if quantiles(level).sum() < total else (below, level)
    shares = quantiles(level)
    return np.asarray(shares * total / max(shares.sum(), _TINY))


def _prior(estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Knots and values of the fitted distribution function of the shares."""
    least = min(float(np.median(errors)), 1 / len(estimates)) / 100
    ends = np.geomspace(least, 1, int(2 * np.log2(1 / least)))
    starts, widths = ends / 3, ends * 2 / 3
    z, scale = (estimates / errors)[:, None], errors[:, None]
    likelihood = (ndtr(z - starts / scale) - ndtr(z - ends / scale)) / widths + _TINY
    weights = np.full(len(ends), 1 / len(ends))
    smoothing = convolve1d(np.eye(len(ends)), _SMOOTHING, mode="nearest")
    for _ in range(_EM_ROUNDS):
        members = weights * ((1 / (likelihood @ weights)) @ likelihood)
        # Against overfitting: one pseudo-count spread over all scales, and a little smoothing.
        weights = smoothing @ (members + 1 / len(ends)) / (len(estimates) + 1)
    knots = np.union1d(starts, ends)
    masses = ((knots[:, None] - starts) / widths).clip(0, 1)
    return knots, masses @ weights


def _posteriors(
    estimates: Floats, errors: Floats, knots: Floats, prior: Floats
) -> tuple[Floats, Floats]:
    """For each share, a grid and its posterior distribution function on that grid."""
    first = np.maximum(estimates - _POSTERIOR_HALF_WIDTH * errors, 0)[:, None]
    last = np.minimum(np.maximum(estimates, 0) + _POSTERIOR_HALF_WIDTH * errors, 1)[:, None]
    steps = np.linspace(0, 1, _POSTERIOR_CELLS + 1)
    # Most of the prior's detail is next to zero, so a grid that starts there is finer there.
    edges = first + (last - first) * np.where(first > 0, steps, steps**3)
    z = ((edges[:, 1:] + edges[:, :-1]) / 2 - estimates[:, None]) / errors[:, None]
    mass = np.diff(np.interp(edges, knots, prior)) * np.exp(-(z**2) / 2) + _TINY
    cumulative = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
    return edges, cumulative / cumulative[:, -1:]

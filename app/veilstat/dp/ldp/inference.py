"""Intervals and detection, from estimates that are unbiased and close to normal."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from veilstat.core.arrays import Floats

CONFIDENCE = 0.95
FALSE_DISCOVERY_RATE = 0.05
_Z = float(ndtri((1 + CONFIDENCE) / 2))


def intervals(estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Feldman and Cousins's (1998) intervals for a share, which cannot leave [0, 1].

    Away from the ends they are the usual ones. Near an end they keep their coverage and their
    width, where cutting the usual interval off would leave [0, 0] for one absent value in forty.
    """
    mirrored = estimates > 0.5
    z = np.where(mirrored, 1 - estimates, estimates) / errors
    means, least, most = _acceptance_belt()
    near = np.where(z > most[-1], z - _Z, np.interp(z, most, means)) * errors
    far = np.where(z > least[-1], z + _Z, np.interp(z, least, means)) * errors
    low, high = np.where(mirrored, 1 - far, near), np.where(mirrored, 1 - near, far)
    return low.clip(0, 1), high.clip(0, 1)


@cache
def _acceptance_belt() -> tuple[Floats, Floats, Floats]:
    """Neyman's belt: for each mean of a unit normal, the ends of its acceptance interval."""
    means = np.concatenate([np.geomspace(0.001, 0.1, 50), np.linspace(0.11, _Z + 0.1, 200)])
    short, long = np.zeros_like(means), np.full_like(means, 3.0)
    for _ in range(40):
        half_width = (short + long) / 2
        # The point below the mean whose likelihood ratio equals that of mean + half_width.
        least = np.where(
            half_width < means, means - half_width, (means**2 - half_width**2) / (2 * means)
        )
        enough = ndtr(half_width) - ndtr(least - means) >= CONFIDENCE
        short, long = np.where(enough, short, half_width), np.where(enough, half_width, long)
    means[0] = 0
    return means, least, means + half_width


def detections(estimates: Floats, errors: Floats, skewness: float = 0) -> NDArray[np.bool_]:
    """The shares that are above zero, by Benjamini and Hochberg's (1995) step-up rule."""
    z = estimates / errors
    if skewness > 1e-6:  # the tail of a gamma law, by Wilson and Hilferty's cube root
        z = 6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + skewness / 6
    p_values = ndtr(-z)
    ordered = np.sort(p_values)
    passing = ordered <= FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)
    return np.asarray(p_values <= ordered[passing].max(initial=-1))

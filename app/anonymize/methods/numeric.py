"""Rounding, top and bottom coding, and noise. A missing cell is NaN, and stays so."""

from decimal import Decimal

import numpy as np

from app.anonymize.cells import moments, standardise
from app.risk.coding import Floats


def round_to(values: Floats, base: float) -> Floats:
    """To the nearest multiple of `base`; halves go away from zero."""
    multiples = np.sign(values) * np.floor((np.abs(values) / base).round(9) + 0.5)
    decimals = max(0, -int(Decimal(repr(base)).as_tuple().exponent))
    rounded: Floats = (multiples * base).round(decimals)
    return rounded


def code_tails(values: Floats, bottom: float, top: float, *, by_mean: bool) -> Floats:
    """Values beyond a threshold become the threshold, or the mean of their tail."""
    coded = values.clip(bottom, top)
    for tail in (values < bottom, values > top) if by_mean else ():
        if tail.any() and np.isfinite(values[tail]).all():
            coded[tail] = values[tail].mean()
    return coded


def tail_threshold(values: Floats, share: float, *, upper: bool) -> float:
    """The value beyond which at most `share` of the values lie."""
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return np.inf if upper else -np.inf
    beyond = int(share * len(ordered) + 1e-9)
    return float(ordered[-1 - beyond] if upper else ordered[beyond])


def add_noise(
    values: Floats, level: float, rng: np.random.Generator, *, correlated: bool
) -> Floats:
    """Gaussian noise of `level` times each column's standard deviation.

    Correlated noise has the columns' own correlations, which the result therefore keeps (Kim 1986).
    """
    noise = rng.standard_normal(values.shape)
    if correlated:
        scaled = np.nan_to_num(standardise(values))
        lengths = np.linalg.norm(scaled, axis=0)
        scaled /= np.where(lengths > 0, lengths, 1)
        variances, axes = np.linalg.eigh(scaled.T @ scaled)
        noise = noise @ (axes * np.sqrt(variances.clip(min=0))).T
    noisy: Floats = values + level * moments(values)[1] * noise
    return noisy

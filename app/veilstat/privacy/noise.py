"""Integer noise from OpenDP's exact samplers. Nothing can seed it or turn it off."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum, auto
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian, make_laplace, make_noisy_max
from opendp.measures import max_divergence, zero_concentrated_divergence
from opendp.metrics import l1_distance, l2_distance, linf_distance
from opendp.mod import enable_features

from veilstat.core.arrays import Integers

enable_features("contrib")


_LARGEST_SUMMED_SIGMA = 2_000
_CELLS_DRAWN_ALONE = 64
# A thread starts only when none is idle, so no release waits for another's draws.
_HELPERS = ThreadPoolExecutor(max_workers=256, thread_name_prefix="noise")


class Mechanism(StrEnum):
    LAPLACE = auto()
    GAUSSIAN = auto()


@dataclass(frozen=True)
class Laplace:
    """P(z) is proportional to exp(-|z| / scale) on the integers."""

    scale: float

    @classmethod
    def calibrated(cls, sensitivity: int, epsilon: Fraction) -> "Laplace":
        """Epsilon-DP for that L1 sensitivity (Ghosh, Roughgarden and Sundararajan 2009)."""
        return cls(_rounded_up(sensitivity / epsilon))

    @property
    def standard_deviation(self) -> float:
        return math.sqrt(2 * math.exp(-1 / self.scale)) / -math.expm1(-1 / self.scale)

    def tail_point(self, probability: float) -> int:
        """The least t > 0 with P(Z >= t) <= probability. That tail is r^t / (1 + r)."""
        ratio = math.exp(-1 / self.scale)
        return max(1, math.ceil(_rounded_up(-self.scale * math.log(probability * (1 + ratio)))))

    def sum_margin(self, alpha: float) -> float:
        """In deviations, for a weighted sum of draws: one draw alone has the heaviest tails."""
        return -math.log(alpha) / math.sqrt(2)


@dataclass(frozen=True)
class Gaussian:
    """P(z) is proportional to exp(-z^2 / (2 scale^2)) on the integers."""

    scale: float

    @classmethod
    def calibrated(cls, sensitivity: int, rho: Fraction) -> "Gaussian":
        """Rho-zCDP for that L2 sensitivity (Canonne, Kamath and Steinke 2020, Theorem 14)."""
        return cls(_rounded_up(math.sqrt(sensitivity**2 / (2 * rho))))

    @property
    def standard_deviation(self) -> float:
        """An upper bound, exact to six digits from a scale of 1."""
        return self.scale

    def tail_point(self, probability: float) -> int:
        """A t > 0 with P(Z >= t) <= probability: the least, unless the scale is large."""
        if self.scale > _LARGEST_SUMMED_SIGMA:
            # P(Z >= t) is at most the continuous Gaussian's tail from t - 1.
            return 1 + math.ceil(_rounded_up(-self.scale * NormalDist().inv_cdf(probability)))
        weights = np.exp(-0.5 * (np.arange(2 + 20 * self.scale) / self.scale) ** 2)
        tails = np.cumsum(weights[::-1])[::-1] / (2 * weights.sum() - 1)
        return max(1, int(np.count_nonzero(tails > probability * (1 - 1e-9))))

    def sum_margin(self, alpha: float) -> float:
        """In deviations, for a weighted sum of draws."""
        return -NormalDist().inv_cdf(alpha / 2)


Noise = Laplace | Gaussian


def margin(noise: Noise, alpha: float) -> int:
    """The least h with P(|Z| > h) <= alpha."""
    return noise.tail_point(alpha / 2) - 1


def add_noise(noise: Noise, exact: Integers) -> Integers:
    """An independent draw for every cell. Sums saturate at 64 bits, which is post-processing."""
    if exact.dtype != np.int64:
        raise TypeError("Noise is only ever added to 64-bit integers.")
    if exact.size == 0:  # no quicker than one cell, since a unit can make the first candidate key
        _sampler(noise)(np.zeros(1, dtype=np.int64))
        return exact.copy()
    noisy = _on_two_cores(_sampler(noise), np.ascontiguousarray(exact).reshape(-1))
    return noisy.reshape(exact.shape)


def _on_two_cores(sample: Callable[[Integers], list[int]], cells: Integers) -> Integers:
    """The helper's part grows a cell at a time, since one unit could cross a threshold."""
    helped = min(len(cells) // 2, len(cells) - _CELLS_DRAWN_ALONE)
    if helped <= 0:
        return np.array(sample(cells), dtype=np.int64)
    first = _HELPERS.submit(sample, cells[:helped])
    rest = sample(cells[helped:])
    return np.array(first.result() + rest, dtype=np.int64)


def noisy_max(scores: Integers, sensitivity: int, mechanism: Mechanism, budget: Fraction) -> int:
    """The index of a high score, for an epsilon (Laplace) or a rho (Gaussian) of `budget`.

    One unit may move each score by `sensitivity`, some up and others down. OpenDP uses
    permute-and-flip for epsilon, and for rho the exponential mechanism, which is epsilon^2 / 8
    zCDP (Cesar and Rogers 2021).
    """
    epsilon = float(budget) if mechanism is Mechanism.LAPLACE else math.sqrt(8 * budget)
    choose = _chooser(mechanism, _rounded_up(2 * sensitivity / epsilon))
    return int(choose(np.ascontiguousarray(scores).astype(np.int64, casting="safe")))


@lru_cache(maxsize=256)
def _chooser(mechanism: Mechanism, scale: float) -> Any:
    is_pure = mechanism is Mechanism.LAPLACE
    measure = max_divergence() if is_pure else zero_concentrated_divergence()
    return make_noisy_max(_vectors(), linf_distance(T="i64"), measure, scale)


@lru_cache(maxsize=256)
def _sampler(noise: Noise) -> Any:
    if isinstance(noise, Laplace):
        return make_laplace(_vectors(), l1_distance(T="i64"), noise.scale)
    return make_gaussian(_vectors(), l2_distance(T="i64"), noise.scale)


def _vectors() -> Any:
    return vector_domain(atom_domain(T="i64"))


def _rounded_up(value: float | Fraction) -> float:
    """Past whatever a few floating-point operations may have lost."""
    return float(value) * (1 + 2**-48)

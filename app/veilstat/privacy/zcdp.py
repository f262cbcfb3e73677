"""The tight conversion between rho-zCDP and (epsilon, delta)-DP.

Canonne, Kamath and Steinke (2020, Corollary 13): for every order alpha > 1, rho-zCDP implies
(alpha * rho + offset(alpha, delta), delta)-DP. Since every order is sound, a search that misses the
best one only errs on the safe side.
"""

import math
from collections.abc import Callable
from functools import lru_cache

_SAFETY = 1e-10  # far above floating-point error, far below anything that a user would notice


@lru_cache(maxsize=4096)
def epsilon_from_rho(rho: float, delta: float) -> float:
    """Rounded up."""
    if rho == 0:
        return 0.0
    least = _minimum(lambda excess: (1 + excess) * rho + _offset(excess, delta))
    return max(0.0, least) * (1 + _SAFETY)


@lru_cache(maxsize=4096)
def rho_from_epsilon(epsilon: float, delta: float) -> float:
    """Rounded down, far enough that converting back does not pass `epsilon`."""
    most = -_minimum(lambda excess: (_offset(excess, delta) - epsilon) / (1 + excess))
    return most * (1 - 10 * _SAFETY)


def _offset(excess: float, delta: float) -> float:
    """At the order 1 + excess."""
    return -(math.log(delta) + math.log1p(excess)) / excess - math.log1p(1 / excess)


def _minimum(function: Callable[[float], float]) -> float:
    """Ternary search on a logarithmic scale."""
    low, high = -10.0, 30.0
    while high - low > 1e-7:
        third = (high - low) / 3
        if function(math.exp(low + third)) <= function(math.exp(high - third)):
            high -= third
        else:
            low += third
    return function(math.exp(low))

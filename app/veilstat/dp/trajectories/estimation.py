"""The likeliest shares, given noisy histograms of them. It sees no real trip.

The logarithms of the shares have a Gaussian prior, under which neighbours are alike. So a cell that
is lost in the noise borrows from its surroundings, and from every histogram that covers it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from veilstat.core.arrays import Floats, Integers, on_one_thread
from veilstat.dp.histograms import NoisyCounts

# The search settles broad features first. Run to its end, it starts to fit the noise.
_SEARCH = {"maxiter": 35, "maxcor": 5, "ftol": 1e-4}
# A large count is fitted only to this share of itself, so that the search has time for small ones.
_SLACK = 0.03
_CERTAIN = 7  # standard deviations of the noise
_LEAST = 1e-12


@dataclass(frozen=True)
class NoisyHistogram:
    cells: Integers
    """The cell of the histogram that each share counts in."""
    tally: NoisyCounts


@on_one_thread
def likeliest(
    expected: Floats,
    vary: Callable[[Floats], Floats],
    readings: Sequence[NoisyHistogram],
    people: float,
) -> Floats:
    """Shares, never 0. The last reading's cells that stand far above its noise are kept as read.

    `vary` is a symmetric linear map from white noise to the logarithms' departure from `expected`.
    """
    logs = np.log(expected + _LEAST)
    scales = [
        np.hypot(r.tally.standard_deviation / 2**0.5, _SLACK * r.tally.counts) for r in readings
    ]

    def counts_at(white: Floats) -> Floats:
        varied = logs + vary(white)
        shares = np.exp(varied - varied.max())
        return np.asarray(people * shares / shares.sum())

    def surprise(white: Floats) -> tuple[float, Floats]:
        counts = counts_at(white)
        total, slopes = white @ white / 2, np.zeros(len(white))
        for reading, scale in zip(readings, scales, strict=True):
            misses = (np.bincount(reading.cells, counts) - reading.tally.counts) / scale
            rounded = np.hypot(misses, 1)  # Laplace's likelihood, without its corner
            total += rounded.sum()
            slopes += (misses / rounded / scale)[reading.cells]
        return float(total), white + vary(counts * (slopes - slopes @ counts / people))

    start, last = np.zeros(len(logs)), readings[-1]
    counts = counts_at(minimize(surprise, start, jac=True, method="L-BFGS-B", options=_SEARCH).x)
    counts += _LEAST * people
    read = last.tally.above(_CERTAIN)
    counts *= np.where(read > 0, read / np.bincount(last.cells, counts), 1)[last.cells]
    return np.asarray(counts / counts.sum())

"""Finds, privately, where the numbers of a column without declared bounds lie."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded
from veilstat.dp.histograms import Measurer

_POWERS = 2.0 ** np.arange(-20, 63)
_OCTAVE_EDGES = np.concatenate([-_POWERS[::-1], [0], _POWERS])
_ZOOMS = 3
_ZOOM_BINS = 32
_FAR = 4
# Each is in standard deviations of the noise.
_SURE, _LIKELY = 5.0, 2.0


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    near_zero: bool


def find_span(measurer: Measurer, numbers: Floats, share: Fraction) -> Span | None:
    """Spends `share`, or up to twice that. None if too few rows have a number to tell.

    A histogram over powers of two finds the order of magnitude. For numbers far from zero, such as
    years and times, finer ones then close in.
    """
    found = _occupied(measurer, numbers, _OCTAVE_EDGES, share)
    if found is None:
        return None
    low, high = found
    if not (0 < high / _FAR <= low or high <= low / _FAR < 0):
        return Span(min(low, 0), max(high, 0), near_zero=True)
    for _ in range(_ZOOMS):
        edges = np.linspace(low, high, _ZOOM_BINS + 1)
        low, high = _occupied(measurer, numbers, edges, share / _ZOOMS) or (low, high)
        if high - low > (edges[-1] - edges[0]) / 4:
            break
    return Span(low, high, near_zero=False)


def _occupied(
    measurer: Measurer, numbers: Floats, edges: Floats, share: Fraction
) -> tuple[float, float] | None:
    """The ends of the bins that stand out from the noise, with the likely ones beside them."""
    bins = len(edges) - 1
    codes = np.where(np.isnan(numbers), bins, np.searchsorted(edges[1:-1], numbers, side="right"))
    noisy = measurer.measure(measurer.exact([Coded(codes, bins + 1)])[:bins], share)
    sure = np.flatnonzero(noisy.counts > _SURE * noisy.deviation)
    if not len(sure):
        return None
    likely = np.append(noisy.counts > _LIKELY * noisy.deviation, False)
    first, last = int(sure[0]), int(sure[-1])
    if first == last:  # one full bin beside nearly empty ones has no tail to follow
        likely[:-1] = noisy.counts > (_SURE + _LIKELY) / 2 * noisy.deviation
    while likely[first - 1]:
        first -= 1
    while likely[last + 1]:
        last += 1
    return float(edges[first]), float(edges[last + 1])

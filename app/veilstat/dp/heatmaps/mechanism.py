"""Spends one charge on a noisy sequence of maps. Nothing exact is returned."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.heatmaps.adaptive import measure_adaptively
from veilstat.dp.heatmaps.plans import MapDesign
from veilstat.privacy.contributions import Bounded
from veilstat.privacy.limits import units_by_cap
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.terms import GRID

_CAP_SHARE = Fraction(1, 10)
_NEGLIGIBLE = 0.002


class PointWeights(Protocol):
    """The exact side, as `veilstat.engines.points.PointScan` gives it."""

    def unit_sizes(self) -> tuple[Integers, Integers]: ...

    def weights(self, cap: int) -> Bounded: ...


@dataclass(frozen=True)
class NoisyMaps:
    values: Floats
    """Frames by rows by columns. Withheld cells hold 0."""
    is_mostly_noise: bool
    cell_deviation: float | None
    """Known for the plain method only."""
    cap: float
    """The most that one unit adds to all values together."""


def release_maps(source: PointWeights, design: MapDesign, meter: Meter) -> NoisyMaps:
    cap = (
        _private_cap(*source.unit_sizes(), design, meter)
        if len(design.caps) > 1
        else design.caps[0]
    )
    exact, scale = source.weights(cap), cap / design.amount_per_value
    cell_deviation = None
    if design.method == "plain":
        # Negative values stay, so that sums of cells are unbiased.
        noisy = meter.noise(exact[:, design.open_cells], meter.remaining)
        values = np.zeros(exact.values.shape)
        values[:, design.open_cells] = noisy.values / GRID
        cell_deviation = noisy.deviation / GRID * scale
        total_deviation = noisy.deviation / GRID * noisy.values.size**0.5
    else:
        values, total_deviation = measure_adaptively(exact, design.open_cells, meter)
        values = _without_traces(values, _least_deviation(meter))
    return NoisyMaps(
        values * scale, bool(values.sum() < 2 * total_deviation), cell_deviation, scale
    )


def _private_cap(sizes: Integers, units: Integers, design: MapDesign, meter: Meter) -> int:
    """From a noisy histogram of the units' sizes, in which each unit counts once.

    A higher cap adds noise to every cell and restores some weight to every unit above it, so the
    more cells there are, the more units it pays to cap.
    """
    counts = units_by_cap(meter, sizes, units, design.caps, _CAP_SHARE)
    if not counts.any():
        return design.caps[len(design.caps) // 4]
    cells = design.frames * design.open_cells.sum()
    worth_capping = 0.1 * cells * _least_deviation(meter)
    capped = np.clip(worth_capping, 0.02 * counts.sum(), 0.25 * counts.sum())
    return design.caps[int(np.searchsorted(np.cumsum(counts), counts.sum() - capped))]


def _least_deviation(meter: Meter) -> float:
    return float(meter.calibrate(GRID, ALL).deviation / GRID)


def _without_traces(values: Floats, deviation: float) -> Floats:
    """Zeroes cells below the noise that together hold next to nothing but would fill the files."""
    ascending = np.sort(values, axis=None)
    kept_from = np.searchsorted(np.cumsum(ascending), _NEGLIGIBLE * ascending.sum())
    return np.where(values >= min(ascending[kept_from], deviation), values, 0)

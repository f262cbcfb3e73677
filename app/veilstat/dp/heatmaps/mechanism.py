"""Spends one charge on a noisy sequence of maps. Nothing exact is returned."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Protocol

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.dp.excess import LEAST_MEASURED, place_excess
from veilstat.dp.heatmaps.adaptive import measure_adaptively
from veilstat.dp.heatmaps.plans import MapDesign
from veilstat.dp.heatmaps.quadtree import Partition, refined
from veilstat.dp.histograms import NoisyCounts
from veilstat.privacy.contributions import Bounded
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.terms import GRID
from veilstat.privacy.unit_sizes import NoisySizes

_SIZE_SHARES = Fraction(1, 6), Fraction(1, 3)
_EXCESS_BY_PLACE, _EXCESS_BY_FRAME = Fraction(1, 8), Fraction(1, 16)
_PER_BLOCK = 3  # standard deviations of the noise: a block with this much excess is split
_NONE = Fraction(0)
_GUESSED_CAP = 4  # points, where too few units were seen to choose one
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
    """The most that one unit adds to the measurement of single cells."""
    interval: tuple[float, float] | None = None
    """Where the service chose the cap, for the total without it. It may end at infinity."""


def release_maps(source: PointWeights, design: MapDesign, meter: Meter) -> NoisyMaps:
    if design.cap is not None:
        return _capped_maps(source, design, design.cap, meter)
    exact_sizes, units = source.unit_sizes()
    sizes = NoisySizes.measure(meter, exact_sizes / design.amount_per_point, units, *_SIZE_SHARES)
    per_point = design.amount_per_point / design.amount_per_value
    if not sizes.total:
        maps = _capped_maps(source, design, _GUESSED_CAP * design.amount_per_point, meter)
    elif design.method == "plain":
        maps = _uncapped_plain(source, design, sizes, meter)
    else:
        maps = _uncapped_adaptive(source, design, sizes, meter)
    return replace(maps, interval=(sizes.low * per_point, sizes.high * per_point))


def _capped_maps(
    source: PointWeights, design: MapDesign, cap: int, meter: Meter, kept_back: Fraction = _NONE
) -> NoisyMaps:
    exact, scale = source.weights(cap), cap / design.amount_per_value
    cell_deviation = None
    if design.method == "plain":
        # Negative values stay, so that sums of cells are unbiased.
        noisy = meter.noise(exact[:, design.open_cells], meter.remaining)
        values = np.zeros(exact.values.shape)
        values[:, design.open_cells] = noisy.values / GRID
        cell_deviation = noisy.standard_deviation / GRID * scale
        total_deviation = noisy.standard_deviation / GRID * noisy.values.size**0.5
    else:
        values, total_deviation = measure_adaptively(exact, design.open_cells, meter, kept_back)
        values = _without_traces(values, _deviation(meter, ALL))
    is_mostly_noise = bool(values.sum() < 2 * total_deviation)
    return NoisyMaps(values * scale, is_mostly_noise, cell_deviation, scale)


def _uncapped_plain(
    source: PointWeights, design: MapDesign, sizes: NoisySizes, meter: Meter
) -> NoisyMaps:
    """Under a cap that no unit was seen to exceed, and shifted evenly to the ladder's total."""
    maps = _capped_maps(source, design, sizes.covering_cap * design.amount_per_point, meter)
    per_point = design.amount_per_point / design.amount_per_value
    cells = design.frames * design.open_cells.sum()
    values = maps.values + design.open_cells * (sizes.total * per_point - maps.values.sum()) / cells
    shift_deviation = (sizes.total - sizes.low) * per_point / 2 / cells
    return NoisyMaps(values, False, math.hypot(maps.cell_deviation or 0, shift_deviation), maps.cap)


def _uncapped_adaptive(
    source: PointWeights, design: MapDesign, sizes: NoisySizes, meter: Meter
) -> NoisyMaps:
    """Under a low cap, with the excess then given back by block and by frame.

    A higher cap adds noise to every cell, so the more cells there are, the more units are capped.
    """
    worth_capping = 0.1 * design.frames * design.open_cells.sum() * _deviation(meter, ALL)
    units = sizes.units.sum()
    cap = sizes.cap_exceeded_by(np.clip(worth_capping, 0.02 * units, 0.25 * units))
    high_cap = sizes.cap_restoring(cap)
    restored = (sizes.excess(cap) - sizes.excess(high_cap)) / high_cap
    shares = []
    if restored > LEAST_MEASURED * _deviation(meter, _EXCESS_BY_PLACE):
        shares = [_EXCESS_BY_PLACE, _EXCESS_BY_FRAME][: design.frames]
    maps = _capped_maps(source, design, cap * design.amount_per_point, meter, sum(shares, _NONE))

    pattern = excess_pattern = maps.values / maps.values.sum()
    capped = pattern * (sizes.total - sizes.excess(cap))
    if shares:
        exact = source.weights(high_cap * design.amount_per_point)
        enough = _PER_BLOCK * _deviation(meter, _EXCESS_BY_PLACE)
        blocks = _blocks(pattern * restored, design.open_cells, enough)
        frames = refined(design.open_cells, pattern, math.inf)
        for partition, share in zip((blocks, frames), shares, strict=False):
            noisy = meter.noise(exact.merged(partition.sums), share)
            seen = noisy.values / GRID - partition.sums(capped) / high_cap
            expected = partition.sums(excess_pattern) * restored
            placed = place_excess(
                expected, NoisyCounts(seen, noisy.standard_deviation / GRID)
            ).clip(0)
            within = excess_pattern + _NEGLIGIBLE * pattern
            excess_pattern = partition.spread(placed / placed.sum(), within)
    values = capped + excess_pattern * sizes.excess(cap)
    return NoisyMaps(
        values * design.amount_per_point / design.amount_per_value, False, None, maps.cap
    )


def _blocks(expected: Floats, open_cells: Flags, enough: float) -> Partition:
    """The same in every frame."""
    blocks = refined(open_cells, expected.sum(axis=0, keepdims=True), enough)
    return replace(blocks, leaf_of_cell=np.broadcast_to(blocks.leaf_of_cell, expected.shape))


def _deviation(meter: Meter, share: Fraction) -> float:
    return float(meter.calibrate(GRID, share).standard_deviation / GRID)


def _without_traces(values: Floats, standard_deviation: float) -> Floats:
    """Zeroes cells below the noise that together hold next to nothing but would fill the files."""
    ascending = np.sort(values, axis=None)
    kept_from = np.searchsorted(np.cumsum(ascending), _NEGLIGIBLE * ascending.sum())
    return np.where(values >= min(ascending[kept_from], standard_deviation), values, 0)

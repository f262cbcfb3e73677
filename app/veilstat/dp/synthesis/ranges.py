"""Finds, privately, where a column's numbers lie and how finely they are recorded."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded
from veilstat.core.columns import ColumnType
from veilstat.dp.histograms import Measurer, NoisyCounts
from veilstat.dp.synthesis.bins import Rounding, Span, multiples
from veilstat.privacy.ladder import INTEGER_RUNGS, NUMBER_RUNGS, Ladder

# Each step divides the one before it. Times are in seconds.
_WHOLE_STEPS = [Fraction(step) for step in (10_000, 5_000, 1_000, 500, 100, 50, 10, 5, 1)]
_DECIMAL_STEPS = [Fraction(1, n) for n in (2, 10, 20, 100, 10**3, 10**4, 10**5, 10**6)]
_STEPS = {
    ColumnType.INTEGER: _WHOLE_STEPS,
    ColumnType.DATE: [Fraction(1)],
    ColumnType.TIMESTAMP: [Fraction(step) for step in (86_400, 3600, 900, 60, 1)],
    ColumnType.NUMBER: _WHOLE_STEPS + _DECIMAL_STEPS,
    ColumnType.TEXT: _WHOLE_STEPS + _DECIMAL_STEPS,
}
_ZOOMS, _ZOOM_BINS = 6, 16
_FAR = 4
# Each is in standard deviations of the noise.
_SURE, HINTED, _LIKELY = 4.2, 2.5, 2.0


def count_by_step(
    measurer: Measurer, numbers: Floats, kind: ColumnType, share: Fraction
) -> NoisyCounts:
    """How many numbers each step is the coarsest to divide, and lastly how many none does."""
    steps = _STEPS[kind]
    codes = np.where(np.isnan(numbers), len(steps) + 1, len(steps))
    with np.errstate(over="ignore"):
        for index, step in reversed(list(enumerate(steps))):
            nearest = multiples(np.rint(numbers / float(step)), step)
            codes[np.abs(nearest - numbers) <= 1e-13 * np.abs(numbers)] = index
    return measurer.measure(measurer.exact([Coded(codes, len(steps) + 2)])[:-1], share)


def read_rounding(by_step: NoisyCounts, kind: ColumnType, span: Span) -> Rounding:
    """Some numbers are round by chance. Those beyond that were rounded, as people do."""
    step, steps = _finest_step(by_step, kind, span), _STEPS[kind]
    divisible, coarser = np.cumsum(by_step.counts), {}
    for index, (larger, smaller) in enumerate(pairwise(steps)):
        chance = float(smaller / larger)
        excess = divisible[index] - chance * divisible[index + 1]
        if larger > step and excess > _SURE * by_step.standard_deviation * (index + 1) ** 0.5 * (
            1 - chance
        ):
            coarser[larger] = excess / (1 - chance) / max(divisible[-1], by_step.standard_deviation)
    return Rounding(step, coarser)


def _finest_step(by_step: NoisyCounts, kind: ColumnType, span: Span) -> Fraction:
    """The finest step that many numbers need. Numbers that follow none get about seven digits."""
    fullest = by_step.counts.max() / by_step.standard_deviation
    seen = np.flatnonzero(by_step.above(np.clip(0.99 * fullest, HINTED, _SURE)))
    half = span.high / 2 - span.low / 2
    finest = _STEPS[kind][-1]
    if finest < 1:
        finest = Fraction(10) ** math.floor(math.log10(max(half, 1e-200)) - 6)
    steps = _STEPS[kind][seen[-1] :] if len(seen) else []
    step = next((step for step in steps if step <= half), finest)
    # A float cannot count more steps than this.
    least = max(abs(span.low), abs(span.high), 1e-200) * 2**-48
    return step if step >= least else Fraction(10) ** math.ceil(math.log10(least))


def find_span(
    measurer: Measurer, numbers: Floats, kind: ColumnType, share: Fraction
) -> Span | None:
    """Spends `share`, or up to twice that. None if too few rows have a number to tell.

    The ladder finds the order of magnitude. For numbers far from zero, such as years and times,
    even histograms then close in.
    """
    rungs = INTEGER_RUNGS if kind is ColumnType.INTEGER else NUMBER_RUNGS
    reading = Ladder.of_values(numbers, measurer.rows, rungs).measure(measurer.meter, share)
    heights = np.outer([1, -1], reading.heights)
    weights, variances = (
        cells[0] * reading.occupied[0] for cells in (reading.weights, reading.variances)
    )
    is_full = weights > _SURE * np.sqrt(variances)
    has_sign = weights[:, 1:].sum(axis=1) > _SURE * np.sqrt(variances[:, 1:].sum(axis=1))
    is_seen = reading.occupied[0] & has_sign[:, None] & (heights != 0)
    full, seen = heights[is_full], heights[is_full | is_seen]
    if not len(seen):
        return None
    low, high = float(seen.min()), float(seen.max())
    # Noise beside a full rung often looks occupied, and must not make years pass for amounts.
    if not (len(full) and _are_close(full, _FAR) and _are_close(seen, _FAR**3)):
        core = max(low, low / 2), min(high, high / 2)
        return Span(min(low, 0), max(high, 0), near_zero=True, core=core)
    low, high = float(full.min()), float(full.max())
    # A number just past a rung puts next to nothing on the following one.
    low, high = low - abs(low) / 4, high + abs(high) / 4
    rows = 0.0
    for _ in range(_ZOOMS):
        edges = np.linspace(low, high, _ZOOM_BINS + 1)
        codes = np.searchsorted(edges, numbers, side="right")
        exact = measurer.exact([Coded(codes, _ZOOM_BINS + 2)])[1:-1]
        noisy = measurer.measure(exact, share / _ZOOMS)
        if not noisy.above(_SURE).any():
            break
        first, last = _occupied(noisy)
        before, rows = rows, noisy.counts[first : last + 1].sum()
        if rows < before / 2:  # only a peak stands out, and the rest is spread around it
            break
        low, high = float(edges[first]), float(edges[last + 1])
        if last - first >= _ZOOM_BINS / 4:
            break
    margin = (high - low) / 8
    return Span(low, high, near_zero=False, core=(low + margin, high - margin))


def _are_close(heights: Floats, ratio: float) -> bool:
    """Whether they have one sign, and none is over `ratio` times another."""
    low, high = heights.min(), heights.max()
    return bool(0 < high / ratio <= low or high <= low / ratio < 0)


def _occupied(noisy: NoisyCounts) -> tuple[int, int]:
    """The first and last of the bins that stand out from the noise and the likely ones beside."""
    first, last = np.flatnonzero(noisy.above(_SURE))[[0, -1]].tolist()
    likely = np.append(noisy.above(_LIKELY), 0)
    while likely[first - 1]:
        first -= 1
    while likely[last + 1]:
        last += 1
    return first, last

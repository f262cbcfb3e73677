"""From least squares to one joint table of whole numbers, of which every table is a sum."""

from collections.abc import Sequence

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.dp.tables.margins import Levels, Margins

# Empty cells can only err upwards. This keeps that bias out of the total and one-way margins.
_MAIN_WEIGHT, _TOTAL_WEIGHT = 30, 100
# Where most of a sparse table is unmeasured, a penalty near the precisions leaves it almost still.
_FIRST_PENALTY = 1e-3
_STAGES, _MOST_PASSES, _ROUNDS = 14, 6, 10
_LEAST_GAIN = 0.1  # the share of the distance that a pass must remove for its stage to go on
_RELAXATION = 1.7
_MAIN_ROUNDING_WEIGHT = 3
_CELLS_AT_ONCE = 2**16


def fit(margins: Margins, joint: Floats, precisions: Floats, low: Floats, high: Floats) -> Floats:
    """The table nearest to `joint`, in the metric of its precisions, with its cells within limits.

    By the alternating direction method of multipliers, since both of its steps are exact here and
    the precisions span too many orders of magnitude for a gradient method. Its penalty rises, to
    settle first the least precise residuals and last the most precise.
    """
    if not margins.axes:
        return np.asarray(joint.clip(low, high))
    weights = precisions * np.where(_is_main(precisions.shape), _MAIN_WEIGHT, 1)
    weights.flat[0] = precisions.flat[0] * _TOTAL_WEIGHT
    highest = max(precisions.max(), weights.max() / _MAIN_WEIGHT)
    penalties = np.geomspace(precisions[precisions > 0].min() * _FIRST_PENALTY, highest, _STAGES)
    metric, distance = margins.kernel(weights), np.inf
    fitted, multipliers = joint.clip(low, high), np.zeros_like(joint)
    for penalty in penalties:
        kernel, excess = margins.kernel(weights / (weights + penalty)), multipliers / penalty
        for _ in range(_MOST_PASSES):
            for _ in range(_ROUNDS):
                gap = margins.spread(kernel * margins.of(joint - fitted + excess)) - excess
                excess += fitted + _RELAXATION * gap
                fitted = excess.clip(low, high)
                excess -= fitted
            before, distance = distance, np.sum(metric * margins.of(joint - fitted) ** 2)
            if distance >= (1 - _LEAST_GAIN) * before:
                break
        multipliers = excess * penalty
    return fitted


def rounded(margins: Margins, joint: Floats, published: Sequence[Levels]) -> Integers:
    """Rounds each cell up or down, whichever leaves the published margins' errors smaller."""
    if not margins.axes:
        return np.asarray(joint.round(), dtype=np.int64)
    whole = np.floor(joint).astype(np.int64).ravel()
    fractions = joint.ravel() - whole
    is_main = _is_main(margins.level_counts)
    watched = list({*published, *map(tuple, np.argwhere(is_main))})
    weights = np.where([is_main[levels] for levels in watched], _MAIN_ROUNDING_WEIGHT, 1)
    weights = weights / weights.sum()
    errors = np.zeros(margins.cell_count)
    cells = np.random.default_rng(0).permutation(np.flatnonzero(fractions))
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        part = cells[start : start + _CELLS_AT_ONCE]
        places = np.column_stack([_places(margins, levels, part) for levels in watched])
        for cell, fraction, own in zip(part, fractions[part].tolist(), places, strict=True):
            so_far = errors[own]
            is_up = float(so_far.dot(weights)) < fraction - 0.5
            errors[own] = so_far + (is_up - fraction)
            whole[cell] += is_up
    return whole.reshape(joint.shape)


def _is_main(level_counts: tuple[int, ...]) -> Flags:
    """By levels, whether that is the total or a margin of one axis."""
    return np.asarray(np.count_nonzero(np.indices(level_counts), axis=0) <= 1)


def _places(margins: Margins, levels: Levels, cells: Integers) -> Integers:
    """Where these joint cells count in that margin, as flat positions among all margins."""
    coordinates = np.unravel_index(cells, margins.shape)
    parts = zip(margins.axes, levels, margins.place(levels), coordinates, strict=True)
    places = [place.start + axis.blocks[level][own] for axis, level, place, own in parts]
    return np.asarray(np.ravel_multi_index(places, margins.block_sizes.shape))

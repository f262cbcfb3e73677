"""How close released maps are to the exact ones."""

import math

import numpy as np

from veilstat.core.arrays import Flags, Floats
from veilstat.core.spatial.rasters import pooled
from veilstat.dp.heatmaps.checks.schemas import Scores
from veilstat.dp.heatmaps.checks.transport import earth_movers_distance

_HOT_SHARE = 0.01
_FEWEST_HOT_SPOTS = 10
_FRAMES_SAMPLED = 4
_LONGEST_SIDE = 128


def score(
    exact: Floats, released: Floats, open_cells: Flags, spacing_metres: tuple[float, float]
) -> Scores:
    """Both are frames by rows by columns, and `exact` is not empty."""
    truth, shown = as_shares(exact, open_cells), as_shares(released, open_cells)
    return Scores(
        earth_movers_distance=_distance(truth, shown, open_cells, spacing_metres),
        l1_error=float(np.abs(truth - shown).sum()),
        correlation=_correlation(truth[:, open_cells].ravel(), shown[:, open_cells].ravel()),
        hot_spots_kept=_hot_spots_kept(truth[:, open_cells], shown[:, open_cells]),
    )


def as_shares(values: Floats, open_cells: Flags) -> Floats:
    """Without negative values, and summing to 1. A blank map says no more than an even one."""
    masses = np.maximum(values, 0) * open_cells
    if not masses.any():
        masses = masses + open_cells
    return np.asarray(masses / masses.sum())


def _distance(
    truth: Floats, shown: Floats, open_cells: Flags, spacing_metres: tuple[float, float]
) -> float:
    """The mean over frames, weighted by their exact mass, from an evenly spaced sample of them."""
    marks = (np.arange(_FRAMES_SAMPLED) + np.random.default_rng().random()) / _FRAMES_SAMPLED
    sample = np.searchsorted(np.cumsum(truth.sum(axis=(1, 2)))[:-1], marks)
    frames, weights = np.unique(sample, return_counts=True)
    side = math.ceil(max(open_cells.shape) / _LONGEST_SIDE)
    distances = [
        earth_movers_distance(
            pooled(as_shares(truth[frame], open_cells), side),
            pooled(as_shares(shown[frame], open_cells), side),
            side * spacing_metres[0],
            side * spacing_metres[1],
        )
        for frame in frames
    ]
    return float(np.average(distances, weights=weights))


def _correlation(truth: Floats, shown: Floats) -> float:
    """Pearson's, and 0 where either map is even."""
    return float(np.corrcoef(truth, shown)[0, 1]) if np.ptp(truth) and np.ptp(shown) else 0.0


def _hot_spots_kept(truth: Floats, shown: Floats) -> float:
    """The share of each frame's fullest cells that are among its fullest in the release."""
    most = max(round(_HOT_SHARE * truth.shape[1]), min(_FEWEST_HOT_SPOTS, truth.shape[1] // 4), 1)
    kept = wanted = 0
    for exact, released in zip(truth, shown, strict=True):
        if count := min(most, int(np.count_nonzero(exact))):
            named = np.argpartition(released, -count)[-count:]
            is_hot = exact[named] >= np.partition(exact, -count)[-count]
            kept += int(np.count_nonzero(is_hot & (released[named] > 0)))
            wanted += count
    return kept / wanted

"""How close simulated releases come to the exact maps."""

import math
from dataclasses import replace
from statistics import fmean
from typing import get_args

import numpy as np

from veilstat.core.arrays import Flags, Floats
from veilstat.core.output import Output
from veilstat.core.spatial.rasters import pooled
from veilstat.dp.heatmaps.checks import reports
from veilstat.dp.heatmaps.checks.points import check_points
from veilstat.dp.heatmaps.checks.schemas import QualityRequest, QualityResult, Scores
from veilstat.dp.heatmaps.checks.simulation import OwnerView, exact_maps, simulate
from veilstat.dp.heatmaps.checks.transport import earth_movers_distance
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import Method
from veilstat.privacy.accounting import Cost

_HOT_SHARE = 0.01
_FEWEST_HOT_SPOTS = 10
_FRAMES_SAMPLED = 4
_LONGEST_SIDE = 128


def score_methods(
    view: OwnerView, request: QualityRequest, cost: Cost, output: Output
) -> QualityResult:
    """Simulates the release by both methods and scores it against the exact maps."""
    trials: dict[Method, list[Scores]] = {method: [] for method in get_args(Method)}
    plan = plan_map(request, view.policy)
    points, spacing = view.points(plan), plan.binning.tiling.spacing_metres
    exact = exact_maps(points, plan)
    for trial in range(request.trials):
        output.progress(trial / request.trials, "Simulating releases")
        for method, scores in trials.items():
            design = replace(plan.design, method=method)
            released = simulate(points, design, request.mechanism, cost)
            scores.append(score(exact, released, design.open_cells, spacing))
    result = QualityResult(
        adaptive=_mean(trials["adaptive"]),
        plain=_mean(trials["plain"]),
        points=check_points(view, request),
    )
    reports.quality(result, request.method, cost).write(output.file("report.html"))
    return result


def _mean(trials: list[Scores]) -> Scores:
    return Scores(**{name: fmean(getattr(t, name) for t in trials) for name in Scores.model_fields})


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
    counts = np.maximum(values, 0) * open_cells
    if not counts.any():
        counts = counts + open_cells
    return np.asarray(counts / counts.sum())


def _distance(
    truth: Floats, shown: Floats, open_cells: Flags, spacing_metres: tuple[float, float]
) -> float:
    """The mean over frames, weighted by their exact count, from an evenly spaced sample of them."""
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

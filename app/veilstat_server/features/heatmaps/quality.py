"""Scores simulated releases against the exact maps."""

from dataclasses import replace
from statistics import fmean
from typing import get_args

from veilstat.dp.heatmaps.checks import reports
from veilstat.dp.heatmaps.checks.schemas import QualityJob, QualityResult, Scores
from veilstat.dp.heatmaps.checks.scores import score
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import Method
from veilstat_server.features.heatmaps.points import check_points
from veilstat_server.features.heatmaps.rehearsal import exact_maps, rehearse, staged
from veilstat_server.jobs.kinds import JobContext


def run(pinned: QualityJob, job: JobContext) -> QualityResult:
    request = pinned.request
    trials: dict[Method, list[Scores]] = {method: [] for method in get_args(Method)}
    with staged(pinned, job) as stage:
        plan = plan_map(request, stage.policy)
        points, spacing = stage.points(plan), plan.binning.tiling.spacing_metres
        exact = exact_maps(points, plan)
        for trial in range(request.trials):
            job.progress(trial / request.trials, "Simulating releases")
            for method, scores in trials.items():
                recipe = replace(plan.recipe, method=method)
                released = rehearse(points, recipe, request.mechanism, pinned.cost)
                scores.append(score(exact, released, recipe.open_cells, spacing))
        result = QualityResult(
            adaptive=_mean(trials["adaptive"]),
            plain=_mean(trials["plain"]),
            points=check_points(stage, plan),
        )
    reports.quality(result, request.method, pinned.cost).write(job.file("report.html"))
    return result


def _mean(trials: list[Scores]) -> Scores:
    return Scores(**{name: fmean(getattr(t, name) for t in trials) for name in Scores.model_fields})

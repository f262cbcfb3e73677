"""Scores simulated releases against the exact maps."""

from dataclasses import replace
from statistics import fmean
from typing import get_args

from app.geo.checks import reports
from app.geo.checks.points import check_points
from app.geo.checks.rehearsal import exact_maps, rehearse, staged
from app.geo.checks.schemas import QualityJob, QualityResult, Scores
from app.geo.checks.scores import score
from app.geo.plans import plan_map
from app.geo.schemas import Method
from app.jobs.kinds import JobContext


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

"""Runs the A/B check at each epsilon."""

import numpy as np

from veilstat.dp.heatmaps.checks import reports
from veilstat.dp.heatmaps.checks.decisions import DecisionRule, rates
from veilstat.dp.heatmaps.checks.schemas import ComparisonJob, ComparisonResult
from veilstat.dp.heatmaps.plans import plan_map
from veilstat_server.features.heatmaps.rehearsal import exact_maps, rehearse, staged
from veilstat_server.jobs.kinds import JobContext


def run(pinned: ComparisonJob, job: JobContext) -> ComparisonResult:
    request = pinned.request
    by_epsilon = []
    with staged(pinned, job) as stage:
        plans = [plan_map(request.request_for(g), stage.policy) for g in (request.a, request.b)]
        groups = [stage.points(plan) for plan in plans]
        recipe = plans[0].recipe
        rule = DecisionRule(recipe.open_cells, request.zones, request.threshold)
        exact = rule.decide(*map(exact_maps, groups, plans))
        for done, cost in enumerate(pinned.costs):
            job.progress(done / len(pinned.costs), "Simulating releases")
            trials = [
                rule.decide(*(rehearse(group, recipe, request.mechanism, cost) for group in groups))
                for _ in range(request.trials)
            ]
            by_epsilon.append(rates(float(cost.epsilon), exact, trials))
    result = ComparisonResult(
        zones=len(exact), zones_that_differ=int(np.count_nonzero(exact)), by_epsilon=by_epsilon
    )
    reports.comparison(result, request.threshold).write(job.file("report.html"))
    return result

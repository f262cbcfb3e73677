"""Runs the A/B check at each epsilon."""

import numpy as np

from app.geo.checks import reports
from app.geo.checks.decisions import Rule, rates
from app.geo.checks.rehearsal import exact_maps, rehearse, staged
from app.geo.checks.schemas import ComparisonJob, ComparisonResult
from app.geo.plans import plan_map
from app.jobs.kinds import JobContext


def run(pinned: ComparisonJob, job: JobContext) -> ComparisonResult:
    request = pinned.request
    by_epsilon = []
    with staged(pinned, job) as stage:
        plans = [plan_map(request.request_for(g), stage.policy) for g in (request.a, request.b)]
        groups = [stage.points(plan) for plan in plans]
        recipe = plans[0].recipe
        rule = Rule(recipe.open_cells, request.zones, request.threshold)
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

"""The owner's checks before publishing. They are exact and cost nothing."""

from dataclasses import replace
from typing import Any

from fastapi import Response

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.models import Name
from veilstat.dp.heatmaps.checks.schemas import (
    CensoringAuditRequest,
    CheckRequest,
    ComparisonRequest,
    QualityRequest,
)
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON, Cost, RequestedBudget, exact
from veilstat_server.auth.access import closed_router
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.datasets.links import refuse_if_linked
from veilstat_server.features.heatmaps.jobs import AUDIT, CHECK, COMPARISON, QUALITY
from veilstat_server.jobs.answers import Jobs, JobsDep, job_route
from veilstat_server.jobs.kinds import AnyKind
from veilstat_server.releases.source import ReleaseSource, find_source

router = closed_router("geo")


@router.post("/datasets/{name}/heatmaps/check", **job_route(CHECK, Conflict))
def check_heatmap(name: Name, body: CheckRequest, jobs: JobsDep) -> Response:
    """Count the rows that this map would use, and say why the others are left out."""
    return _submit(jobs, CHECK, _target(jobs, name, body), body)


@router.post("/datasets/{name}/heatmaps/quality", **job_route(QUALITY, Conflict))
def score_heatmap(name: Name, body: QualityRequest, jobs: JobsDep) -> Response:
    """Simulate this release, by both methods, and score it against the exact maps."""
    target = _target(jobs, name, body)
    return _submit(jobs, QUALITY, target, body, cost=_price(target, body.requested_budget()))


@router.post("/datasets/{name}/heatmaps/comparison", **job_route(COMPARISON, Conflict))
def compare_heatmaps(name: Name, body: ComparisonRequest, jobs: JobsDep) -> Response:
    """How often released maps of two groups or periods lead to the exact maps' decisions."""
    target = _target(jobs, name, body.request_for(body.a), body.request_for(body.b))
    middle = float(_price(target, body.requested_budget()).epsilon)
    epsilons = body.epsilons or [min(middle * 2**n, MAX_REQUEST_EPSILON) for n in range(-2, 3)]
    offers = [
        replace(body.requested_budget(), epsilon=exact(e), rho=None) for e in sorted(set(epsilons))
    ]
    return _submit(jobs, COMPARISON, target, body, costs=[_price(target, o) for o in offers])


@router.post("/datasets/{name}/heatmaps/audit", **job_route(AUDIT, Conflict))
def audit_heatmap(name: Name, body: CensoringAuditRequest, jobs: JobsDep) -> Response:
    """Try to rebuild the censored areas from simulated releases."""
    target = _target(jobs, name, body)
    if body.censor is None and target.policy.rules.censor is None:
        raise InvalidRequest("There is no censored area to audit. Give one.", field="censor")
    return _submit(jobs, AUDIT, target, body, cost=_price(target, body.requested_budget()))


def _target(jobs: Jobs, name: str, *maps: HeatmapRequest) -> ReleaseSource:
    from veilstat.dp.heatmaps.plans import plan_map

    with jobs.database.read() as connection:
        refuse_if_linked(owned_dataset(connection, jobs.caller, name))
        target = find_source(connection, jobs.caller, name, maps[0].version)
    for request in maps:
        plan_map(request, target.policy)
    return target


def _price(target: ReleaseSource, requested: RequestedBudget) -> Cost:
    return target.account.accountant.price(requested, selects_keys=False)


def _submit(
    jobs: Jobs, kind: AnyKind, target: ReleaseSource, body: HeatmapRequest, **more: Any
) -> Response:
    task = kind.request(request=body, policy_id=target.policy_id, **more)
    return jobs.submit(kind, task, sources=[target.dataset.source(target.version)])

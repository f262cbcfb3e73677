"""Routes that make synthetic data."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from fastapi import Response

from veilstat.core.errors import BudgetExhausted, Conflict, InvalidRequest
from veilstat.dp.synthesis.plan import plan_release
from veilstat.dp.synthesis.schemas import (
    PrivateSynthesisRequest,
    PrivateSynthesisResult,
    SynthesisAuditRequest,
    SynthesisRequest,
)
from veilstat.privacy.policy import Policy
from veilstat.sdc.synthesis.schemas import SynthesisResult, complete, with_codes
from veilstat_server.auth.access import closed_router
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.datasets.links import refuse_if_linked
from veilstat_server.features.pinning import pin_owned
from veilstat_server.features.synthesis.jobs import (
    AUDIT,
    PRIVATE_SYNTHESIS,
    SYNTHESIS,
    AuditTask,
    SynthesisTask,
)
from veilstat_server.http.dependencies import IdempotencyKey
from veilstat_server.jobs.answers import JobsDep, job_route
from veilstat_server.jobs.reading import read_job
from veilstat_server.releases.charging import ReleasePlan
from veilstat_server.releases.paid_jobs import submit_paid

router = closed_router("synthesis")

_USUAL_ROWS, _BYTES_IN_VALUE = 100_000, 9

_EITHER_KIND = replace(SYNTHESIS, result=cast(Any, SynthesisResult | PrivateSynthesisResult))


@router.post("/datasets/{name}/synthesize", **job_route(_EITHER_KIND, BudgetExhausted, Conflict))
def synthesize_dataset(
    name: str, body: SynthesisRequest, jobs: JobsDep, idempotency_key: IdempotencyKey = None
) -> Response:
    """Make a synthetic population, as `data.csv`, with `report.html`.

    The model-based methods are exact, and for the owner. The method `dp` is charged like a query,
    and is open to analysts.
    """
    if body.method == "dp":
        private = PrivateSynthesisRequest.of(body)
        return submit_paid(
            jobs, PRIVATE_SYNTHESIS, name, private, idempotency_key, partial(_release_plan, private)
        )
    pinned = pin_owned(jobs, name, body.version)
    if pinned.policy and pinned.policy.columns == pinned.version.columns:
        body = _with_defaults(body, pinned.policy)
    task = SynthesisTask(request=complete(body, pinned.version.columns))
    return jobs.submit(SYNTHESIS, task, sources=[pinned.source])


@router.post("/datasets/{name}/synthesize/audit", **job_route(AUDIT))
def audit_synthesis(name: str, body: SynthesisAuditRequest, jobs: JobsDep) -> Response:
    """Measure the utility and disclosure of a `dp` job's file against the real rows.

    For the owner. It is a job of its own so that a private release never holds anything exact.
    """
    with jobs.database.read() as connection:
        refuse_if_linked(owned_dataset(connection, jobs.caller, name))
    made = read_job(jobs.database, jobs.caller, body.job)
    if made.kind != PRIVATE_SYNTHESIS.name or made.datasets != [name] or made.result is None:
        raise InvalidRequest(
            f"Give the id of a finished job that synthesised {name!r} by the method `dp`.",
            field="job",
        )
    result = PrivateSynthesisResult.model_validate(made.result)
    pinned = pin_owned(jobs, name, result.version)
    weight = pinned.policy.weight if pinned.policy else None
    task = AuditTask(
        job_id=made.id,
        columns=[domain.column for domain in result.domains],
        weight=weight.name if weight else None,
    )
    return jobs.submit(AUDIT, task, sources=[pinned.source])


def _with_defaults(request: SynthesisRequest, policy: Policy) -> SynthesisRequest:
    defaults = {
        "columns": request.columns or [column.name for column in policy.visible],
        "household": request.household or (policy.unit and policy.unit.name),
        "weight": request.weight or (policy.weight and policy.weight.name),
    }
    return with_codes(request.model_copy(update=defaults), (c.name for c in policy.values))


def _release_plan(body: PrivateSynthesisRequest, policy: Policy) -> ReleasePlan:
    plan = plan_release(body, policy)
    summary = f"Synthetic rows of {', '.join(column.name for column in plan.columns)}"
    size = (body.rows or _USUAL_ROWS) * len(plan.columns) * _BYTES_IN_VALUE
    return ReleasePlan(body.canonical(), summary, bool(plan.selected), expected_bytes=size)

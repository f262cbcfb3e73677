"""Routes that make synthetic data."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from fastapi import Response

from app.api.dependencies import IdempotencyKey
from app.clients.access import closed_router
from app.datasets.catalog import find_version, owned_dataset
from app.datasets.policies import load_policy
from app.errors import BudgetExhausted, Conflict, InvalidRequest
from app.jobs.answers import JobsDep, job_route
from app.jobs.reading import read_job
from app.policy.policy import Policy
from app.releases.paid_jobs import submit_paid
from app.releases.purchase import Question
from app.synthesis.dp.plan import plan_release
from app.synthesis.jobs import AUDIT, PRIVATE_SYNTHESIS, SYNTHESIS, AuditTask, SynthesisTask
from app.synthesis.planning import complete
from app.synthesis.results import PrivateSynthesisResult, SynthesisResult
from app.synthesis.schemas import AuditRequest, PrivateSynthesisRequest, SynthesisRequest

router = closed_router("synthesis")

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
            jobs, PRIVATE_SYNTHESIS, name, private, idempotency_key, partial(_question, private)
        )
    with jobs.database.read() as connection:
        dataset = owned_dataset(connection, jobs.caller, name)
        version = find_version(connection, dataset, body.version)
        policy = load_policy(connection, dataset.policy_id) if dataset.policy_id else None
    request = complete(
        body, version.columns, policy if policy and policy.columns == version.columns else None
    )
    task = SynthesisTask(dataset=name, version_id=version.id, request=request)
    return jobs.submit(SYNTHESIS, task, sources=[dataset.source(version)])


@router.post("/datasets/{name}/synthesize/audit", **job_route(AUDIT))
def audit_synthesis(name: str, body: AuditRequest, jobs: JobsDep) -> Response:
    """Measure the utility and disclosure of a `dp` job's file against the real rows.

    For the owner. It is a job of its own so that a private release never holds anything exact.
    """
    with jobs.database.read() as connection:
        dataset = owned_dataset(connection, jobs.caller, name)
    made = read_job(jobs.database, jobs.caller, body.job)
    if made.kind != PRIVATE_SYNTHESIS.name or made.datasets != [name] or made.result is None:
        raise InvalidRequest(
            f"Give the id of a finished job that synthesised {name!r} by the method `dp`.",
            field="job",
        )
    result = PrivateSynthesisResult.model_validate(made.result)
    with jobs.database.read() as connection:
        version = find_version(connection, dataset, result.version)
        weight = load_policy(connection, dataset.policy_id).weight if dataset.policy_id else None
    task = AuditTask(
        dataset=name,
        version_id=version.id,
        job_id=made.id,
        columns=[domain.column for domain in result.domains],
        weight=weight.name if weight else None,
    )
    return jobs.submit(AUDIT, task, sources=[dataset.source(version)])


def _question(body: PrivateSynthesisRequest, policy: Policy) -> Question[None]:
    plan = plan_release(body, policy)
    summary = f"Synthetic rows of {', '.join(column.name for column in plan.columns)}"
    return Question(None, body.canonical(), summary, selects_keys=bool(plan.selected))

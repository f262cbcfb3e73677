"""Synthetic tracks. Planning needs Shapely and SciPy, so it is imported on first use."""

from fastapi import Response

from veilstat.core.errors import BudgetExhausted, Conflict, InvalidRequest
from veilstat.core.models import Name
from veilstat.dp.trajectories.schemas import TracksQualityRequest, TracksRequest
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import closed_router
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.datasets.links import refuse_if_linked
from veilstat_server.features.trajectories.jobs import QUALITY, TRACKS, TracksQualityTask
from veilstat_server.http.dependencies import IdempotencyKey
from veilstat_server.jobs.answers import JobsDep, job_route
from veilstat_server.jobs.reading import read_job
from veilstat_server.releases.charging import ReleasePlan
from veilstat_server.releases.paid_jobs import submit_paid
from veilstat_server.releases.source import find_source

router = closed_router("geo")

_USUAL_TRACKS, _BYTES_IN_TRACK = 10_000, 2000


@router.post("/datasets/{name}/tracks", **job_route(TRACKS, BudgetExhausted, Conflict))
def release_tracks(
    name: Name, body: TracksRequest, jobs: JobsDep, idempotency_key: IdempotencyKey = None
) -> Response:
    """Release synthetic tracks, for one charge. Asking again gives the same job, free."""
    from veilstat.dp.trajectories.plans import plan_tracks

    def make_plan(policy: Policy) -> ReleasePlan:
        size = (body.tracks or _USUAL_TRACKS) * _BYTES_IN_TRACK
        return ReleasePlan(body.canonical(), plan_tracks(body, policy).summary, expected_bytes=size)

    return submit_paid(jobs, TRACKS, name, body, idempotency_key, make_plan)


@router.post("/datasets/{name}/tracks/quality", **job_route(QUALITY, Conflict))
def score_tracks(name: Name, body: TracksQualityRequest, jobs: JobsDep) -> Response:
    """For the owner: compare released tracks with the real trips. It is exact and costs nothing."""
    with jobs.database.read() as connection:
        refuse_if_linked(owned_dataset(connection, jobs.caller, name))
    made = read_job(jobs.database, jobs.caller, body.job)
    if made.kind != TRACKS.name or made.datasets != [name] or made.result is None:
        raise InvalidRequest(
            f"Give the id of a finished job that released tracks of {name!r}.", field="job"
        )
    version = TRACKS.result.model_validate(made.result).version
    with jobs.database.read() as connection:
        target = find_source(connection, jobs.caller, name, version)
    task = TracksQualityTask(job_id=made.id, policy_id=target.policy_id)
    return jobs.submit(QUALITY, task, sources=[target.dataset.source(target.version)])

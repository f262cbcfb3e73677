"""The route that compares a released dataset with its original."""

from fastapi import Response

from veilstat.core.models import Name
from veilstat.sdc.utility.schemas import UtilityRequest
from veilstat_server.auth.access import closed_router
from veilstat_server.features.pinning import pin_owned
from veilstat_server.features.utility.jobs import UTILITY, UtilityTask
from veilstat_server.jobs.answers import JobsDep, job_route

router = closed_router("utility")


@router.post("/datasets/{name}/utility", **job_route(UTILITY))
def measure_utility(name: Name, body: UtilityRequest, jobs: JobsDep) -> Response:
    """Measure how far a released dataset is from this one, with `report.html`."""
    original, released = pin_owned(jobs, name, body.version), pin_owned(jobs, body.released, None)
    task = UtilityTask(
        original=original.source,
        released=released.source,
        request=body.complete(original.version.columns, released.version.columns),
        identifiers=[original.privacy_unit] if original.privacy_unit and not body.columns else [],
    )
    return jobs.submit(UTILITY, task, sources=[task.original, task.released])

"""Following, cancelling and deleting jobs, and downloading their files."""

from fastapi import Response
from fastapi.responses import FileResponse

from veilstat.core.errors import Conflict
from veilstat.core.models import Name
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.auth.access_log import record
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.paging import PageDep
from veilstat_server.http.problems import documented
from veilstat_server.jobs import queue, reading
from veilstat_server.jobs.answers import JobsDep
from veilstat_server.jobs.db import jobs as jobs_table
from veilstat_server.jobs.outcomes import CANCELLED
from veilstat_server.jobs.schemas import AnyJob, JobList, JobStatus, JobSummary

router = closed_router("jobs")

_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".geojson": "application/geo+json",
    ".gpx": "application/gpx+xml",
    ".html": "text/html",
    ".json": "application/json",
    ".dta": "application/x-stata-dta",
    ".parquet": "application/vnd.apache.parquet",
    ".sav": "application/x-spss-sav",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
# A report quotes users' text, so it never gets the service's origin, and is never cached.
_FILE_HEADERS = {
    "Content-Security-Policy": "sandbox allow-scripts",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@router.get("/jobs")
def list_jobs(
    database: DatabaseDep,
    caller: CallerDep,
    page: PageDep,
    status: JobStatus | None = None,
    kind: Name | None = None,
    dataset: Name | None = None,
) -> JobList:
    """Your jobs, without their results. The admin sees everybody's."""
    with database.read() as connection:
        return reading.list_jobs(
            connection, caller, page, status=status, kind=kind, dataset=dataset
        )


@router.get("/jobs/{id}", response_model=AnyJob)
async def get_job(id: str, jobs: JobsDep) -> Response:
    """A job's state and, once it is done, its result."""
    return jobs.answer(id, unfinished_status=200)


@router.get(
    "/jobs/{id}/files/{name}",
    response_class=FileResponse,
    responses={
        200: {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}},
        **documented(Conflict),
    },
)
def download_job_file(
    id: str, name: str, database: DatabaseDep, settings: SettingsDep, caller: CallerDep
) -> FileResponse:
    """One of the files of a job that is done."""
    path = reading.result_file(database, settings, caller, id, name)
    media_type = _MEDIA_TYPES.get(path.suffix, "application/octet-stream")
    return FileResponse(path, filename=name, media_type=media_type, headers=_FILE_HEADERS)


@router.post("/jobs/{id}/cancel")
def cancel_job(
    id: str, database: DatabaseDep, settings: SettingsDep, caller: CallerDep
) -> JobSummary:
    """Stop a job. Its charge, if it has one, stands. A job that has ended is left as it is."""
    with database.write() as connection:
        reading.find_job(connection, caller, id)
        queue.end(connection, settings, id, CANCELLED)
        return reading.find_job(connection, caller, id)


@router.delete("/jobs/{id}", responses=documented(Conflict))
def delete_job(
    id: str, database: DatabaseDep, settings: SettingsDep, caller: CallerDep
) -> JobSummary:
    """Stop a job if it has not ended, and delete it with its result and files.

    Only the dataset's owner may delete a paid job, whoever made it. The charge stands.
    """
    with database.write() as connection:
        if paid := reading.find_paid_job_as_owner(connection, caller, id):
            for dataset in paid.datasets:
                record(
                    connection,
                    actor=caller.name,
                    action="delete_results",
                    dataset=dataset,
                    detail=f"job {id}",
                )
        elif reading.find_job(connection, caller, id).paid:
            raise Conflict(
                "A paid job is kept until the dataset's owner deletes it. "
                f"To stop it while it runs, use POST /v1/jobs/{id}/cancel."
            )
        queue.end(connection, settings, id, CANCELLED)
        job = reading.find_paid_job_as_owner(connection, caller, id) or reading.find_job(
            connection, caller, id
        )
        queue.delete_ended(connection, settings, jobs_table.c.id == id)
    database.scrub()
    return job

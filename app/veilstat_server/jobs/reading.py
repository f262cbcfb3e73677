"""What a caller may see of jobs: its own, or all of them for the admin."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import (
    ColumnElement,
    Connection,
    RowMapping,
    Select,
    SelectBase,
    column,
    exists,
    false,
    select,
    table,
    union,
)

from veilstat.core.errors import Conflict, NotFound
from veilstat_server.auth import access_log as events
from veilstat_server.auth.access import Caller, Role
from veilstat_server.db.database import Database
from veilstat_server.db.schema import now
from veilstat_server.http.paging import Page
from veilstat_server.jobs.db import job_sources, jobs
from veilstat_server.jobs.folders import JobFolders
from veilstat_server.jobs.schemas import AnyJob, JobList, JobStatus, JobSummary
from veilstat_server.ledger.db import accounts, owners
from veilstat_server.settings import Settings

_SUMMARY = select(*(jobs.c[name] for name in JobSummary.model_fields if name in jobs.c))
_LINKS = table("datasets", column("name"), column("root"))  # a linked table has its root's budgets
_OF_COLLECTIONS = table("collection_jobs", column("job_id"))


def find_job(connection: Connection, caller: Caller, job_id: str) -> JobSummary:
    query = _SUMMARY.where(_has_id(job_id), _visible_to(caller))
    rows = connection.execute(query).mappings().all()
    if not rows:
        raise _no_such_job()
    return _summaries(connection, rows)[0]


def find_paid_job_as_owner(
    connection: Connection, caller: Caller, job_id: str
) -> JobSummary | None:
    """Anybody's paid job, if the caller owns its data."""
    query = _SUMMARY.where(_has_id(job_id), jobs.c.paid)
    if caller.role is not Role.ADMIN:
        owned = _owned_names(caller)
        readers = select(job_sources.c.job_id).where(job_sources.c.dataset_name.in_(owned))
        query = query.where(jobs.c.id.in_(readers))
    return next(iter(_summaries(connection, connection.execute(query).mappings().all())), None)


def list_jobs(
    connection: Connection,
    caller: Caller,
    page: Page,
    *,
    status: JobStatus | None,
    kind: str | None,
    dataset: str | None,
) -> JobList:
    query = _SUMMARY.add_columns(jobs.c.serial).where(_visible_to(caller))
    if status is not None:
        query = query.where(jobs.c.status == status)
    if kind is not None:
        query = query.where(jobs.c.kind == kind)
    if dataset is not None:
        readers = select(job_sources.c.job_id).where(job_sources.c.dataset_name == dataset)
        query = query.where(jobs.c.id.in_(readers))
    rows, before = page.fetch(connection, query, jobs.c.serial)
    return JobList(jobs=_summaries(connection, rows), next=before)


def has_ended(database: Database, caller: Caller, job_id: str) -> bool:
    """Cheap enough to ask many times a second."""
    with database.read() as connection:
        status = connection.scalar(
            select(jobs.c.status).where(_has_id(job_id), _visible_to(caller))
        )
    return status is None or JobStatus(status).has_ended


def read_job(database: Database, caller: Caller, job_id: str) -> AnyJob:
    with database.read() as connection:
        job = find_job(connection, caller, job_id)
        if job.status is not JobStatus.DONE:
            return AnyJob(**dict(job), result=None)
        outcome = select(jobs.c.result, jobs.c.column_types).where(jobs.c.id == job_id)
        done = connection.execute(outcome).first()
    if done is None or done.result is None:
        raise _no_such_job()
    _log_access(database, caller, job, "read_result", f"{job.kind} job {job.id}")
    return AnyJob(**dict(job), result=json.loads(done.result), column_types=done.column_types or {})


def result_file(
    database: Database, settings: Settings, caller: Caller, job_id: str, name: str
) -> Path:
    with database.read() as connection:
        job = find_job(connection, caller, job_id)
    if not job.status.has_ended:
        raise Conflict(f"The job is still {job.status}. Its files appear when it is done.")
    if name not in job.files:
        raise NotFound(f"The job has no such file. Its files: {', '.join(job.files) or 'none'}.")
    path = JobFolders(settings).results / job.id / name
    if not path.is_file():
        raise NotFound("The job's files have been deleted. Run the job again.")
    _log_access(database, caller, job, "download_file", f"{name} of {job.kind} job {job.id}")
    return path


def _log_access(
    database: Database, caller: Caller, job: JobSummary, action: str, detail: str
) -> None:
    if job.paid:  # the ledger is the record of noisy releases
        return
    datasets: Sequence[str | None] = job.datasets or [None]
    with database.write() as connection:
        for dataset in datasets:
            events.record(
                connection, actor=caller.name, action=action, dataset=dataset, detail=detail
            )


def _has_id(job_id: str) -> ColumnElement[bool]:
    # PostgreSQL refuses to compare a NUL.
    return false() if "\0" in job_id else jobs.c.id == job_id


def _visible_to(caller: Caller) -> ColumnElement[bool]:
    current = jobs.c.expires_at.is_(None) | (jobs.c.expires_at > now())
    if caller.role is Role.ADMIN:
        return current
    # A paid result is a stored answer, so it is closed to a client whose budget was withdrawn.
    owned = _owned_names(caller)
    held = select(accounts.c.dataset).where(accounts.c.holder_id == caller.id)
    open_names = union(held, select(_LINKS.c.name).where(_LINKS.c.root.in_(held)), owned)
    is_closed = jobs.c.paid & (jobs.c.status == JobStatus.DONE) & _reads_other_than(open_names)
    if caller.has_token:  # an exact result is for the owner, and a person can lose that role
        is_closed |= ~jobs.c.paid & _reads_other_than(owned)
        if caller.role is not Role.CURATOR:
            is_closed |= jobs.c.id.in_(select(_OF_COLLECTIONS.c.job_id))
    return current & (jobs.c.client_id == caller.id) & ~is_closed


def _owned_names(caller: Caller) -> Select[str]:
    return select(owners.c.dataset).where(owners.c.owner_id == caller.owner_id)


def _reads_other_than(names: SelectBase) -> ColumnElement[bool]:
    return exists().where(
        job_sources.c.job_id == jobs.c.id, job_sources.c.dataset_name.not_in(names)
    )


def _summaries(connection: Connection, rows: Sequence[RowMapping]) -> list[JobSummary]:
    datasets = defaultdict(set)
    sources = select(job_sources).where(job_sources.c.job_id.in_([row["id"] for row in rows]))
    for source in connection.execute(sources):
        datasets[source.job_id].add(source.dataset_name)
    return [JobSummary(**row, datasets=sorted(datasets[row["id"]])) for row in rows]


def _no_such_job() -> NotFound:
    return NotFound(
        "You have no job with that id. Exact results are deleted when they expire and when "
        "their data is erased or deleted; if that happened, run the job again. A paid result "
        "can be read while you hold a budget on its dataset, until the owner deletes it."
    )

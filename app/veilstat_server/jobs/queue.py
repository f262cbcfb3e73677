"""Adding, ending and removing jobs. Every function joins its caller's write transaction.

Files are deleted once that transaction has committed, so one that fails loses nothing. What a
crash leaves behind between the two is for `veilstat_server.jobs.pool` to sweep.
"""

import time
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from veilstat.core.errors import RateLimited
from veilstat_server.db.database import after_commit
from veilstat_server.db.schema import new_id, now
from veilstat_server.jobs.db import job_sources, jobs
from veilstat_server.jobs.folders import JobFolders, remove
from veilstat_server.jobs.kinds import JobKind, JobSource, RequestT
from veilstat_server.jobs.outcomes import CANCELLED, DATA_REMOVED, RELEASE_FAILED, Outcome, Success
from veilstat_server.jobs.records import keep_record
from veilstat_server.jobs.schemas import ACTIVE, JobStatus
from veilstat_server.settings import Settings


def enqueue(
    connection: Connection,
    settings: Settings,
    kind: JobKind[RequestT, Any],
    request: RequestT,
    *,
    client_id: str,
    sources: Sequence[JobSource] = (),
    input_file: Path | None = None,
    floor_seconds: float | None = None,
    expected_bytes: int | None = None,
) -> str:
    """Queue a job and return its id. It takes `input_file` away, even if it is refused.

    With `floor_seconds`, 0 included, its end is held until a step of the schedule and that floor.
    With `expected_bytes`, its result counts towards its client's quota.
    """
    for source in sources:
        source.engine.require(kind.needs, "Upload an extract of it.")
    job_id = new_id()
    if input_file is not None:
        JobFolders(settings).adopt_input(job_id, input_file)
    waiting = select(func.count()).where(
        jobs.c.client_id == client_id, jobs.c.status == JobStatus.QUEUED
    )
    if connection.execute(waiting).scalar_one() >= settings.max_waiting_jobs:
        remove(JobFolders(settings).inputs / job_id)
        raise RateLimited(
            f"You already have {settings.max_waiting_jobs} jobs waiting, which is the limit. "
            "Let some finish, or cancel them.",
            retry_after_seconds=10,
        )
    connection.execute(
        insert(jobs).values(
            id=job_id,
            serial=_next_serial(connection),
            kind=kind.name,
            paid=kind.paid,
            client_id=client_id,
            status=JobStatus.QUEUED,
            request=request.model_dump_json(by_alias=True, round_trip=True),
            progress=0,
            files=[],
            floor_seconds=floor_seconds,
            stored_bytes=expected_bytes,
            crashes=0,
            created_at=now(),
        )
    )
    for source in set(sources):
        connection.execute(
            insert(job_sources).values(
                job_id=job_id,
                dataset_name=source.dataset_name,
                dataset_id=source.dataset_id,
                version_id=source.version_id,
            )
        )
    return job_id


def take_draw(connection: Connection, job_id: str) -> None:
    """Raises unless the paid job is running, and has not drawn since it was last queued."""
    unused = update(jobs).filter_by(id=job_id, status=JobStatus.RUNNING, has_drawn=None)
    connection.execute(unused.values(has_drawn=True).returning(jobs.c.id)).one()


def _next_serial(connection: Connection) -> int:
    """Rises with the clock: a plain count would tell a caller of other clients' jobs."""
    last: int = connection.scalar(select(func.max(jobs.c.serial))) or 0
    return max(last + 1, time.time_ns() // 1000)


def end(connection: Connection, settings: Settings, job_id: str, outcome: Outcome) -> None:
    """The one way for a job to end. It takes the lease away, which stops a worker that has it."""
    this_job = (jobs.c.id == job_id) & jobs.c.status.in_(ACTIVE)
    job = connection.execute(select(jobs.c.paid, jobs.c.lease).where(this_job)).first()
    if job is None:
        return
    folders = JobFolders(settings)
    ending = update(jobs).where(this_job).values(request=None, stage=None, lease=None)
    if not job.paid or outcome == DATA_REMOVED:
        ending = ending.values(expires_at=now() + timedelta(days=settings.exact_result_days))
    if isinstance(outcome, Success):
        folders.publish(job_id, job.lease)
        ending = ending.values(
            status=JobStatus.DONE,
            progress=1,
            result=outcome.result_json,
            files=outcome.files,
            column_types=outcome.column_types,
        )
        if job.paid:
            ending = ending.values(stored_bytes=len(outcome.result_json) + folders.size(job_id))
        if outcome.record:
            keep_record(connection, job_id, outcome.record)
    else:
        remove(folders.results / job_id)  # from a worker that died between rename and commit
        cancelled = outcome in (CANCELLED, DATA_REMOVED)
        shown = RELEASE_FAILED if job.paid and not cancelled else outcome
        ending = ending.values(
            status=JobStatus.CANCELLED if cancelled else JobStatus.FAILED,
            stored_bytes=None,
            error=shown.detail,
            error_code=shown.code,
        )
    connection.execute(ending)
    after_commit(connection, partial(remove, folders.inputs / job_id))
    if job.lease is not None:
        after_commit(connection, partial(remove, folders.work / job.lease))


def purge(
    connection: Connection,
    settings: Settings,
    *,
    dataset_id: str,
    version_ids: Collection[str] | None = None,
) -> int:
    """Stop or delete the jobs that read a dataset, and count them.

    With `version_ids`, as for an erasure, only the exact jobs on those versions go: the loss of a
    paid result would tell an analyst that somebody in it had been erased.
    """
    readers = select(job_sources.c.job_id).where(job_sources.c.dataset_id == dataset_id)
    affected: ColumnElement[bool] = jobs.c.id.in_(readers)
    if version_ids is not None:
        readers = readers.where(job_sources.c.version_id.in_(version_ids))
        affected = jobs.c.id.in_(readers) & ~jobs.c.paid
    return discard(connection, settings, affected)


def discard(connection: Connection, settings: Settings, affected: ColumnElement[bool]) -> int:
    """Stop or delete jobs whose data has been removed, and count them."""
    deleted = delete_ended(connection, settings, affected)
    active = connection.scalars(select(jobs.c.id).where(affected, jobs.c.status.in_(ACTIVE))).all()
    for job_id in active:
        end(connection, settings, job_id, DATA_REMOVED)
    return deleted + len(active)


def delete_ended(connection: Connection, settings: Settings, which: ColumnElement[bool]) -> int:
    """Delete jobs that have ended, with their files."""
    deletion = delete(jobs).where(which, jobs.c.status.not_in(ACTIVE))
    job_ids = connection.scalars(deletion.returning(jobs.c.id)).all()
    for job_id in job_ids:
        after_commit(connection, partial(remove, JobFolders(settings).results / job_id))
    return len(job_ids)

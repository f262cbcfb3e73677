"""Jobs as callers see them."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, TypeVar

from pydantic import Field

from veilstat.core.columns import ColumnType
from veilstat.core.models import ResponseBody

ResultT = TypeVar("ResultT")


class JobStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        return self not in ACTIVE


ACTIVE = (JobStatus.QUEUED, JobStatus.RUNNING)


class JobSummary(ResponseBody):
    id: str
    """Names the job in `GET /v1/jobs/{id}`."""
    kind: str
    """What the job does, such as `risk`."""
    paid: bool
    """Whether it spends a privacy budget. Such a job never expires."""
    status: JobStatus
    """A job that is `done`, `failed` or `cancelled` has ended and does not change again."""
    progress: float
    """From 0 to 1. A paid job shows 0 until it is done."""
    stage: str | None
    """What a running job is doing now."""
    datasets: list[str]
    """The datasets that the job reads."""
    files: list[str]
    """Names for `GET /v1/jobs/{id}/files/{name}`, once the job is done."""
    error: str | None
    """Why the job failed or was cancelled."""
    error_code: str | None
    """A stable name for that cause."""
    created_at: datetime
    """When the job was queued."""
    expires_at: datetime | None
    """When a job that has ended, and is not paid, is deleted with its files."""


class Job(JobSummary, Generic[ResultT]):
    result: ResultT | None
    """The outcome, once the job is done."""
    column_types: dict[str, dict[str, ColumnType]] = Field(default_factory=dict)
    """For the CSV files that are tables of records, the type of each column."""
    replayed: bool = False
    """Whether this request got a job that had been paid for earlier, and cost nothing."""


class AnyJob(Job[dict[str, Any]]):
    """A job of any kind. The route that made it documents its result."""


class JobList(ResponseBody):
    jobs: list[JobSummary]
    """Newest first."""
    next: int | None
    """Pass as `before` for the next page."""

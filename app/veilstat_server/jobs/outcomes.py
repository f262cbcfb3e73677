"""The ways in which a job can end."""

from dataclasses import dataclass

from veilstat.core.columns import ColumnType
from veilstat.core.disk import DiskFull, is_disk_full
from veilstat.sdc.files.schemas import FileRecord


@dataclass(frozen=True)
class Success:
    result_json: str
    files: list[str]
    column_types: dict[str, dict[str, ColumnType]] | None = None
    record: FileRecord | None = None


@dataclass(frozen=True)
class Failure:
    code: str
    detail: str


Outcome = Success | Failure

CANCELLED = Failure("cancelled", "The job was cancelled.")
DATA_REMOVED = Failure(
    "data_removed", "The job was stopped because data that it reads was erased or deleted."
)
INTERRUPTED = Failure(
    "interrupted",
    "The job's worker died each time that it ran, most likely because the machine ran out of "
    "memory. Try fewer rows or columns, or ask the operator to look at the service's log.",
)
# Not an ending: the job goes back in the queue.
DATABASE_LOST = Failure("database_lost", "The database was down.")
# The true cause can depend on the data, so it is neither shown nor stored.
RELEASE_FAILED = Failure(
    "release_failed",
    "The release failed after it was charged, and the charge stands. "
    "The operator can find the cause in the service's log.",
)


def out_of_time(seconds: float) -> Failure:
    return Failure(
        "time_limit",
        f"The job ran for longer than the limit of {seconds:g} seconds. "
        "Try fewer rows or columns, or ask the operator to raise VEILSTAT_JOB_SECONDS.",
    )


def out_of_memory(limit: str) -> Failure:
    return Failure(
        "memory_limit",
        f"The job needed more memory than the limit of {limit}. "
        "Try fewer rows or columns, or ask the operator to raise VEILSTAT_JOB_MEMORY.",
    )


def unexpected(error: BaseException) -> Failure:
    if is_disk_full(error):
        return Failure(DiskFull.code, DiskFull().detail)
    return Failure(
        "internal_error",
        f"The job failed unexpectedly ({type(error).__name__}). "
        "The operator can find where in the service's log.",
    )

"""The job that compares two datasets."""

from pydantic import BaseModel

from veilstat.sdc.utility.schemas import Utility, UtilityRequest
from veilstat_server.jobs.kinds import JobKind, JobSource


class UtilityTask(BaseModel):
    original: JobSource
    released: JobSource
    request: UtilityRequest
    """With its defaults filled in."""
    identifiers: list[str]


UTILITY = JobKind("utility", UtilityTask, Utility, "veilstat_server.features.utility.handler:run")
KINDS = (UTILITY,)

"""The job that compares two datasets."""

from pydantic import BaseModel

from app.jobs.kinds import JobKind, Source
from app.utility.schemas import Utility, UtilityRequest


class UtilityTask(BaseModel):
    original: Source
    released: Source
    request: UtilityRequest
    """With its defaults filled in."""
    identifiers: list[str]


UTILITY = JobKind("utility", UtilityTask, Utility, "app.utility.handler:run")
KINDS = (UTILITY,)

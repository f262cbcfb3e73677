"""The risk job."""

from pydantic import BaseModel

from app.jobs.kinds import JobKind
from app.policy.columns import Column
from app.risk.request import RiskRequest
from app.risk.schemas import RiskResult


class RiskJob(BaseModel):
    request: RiskRequest
    columns: tuple[Column, ...]
    version_id: str | None = None
    """Without one, the table is the job's input file."""
    notes: list[str] = []
    """On how that file was read."""


RISK = JobKind("risk", RiskJob, RiskResult, "app.risk.handler:run", runs_on_spark=True)
KINDS = (RISK,)

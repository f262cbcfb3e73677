"""The risk job."""

from pydantic import BaseModel

from veilstat.core.columns import Column
from veilstat.engines.abilities import Ability
from veilstat.sdc.risk.request import RiskRequest
from veilstat.sdc.risk.schemas import RiskResult
from veilstat_server.jobs.kinds import JobKind


class RiskJob(BaseModel):
    request: RiskRequest
    columns: tuple[Column, ...]
    version_id: str | None = None
    """Without one, the table is the job's input file."""
    notes: list[str] = []
    """On how that file was read."""


RISK = JobKind(
    "risk",
    RiskJob,
    RiskResult,
    "veilstat_server.features.risk.handler:run",
    needs=Ability.AGGREGATE,
)
KINDS = (RISK,)

"""The risk job."""

from pydantic import BaseModel

from veilstat.core.columns import Column
from veilstat.core.description import FileLabels
from veilstat.engines.abilities import Ability
from veilstat.sdc.risk.schemas import RiskRequest, RiskResult
from veilstat_server.jobs.kinds import JobKind


class RiskJob(BaseModel):
    request: RiskRequest
    columns: tuple[Column, ...] = ()
    """Of the input file, if the job has one in place of a dataset."""
    labels: dict[str, FileLabels] = {}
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

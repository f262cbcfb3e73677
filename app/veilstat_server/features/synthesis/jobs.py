"""The kinds of job that synthesis runs."""

from pydantic import BaseModel

from veilstat.dp.synthesis.schemas import (
    PrivateSynthesisRequest,
    PrivateSynthesisResult,
    SynthesisRequest,
)
from veilstat.sdc.synthesis.schemas import SynthesisAuditResult, SynthesisResult
from veilstat_server.jobs.kinds import JobKind


class SynthesisTask(BaseModel):
    request: SynthesisRequest
    """With `columns` listed, and what the policy says of them filled in."""


class AuditTask(BaseModel):
    job_id: str
    columns: list[str]
    weight: str | None


SYNTHESIS = JobKind(
    "synthesis",
    SynthesisTask,
    SynthesisResult,
    "veilstat_server.features.synthesis.handler:run",
    recipe_field="request",
)
PRIVATE_SYNTHESIS = JobKind(
    "dp_synthesis",
    PrivateSynthesisRequest,
    PrivateSynthesisResult,
    "veilstat_server.features.synthesis.private_handler:run",
    paid=True,
)
AUDIT = JobKind(
    "synthesis_audit",
    AuditTask,
    SynthesisAuditResult,
    "veilstat_server.features.synthesis.handler:audit",
)
KINDS = (SYNTHESIS, PRIVATE_SYNTHESIS, AUDIT)

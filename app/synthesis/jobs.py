"""The kinds of job that synthesis runs."""

from pydantic import BaseModel

from app.jobs.kinds import JobKind
from app.synthesis.results import AuditResult, PrivateSynthesisResult, SynthesisResult
from app.synthesis.schemas import PrivateSynthesisRequest, SynthesisRequest

DATA = "data.csv"
REPORT = "report.html"


class SynthesisTask(BaseModel):
    dataset: str
    version_id: str
    request: SynthesisRequest
    """With `columns` listed, and what the policy says of them filled in."""


class AuditTask(BaseModel):
    dataset: str
    version_id: str
    job_id: str
    columns: list[str]
    weight: str | None


SYNTHESIS = JobKind("synthesis", SynthesisTask, SynthesisResult, "app.synthesis.handler:run")
PRIVATE_SYNTHESIS = JobKind(
    "dp_synthesis",
    PrivateSynthesisRequest,
    PrivateSynthesisResult,
    "app.synthesis.dp.handler:run",
    paid=True,
)
AUDIT = JobKind("synthesis_audit", AuditTask, AuditResult, "app.synthesis.dp.audit:run")
KINDS = (SYNTHESIS, PRIVATE_SYNTHESIS, AUDIT)

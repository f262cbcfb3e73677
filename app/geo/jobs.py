from app.geo.checks.schemas import (
    AuditJob,
    AuditResult,
    CheckJob,
    CheckResult,
    ComparisonJob,
    ComparisonResult,
    QualityJob,
    QualityResult,
)
from app.geo.schemas import HeatmapRequest, HeatmapResult
from app.jobs.kinds import JobKind

HEATMAP = JobKind("heatmap", HeatmapRequest, HeatmapResult, "app.geo.handler:run", paid=True)
CHECK = JobKind("heatmap_check", CheckJob, CheckResult, "app.geo.checks.points:run")
QUALITY = JobKind("heatmap_quality", QualityJob, QualityResult, "app.geo.checks.quality:run")
COMPARISON = JobKind(
    "heatmap_comparison", ComparisonJob, ComparisonResult, "app.geo.checks.comparison:run"
)
AUDIT = JobKind("heatmap_audit", AuditJob, AuditResult, "app.geo.checks.audit:run")

KINDS = (HEATMAP, CHECK, QUALITY, COMPARISON, AUDIT)

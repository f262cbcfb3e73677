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
from app.geo.locations.schemas import LocationMap, LocationsJob
from app.geo.schemas import HeatmapRequest, HeatmapResult
from app.geo.tracks.schemas import (
    TracksQualityJob,
    TracksQualityResult,
    TracksRequest,
    TracksResult,
)
from app.jobs.kinds import JobKind

HEATMAP = JobKind(
    "heatmap", HeatmapRequest, HeatmapResult, "app.geo.handler:run", paid=True, runs_on_spark=True
)
CHECK = JobKind("heatmap_check", CheckJob, CheckResult, "app.geo.checks.points:run")
QUALITY = JobKind("heatmap_quality", QualityJob, QualityResult, "app.geo.checks.quality:run")
COMPARISON = JobKind(
    "heatmap_comparison", ComparisonJob, ComparisonResult, "app.geo.checks.comparison:run"
)
AUDIT = JobKind("heatmap_audit", AuditJob, AuditResult, "app.geo.checks.audit:run")
TRACKS = JobKind("tracks", TracksRequest, TracksResult, "app.geo.tracks.handler:run", paid=True)
TRACKS_QUALITY = JobKind(
    "tracks_quality", TracksQualityJob, TracksQualityResult, "app.geo.tracks.quality:run"
)
LOCATIONS = JobKind("location_map", LocationsJob, LocationMap, "app.geo.locations.handler:run")

KINDS = (HEATMAP, CHECK, QUALITY, COMPARISON, AUDIT, TRACKS, TRACKS_QUALITY, LOCATIONS)

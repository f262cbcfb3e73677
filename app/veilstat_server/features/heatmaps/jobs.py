from veilstat.dp.heatmaps.checks.schemas import (
    AuditJob,
    CensoringAuditResult,
    CheckJob,
    CheckResult,
    ComparisonJob,
    ComparisonResult,
    QualityJob,
    QualityResult,
)
from veilstat.dp.heatmaps.schemas import HeatmapRequest, HeatmapResult
from veilstat.dp.ldp.map_schemas import LocationMap, LocationsJob
from veilstat.dp.trajectories.schemas import (
    TracksQualityJob,
    TracksQualityResult,
    TracksRequest,
    TracksResult,
)
from veilstat.engines.abilities import Ability
from veilstat_server.jobs.kinds import JobKind

HEATMAP = JobKind(
    "heatmap",
    HeatmapRequest,
    HeatmapResult,
    "veilstat_server.features.heatmaps.handler:run",
    paid=True,
    needs=Ability.AGGREGATE,
)
CHECK = JobKind(
    "heatmap_check", CheckJob, CheckResult, "veilstat_server.features.heatmaps.points:run"
)
QUALITY = JobKind(
    "heatmap_quality", QualityJob, QualityResult, "veilstat_server.features.heatmaps.quality:run"
)
COMPARISON = JobKind(
    "heatmap_comparison",
    ComparisonJob,
    ComparisonResult,
    "veilstat_server.features.heatmaps.comparison:run",
)
AUDIT = JobKind(
    "heatmap_audit", AuditJob, CensoringAuditResult, "veilstat_server.features.heatmaps.audit:run"
)
TRACKS = JobKind(
    "tracks",
    TracksRequest,
    TracksResult,
    "veilstat_server.features.trajectories.handler:run",
    paid=True,
)
TRACKS_QUALITY = JobKind(
    "tracks_quality",
    TracksQualityJob,
    TracksQualityResult,
    "veilstat_server.features.trajectories.quality:run",
)
LOCATIONS = JobKind(
    "location_map",
    LocationsJob,
    LocationMap,
    "veilstat_server.features.heatmaps.location_handler:run",
)

KINDS = (HEATMAP, CHECK, QUALITY, COMPARISON, AUDIT, TRACKS, TRACKS_QUALITY, LOCATIONS)

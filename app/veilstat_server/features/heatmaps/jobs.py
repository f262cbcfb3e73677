from pydantic import BaseModel

from veilstat.dp.heatmaps.checks import schemas as checks
from veilstat.dp.heatmaps.schemas import HeatmapRequest, HeatmapResult
from veilstat.dp.ldp.schemas import LocationMap, LocationsJob
from veilstat.engines.abilities import Ability
from veilstat.privacy.accounting import Cost
from veilstat_server.jobs.kinds import JobKind

_HANDLERS = "veilstat_server.features.heatmaps.handlers"


class MapCheckTask(BaseModel):
    policy_id: str
    """The policy that the request was validated against."""
    request: checks.CheckRequest


class MapQualityTask(BaseModel):
    policy_id: str
    request: checks.QualityRequest
    cost: Cost


class MapComparisonTask(BaseModel):
    policy_id: str
    request: checks.ComparisonRequest
    costs: list[Cost]


class MapAuditTask(BaseModel):
    policy_id: str
    request: checks.CensoringAuditRequest
    cost: Cost


HEATMAP = JobKind(
    "heatmap",
    HeatmapRequest,
    HeatmapResult,
    f"{_HANDLERS}:heatmap",
    paid=True,
    needs=Ability.AGGREGATE,
)
CHECK = JobKind("heatmap_check", MapCheckTask, checks.CheckResult, f"{_HANDLERS}:check")
QUALITY = JobKind("heatmap_quality", MapQualityTask, checks.QualityResult, f"{_HANDLERS}:quality")
COMPARISON = JobKind(
    "heatmap_comparison", MapComparisonTask, checks.ComparisonResult, f"{_HANDLERS}:comparison"
)
AUDIT = JobKind("heatmap_audit", MapAuditTask, checks.CensoringAuditResult, f"{_HANDLERS}:audit")
LOCATIONS = JobKind(
    "location_map", LocationsJob, LocationMap, "veilstat.dp.heatmaps.locations:map_locations"
)
KINDS = (HEATMAP, CHECK, QUALITY, COMPARISON, AUDIT, LOCATIONS)

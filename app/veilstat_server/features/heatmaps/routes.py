"""Heat maps. Planning needs Shapely and H3, so it is imported on first use."""

from fastapi import Response

from veilstat.core.errors import BudgetExhausted, Conflict
from veilstat.core.models import Name
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.engines.abilities import Ability, EngineKind
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import closed_router
from veilstat_server.features.heatmaps.jobs import HEATMAP
from veilstat_server.http.dependencies import IdempotencyKey
from veilstat_server.jobs.answers import JobsDep, job_route
from veilstat_server.releases.charging import ReleasePlan
from veilstat_server.releases.paid_jobs import submit_paid

router = closed_router("geo")

_BYTES_IN_OUTLINE, _BYTES_IN_VALUE = 250, 30


@router.post("/datasets/{name}/heatmaps", **job_route(HEATMAP, BudgetExhausted, Conflict))
def release_heatmap(
    name: Name, body: HeatmapRequest, jobs: JobsDep, idempotency_key: IdempotencyKey = None
) -> Response:
    """Release a sequence of heat maps, for one charge. Asking again gives the same job, free."""
    from veilstat.dp.heatmaps.plans import plan_map

    def make_plan(policy: Policy) -> ReleasePlan:
        plan = plan_map(body, policy)

        def check_engine(engine: EngineKind) -> None:
            if body.grid is None:
                engine.require(Ability.FIND_H3_CELLS, "Use a grid.", field="h3")
            engine.check_nesting(policy, filter(None, [plan.binning.filter]), plan.binning.areas)

        cells, frames = int(plan.binning.tiling.present.sum()), len(plan.binning.frames)
        size = cells * (_BYTES_IN_OUTLINE + frames * _BYTES_IN_VALUE)
        return ReleasePlan(
            body.canonical(), plan.summary, check_engine=check_engine, expected_bytes=size
        )

    return submit_paid(jobs, HEATMAP, name, body, idempotency_key, make_plan)

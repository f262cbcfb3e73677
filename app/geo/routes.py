"""Heat maps. Planning needs Shapely and H3, so it is imported on first use."""

from fastapi import APIRouter, Response

from app.api.dependencies import IdempotencyKey
from app.api.schemas import Name
from app.clients.access import closed_router
from app.engines.spark.effort import check_effort
from app.errors import BudgetExhausted, Conflict, InvalidRequest
from app.geo import track_routes
from app.geo.checks import routes as check_routes
from app.geo.jobs import HEATMAP
from app.geo.locations import routes as location_routes
from app.geo.schemas import HeatmapRequest
from app.geo.tracks import routes as synthetic_routes
from app.jobs.answers import JobsDep, job_route
from app.policy.policy import Policy
from app.releases.paid_jobs import submit_paid
from app.releases.purchase import Question

_releases = closed_router("geo")


@_releases.post("/datasets/{name}/heatmaps", **job_route(HEATMAP, BudgetExhausted, Conflict))
def release_heatmap(
    name: Name, body: HeatmapRequest, jobs: JobsDep, idempotency_key: IdempotencyKey = None
) -> Response:
    """Release a sequence of heat maps, for one charge. Asking again gives the same job, free."""
    from app.geo.plans import plan_map

    def ask(policy: Policy) -> Question[None]:
        plan = plan_map(body, policy)

        def check_for_spark() -> None:
            if body.grid is None:
                raise InvalidRequest("H3 cells cannot be found on Spark. Use a grid.", field="h3")
            check_effort(policy, filter(None, [plan.binning.filter]), plan.binning.areas)

        return Question(None, body.canonical(), plan.summary, check_for_spark=check_for_spark)

    return submit_paid(jobs, HEATMAP, name, body, idempotency_key, ask)


router = APIRouter()
for part in (
    _releases,
    check_routes.router,
    synthetic_routes.router,
    location_routes.router,
    track_routes.router,
):
    router.include_router(part)

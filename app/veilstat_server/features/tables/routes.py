"""Sets of tables. Planning needs SciPy, so it is imported on first use."""

from fastapi import Response

from veilstat.core.errors import BudgetExhausted, Conflict
from veilstat.core.models import Name
from veilstat.core.reports.formats import count
from veilstat.dp.tables.schemas import TablesPlan, TablesPlanRequest, TablesRequest
from veilstat.engines.duck import engine_for
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.features.queries.free_work import reply_in_turn
from veilstat_server.features.tables.jobs import TABLES
from veilstat_server.http.admission import Lane, in_lane
from veilstat_server.http.dependencies import DatabaseDep, IdempotencyKey, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.jobs.answers import JobsDep, job_route
from veilstat_server.releases.charging import ReleasePlan
from veilstat_server.releases.paid_jobs import submit_paid
from veilstat_server.releases.source import find_source

router = closed_router("tables")


@router.post("/datasets/{name}/tables", **job_route(TABLES, BudgetExhausted, Conflict))
def release_tables(
    name: Name, body: TablesRequest, jobs: JobsDep, idempotency_key: IdempotencyKey = None
) -> Response:
    """Release tables that add up, for one charge. Asking again gives the same job, free."""
    from veilstat.dp.tables.requests import design_set

    def make_plan(policy: Policy) -> ReleasePlan:
        design = design_set(body, policy)
        columns = dict.fromkeys(name for table in body.tables for name in table)
        return ReleasePlan(
            body.canonical(),
            count(len(body.tables), "table") + f" of {', '.join(columns)}" * bool(columns),
            bool(design.unlisted_keys),
            lambda engine: engine.check_nesting(policy, design.row_expressions()),
            expected_bytes=design.expected_bytes,
        )

    return submit_paid(jobs, TABLES, name, body, idempotency_key, make_plan)


@router.post(
    "/datasets/{name}/tables/plan", response_model=TablesPlan, responses=documented(Conflict)
)
@in_lane(Lane.PLANS)
async def plan_tables(
    name: Name,
    body: TablesPlanRequest,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
) -> Response:
    """Each table's expected error, or the epsilon that buys one. Reads no data; free."""

    def plan() -> TablesPlan:
        from veilstat.dp.tables.forecast import forecast
        from veilstat.dp.tables.requests import design_set
        from veilstat.dp.tables.ruled_out import without_ruled_out

        with database.read() as connection:
            target = find_source(connection, caller, name, body.version)
        with engine_for(settings).session() as session:
            design = without_ruled_out(design_set(body, target.policy), session)
        return forecast(design, body, target.account)

    return await reply_in_turn(caller, plan)

from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import Path, Response
from sqlalchemy import select

from veilstat.core.errors import Conflict, Gone, NotFound, ReleaseFailed
from veilstat.core.models import Name
from veilstat.dp.queries.answer_size import BYTES_IN_CELL
from veilstat.dp.queries.answers import Answer, PastQueries, PastQuery, QueryPlan
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.forecast import forecast
from veilstat.dp.queries.free import free_answer
from veilstat.dp.queries.measure import measure
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import PlanRequest, QueryRequest
from veilstat.dp.queries.results import answer_from
from veilstat.dp.release import Release
from veilstat.engines.abilities import Ability, EngineKind
from veilstat.privacy.policy import Policy, Rules, bind_policy
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.datasets.catalog import known_dataset
from veilstat_server.datasets.db import datasets
from veilstat_server.features.queries.formats import WantsCsv, answer_response
from veilstat_server.features.queries.free_work import reply_in_turn
from veilstat_server.features.queries.plan_cache import prepare_once
from veilstat_server.http.admission import Lane, in_lane
from veilstat_server.http.dependencies import DatabaseDep, IdempotencyKey, SettingsDep
from veilstat_server.http.long_json import dump_json
from veilstat_server.http.paging import PageDep
from veilstat_server.http.problems import PAYMENT_ERRORS, documented
from veilstat_server.releases.charging import ReleaseCall, is_stored
from veilstat_server.releases.db import State, releases
from veilstat_server.releases.immediate import ImmediatePlan, release_now
from veilstat_server.releases.source import find_joined_source
from veilstat_server.releases.stored_answers import deleted_result, read_answer

router = closed_router("queries")

KIND = "query"

_ALSO_AS_CSV: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {"schema": {"type": "string"}}}}
}
_NO_TABLE = bind_policy(Rules(privacy_unit=None), ())


class _Free(Exception):
    """The caller may ask this, and the policy alone answers it. Nothing has been charged."""

    def __init__(self, plan: MeasurementPlan) -> None:
        self.plan = plan


@router.post(
    "/queries",
    response_model=Answer,
    responses=_ALSO_AS_CSV | documented(*PAYMENT_ERRORS, ReleaseFailed),
)
@in_lane(Lane.QUERIES)
async def run_query(
    body: QueryRequest,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    wants_csv: WantsCsv,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Pay for a noisy answer. The same question gets the stored answer again, free.

    What reads no rows is free too: constants, `LIMIT 0`, and the declared values of keys.
    """
    names, design = await prepare_once(caller.id, body, settings.max_answer_cells)

    def free_reply(plan: MeasurementPlan) -> Response:
        answer = dump_json(free_answer(plan, body.mechanism, settings))
        return answer_response(settings.root_path, answer, replayed=False, wants_csv=wants_csv)

    def make_plan(policy: Policy) -> ImmediatePlan:
        if (plan := design(policy)).is_free:
            raise _Free(plan)
        return ImmediatePlan(
            plan.canonical(),
            body.summary(),
            plan.selects_keys,
            partial(_check_engine, plan, policy),
            expected_bytes=plan.most_cells * BYTES_IN_CELL,
            measure=partial(_answer, plan),
        )

    if not names:
        return await reply_in_turn(caller, lambda: free_reply(design(_NO_TABLE)))
    call = ReleaseCall(caller, KIND, names[0], body, idempotency_key, names[1:])
    try:
        answered = await release_now(database, settings, call, make_plan)
    except _Free as free:
        return await reply_in_turn(caller, partial(free_reply, free.plan))
    respond = partial(
        answer_response, settings.root_path, replayed=answered.replayed, wants_csv=wants_csv
    )
    if answered.replayed or wants_csv:  # then a long answer takes time to rewrite
        return await to_thread.run_sync(respond, answered.json)
    return respond(answered.json)


@router.post("/queries/plan", response_model=QueryPlan, responses=documented(Conflict))
@in_lane(Lane.PLANS)
async def plan_query(
    body: PlanRequest, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> Response:
    """The cost and expected error of a query, or the epsilon for a width. Reads no data; free."""

    def plan() -> QueryPlan:
        names, design = prepare(body, settings.max_answer_cells)
        with database.read() as connection:
            target = find_joined_source(connection, settings, caller, names, body.version)
        designed = design(target.policy)
        quoted = forecast(designed, body, target.policy, target.account)
        quoted.datasets = list(names)
        if designed.is_free:
            quoted.stored = False
        elif not body.width:
            call = ReleaseCall(caller, KIND, names[0], body, None, names[1:])
            canonical = designed.canonical()
            with database.read() as connection:
                quoted.stored = is_stored(connection, call, target, canonical)
        return quoted

    return await reply_in_turn(caller, plan)


@router.get("/queries/{id}", response_model=Answer, responses=_ALSO_AS_CSV | documented(Gone))
def get_answer(
    answer_id: Annotated[str, Path(alias="id", pattern="^[0-9a-f]{32}$")],
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    wants_csv: WantsCsv,
) -> Response:
    """An answer that you have paid for, while you hold a budget on its dataset."""
    with database.read() as connection:
        row = connection.execute(
            select(*releases.c["state", "dataset_id", "answer"], datasets.c.name)
            .join(datasets)
            .where(releases.c.id == answer_id, releases.c.client_id == caller.id)
            .where(releases.c.kind == KIND)
        ).first()
        if row is None or row.state not in (State.STORED, State.DELETED):
            raise NotFound("You have no answer with that id.")
        known_dataset(connection, caller, row.name)
    if row.state == State.DELETED:
        raise deleted_result()
    stored = read_answer(settings, row.dataset_id, answer_id, row.answer)
    return answer_response(settings.root_path, stored, replayed=True, wants_csv=wants_csv)


@router.get("/datasets/{name}/queries")
def list_queries(
    name: Name, caller: CallerDep, database: DatabaseDep, page: PageDep
) -> PastQueries:
    """Your own earlier queries on a dataset."""
    shown = ("serial", "id", "created_at", "summary", "epsilon", "delta", "state")
    with database.read() as connection:
        dataset, _ = known_dataset(connection, caller, name)
        own = select(*releases.c[shown]).filter_by(
            dataset_id=dataset.id, client_id=caller.id, kind=KIND
        )
        rows, following = page.fetch(connection, own, releases.c.serial)
    past = [PastQuery(**r, at=r["created_at"], has_answer=r["state"] == State.STORED) for r in rows]
    return PastQueries(queries=past, next=following)


def _check_engine(design: MeasurementPlan, policy: Policy, engine: EngineKind) -> None:
    if design.joined:
        engine.require(Ability.JOIN, "Ask about it with one plain SELECT.", field="sql")
    engine.check_nesting(policy, design.row_expressions())


def _answer(design: MeasurementPlan, release: Release) -> str:
    return dump_json(answer_from(design, measure(design, release), release))

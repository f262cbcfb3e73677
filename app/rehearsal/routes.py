from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import Query, Response

from app.api.dependencies import DatabaseDep, SettingsDep
from app.api.problems import documented
from app.api.schemas import Name
from app.clients.access import CallerDep, closed_router
from app.db.schema import new_id
from app.errors import Conflict, InvalidRequest
from app.ledger.schemas import Charged
from app.policy.policy import Policy
from app.privacy.meter import Meter
from app.queries.formats import WantsCsv, plain_values
from app.queries.measure import measure
from app.queries.prepare import prepare
from app.queries.results import answer_from
from app.rehearsal.rows import made_up_column
from app.rehearsal.schemas import MadeUpRows, Rehearsal, RehearsalRequest
from app.rehearsal.stage import made_up_session
from app.releases.release import Release
from app.releases.target import find_target
from app.reports.safe_csv import csv_text

router = closed_router("rehearsal")

_MOST_CELLS = 2_000_000
_USUAL_ROWS = 10_000
# Rehearsals are free, so they must not crowd out the queries that are paid for.
_TURNS = CapacityLimiter(2)


@router.get(
    "/datasets/{name}/made-up-rows",
    response_model=MadeUpRows,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}
    | documented(Conflict),
)
def make_up_rows(
    name: Name,
    caller: CallerDep,
    database: DatabaseDep,
    wants_csv: WantsCsv,
    rows: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response | MadeUpRows:
    """Rows in the dataset's public shape, drawn from its policy alone. Reads no data; free."""
    with database.read() as connection:
        policy = find_target(connection, caller, name, None).policy
    _check_size(policy, rows, field="rows")
    names = [column.name for column in policy.visible]
    values = [plain_values(made_up_column(policy, column, rows)) for column in policy.visible]
    records = zip(*values, strict=True)
    if wants_csv:
        return Response(csv_text(names, records), media_type="text/csv")
    return MadeUpRows.model_construct(
        columns=list(policy.visible), rows=[dict(zip(names, r, strict=True)) for r in records]
    )


@router.post("/queries/rehearsal", responses=documented(Conflict))
async def rehearse_query(
    body: RehearsalRequest, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> Rehearsal:
    """Run a query, noise and all, on made-up rows. Reads no data; free."""

    def rehearse() -> Rehearsal:
        dataset, design_for = prepare(body)
        with database.read() as connection:
            target = find_target(connection, caller, dataset, body.version)
        policy, account = target.policy, target.account
        design = design_for(policy)
        cost = account.accountant.price(body.offer(), selects_keys=design.selects_keys)
        rows = body.made_up_rows or min(_USUAL_ROWS, _most_rows(policy))
        _check_size(policy, rows, field="made_up_rows")

        meter, price = Meter(body.mechanism, cost), Charged.of(cost, account.accounting)
        with made_up_session(settings, policy, rows) as session:
            release = Release(new_id(), target.version.number, policy, meter, price, session)
            answer = answer_from(design, measure(design, release), release)
        return Rehearsal.model_construct(
            made_up_rows=rows,
            cost=price,
            columns=answer.columns,
            rows=answer.rows,
            intervals=answer.intervals,
            notes=answer.notes,
        )

    return await to_thread.run_sync(rehearse, limiter=_TURNS)


def _most_rows(policy: Policy) -> int:
    return _MOST_CELLS // max(1, len(policy.visible))


def _check_size(policy: Policy, rows: int, *, field: str) -> None:
    if rows > (most := _most_rows(policy)):
        raise InvalidRequest(f"For a table this wide, ask for at most {most:,} rows.", field=field)

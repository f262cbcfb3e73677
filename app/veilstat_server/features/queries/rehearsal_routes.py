from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Annotated

import pyarrow as pa
from fastapi import Query, Response

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.models import Name
from veilstat.core.reports.safe_csv import csv_text
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.measure import measure
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.results import answer_from, plain_values
from veilstat.dp.rehearsal.linked_rows import made_up_tables
from veilstat.dp.rehearsal.rows import made_up_column, made_up_session, made_up_table
from veilstat.dp.rehearsal.schemas import MadeUpRows, Rehearsal, RehearsalRequest
from veilstat.dp.release import Release
from veilstat.engines.duck import DuckSession
from veilstat.engines.links import WarehouseSession
from veilstat.engines.session import Session
from veilstat.privacy.budgets import Charged
from veilstat.privacy.meter import Meter
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.datasets.storage import open_version
from veilstat_server.db.schema import new_id
from veilstat_server.features.queries.formats import WantsCsv
from veilstat_server.features.queries.free_work import reply_in_turn
from veilstat_server.http.admission import Lane, in_lane
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.releases.source import ReleaseSource, find_joined_source, find_source
from veilstat_server.settings import Settings

router = closed_router("rehearsal")

_MOST_CELLS = 2_000_000
_USUAL_ROWS = 10_000


@router.get(
    "/datasets/{name}/made-up-rows",
    response_model=MadeUpRows,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}
    | documented(Conflict),
)
@in_lane(Lane.PLANS)
async def make_up_rows(
    name: Name,
    caller: CallerDep,
    database: DatabaseDep,
    wants_csv: WantsCsv,
    rows: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response:
    """Rows in the dataset's public shape, drawn from its policy alone. Reads no data; free."""

    def make_up() -> Response | MadeUpRows:
        with database.read() as connection:
            policy = find_source(connection, caller, name, None).policy
        _check_size([policy], rows, field="rows")
        names = [column.name for column in policy.visible]
        values = [plain_values(made_up_column(policy, column, rows)) for column in policy.visible]
        records = zip(*values, strict=True)
        if wants_csv:
            return Response(csv_text(names, records), media_type="text/csv")
        return MadeUpRows.model_construct(
            columns=list(policy.visible), rows=[dict(zip(names, r, strict=True)) for r in records]
        )

    return await reply_in_turn(caller, make_up)


@router.post("/queries/rehearsal", response_model=Rehearsal, responses=documented(Conflict))
@in_lane(Lane.PLANS)
async def rehearse_query(
    body: RehearsalRequest, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> Response:
    """Run a query, noise and all, on made-up rows. Reads no data; free."""

    def rehearse() -> Rehearsal:
        names, design_for = prepare(body, settings.max_answer_cells)
        with database.read() as connection:
            target = find_joined_source(connection, settings, caller, names, body.version)
        policy, account = target.policy, target.account
        design = design_for(policy)
        if design.is_free:
            raise InvalidRequest("This reads no rows and is free, so run it itself.", field="sql")
        cost = account.accountant.price(body.requested_budget(), selects_keys=design.selects_keys)
        private = [policy, *(t.policy for t in target.others.values() if not t.dataset.is_public)]
        rows = body.made_up_rows or min(_USUAL_ROWS, _most_rows(private))
        _check_size(private, rows, field="made_up_rows")

        meter, price = Meter(body.mechanism, cost), Charged.of(cost, account.accounting)
        with _made_up_source(settings, target, design, rows) as session:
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

    return await reply_in_turn(caller, rehearse)


@contextmanager
def _made_up_source(
    settings: Settings, source: ReleaseSource, design: MeasurementPlan, rows: int
) -> Iterator[Session]:
    """Of the real tables, only the public ones are opened."""
    with ExitStack() as opened:

        def session_on(table: pa.Table) -> DuckSession:
            return opened.enter_context(made_up_session(settings, table))

        if design.joined is None:
            yield session_on(made_up_table(source.policy, rows))
            return
        warehouse = design.joined.warehouse
        sessions = {n: session_on(t) for n, t in made_up_tables(design, warehouse, rows).items()}
        for name, table in source.others.items():
            if table.dataset.is_public:
                sessions[name] = opened.enter_context(open_version(settings, table.version))
        yield WarehouseSession.of(warehouse, source.dataset.name, sessions)


def _most_rows(policies: Sequence[Policy]) -> int:
    return _MOST_CELLS // max(1, sum(len(policy.visible) for policy in policies))


def _check_size(policies: Sequence[Policy], rows: int, *, field: str) -> None:
    if rows > (most := _most_rows(policies)):
        raise InvalidRequest(f"For a table this wide, ask for at most {most:,} rows.", field=field)

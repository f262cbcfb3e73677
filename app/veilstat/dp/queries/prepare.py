"""From a request to a design, in two steps: the datasets' names are needed to find the policy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sqlglot import exp

from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.answer_size import MAX_CELLS
from veilstat.dp.queries.design import MeasurementPlan, plan_measurements
from veilstat.dp.queries.joined_design import Planner, plan_joined
from veilstat.dp.queries.parsing.rowless import asks_for_no_rows, constants_query, shape_query
from veilstat.dp.queries.parsing.sql import dataset_of, is_aggregated, query_from_sql
from veilstat.dp.queries.parsing.sql_tables import reads_one_table, tables_of
from veilstat.dp.queries.parsing.structured import query_from_fields
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.dp.queries.parsing.wrappers import peeled, wrapped
from veilstat.dp.queries.requests import QueryRequest
from veilstat.dp.requests import GIVE_EPSILON
from veilstat.privacy.links import Warehouse, WarehousePolicy
from veilstat.privacy.plan.json_filters import blaming
from veilstat.privacy.plan.query import Query
from veilstat.privacy.policy import Policy


def prepare(
    request: QueryRequest, max_cells: int = MAX_CELLS
) -> tuple[tuple[str, ...], Callable[[Policy], MeasurementPlan]]:
    """For several datasets, the policy must be a `WarehousePolicy` with all of them.

    A SELECT of constants names none, and takes any policy.
    """
    plan = partial(plan_measurements, max_cells=max_cells)
    if request.sql is None:

        def from_fields(policy: Policy) -> MeasurementPlan:
            with blaming("group_by"):
                return plan(query_from_fields(request, policy), request, policy)

        return (str(request.dataset),), from_fields

    with blaming("sql"):
        select, wrappers = peeled(parse_select(request.sql, request.parameters))
        names = _datasets(select)

    def from_sql(policy: Policy) -> MeasurementPlan:
        with blaming("sql"):
            design = _design(select, wrappers, request, policy, plan)
        if request.lacks_cost and not design.is_free:
            raise InvalidRequest(f"{GIVE_EPSILON}.")
        return design

    return names, from_sql


def _design(
    select: exp.Select,
    wrappers: list[exp.Select],
    request: QueryRequest,
    policy: Policy,
    plan: Planner,
) -> MeasurementPlan:
    is_empty = asks_for_no_rows(wrappers[-1] if wrappers else select)

    def shown(query: Query) -> Query:
        query = wrapped(query, wrappers)
        if is_empty:
            return replace(query, presentation=replace(query.presentation, limit=0))
        return query

    if not (names := _datasets(select)):
        return MeasurementPlan.of_constants(shown(constants_query(select)))
    linked = policy.warehouse if isinstance(policy, WarehousePolicy) else None
    warehouse = linked or Warehouse({names[0]: policy})
    if is_empty and not is_aggregated(select):
        return MeasurementPlan.of_constants(shape_query(select, warehouse))
    if linked or not reads_one_table(select):
        return plan_joined(select, request, warehouse, plan, shown)
    return plan(shown(query_from_sql(select, policy)), request, policy)


def _datasets(select: exp.Select) -> tuple[str, ...]:
    if not (select.args.get("from_") or select.find(exp.Table)):
        return ()
    return (dataset_of(select),) if reads_one_table(select) else tables_of(select)

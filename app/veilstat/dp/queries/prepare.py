"""From a request to a design, in two steps: the datasets' names are needed to find the policy."""

from collections.abc import Callable
from functools import partial

from veilstat.dp.queries.answer_size import MAX_CELLS
from veilstat.dp.queries.design import MeasurementPlan, plan_measurements
from veilstat.dp.queries.joined_design import plan_joined
from veilstat.dp.queries.parsing.sql import dataset_of, query_from_sql
from veilstat.dp.queries.parsing.sql_tables import reads_one_table, tables_of
from veilstat.dp.queries.parsing.structured import query_from_fields
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.dp.queries.requests import QueryRequest
from veilstat.privacy.links import Warehouse, WarehousePolicy
from veilstat.privacy.plan.json_filters import blaming
from veilstat.privacy.policy import Policy


def prepare(
    request: QueryRequest, max_cells: int = MAX_CELLS
) -> tuple[tuple[str, ...], Callable[[Policy], MeasurementPlan]]:
    """For several datasets, the policy must be a `WarehousePolicy` with all of them."""
    plan = partial(plan_measurements, max_cells=max_cells)
    if request.sql is None:

        def from_fields(policy: Policy) -> MeasurementPlan:
            with blaming("group_by"):
                return plan(query_from_fields(request, policy), request, policy)

        return (str(request.dataset),), from_fields

    with blaming("sql"):
        select = parse_select(request.sql)
        is_plain = reads_one_table(select)
        names = (dataset_of(select),) if is_plain else tables_of(select)

    def from_sql(policy: Policy) -> MeasurementPlan:
        with blaming("sql"):
            if isinstance(policy, WarehousePolicy):
                return plan_joined(select, request, policy.warehouse, plan)
            if not is_plain:
                return plan_joined(select, request, Warehouse({names[0]: policy}), plan)
            return plan(query_from_sql(select, policy), request, policy)

    return names, from_sql

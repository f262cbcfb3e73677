"""From a request to a design, in two steps: the dataset's name is needed to find the policy."""

from collections.abc import Callable

from veilstat.dp.queries.answer_size import MAX_CELLS
from veilstat.dp.queries.design import MeasurementPlan, plan_measurements
from veilstat.dp.queries.parsing.sql import dataset_of, query_from_sql
from veilstat.dp.queries.parsing.structured import query_from_fields
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.dp.queries.requests import QueryRequest
from veilstat.privacy.plan.json_filters import blaming
from veilstat.privacy.policy import Policy


def prepare(
    request: QueryRequest, max_cells: int = MAX_CELLS
) -> tuple[str, Callable[[Policy], MeasurementPlan]]:
    if request.sql is None:

        def from_fields(policy: Policy) -> MeasurementPlan:
            with blaming("group_by"):
                return plan_measurements(
                    query_from_fields(request, policy), request, policy, max_cells
                )

        return str(request.dataset), from_fields

    with blaming("sql"):
        select = parse_select(request.sql)
        dataset = dataset_of(select)

    def from_sql(policy: Policy) -> MeasurementPlan:
        with blaming("sql"):
            return plan_measurements(query_from_sql(select, policy), request, policy, max_cells)

    return dataset, from_sql

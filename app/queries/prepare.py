"""From a request to a design, in two steps: the dataset's name is needed to find the policy."""

from collections.abc import Callable

from app.plan.json_filters import blaming
from app.policy.policy import Policy
from app.queries.design import Design, design_for
from app.queries.parsing.sql import dataset_of, query_from_sql
from app.queries.parsing.structured import query_from_fields
from app.queries.parsing.syntax import parse_select
from app.queries.requests import QueryRequest


def prepare(request: QueryRequest) -> tuple[str, Callable[[Policy], Design]]:
    if request.sql is None:

        def from_fields(policy: Policy) -> Design:
            with blaming("group_by"):
                return design_for(query_from_fields(request, policy), request, policy)

        return str(request.dataset), from_fields

    with blaming("sql"):
        select = parse_select(request.sql)
        dataset = dataset_of(select)

    def from_sql(policy: Policy) -> Design:
        with blaming("sql"):
            return design_for(query_from_sql(select, policy), request, policy)

    return dataset, from_sql

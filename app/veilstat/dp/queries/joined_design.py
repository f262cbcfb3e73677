"""Plans the measurements of a query on joined rows, and of its noisy constants."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from sqlglot import exp

from veilstat.core.columns import find_column
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.parsing.sql_joins import JoinedQuery, joined_query
from veilstat.dp.queries.requests import QueryRequest
from veilstat.privacy.links import Warehouse
from veilstat.privacy.meter import ALL
from veilstat.privacy.plan.query import Query
from veilstat.privacy.policy import Policy

_CONSTANTS_SHARE = Fraction(1, 4)

Planner = Callable[[Query, QueryRequest, Policy], MeasurementPlan]


def plan_joined(
    select: exp.Select,
    request: QueryRequest,
    warehouse: Warehouse,
    plan: Planner,
    shown: Callable[[Query], Query],
) -> MeasurementPlan:
    """`shown` applies the SELECTs that stand around the answer."""
    if request.weighted and warehouse.policies[warehouse.root].weight:
        raise InvalidRequest(
            "Joins and subqueries do not apply survey weights. For an answer without them, set "
            "weighted to false."
        )
    main, constants = joined_query(select, warehouse)
    main = replace(main, query=shown(main.query))
    tables = [warehouse.policies[name] for name in main.rows.tables]
    for name in request.bounds:
        find_column(main.rows.policy.visible, name, field=f"bounds.{name}")
        if sum(column.name == name for table in tables for column in table.visible) > 1:
            raise InvalidRequest(
                f"The query reads more than one column {name!r}. Declare its bounds in the policy, "
                "or clamp it with CASE.",
                field=f"bounds.{name}",
            )

    def planned(part: JoinedQuery, share: Fraction) -> MeasurementPlan:
        visible = {column.name for column in part.rows.policy.visible}
        bounds = {name: ends for name, ends in request.bounds.items() if name in visible}
        design = plan(part.query, request.model_copy(update={"bounds": bounds}), part.rows.policy)
        return replace(design, joined=part.rows, whole_share=share)

    if not constants:
        return planned(main, ALL)
    each = _CONSTANTS_SHARE / len(constants)
    first = tuple((column, planned(part, each)) for column, part in constants.items())
    return replace(planned(main, ALL - _CONSTANTS_SHARE), constants=first)

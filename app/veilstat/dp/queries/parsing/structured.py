"""From a query's JSON fields to a query."""

from itertools import pairwise

from veilstat.core.columns import Column
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.builder import NO_EXTREMES, QueryBuilder, default_name, summable
from veilstat.dp.queries.requests import AggregateSpec, GroupSpec, QueryRequest
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression, Operation
from veilstat.privacy.plan.json_filters import blaming, filter_from
from veilstat.privacy.plan.query import PAIRS, Function, Ordering, Presentation, Query
from veilstat.privacy.policy import Policy


def query_from_fields(request: QueryRequest, policy: Policy) -> Query:
    builder = QueryBuilder(policy, filter_from(request.where, policy))
    outputs: list[tuple[str, Expression]] = []
    for index, given in enumerate(request.group_by):
        group = GroupSpec(column=given) if isinstance(given, str) else given
        with blaming(f"group_by.{index}"):
            key = builder.group_by(_key(group, policy.column(group.column)))
        outputs.append((group.name or group.column, key))
    for index, aggregate in enumerate(request.aggregates):
        with blaming(field := f"aggregates.{index}"):
            outputs.append(_aggregate(builder, aggregate, policy, field))

    by_name, order = dict(outputs), []
    for index, sort in enumerate(request.order_by):
        if sort.column not in by_name:
            detail = f"Order by one of the results: {', '.join(by_name)}."
            raise InvalidRequest(detail, field=f"order_by.{index}")
        order.append(Ordering(by_name[sort.column], sort.descending, missing_first=False))
    with blaming("aggregates"):
        return builder.finish(Presentation(tuple(outputs), order=tuple(order), limit=request.limit))


def _key(group: GroupSpec, column: Column) -> Expression:
    if group.part is not None and group.edges is not None:
        raise InvalidRequest("Give edges or part, not both.")
    if group.part is not None:
        return operations.date_part(group.part, column)
    if group.edges is None:
        return column
    if any(low >= high for low, high in pairwise(group.edges)):
        raise InvalidRequest("The edges must rise.")
    edges = [operations.constant(edge) for edge in group.edges]
    tests = [operations.compare(Operation.LESS, column, edge) for edge in edges]
    tests.append(operations.is_not_null(column))
    labels = operations.band_labels(group.edges)
    return operations.case(tests, [*map(operations.constant, labels), operations.NULL])


def _aggregate(
    builder: QueryBuilder, spec: AggregateSpec, policy: Policy, field: str
) -> tuple[str, Expression]:
    if spec.function in ("min", "max"):
        raise InvalidRequest(NO_EXTREMES)
    if spec.quantile is not None and spec.function != "quantile":
        raise InvalidRequest("quantile goes with the function quantile.")
    counts_rows = spec.function == "count" and spec.column == "*"
    value = None if spec.column is None or counts_rows else policy.column(spec.column)
    where = filter_from(spec.where, policy, f"{field}.where")
    if (spec.function in PAIRS) != (spec.other_column is not None):
        raise InvalidRequest(f"other_column goes with the functions {', '.join(PAIRS)}.")
    if spec.other_column is not None:
        pair = summable(Function(spec.function), value), policy.column(spec.other_column)
        column = builder.pair(Function(spec.function), *pair, where)
        return spec.name or default_name(spec.function, value, pair[1]), column
    name = default_name(spec.function, value) + (f"_{spec.quantile}" if spec.quantile else "")
    if spec.function == "median":
        return spec.name or name, builder.aggregate(Function.QUANTILE, value, where, 0.5)
    return spec.name or name, builder.aggregate(
        Function(spec.function), value, where, spec.quantile
    )

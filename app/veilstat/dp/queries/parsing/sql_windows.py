"""Window functions over the noisy results. They read no rows, and cost nothing."""

import json
from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.sql_expressions import number_literal
from veilstat.dp.queries.parsing.syntax import only, written
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.canonical import canonical_expression
from veilstat.privacy.plan.expressions import (
    Expression,
    Window,
    children,
    windows_in,
    with_children,
)
from veilstat.privacy.plan.query import Presentation
from veilstat.privacy.plan.work import MAX_QUERY_STEPS, check_work

NOT_ON_ROWS = (
    "A window over rows could mix people, so one may stand only over the noisy results, in the "
    "outermost SELECT. Within one person's rows, use a subquery with GROUP BY."
)

_RANKS: dict[type[exp.Expr], str] = {
    exp.Rank: "rank",
    exp.DenseRank: "dense_rank",
    exp.RowNumber: "row_number",
}
_OF_VALUES: dict[type[exp.Expr], str] = {
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Min: "min",
    exp.Max: "max",
    exp.FirstValue: "first_value",
    exp.LastValue: "last_value",
}
_FURTHEST = 1_000_000


def window(node: exp.Window, on_results: Callable[[exp.Expr], Expression]) -> Window:
    only(node, ("this", "partition_by", "order", "spec", "over"))
    order = []
    for item in node.args["order"].expressions if node.args.get("order") else ():
        only(item, ("this", "desc", "nulls_first"))
        way = bool(item.args.get("desc")), bool(item.args["nulls_first"])
        order.append((on_results(item.this), *way))
    partition = tuple(map(on_results, node.args.get("partition_by") or ()))
    plain = Window(
        written(node), ColumnType.INTEGER, "", None, partition, tuple(order), _frame(node)
    )
    return _with_function(plain, node.this, on_results)


def over_shown_groups(shown: Presentation, where: Expression | None) -> Presentation:
    """Windows see the groups that pass `where` and HAVING, so the others become a partition."""
    if not all(item.is_confined for item in windows_in([shown.having])):
        raise InvalidRequest("A window cannot stand in HAVING.")
    seen = operations.all_of(where, shown.having)
    apart = [operations.coalesce([seen, operations.constant(False)])] if seen else []

    def confined(item: Expression) -> Expression:
        if isinstance(item, Window) and not item.is_confined:
            item = replace(item, partition=(*item.partition, *apart), is_confined=True)
            item = replace(item, name=json.dumps(canonical_expression(item)))  # so none is shared
            if windows_in(item.parts()):
                raise InvalidRequest("A window cannot stand in another one, or on its results.")
        return with_children(item, map(confined, children(item)))

    if not shown.windows():
        return shown
    outputs = tuple((name, confined(item)) for name, item in shown.outputs)
    order = tuple(replace(item, expression=confined(item.expression)) for item in shown.order)
    shown = replace(shown, outputs=outputs, order=order)
    check_work((part for item in shown.windows() for part in item.parts()), MAX_QUERY_STEPS)
    return shown


def _with_function(
    plain: Window, function: exp.Expr, on_results: Callable[[exp.Expr], Expression]
) -> Window:
    if type(function) in _RANKS:
        only(function, ())
        return replace(plain, function=_RANKS[type(function)], frame=None)
    if isinstance(function, exp.Count) and function.this == exp.Star():
        return replace(plain, function="count", value=operations.constant(1))
    if isinstance(function, exp.Lag | exp.Lead):
        only(function, ("this", "offset"))
        step = _rows(given) if (given := function.args.get("offset")) else 1
        step *= -1 if isinstance(function, exp.Lag) else 1
        name, plain = "first_value", replace(plain, frame=(step, step))
    elif type(function) in _OF_VALUES:
        only(function, ("this",))
        name = _OF_VALUES[type(function)]
    else:
        raise InvalidRequest(
            "A window takes SUM, AVG, MIN, MAX, COUNT(*), RANK, DENSE_RANK, ROW_NUMBER, LAG, LEAD, "
            "FIRST_VALUE or LAST_VALUE."
        )
    value = on_results(function.this)
    if name in ("sum", "avg"):
        value = operations.as_double(value)
    return replace(plain, function=name, value=value, type=value.type)


def _frame(node: exp.Window) -> tuple[int | None, int | None] | None:
    if not (spec := node.args.get("spec")):
        return None
    only(spec, ("kind", "start", "start_side", "end", "end_side"))
    start, end = _end(spec, "start", "PRECEDING"), _end(spec, "end", "FOLLOWING")
    if spec.text("kind").upper() == "ROWS":
        return start, end
    if spec.text("kind").upper() != "RANGE" or start is not None or end:
        raise InvalidRequest("Count a window's frame in ROWS.")
    return None if end == 0 else (None, None)


def _end(spec: exp.Expr, which: str, open_side: str) -> int | None:
    given, side = spec.args.get(which) or "CURRENT ROW", spec.text(f"{which}_side").upper()
    if isinstance(given, exp.Expr) and side:
        return _rows(given) * (-1 if side == "PRECEDING" else 1)
    if (str(given).upper(), side) not in [("CURRENT ROW", ""), ("UNBOUNDED", open_side)]:
        raise InvalidRequest("Write a frame as ROWS BETWEEN 6 PRECEDING AND CURRENT ROW.")
    return None if side else 0


def _rows(node: exp.Expr) -> int:
    if not (isinstance(rows := number_literal(node), int) and 0 <= rows <= _FURTHEST):
        raise InvalidRequest(f"A window reaches a whole number of rows, from 0 to {_FURTHEST:,}.")
    return rows

"""Statements with which tools test a connection or learn a table's columns. They read no row."""

from sqlglot import exp

from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.builder import finished
from veilstat.dp.queries.parsing.sql import check_lists, is_aggregated, row_count
from veilstat.dp.queries.parsing.sql_expressions import translate
from veilstat.dp.queries.parsing.sql_joins import row_outputs
from veilstat.dp.queries.parsing.syntax import SUPPORTED, only, written
from veilstat.dp.queries.parsing.trees import without_brackets
from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan.expressions import Constant
from veilstat.privacy.plan.query import Presentation, Query


def asks_for_no_rows(select: exp.Select) -> bool:
    """With LIMIT 0, or a WHERE such as 1 = 0 that leaves no row and no group."""
    if row_count(select.args.get("limit")) == 0:
        return True
    where = select.args.get("where")
    if where is None or (is_aggregated(select) and not select.args.get("group")):
        return False
    test = without_brackets(where.this)
    return any(map(_is_false, test.flatten() if isinstance(test, exp.And) else [test]))


def constants_query(select: exp.Select) -> Query:
    """For a SELECT with no FROM."""

    def refuse_rows(node: exp.Expr) -> None:
        if isinstance(node, exp.Column | exp.Star | exp.AggFunc):
            raise InvalidRequest(f"Name one dataset after FROM. {SUPPORTED}")

    only(select, ("expressions", "limit"))
    check_lists(select)
    outputs = [(x.alias or written(x), translate(x.unalias(), refuse_rows)) for x in select.selects]
    shown = Presentation(tuple(outputs), limit=row_count(select.args.get("limit")))
    return finished(Query(None, (), (), shown))


def shape_query(select: exp.Select, warehouse: Warehouse) -> Query:
    """The names and types of a SELECT with no aggregate, and none of its rows."""
    rows = select.copy()
    for clause in ("order", "limit", "offset"):
        rows.set(clause, None)
    outputs = [(name, Constant(None, item.type)) for name, item in row_outputs(rows, warehouse)]
    if not outputs:
        raise InvalidRequest("The policy hides every column. Ask for COUNT(*).")
    return finished(Query(None, (), (), Presentation(tuple(outputs), limit=0)))


def _is_false(test: exp.Expr) -> bool:
    if isinstance(test, exp.EQ | exp.NEQ) and test.left.is_int and test.right.is_int:
        return bool(test.left.to_py() == test.right.to_py()) == isinstance(test, exp.NEQ)
    return isinstance(test, exp.Boolean) and not test.this

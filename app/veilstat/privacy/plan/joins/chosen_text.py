"""Keeps costly work off text that a query has put on some rows and not on others.

On one table, a function of text reads its column on every row: see `folding.on_text`. A step could
leave a long text on one person's rows alone, and the time of the work on it would reveal them.
"""

from collections.abc import Iterable

from veilstat.core.columns import Column
from veilstat.core.errors import InvalidRequest
from veilstat.privacy.plan.expressions import Expression, Operation, calls_in
from veilstat.privacy.plan.joins.steps import (
    Blanked,
    Flagged,
    Grouped,
    KeyJoin,
    Node,
    Stacked,
    Stored,
    row_columns,
)

_COSTLY = {
    *(Operation.LOWER, Operation.UPPER, Operation.CONTAINS, Operation.MATCHES),
    *(Operation.SUBSTRING, Operation.RIGHT, Operation.LENGTH, Operation.LOCAL_TIME),
}


def check_text_work(node: Node, expressions: Iterable[Expression]) -> None:
    """Of `node`, and of expressions on its rows."""
    _check(_chosen(node), expressions)


def _chosen(node: Node) -> frozenset[Column]:
    """The columns in which a condition of the query has decided what each row holds."""
    if isinstance(node, Stored):
        return frozenset()
    if isinstance(node, Stacked):
        return frozenset().union(
            *(
                _computed(_chosen(source), list(zip(node.outputs, given, strict=True)))
                for source, given in node.branches
            )
        )
    below = _chosen(node.source)
    match node:
        case KeyJoin():
            below |= _chosen(node.other)
            is_steered = any(not below.isdisjoint(pair) for pair in node.pairs)
            return below | node.other.columns if is_steered else below
        case Blanked():
            _check(below, [node.condition])
            return below | node.blanked
        case Flagged():
            _check(below, [*node.partition, node.preferred])
            return below
        case Grouped():
            return _computed(below, [*node.keys, *((x.column, x.value) for x in node.values)])


def _computed(
    below: frozenset[Column], cells: list[tuple[Column, Expression]]
) -> frozenset[Column]:
    _check(below, (value for _, value in cells))
    return frozenset(c for c, value in cells if not isinstance(value, Column) or value in below)


def _check(chosen: frozenset[Column], expressions: Iterable[Expression]) -> None:
    for call in (call for expression in expressions for call in calls_in(expression)):
        if names := [c.name for c in row_columns(call) & chosen if call.operation in _COSTLY]:
            raise InvalidRequest(
                f"A subquery or a LEFT JOIN's ON decides which rows have {min(names)!r}, so the "
                "time of a search or a function on it could reveal a person. Apply it in a "
                "subquery on the column's own table."
            )

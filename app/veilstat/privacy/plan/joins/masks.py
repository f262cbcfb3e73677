"""Works a query's filter out as one column, so that the columns which it tests need not be kept.

No row is dropped. A test on the table that a join looks up runs once for each of that table's rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from veilstat.core.columns import Column, ColumnType
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression, Operation, conjuncts
from veilstat.privacy.plan.joins.steps import Blanked, KeyJoin, Node, row_columns

MASK_NAME = " passes"


@dataclass(frozen=True, kw_only=True)
class _Mask(Column):
    number: int


def with_mask(node: Node, condition: Expression) -> tuple[Node, Column]:
    """The same rows, and a new column that is true where `condition` is, and otherwise false."""
    return _masked(node, list(conjuncts(condition)), count())


def _masked(node: Node, tests: Sequence[Expression], numbers: Iterator[int]) -> tuple[Node, Column]:
    node, tests = _tested_early(node, tests, numbers)
    mask = _Mask(MASK_NAME, ColumnType.BOOLEAN, number=next(numbers))
    return Blanked(node, frozenset(), operations.logical(Operation.AND, *tests), mask), mask


def _tested_early(
    node: Node, tests: Sequence[Expression], numbers: Iterator[int]
) -> tuple[Node, Sequence[Expression]]:
    """Goes through joins alone, since other steps can change what a column holds."""
    if not isinstance(node, KeyJoin):
        return node, tests
    source, tests = _tested_early(node.source, tests, numbers)
    own = [test for test in tests if row_columns(test) <= node.other.columns]
    # Unless a partner is required, a test such as IS NULL could hold for a row that has none.
    if not own or node.found not in tests:
        return replace(node, source=source), tests
    other, mask = _masked(node.other, own, numbers)
    done = {node.found, *own}
    return replace(node, source=source, other=other), [*(t for t in tests if t not in done), mask]

"""The limit on the work that expressions take for each row. No row is spared any of it."""

from collections.abc import Iterable

from veilstat.core.errors import InvalidRequest
from veilstat.privacy.plan.decimals import is_rounded_with, needs_rounding, rounds_both_sides
from veilstat.privacy.plan.expressions import (
    INEXACT,
    Bucket,
    Call,
    Constant,
    Expression,
    InList,
    Operation,
    children,
    is_arithmetic,
)

MAX_STEPS = 2_000
MAX_QUERY_STEPS = 5_000
MAX_DEPTH = 40

_VALUES_A_STEP = 10
_STEPS_TO_CHANGE_CASE = 20
_STEPS_TO_SEARCH = 5
_PATTERN_BYTES_A_STEP = 10
_STEPS = {
    **dict.fromkeys((Operation.LOWER, Operation.UPPER), _STEPS_TO_CHANGE_CASE),
    **dict.fromkeys(
        (Operation.SUBSTRING, Operation.RIGHT, Operation.LENGTH), _STEPS_TO_CHANGE_CASE
    ),
    **dict.fromkeys((Operation.ADD_MONTHS, Operation.DATE_DIFF, Operation.MODULO, *INEXACT), 10),
    Operation.LOCAL_TIME: 100,
}


def within_limit(expression: Expression) -> Expression:
    check_work([expression], MAX_STEPS)
    return expression


def check_work(expressions: Iterable[Expression], most_steps: int) -> None:
    if not is_affordable(expressions, most_steps, MAX_DEPTH):
        raise InvalidRequest(
            f"This takes over {most_steps:,} steps a row, or nests over {MAX_DEPTH} operations "
            "deep. Simplify it, or split the query."
        )


def is_affordable(expressions: Iterable[Expression], most_steps: int, most_depth: int) -> bool:
    """Counts repeats, which multiply when they nest."""
    steps, pending = 0, [(expression, 1, 1) for expression in expressions]
    while pending:
        parent, depth, times = pending.pop()
        steps += times * _own_steps(parent)
        if steps > most_steps or depth > most_depth:
            return False
        for position, child in enumerate(children(parent)):
            pending.append((child, depth + 1, times * _evaluations(parent, position, child)))
    return True


def _own_steps(expression: Expression) -> int:
    match expression:
        case InList(values=values):
            return 1 + len(values) // _VALUES_A_STEP
        case Call(Operation.MATCHES, (_, Constant(str() as pattern))):
            return _STEPS_TO_CHANGE_CASE + len(pattern) // _PATTERN_BYTES_A_STEP
        case Call(operation) if operation in _STEPS:
            return _STEPS[operation]
        case Call(Operation.CONTAINS, (_, Constant(str() as pattern))):
            # At worst, the whole pattern is tried at each place in the text.
            return _STEPS_TO_SEARCH + len(pattern.encode()) // _PATTERN_BYTES_A_STEP
    return 1


def _evaluations(parent: Expression, position: int, child: Expression) -> int:
    """An engine evaluates an operand again for each guard, and to learn how to round it."""
    times = 2 if is_arithmetic(child) and not is_arithmetic(parent) else 1  # against NaN
    if rounds_both_sides(parent):
        times *= 3
    elif not is_rounded_with(parent, child) and needs_rounding(child):
        times *= 2
    match parent:
        case Bucket():
            return 4 * times
        case Call(Operation.DIVIDE) if position == 1:
            return 2 * times
        case Call(Operation.LN | Operation.SQRT | Operation.MODULO):
            return 2 * times
        case Call(Operation.COALESCE, options) if len(options) > 2 or children(options[-1]):
            return 2 * times
    return times

"""Works out operations on constants before the charge, so that no row has to."""

import math
import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from veilstat.core.columns import ColumnType
from veilstat.core.values import Value, typed_value
from veilstat.privacy.plan.expressions import (
    Call,
    Case,
    Constant,
    Expression,
    Operation,
    is_arithmetic,
)


def _capital(letter: str) -> str:
    options = ("ẞ" if letter == "ß" else letter.upper(), letter.title(), letter)
    return next(option for option in options if len(option) == 1)


_OPERATIONS: dict[Operation, Callable[..., Any]] = {
    Operation.ADD: operator.add,
    Operation.SUBTRACT: operator.sub,
    Operation.MULTIPLY: operator.mul,
    Operation.DIVIDE: lambda top, bottom: float(top) / float(bottom) if bottom else None,
    Operation.FLOOR: math.floor,
    Operation.CEIL: math.ceil,
    Operation.ROUND: lambda x: math.floor(abs(x) + Fraction(1, 2)) * (-1 if x < 0 else 1),
    Operation.ABS: abs,
    # The engines change one letter at a time, and never into several.
    Operation.LOWER: lambda text: "".join(letter.lower()[0] for letter in text),
    Operation.UPPER: lambda text: "".join(map(_capital, text)),
    Operation.EQUAL: operator.eq,
    Operation.STARTS_WITH: str.startswith,
    Operation.ENDS_WITH: str.endswith,
    Operation.CONTAINS: operator.contains,
    Operation.LENGTH: len,
    Operation.SUBSTRING: lambda text, start, length: text[start - 1 : start - 1 + length],
}


def folded(call: Call) -> Expression:
    """For arithmetic and for functions of text."""
    values = [operand.value for operand in call.operands if isinstance(operand, Constant)]
    if len(values) < len(call.operands) or call.operation not in _OPERATIONS:
        return call
    if None in values:
        return Constant(None, call.type)
    if not is_arithmetic(call):
        return Constant(_OPERATIONS[call.operation](*values), call.type)
    result = _OPERATIONS[call.operation](*(Fraction(str(value)) for value in values))
    if result is None:
        return Constant(None, call.type)
    of_integers = all(operand.type is ColumnType.INTEGER for operand in call.operands)
    if of_integers and call.operation is not Operation.DIVIDE and abs(result) < 2**63:
        return Constant(int(result), ColumnType.INTEGER)
    return Constant(_nearest_double(result), ColumnType.NUMBER)


def on_text(
    operation: Operation, text: Expression, *others: Constant, kind: ColumnType
) -> Expression:
    """Applies a function of text to each option of a choice, and not to the one that is chosen.

    So it only ever reads a column, and does so on every row. Otherwise a test for one person
    could decide whether it has a long text to work on.
    """

    def applied(options: tuple[Expression, ...]) -> tuple[Expression, ...]:
        return tuple(on_text(operation, option, *others, kind=kind) for option in options)

    match text:
        case Case(conditions, results):
            return Case(conditions, applied(results), kind)
        case Call(Operation.COALESCE, options):
            return Call(Operation.COALESCE, applied(options), kind)
    return folded(Call(operation, (text, *others), kind))


def _nearest_double(exact: Fraction | float) -> Value:
    value = float(exact) if -sys.float_info.max <= exact <= sys.float_info.max else math.inf
    return typed_value(value, ColumnType.NUMBER, of="the result of arithmetic on constants")

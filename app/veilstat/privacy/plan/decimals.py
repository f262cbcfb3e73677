"""Decimal arithmetic on numbers that are stored as doubles.

A stored 19.99 is the double nearest to it, and stands for that decimal, whatever file it came
from. In doubles, 19.99 * 100 is 1998.9999999999998. Rounding each sum and product to the digits
that a double holds for certain gives back the decimal result, and no value can make that fail.
A quotient is a double, as it is in DuckDB, and so is all that is computed from one.
"""

from veilstat.core.columns import ColumnType
from veilstat.privacy.plan.expressions import (
    COMPARISONS,
    INEXACT,
    Call,
    Case,
    Constant,
    Expression,
    Operation,
)

DIGITS = 15
"""Counted from the first digit of a product, or of the sum of a sum's absolute terms."""
MOST_PLACES = 22
"""No higher power of ten is a double. A result too small for that is left as it is."""

_SUMS = (Operation.ADD, Operation.SUBTRACT)
ROUNDED = (*_SUMS, Operation.MULTIPLY)
_POWERS_OF_TEN = {10**places for places in range(DIGITS + 1)}


def is_decimal(number: Expression) -> bool:
    match number:
        case (  # the two forms of ROUND(x, places)
            Call(Operation.DIVIDE, (Call(Operation.ROUND, (inner,)), Constant(step)))
            | Call(Operation.ROUND, (Call(Operation.DIVIDE, (inner, Constant(step))),))
        ):
            return step in _POWERS_OF_TEN and is_decimal(inner)
        case Call(operation) if operation is Operation.DIVIDE or operation in INEXACT:
            return False
        case Call(operands=parts) | Case(results=parts):
            return all(map(is_decimal, parts))
    return True


def is_whole(number: Expression) -> bool:
    match number:
        case Constant(float() as value):
            return value.is_integer()
        case (
            Call(Operation.FLOOR | Operation.CEIL | Operation.ROUND) | Call(type=ColumnType.INTEGER)
        ):
            return True
        case Call(operation) if operation is Operation.DIVIDE or operation in INEXACT:
            return False
        case Call(operands=parts) | Case(results=parts):
            return all(map(is_whole, parts))
    return number.type is ColumnType.INTEGER


def needs_rounding(number: Expression) -> bool:
    match number:
        case Call(Operation.SUBTRACT, (Constant(0), _)):  # a change of sign
            return False
        case Call(operation) if operation in ROUNDED:
            return is_decimal(number) and not is_whole(number)
    return False


def is_rounded_with(outer: Expression, operand: Expression) -> bool:
    """Whether one rounding of `outer` serves its operand too.

    A sum inside a product needs its own, or the product would magnify what cancellation left.
    """
    return (
        isinstance(outer, Call)
        and isinstance(operand, Call)
        and outer.operation in ROUNDED
        and (
            operand.operation is Operation.MULTIPLY
            or (outer.operation in _SUMS and operand.operation in _SUMS)
        )
    )


def rounds_both_sides(test: Expression) -> bool:
    """A stored number may have more digits than a result keeps, and `x * 1 = x` must hold."""
    return (
        isinstance(test, Call)
        and test.operation in COMPARISONS
        and any(map(needs_rounding, test.operands))
        and all(is_decimal(side) and not isinstance(side, Constant) for side in test.operands)
    )

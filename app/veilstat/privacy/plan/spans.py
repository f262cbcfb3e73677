"""Interval arithmetic: where an expression can lie, given where its columns lie."""

from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from veilstat.core.columns import Column
from veilstat.privacy.plan.decimals import DIGITS, MOST_PLACES, needs_rounding
from veilstat.privacy.plan.expressions import Call, Case, Constant, Expression, Operation

End = float | NDArray[np.float64]
Span = tuple[End, End]

_UNKNOWN = (-np.inf, np.inf)
_NEVER = (np.inf, -np.inf)
_RISING: dict[Operation, Callable[[End], End]] = {
    Operation.FLOOR: np.floor,
    Operation.CEIL: np.ceil,
    Operation.ROUND: lambda value: np.sign(value) * np.floor(np.abs(value) + 0.5),
}


def span(expression: Expression, known: Mapping[Column, Span]) -> Span:
    """An end that is not known is infinite. In `known`, NaN says so too."""
    low, high = _span(expression, known)
    return np.fmax(low, -np.inf), np.fmin(high, np.inf)


def _span(expression: Expression, known: Mapping[Column, Span]) -> Span:
    match expression:
        case Column():
            return known.get(expression, _UNKNOWN)
        case Constant(value=None):
            return _NEVER
        case Constant(value=int() | float() as value):
            return float(value), float(value)
        case Case(results=options) | Call(Operation.COALESCE, options):
            lows, highs = zip(*(span(option, known) for option in options), strict=True)
            return reduce(np.minimum, lows), reduce(np.maximum, highs)
        case Call(operation, (operand,)) if operation in _RISING:
            low, high = (_RISING[operation](end) for end in _decimal_span(operand, known))
            return low, high
        case Call(operation, operands):
            with np.errstate(all="ignore"):
                return _apply(operation, *(span(operand, known) for operand in operands))
    return _UNKNOWN


def _decimal_span(number: Expression, known: Mapping[Column, Span]) -> Span:
    """With its ends rounded as a row's value is, so that FLOOR(19.99 * 100) is within bounds."""
    low, high = span(number, known)
    if not needs_rounding(number):
        return low, high
    size = np.maximum(-low, high)
    with np.errstate(all="ignore"):
        scale = 10 ** np.clip(DIGITS - 1 - np.floor(np.log10(size)), 0, MOST_PLACES)
        low, high = (
            np.where(np.isfinite(size), np.round(x * scale) / scale, x) for x in (low, high)
        )
    return low, high


def _apply(operation: Operation, first: Span, second: Span = _UNKNOWN, *_: Span) -> Span:
    (low, high), (other_low, other_high) = first, second
    match operation:
        case Operation.ADD:
            return low + other_low, high + other_high
        case Operation.SUBTRACT:
            return low - other_high, high - other_low
        case Operation.MULTIPLY:
            return _hull([np.multiply(a, b) for a in first for b in second])
        case Operation.DIVIDE:
            least, most = _hull([np.divide(a, b) for a in first for b in second])
            spans_zero = np.logical_and(other_low <= 0, other_high >= 0)
            return np.where(spans_zero, -np.inf, least), np.where(spans_zero, np.inf, most)
        case Operation.ABS:
            return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
        case Operation.MODULO:
            return np.clip(low, 1 - other_high, 0), np.clip(high, 0, other_high - 1)
        case Operation.EXP:
            return np.exp(low), np.exp(high)
        case Operation.LN | Operation.SQRT:
            rising = np.log if operation is Operation.LN else np.sqrt
            return rising(np.maximum(low, 0)), rising(np.where(high > 0, high, np.nan))
        case Operation.POWER:  # for a base above zero, it is monotonic in either operand
            least, most = _hull([np.power(a, b) for a in first for b in second])
            return np.where(low > 0, least, -np.inf), np.where(low > 0, most, np.inf)
    return _UNKNOWN


def _hull(corners: list[End]) -> Span:
    """Beside a corner that is NaN, as 0 times infinity is, the others span all that can occur."""
    return reduce(np.fmin, corners), reduce(np.fmax, corners)

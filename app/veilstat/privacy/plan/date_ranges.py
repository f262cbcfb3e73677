"""The groups of a date that a filter confines to a range, which follow from the query alone."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta

from veilstat.core.columns import ColumnType
from veilstat.core.values import Value
from veilstat.privacy.plan.expressions import (
    Call,
    Constant,
    DatePart,
    Expression,
    Operation,
    Period,
    StartOf,
    conjuncts,
)

_MOST_DAYS = 200 * 366
_BELOW = (Operation.LESS, Operation.AT_MOST, Operation.EQUAL)
_ABOVE = (Operation.GREATER, Operation.AT_LEAST, Operation.EQUAL)


def values_in_range(key: Expression, where: Expression | None) -> tuple[Value, ...] | None:
    """Those of the days from the lower end to the upper one, both included."""
    match key:
        case DatePart(time, Period.YEAR):
            values: Iterator[Value] = (day.year for day in _days(time, where))
        case StartOf(time, period, ColumnType.DATE):
            values = (_start(day, period) for day in [*_days(time, where)] or _days(key, where))
        case _ if key.type is ColumnType.DATE:
            values = _days(key, where)
        case _:
            return None
    return tuple(dict.fromkeys(values)) or None


def _days(time: Expression, where: Expression | None) -> Iterator[date]:
    lows, highs = [], []
    for test in conjuncts(where):
        match test:
            case Call(operation, (own, Constant(date() as end))) if own == time:
                is_high, is_low = operation in _BELOW, operation in _ABOVE
            case Call(operation, (Constant(date() as end), own)) if own == time:
                is_high, is_low = operation in _ABOVE, operation in _BELOW
            case _:
                continue
        day = end.date() if isinstance(end, datetime) else end
        lows += [day] * is_low
        highs += [day] * is_high
    if lows and highs and (length := (min(highs) - max(lows)).days) <= _MOST_DAYS:
        first = max(lows)
        yield from (first + timedelta(days) for days in range(length + 1))


def _start(day: date, period: Period) -> date:
    match period:
        case Period.YEAR:
            return date(day.year, 1, 1)
        case Period.QUARTER:
            return date(day.year, day.month - (day.month - 1) % 3, 1)
        case Period.MONTH:
            return day.replace(day=1)
        case Period.WEEK:
            return day - timedelta(day.weekday())
    return day

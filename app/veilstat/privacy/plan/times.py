"""Builds arithmetic on dates and times. A result outside the years 1 to 9999 is missing."""

from calendar import monthrange
from datetime import date, datetime, time, timedelta

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Call, Constant, Expression, Operation
from veilstat.privacy.plan.operations import constant

_DAY = 86_400
_MONTHS_IN = {"year": 12, "quarter": 3, "month": 1}
_SECONDS_IN = {"week": 7 * _DAY, "day": _DAY, "hour": 3_600, "minute": 60, "second": 1}
_FIRST, _LAST = (
    datetime.combine(day, at) for day, at in [(date.min, time.min), (date.max, time.max)]
)


def shifted(moment: Expression, amount: int, unit: str) -> Expression:
    """Plus an interval. A month's end stays within the month, and a date plus days is a date."""
    unit, moment = _unit(unit), operations.time(moment, "An INTERVAL")
    if isinstance(moment, Constant) and isinstance(moment.value, date):
        return constant(_moved(moment.value, amount, unit))
    if _SECONDS_IN.get(unit, _DAY) < _DAY:
        moment = as_timestamp(moment)
    furthest: date = _LAST if amount > 0 else _FIRST
    if moment.type is ColumnType.DATE:
        furthest = date.max if amount > 0 else date.min
    limit = constant(_moved(furthest, -amount, unit))
    fits = operations.compare(
        Operation.AT_MOST if amount > 0 else Operation.AT_LEAST, moment, limit
    )
    operation = Operation.ADD_MONTHS if unit in _MONTHS_IN else Operation.ADD_SECONDS
    step = constant(amount * (_MONTHS_IN | _SECONDS_IN)[unit])
    return operations.case([fits], [Call(operation, (moment, step), moment.type), operations.NULL])


def difference(unit: str, start: Expression, end: Expression) -> Expression:
    """How many beginnings of `unit` lie after `start`, up to `end`."""
    ends = (as_timestamp(operations.time(item, "DATE_DIFF")) for item in (start, end))
    return Call(Operation.DATE_DIFF, (constant(_unit(unit)), *ends), ColumnType.INTEGER)


def as_timestamp(moment: Expression) -> Expression:
    return operations.start_of("hour", moment) if moment.type is ColumnType.DATE else moment


def local(moment: Expression, zone: str) -> Expression:
    """The time on that zone's clocks. Precondition: the engine knows the zone.

    It reads a column on every row, or a test for one person could decide whether it has work.
    """
    if not (isinstance(moment, Column) and moment.type is ColumnType.TIMESTAMP):
        raise InvalidRequest("AT TIME ZONE takes a column of type timestamp, which is in UTC.")
    if zone == "UTC":
        return moment
    day = timedelta(days=1)
    fits = operations.between(moment, constant(_FIRST + day), constant(_LAST - day))
    converted = Call(Operation.LOCAL_TIME, (moment, constant(zone)), moment.type)
    return operations.case([fits], [converted, operations.NULL])


def _unit(name: str) -> str:
    if (unit := name.lower().removesuffix("s")) not in (known := [*_MONTHS_IN, *_SECONDS_IN]):
        raise InvalidRequest(f"A length of time is in one of {', '.join(known)}.")
    return unit


def _moved(value: date, amount: int, unit: str) -> date:
    try:
        if unit in _MONTHS_IN:
            year, month = divmod(value.year * 12 + value.month - 1 + amount * _MONTHS_IN[unit], 12)
            return value.replace(year, month + 1, min(value.day, monthrange(year, month + 1)[1]))
        step = timedelta(seconds=amount * _SECONDS_IN[unit])
        return (datetime.fromisoformat(value.isoformat()) if step.seconds else value) + step
    except (OverflowError, ValueError):
        raise InvalidRequest("That INTERVAL leads outside the years 1 to 9999.") from None

"""Python's values as parameters, and an answer's values as Python's."""

import gc
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from operator import itemgetter
from typing import Any

from veilstat_client.dbapi.errors import ProgrammingError
from veilstat_client.queries import Answer

Row = tuple[Any, ...]
Parameters = Sequence[object] | Mapping[str, object]
Description = tuple[str, str, None, None, None, None, bool]

TYPE_CODES = {
    "integer": "BIGINT",
    "number": "DOUBLE",
    "text": "VARCHAR",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}
_TIMES: dict[str, Callable[[str], date]] = {
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
}


class _TypeCodes(frozenset[str]):
    """Equal to each of its codes."""

    def __eq__(self, other: object) -> bool:
        return other in self if isinstance(other, str) else other is self

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = frozenset.__hash__


STRING = _TypeCodes({"VARCHAR"})
NUMBER = _TypeCodes({"BIGINT", "DOUBLE", "BOOLEAN"})
DATETIME = _TypeCodes({"DATE", "TIMESTAMP"})
BINARY = _TypeCodes()
ROWID = _TypeCodes()

Date, Time, Timestamp, Binary = date, time, datetime, bytes


def TimestampFromTicks(ticks: float) -> datetime:  # noqa: N802
    return datetime.fromtimestamp(ticks, UTC)


def DateFromTicks(ticks: float) -> date:  # noqa: N802
    return TimestampFromTicks(ticks).date()


def TimeFromTicks(ticks: float) -> time:  # noqa: N802
    return TimestampFromTicks(ticks).time()


def as_json(parameters: Parameters) -> list[Any] | dict[str, Any]:
    if isinstance(parameters, Mapping):
        return {name: _parameter(value) for name, value in parameters.items()}
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Iterable):
        raise ProgrammingError("Give the parameters as a list, a tuple or a mapping.")
    return list(map(_parameter, parameters))


def _parameter(value: Any) -> object:
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        if not math.isfinite(value):
            raise ProgrammingError(
                f"{value} cannot be a parameter. Use IS NULL for missing values."
            )
        return float(value)
    if getattr(value, "shape", None) == ():  # NumPy's booleans and times
        return _parameter((value.astype("M8[us]") if _has_time(value) else value).item())
    raise ProgrammingError(
        f"A {type(value).__name__} cannot be a parameter. Give text, a number, a boolean, a date "
        "or a datetime, with one placeholder for each value."
    )


def _has_time(scalar: Any) -> bool:
    """NumPy would give a time in nanoseconds as an integer."""
    return str(scalar.dtype) == "datetime64[ns]"


def table_of(answer: Answer, *, intervals: bool) -> tuple[list[Description], list[Row]]:
    """Built by column, so that the loops over cells run in C."""
    body = answer.body
    kinds = dict(zip(body["columns"], body["types"], strict=True))
    columns: dict[str, Iterable[Any]] = {n: map(itemgetter(n), body["rows"]) for n in kinds}
    if intervals:
        ends = answer.interval_columns()
        kinds |= dict.fromkeys(ends, "number")
        columns.update(ends)
    typed = (_typed(columns[name], kind) for name, kind in kinds.items())
    description = [(n, TYPE_CODES[kind], None, None, None, None, True) for n, kind in kinds.items()]
    return description, _rows(typed)


def _rows(columns: Iterable[Iterable[Any]]) -> list[Row]:
    """So many new tuples would set off a collection of the whole heap, at ten times their cost."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return list(zip(*columns, strict=True))
    finally:
        if was_collecting:
            gc.enable()


def _typed(values: Iterable[Any], kind: str) -> Iterable[Any]:
    if kind == "number":  # JSON spells an infinite number as text, and some whole ones as integers
        return [value if value is None else float(value) for value in values]
    if parse := _TIMES.get(kind):
        return map(cache(lambda text: text and parse(text)), values)
    return values

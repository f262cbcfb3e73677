"""Values that a request writes, checked against a column's type."""

import math
from datetime import UTC, date, datetime

from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest

JsonValue = bool | int | float | str
Value = JsonValue | date | datetime

_LONGEST_TEXT = 10_000
_EXPECTED = {
    ColumnType.INTEGER: "a whole number within 64 bits, without quotes",
    ColumnType.NUMBER: "a finite number, without quotes",
    ColumnType.TEXT: f"text in quotes, of up to {_LONGEST_TEXT:,} characters",
    ColumnType.BOOLEAN: "true or false",
    ColumnType.DATE: "a date such as '2024-01-31'",
    ColumnType.TIMESTAMP: "a time such as '2024-01-31T12:00:00Z'",
}


def typed_value(value: Value, kind: ColumnType, *, of: str, field: str | None = None) -> Value:
    """`value` as a column of type `kind` would hold it. `of` names that column in a refusal."""
    try:
        return _convert(value, kind)
    except (ValueError, OverflowError):
        raise InvalidRequest(
            f"{value!r:.100} does not fit {of}, of type {kind}. Give {_EXPECTED[kind]}.",
            field=field,
        ) from None


def _convert(value: Value, kind: ColumnType) -> Value:
    match kind, value:
        case ColumnType.BOOLEAN, bool():
            return value
        case _, bool():
            pass
        case ColumnType.INTEGER, int() | float() if value == int(value) and abs(value) < 2**63:
            return int(value)
        case ColumnType.NUMBER, int() | float() if math.isfinite(value):
            return value + 0.0  # also turns -0.0 into 0.0
        case ColumnType.TEXT, str() if len(value) <= _LONGEST_TEXT:
            return value.encode().decode()  # fails on half a surrogate pair
        case ColumnType.DATE, str() | date():
            return date.fromisoformat(str(value))
        case ColumnType.TIMESTAMP, str() | date():
            time = datetime.fromisoformat(str(value))
            return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    raise ValueError

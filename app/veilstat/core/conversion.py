"""Arrow columns as numbers, text and sampling weights."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats
from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray
NUMBER_PATTERN = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
SECONDS_PER_DAY = 86_400
TEXT_TYPES = (pa.string(), pa.large_string())

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_HEAVIEST = 1e12


def value_type(column: ArrowColumn) -> pa.DataType:
    """The type of the cells, also where a dictionary holds them, as in a pandas category."""
    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def is_number(column: ArrowColumn) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(is_kind(value_type(column)) for is_kind in kinds)


def is_time(column: ArrowColumn) -> bool:
    return bool(pa.types.is_date(value_type(column)) or pa.types.is_timestamp(value_type(column)))


def is_text(column: ArrowColumn) -> bool:
    return value_type(column) in TEXT_TYPES


def is_ordered(column: ArrowColumn) -> bool:
    """Whether neighbouring values are alike, as numbers and dates are and labels are not."""
    return is_number(column) or pa.types.is_temporal(value_type(column))


def column_type(column: ArrowColumn) -> ColumnType:
    kind = value_type(column)
    if is_number(column):
        return ColumnType.INTEGER if pa.types.is_integer(kind) else ColumnType.NUMBER
    if is_time(column):
        return ColumnType.DATE if pa.types.is_date(kind) else ColumnType.TIMESTAMP
    return ColumnType.BOOLEAN if pa.types.is_boolean(kind) else ColumnType.TEXT


def to_numbers(column: ArrowColumn, spelling: str = NUMBER_PATTERN) -> Floats:
    """Each cell as a number. Dates and times are seconds since 1970 in UTC, and true is 1.

    An empty cell is NaN, as is text that does not match `spelling`. Infinity stays infinite.
    """
    column = column.cast(value_type(column))
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_temporal(column.type):
        ticks = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
        return to_numbers(ticks) / _TICKS_PER_SECOND[column.type.unit]
    if is_text(column):
        column = pc.if_else(pc.match_substring_regex(column, f"^{spelling}$"), column, None)
    return np.asarray(column.cast(pa.float64(), safe=False), dtype=np.float64)


def to_text(column: ArrowColumn) -> ArrowColumn:
    """Each value as a file would spell it."""
    text = column.cast(value_type(column)).cast(pa.string())
    return pc.replace_substring_regex(text, r"\.0+(Z?)$", r"\1") if is_time(column) else text


def to_weights(table: pa.Table, name: str | None, called: str = "The weights") -> Floats:
    """The sampling weights in column `name`, or 1 for each row. `called` starts a refusal."""
    if name is None:
        return np.ones(table.num_rows)
    if not is_number(table[name]):
        raise InvalidRequest(f"{called} in {name!r} must be numbers.", field="weight")
    weights = to_numbers(table[name])
    if len(unusable := np.flatnonzero(~((weights >= 0) & (weights <= _HEAVIEST)))):
        raise InvalidRequest(
            f"{called} in {name!r} must be present and plausible, but in {len(unusable):,} of the "
            f"rows they are empty, negative or above {_HEAVIEST:g}, first in row {unusable[0]} "
            "(counted from 0). Give every row the number of people that it stands for, or 0 to "
            "leave it out.",
            field="weight",
        )
    if not weights.any():
        raise InvalidRequest(
            f"{called} in {name!r} are all 0. Name another column, or none.", field="weight"
        )
    return weights

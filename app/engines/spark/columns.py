"""Reads a Spark table's columns as an upload of the same rows would have stored them.

A registered table changes without notice, so this is done on every reading, and cannot fail.
"""

from dataclasses import dataclass

from pyspark.sql import types

from app.engines.connection import PADDING
from app.policy.columns import ColumnType

_LONGEST_INTEGER = 18  # digits


@dataclass(frozen=True)
class Reading:
    type: ColumnType
    sql: str
    """With `{0}` for the cell."""


def _in_years(kind: str, first: str, last: str) -> str:
    return f"CASE WHEN {{0}} BETWEEN {kind} '{first}' AND {kind} '{last}' THEN {{0}} END"


_MOMENTS = "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"
_INTEGER = Reading(ColumnType.INTEGER, "CAST({0} AS BIGINT)")
_DOUBLE = "CASE WHEN NOT isnan({0}) THEN {0} + 0e0 END"
# Under a collation, a group's key would be spelled as one of its rows happens to spell it.
_VALID = "make_valid_utf8(CAST({0} AS STRING) COLLATE UTF8_BINARY)"
_TRIMMED = f"btrim({_VALID}, string(X'{PADDING.encode().hex()}'))"
_TEXT = Reading(ColumnType.TEXT, f"nullif(replace({_TRIMMED}, string(X'c2a0'), ' '), '')")
_READINGS: dict[type[types.DataType], Reading] = {
    types.ByteType: _INTEGER,
    types.ShortType: _INTEGER,
    types.IntegerType: _INTEGER,
    types.LongType: _INTEGER,
    types.DoubleType: Reading(ColumnType.NUMBER, _DOUBLE),
    # By way of its digits, the single-precision 0.1 stays 0.1.
    types.FloatType: Reading(ColumnType.NUMBER, _DOUBLE.format("double(string({0}))")),
    types.DecimalType: Reading(ColumnType.NUMBER, "CAST({0} AS DOUBLE)"),
    types.StringType: _TEXT,
    types.CharType: _TEXT,
    types.VarcharType: _TEXT,
    # Ids are often binary, and two of them must not read alike.
    types.BinaryType: Reading(ColumnType.TEXT, "hex({0})"),
    types.BooleanType: Reading(ColumnType.BOOLEAN, "{0}"),
    types.DateType: Reading(ColumnType.DATE, _in_years("DATE", "0001-01-01", "9999-12-31")),
    types.TimestampType: Reading(ColumnType.TIMESTAMP, _in_years("TIMESTAMP_LTZ", *_MOMENTS)),
    types.TimestampNTZType: Reading(
        ColumnType.TIMESTAMP, f"CAST({_in_years('TIMESTAMP_NTZ', *_MOMENTS)} AS TIMESTAMP)"
    ),
}


def reading_of(kind: types.DataType) -> Reading | None:
    """None for arrays, maps, structs and the like."""
    if isinstance(kind, types.DecimalType) and kind.scale == 0:
        return _INTEGER if kind.precision <= _LONGEST_INTEGER else _TEXT
    return _READINGS.get(type(kind))

"""Reads a Spark table's columns as an upload of the same rows would have stored them.

A registered table changes without notice, so this is done on every reading, and cannot fail.
"""

from dataclasses import dataclass

from pyspark.sql import types

from veilstat.core.columns import PADDING, ColumnType

_LONGEST_INTEGER = 18  # digits


@dataclass(frozen=True)
class ColumnConversion:
    type: ColumnType
    sql: str
    """With `{0}` for the cell."""


def _in_years(kind: str, first: str, last: str) -> str:
    return f"CASE WHEN {{0}} BETWEEN {kind} '{first}' AND {kind} '{last}' THEN {{0}} END"


_MOMENTS = "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"
_INTEGER = ColumnConversion(ColumnType.INTEGER, "CAST({0} AS BIGINT)")
_DOUBLE = "CASE WHEN NOT isnan({0}) THEN {0} + 0e0 END"
# Under a collation, a group's key would be spelled as one of its rows happens to spell it.
_VALID = "make_valid_utf8(CAST({0} AS STRING) COLLATE UTF8_BINARY)"
_TRIMMED = f"btrim({_VALID}, string(X'{PADDING.encode().hex()}'))"
_TEXT = ColumnConversion(ColumnType.TEXT, f"nullif(replace({_TRIMMED}, string(X'c2a0'), ' '), '')")
_READINGS: dict[type[types.DataType], ColumnConversion] = {
    types.ByteType: _INTEGER,
    types.ShortType: _INTEGER,
    types.IntegerType: _INTEGER,
    types.LongType: _INTEGER,
    types.DoubleType: ColumnConversion(ColumnType.NUMBER, _DOUBLE),
    # By way of its digits, the single-precision 0.1 stays 0.1.
    types.FloatType: ColumnConversion(ColumnType.NUMBER, _DOUBLE.format("double(string({0}))")),
    types.DecimalType: ColumnConversion(ColumnType.NUMBER, "CAST({0} AS DOUBLE)"),
    types.StringType: _TEXT,
    types.CharType: _TEXT,
    types.VarcharType: _TEXT,
    # Ids are often binary, and two of them must not read alike.
    types.BinaryType: ColumnConversion(ColumnType.TEXT, "hex({0})"),
    types.BooleanType: ColumnConversion(ColumnType.BOOLEAN, "{0}"),
    types.DateType: ColumnConversion(
        ColumnType.DATE, _in_years("DATE", "0001-01-01", "9999-12-31")
    ),
    types.TimestampType: ColumnConversion(
        ColumnType.TIMESTAMP, _in_years("TIMESTAMP_LTZ", *_MOMENTS)
    ),
    types.TimestampNTZType: ColumnConversion(
        ColumnType.TIMESTAMP, f"CAST({_in_years('TIMESTAMP_NTZ', *_MOMENTS)} AS TIMESTAMP)"
    ),
}


def reading_of(kind: types.DataType) -> ColumnConversion | None:
    """None for arrays, maps, structs and the like."""
    if isinstance(kind, types.DecimalType) and kind.scale == 0:
        return _INTEGER if kind.precision <= _LONGEST_INTEGER else _TEXT
    return _READINGS.get(type(kind))

"""Parquet, whose columns have types already."""

import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import Cells, Field, check_width, listed, literal, shown, tidy
from veilstat.ingest.options import Reading
from veilstat.ingest.unpack import check_unpacked_size

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_INTEGERS = re.compile(r"U?(TINYINT|SMALLINT|INTEGER)|BIGINT|DECIMAL\((\d|1[0-8]),0\)")


def read_parquet(
    connection: duckdb.DuckDBPyConnection, source: Path, reading: Reading, limit: int
) -> Cells:
    path = literal(str(source))
    names = _names(connection, path)
    check_width(len(names))
    [(size,)] = connection.execute(
        "SELECT sum(greatest(total_uncompressed_size, num_values)) FROM parquet_metadata(?)",
        [str(source)],
    ).fetchall()
    check_unpacked_size(size or 0, source, limit)

    aliases = [f"f{position}" for position in range(len(names))]
    # Parquet's statistics leave NaN out, and by default DuckDB concludes that there is none.
    options = "hive_partitioning = false, can_have_nan = true"
    sql = f"read_parquet({path}, {options}) AS file({', '.join(aliases)})"
    kinds = [str(kind) for kind in connection.sql(f"FROM {sql}").types]
    columns = [
        (tidy(name), alias, kind)
        for name, alias, kind in zip(names, aliases, kinds, strict=True)
        if not _PANDAS_INDEX.fullmatch(name)
    ]
    fields = [_field(*column) for column in columns]
    _check_years(connection, sql, fields)

    notes = [*reading.notes]
    if len(columns) < len(names):
        notes.append("The unnamed index that pandas saved was left out.")
    if nested := [name for name, _, kind in columns if _is_nested(kind)]:
        notes.append(f"Lists and records in {listed(nested)} were kept as JSON text.")
    return Cells(sql, fields, reading.model_copy(update={"notes": notes}))


def _names(connection: duckdb.DuckDBPyConnection, path: str) -> list[str]:
    """The names as the file has them: a query would rename those that differ only in case."""
    names, descendants = [], 0
    schema = connection.execute(f"SELECT name, num_children FROM parquet_schema({path})")  # noqa: S608
    for name, children in schema.fetchall()[1:]:
        if descendants:
            descendants -= 1
        else:
            names.append(name)
        descendants += children or 0
    return names


def _is_nested(kind: str) -> bool:
    return kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "VARIANT"))


def _field(name: str, cell: str, kind: str) -> Field:
    if _is_nested(kind):
        return Field(name, f"to_json({cell})::VARCHAR", ColumnType.TEXT)
    if _INTEGERS.fullmatch(kind):
        return Field(name, cell, ColumnType.INTEGER)
    if re.fullmatch(r"UBIGINT|U?HUGEINT|DECIMAL\(\d+,0\)", kind):
        return Field(name, f"{cell}::VARCHAR")  # integers if they all fit, else text
    if kind.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        # By way of its digits, the single-precision 0.1 stays 0.1.
        number = cell if kind == "DOUBLE" else f"{cell}::VARCHAR::DOUBLE"
        return Field(name, f"if(isnan({cell}), NULL, {number} + 0.0)", ColumnType.NUMBER)
    if kind.startswith("TIMESTAMP"):
        return Field(name, f"{cell}::TIMESTAMP", ColumnType.TIMESTAMP)
    if kind in ("DATE", "BOOLEAN"):
        return Field(name, cell, ColumnType(kind.lower()))
    if kind == "BLOB":
        return Field(name, f"coalesce(TRY(decode({cell})), {cell}::VARCHAR)", ColumnType.TEXT)
    return Field(name, f"{cell}::VARCHAR", ColumnType.TEXT)


def _check_years(connection: duckdb.DuckDBPyConnection, sql: str, fields: Sequence[Field]) -> None:
    dated = [field for field in fields if field.stored in (ColumnType.DATE, ColumnType.TIMESTAMP)]
    if not dated:
        return
    checks = ", ".join(
        f"min({field.sql})::DATE < DATE '0001-01-01' OR max({field.sql})::DATE > DATE '9999-12-31'"
        for field in dated
    )
    [faults] = connection.execute(f"SELECT {checks} FROM {sql}").fetchall()  # noqa: S608
    for field, is_faulty in zip(dated, faults, strict=True):
        if is_faulty:
            raise InvalidRequest(
                f"Column {shown(field.name)} has a date outside the years 1 to 9999. Correct it, "
                "or make it missing.",
                field="file",
            )

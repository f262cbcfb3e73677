"""The one reader: a user's file in, a typed DuckDB file out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from app.engines.connection import ROWS_TABLE, STORAGE_TYPES, connect, storage_name
from app.errors import InvalidRequest
from app.files.options import Reading, ReadOptions
from app.policy.columns import Column, ColumnType
from app.settings import Settings


@dataclass(frozen=True)
class LoadedTable:
    columns: tuple[Column, ...]
    rows: int
    reading: Reading
    options: ReadOptions
    """The options with which to read later batches, so that they are read as this file was."""


def read_table(
    source: Path,
    target: Path,
    *,
    filename: str,
    options: ReadOptions,
    settings: Settings,
    expected: Sequence[Column] | None = None,
) -> LoadedTable:
    """Write the table in `source` to the new file `target`, or refuse and leave nothing."""
    settings.scratch_dir.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    with TemporaryDirectory(dir=settings.scratch_dir) as directory:
        work = Path(directory).resolve()
        built = work / "table.duckdb"
        with connect(
            directories=[work, source.parent], spill_dir=work, memory_bytes=settings.upload_memory
        ) as connection:
            path = str(source.resolve())
            try:
                relation = (
                    connection.read_parquet(path)
                    if is_parquet
                    else connection.read_csv(
                        path,
                        header=options.names is None,
                        sample_size=-1,
                        na_values=["", *options.missing],
                    )
                )
                names = options.names or relation.columns
                found = [
                    Column(name, options.types.get(name) or _type_of(str(kind)))
                    for name, kind in zip(names, relation.types, strict=True)
                ]
                columns = tuple(expected or found)
                if sorted(names) != sorted(column.name for column in columns):
                    raise InvalidRequest(f"{filename} has other columns than the dataset.")
                cells = ", ".join(
                    f"#{names.index(column.name) + 1}::{STORAGE_TYPES[column.type]}"
                    f" AS {storage_name(position)}"
                    for position, column in enumerate(columns)
                )
                connection.execute(f"ATTACH '{built}' AS built")
                relation.project(cells).create(f"built.main.{ROWS_TABLE}")
                rows = len(connection.table(f"built.main.{ROWS_TABLE}"))
            except duckdb.Error as error:
                raise InvalidRequest(f"{filename} cannot be read as a table.") from error
        built.replace(target)
    return LoadedTable(columns, rows, Reading(format="parquet" if is_parquet else "csv"), options)


def _type_of(kind: str) -> ColumnType:
    if "INT" in kind:
        return ColumnType.INTEGER
    if kind.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return ColumnType.NUMBER
    if kind.startswith("TIMESTAMP"):
        return ColumnType.TIMESTAMP
    return {"BOOLEAN": ColumnType.BOOLEAN, "DATE": ColumnType.DATE}.get(kind, ColumnType.TEXT)

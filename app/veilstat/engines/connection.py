"""Locked-down DuckDB connections, and the layout of the files that they read and write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from veilstat.core.columns import WIDER_TYPES, Column, ColumnType

ROWS_TABLE = "rows"

DuckConnection = duckdb.DuckDBPyConnection


# Numbers hold neither NaN nor -0.0, timestamps are in UTC, and years run from 1 to 9999. Text is
# not empty, and has no padding and no no-break space.
STORAGE_TYPES = {
    ColumnType.INTEGER: "BIGINT",
    ColumnType.NUMBER: "DOUBLE",
    ColumnType.TEXT: "VARCHAR",
    ColumnType.BOOLEAN: "BOOLEAN",
    ColumnType.DATE: "DATE",
    ColumnType.TIMESTAMP: "TIMESTAMP",
}


def storage_name(position: int) -> str:
    """Files name columns by position, so a user's text never becomes an SQL identifier."""
    return f"c{position}"


def widened_cells(stored: Sequence[Column], wanted: Sequence[Column]) -> str:
    """A SELECT list that gives `stored` the wider types of `wanted`, and its further columns."""
    casts = [
        f"{storage_name(n)}::{STORAGE_TYPES[new.type]} AS {storage_name(n)}"
        for n, (old, new) in enumerate(zip(stored, wanted, strict=False))
        if new.type in WIDER_TYPES.get(old.type, ())
    ]
    added = [
        f"NULL::{STORAGE_TYPES[new.type]} AS {storage_name(n)}"
        for n, new in enumerate(wanted[len(stored) :], start=len(stored))
    ]
    return ", ".join([f"* REPLACE ({', '.join(casts)})" if casts else "*", *added])


def connect(
    *, directories: Sequence[Path], spill_dir: Path, memory_bytes: int
) -> duckdb.DuckDBPyConnection:
    """An in-memory connection that can touch files under `directories` and nothing else."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    connection.execute("SET temp_directory = ?", [str(spill_dir.resolve())])
    connection.execute("SET allowed_directories = ?", [[str(d.resolve()) for d in directories]])
    connection.execute("SET enable_external_access = false")
    connection.execute("SET allow_community_extensions = false")
    connection.execute("SET GLOBAL python_enable_replacements = false")
    connection.execute("SET GLOBAL TimeZone = 'UTC'")
    connection.execute("SET memory_limit = ?", [f"{memory_bytes}B"])
    connection.execute("SET allowed_configs = ['disabled_optimizers']")  # for very wide files
    connection.execute("SET lock_configuration = true")
    return connection


@contextmanager
def existing(files: Sequence[Path]) -> Iterator[None]:
    """Raises `FileNotFoundError` where the cause of a failure is a file that has gone."""
    try:
        yield
    except duckdb.Error:
        for file in files:
            file.stat()
        raise

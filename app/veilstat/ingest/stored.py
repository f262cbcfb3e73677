"""New stored files from old ones, which never change: joined, or without some rows."""

import errno
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from veilstat.core.columns import Column
from veilstat.core.disk import is_disk_full
from veilstat.engines.connection import ROWS_TABLE, connect, existing, storage_name, widened_cells
from veilstat.engines.duck import engine_for
from veilstat.engines.settings import EngineSettings
from veilstat.ingest.cells import literal

TABLE = f"built.{ROWS_TABLE}"
_SMALL_BYTES = 2**22


@contextmanager
def workspace(settings: EngineSettings) -> Iterator[Path]:
    settings.scratch_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=settings.scratch_dir) as directory:
        yield Path(directory).resolve()


@contextmanager
def building(
    target: Path, sources: Sequence[Path], work: Path, settings: EngineSettings
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that may read `sources`. The `TABLE` that it creates becomes `target`."""
    built = work / "table.duckdb"
    # With the usual blocks, a batch of ten rows would take half a megabyte.
    is_small = sum(source.stat().st_size for source in sources) < _SMALL_BYTES
    try:
        with connect(
            directories=[work, *{source.parent for source in sources}],
            spill_dir=work,
            memory_bytes=settings.upload_memory,
        ) as connection:
            connection.execute(
                f"ATTACH {literal(str(built))} AS built (BLOCK_SIZE {2**14 if is_small else 2**18})"
            )
            yield connection
            connection.execute("CHECKPOINT built")
    except duckdb.Error as error:
        if is_disk_full(error):
            raise OSError(errno.ENOSPC, "The table could not be written") from None
        raise
    built.replace(target)


def join(sources: Sequence[Path], target: Path, settings: EngineSettings) -> list[int]:
    """Write the rows of `sources`, in order, to `target`. Returns how many each of them has."""
    with _rewriting(sources, target, settings) as (connection, tables):
        connection.execute(f"CREATE TABLE {TABLE} AS {_in_turn(tables)}")
        return [_count(connection, table) for table in tables]


def widen(
    sources: Sequence[Path],
    target: Path,
    stored: Sequence[Column],
    wanted: Sequence[Column],
    settings: EngineSettings,
) -> None:
    """Join `sources` with the wider types of `wanted`. Its further columns are missing."""
    with _rewriting(sources, target, settings) as (connection, tables):
        rows = f"SELECT {widened_cells(stored, wanted)} FROM ({_in_turn(tables)})"  # noqa: S608
        connection.execute(f"CREATE TABLE {TABLE} AS {rows}")


def fits_a_number(source: Path, position: int, settings: EngineSettings) -> bool:
    """Whether every integer in a column keeps all of its digits as a floating-point number."""
    cell = storage_name(position)
    with engine_for(settings).session([source]) as session:
        rounded = f"{session.rows().sql('duckdb')} WHERE {cell}::DOUBLE::HUGEINT <> {cell}"
        return not _count(session.connection, rounded)


def first_rows(source: Path, rows: int, settings: EngineSettings) -> list[tuple[Any, ...]]:
    """Of a file that is not among the stored ones, and that the engine must not keep open."""
    folder = source.parent
    with connect(
        directories=[folder], spill_dir=folder, memory_bytes=settings.upload_memory
    ) as connection:
        table = _attach(connection, source, 0)
        return connection.execute(f"FROM {table} LIMIT ?", [rows]).fetchall()


def rows_in(source: Path, settings: EngineSettings) -> int:
    with engine_for(settings).session([source]) as session:
        return _count(session.connection, session.rows().sql("duckdb"))


def copy_outside(
    source: Path, target: Path, start: int, stop: int, settings: EngineSettings
) -> None:
    """Copy the rows before `start` and those from `stop` on, counted from 0."""
    with _rewriting([source], target, settings) as (connection, [rows]):
        connection.execute(
            f"CREATE TABLE {TABLE} AS FROM {rows} WHERE rowid < ? OR rowid >= ?", [start, stop]
        )


def values_with_digits(
    source: Path, position: int, ids: Sequence[object], settings: EngineSettings
) -> set[object]:
    """A column's values that have the digits of one of `ids`, apart from zeros at either end."""
    wanted = list({re.sub("[^0-9]", "", str(one)).strip("0") for one in ids})
    digits = f"trim(regexp_replace({storage_name(position)}::VARCHAR, '[^0-9]', '', 'g'), '0')"
    has_digits = f"{digits} IN ({', '.join('?' * len(wanted))})"
    return set(_rows_by_value(source, position, has_digits, wanted, settings))


def values_among(
    source: Path, position: int, values: Sequence[object], settings: EngineSettings
) -> set[object]:
    """Those of `values`, which have the column's type, that it holds."""
    is_among = f"{storage_name(position)} IN (SELECT unnest(?))"
    return set(_rows_by_value(source, position, is_among, [list(values)], settings))


def copy_without(
    source: Path, target: Path, position: int, values: Sequence[object], settings: EngineSettings
) -> dict[object, int]:
    """Count the rows with each of `values` in a column and, if there are any, copy the others.

    A copy, since a row that is deleted in place stays in the file's bytes.
    """
    if not values:
        return {}
    is_sought = _is_among(position, values)
    found = _rows_by_value(source, position, is_sought, values, settings)
    if found:
        with _rewriting([source], target, settings) as (connection, [rows]):
            connection.execute(f"CREATE TABLE {TABLE} AS FROM {rows} WHERE NOT {is_sought}", values)
    return found


def row_numbers(
    source: Path, position: int, values: Sequence[object], settings: EngineSettings
) -> list[int]:
    """Of the rows with any of `values` in a column, in order and counted from 0."""
    with engine_for(settings).session([source]) as session:
        rows = f"{session.rows().sql('duckdb')} WHERE {_is_among(position, values)}"
        found = session.connection.execute(f"SELECT rowid FROM {rows} ORDER BY 1", values)  # noqa: S608
        return [number for (number,) in found.fetchall()]


def _in_turn(tables: Sequence[str]) -> str:
    """Halved, to keep the tree shallow."""
    if half := len(tables) // 2:
        return f"({_in_turn(tables[:half])}) UNION ALL ({_in_turn(tables[half:])})"
    return f"FROM {tables[0]}"


def keys_of_rows(
    source: Path,
    positions: Sequence[int],
    keys: pa.Table,
    wanted: Sequence[int],
    settings: EngineSettings,
) -> pa.Table:
    """What the rows with any of `keys` have in the `wanted` columns, named `k0`, `k1` and so on."""
    cells = ", ".join(f"{storage_name(position)} AS k{n}" for n, position in enumerate(wanted))
    with engine_for(settings).session([source]) as session:
        session.connection.register("sought", keys)
        rows = f"{session.rows().sql('duckdb')} SEMI JOIN sought ON {_is_sought(positions)}"
        return session.connection.sql(f"SELECT DISTINCT {cells} FROM {rows}").to_arrow_table()  # noqa: S608


def copy_without_keys(
    source: Path, target: Path, positions: Sequence[int], keys: pa.Table, settings: EngineSettings
) -> list[int]:
    """The numbers of the rows with any of `keys`. If there are any, the others are copied."""
    with engine_for(settings).session([source]) as session:
        session.connection.register("sought", keys)
        rows = f"{session.rows().sql('duckdb')} AS own SEMI JOIN sought ON {_is_sought(positions)}"
        found = session.connection.sql(f"SELECT own.rowid AS place FROM {rows} ORDER BY 1")  # noqa: S608
        numbers = [number for (number,) in found.fetchall()]
    if numbers:
        with _rewriting([source], target, settings) as (connection, [rows]):
            connection.register("erased", pa.table({"place": numbers}))
            kept = f"FROM {rows} WHERE rowid NOT IN (FROM erased) ORDER BY rowid"
            connection.execute(f"CREATE TABLE {TABLE} AS {kept}")
    return numbers


def _is_sought(positions: Sequence[int]) -> str:
    return " AND ".join(f"{storage_name(position)} = k{n}" for n, position in enumerate(positions))


def _is_among(position: int, values: Sequence[object]) -> str:
    return f"coalesce({storage_name(position)} IN ({', '.join('?' * len(values))}), false)"


def _count(connection: duckdb.DuckDBPyConnection, table: str) -> int:
    [(rows,)] = connection.execute(f"SELECT count(*) FROM {table}").fetchall()  # noqa: S608
    return int(rows)


def _rows_by_value(
    source: Path, position: int, condition: str, values: Sequence[object], settings: EngineSettings
) -> dict[object, int]:
    with engine_for(settings).session([source]) as session:
        rows = f'"{session.databases[0]}".{ROWS_TABLE} WHERE {condition}'
        counts = f"SELECT {storage_name(position)}, count(*) FROM {rows} GROUP BY 1"  # noqa: S608
        return dict(session.connection.execute(counts, values).fetchall())


@contextmanager
def _rewriting(
    sources: Sequence[Path], target: Path, settings: EngineSettings
) -> Iterator[tuple[duckdb.DuckDBPyConnection, list[str]]]:
    """As `building`, with the name of each source's table."""
    with (
        existing(sources),
        workspace(settings) as work,
        building(target, sources, work, settings) as connection,
    ):
        yield connection, [_attach(connection, source, n) for n, source in enumerate(sources)]


def _attach(connection: duckdb.DuckDBPyConnection, source: Path, number: int) -> str:
    connection.execute(f"ATTACH {literal(str(source.resolve()))} AS source{number} (READ_ONLY)")
    return f"source{number}.{ROWS_TABLE}"

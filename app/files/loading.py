"""Types the cells and stores them.

A column's spelling is chosen from the first rows, and the load holds every cell to it. A cell
that does not fit stops the load, a search brings back such cells from all columns, and the choice
is made again. So a regular file is read once, and no file is typed by its first rows alone.
"""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from app.engines.connection import ROWS_TABLE, STORAGE_TYPES, storage_name
from app.errors import InvalidRequest
from app.files.cells import Cells, literal, shown
from app.files.columns import MISFIT, Draft
from app.files.inference import Misfit, ambiguity, choose_spellings
from app.files.options import ReadOptions

TABLE = f"built.{ROWS_TABLE}"
_EXAMPLE_CELLS = 20_000
_NEWS_PER_COLUMN = 8


def attach(connection: duckdb.DuckDBPyConnection, path: Path, *, small: bool) -> None:
    # With the usual blocks, a batch of ten rows would take half a megabyte.
    block_size = 2**14 if small else 2**18
    connection.execute(f"ATTACH {literal(str(path))} AS built (BLOCK_SIZE {block_size})")


def load(
    connection: duckdb.DuckDBPyConnection,
    cells: Cells,
    drafts: Sequence[Draft],
    options: ReadOptions,
) -> int:
    """Create `TABLE` with a column for each draft, and return its number of rows."""
    by_name = {storage_name(position): draft for position, draft in enumerate(drafts)}
    written = ", ".join(f"{draft.written_sql()} AS {name}" for name, draft in by_name.items())
    rows = f"(SELECT {written} FROM {cells.sql})"  # noqa: S608
    _learn_from_first_rows(connection, rows, by_name)
    try:
        while True:
            choose_spellings(drafts, options, cells.reading.separator)
            doubtful = next((draft for draft in drafts if draft.rivals), None)
            if doubtful is None and (count := _store(connection, rows, by_name)) is not None:
                return count
            if not _learn_from_all_rows(connection, rows, by_name):
                raise ambiguity(doubtful) if doubtful else RuntimeError("A misfit was not found.")
    except Misfit as misfit:
        name = next(name for name, draft in by_name.items() if draft is misfit.draft)
        raise _refusal(connection, rows, name, misfit) from None


def _learn_from_first_rows(
    connection: duckdb.DuckDBPyConnection, rows: str, drafts: dict[str, Draft]
) -> None:
    unknown = {name: draft for name, draft in drafts.items() if not draft.is_ready}
    if not unknown:
        return
    cells = ", ".join(draft.cell_sql(name) for name, draft in unknown.items())
    limit = max(200, _EXAMPLE_CELLS // len(unknown))
    first = connection.execute(f"SELECT {cells} FROM (FROM {rows} LIMIT {limit})").fetchall()  # noqa: S608
    for draft, column in zip(unknown.values(), zip(*first, strict=True), strict=False):
        draft.learn(dict.fromkeys(column))


def _store(
    connection: duckdb.DuckDBPyConnection, rows: str, drafts: dict[str, Draft]
) -> int | None:
    values = ", ".join(
        f"({draft.value_sql(name)})::{STORAGE_TYPES[draft.type]} AS {name}"
        for name, draft in drafts.items()
    )
    try:
        [(count,)] = connection.execute(
            f"CREATE OR REPLACE TABLE {TABLE} AS SELECT {values} FROM {rows}"  # noqa: S608
        ).fetchall()
    except duckdb.InvalidInputException as error:
        if str(error).endswith(MISFIT):
            return None
        raise
    return int(count)


def _learn_from_all_rows(
    connection: duckdb.DuckDBPyConnection, rows: str, drafts: dict[str, Draft]
) -> bool:
    searches = [(draft, sql) for name, draft in drafts.items() if (sql := draft.news_sql(name))]
    columns = ", ".join(f"{sql} AS news{n}" for n, (_, sql) in enumerate(searches))
    [found] = connection.execute(
        f"SELECT approx_top_k(COLUMNS(*), {_NEWS_PER_COLUMN}) FROM (SELECT {columns} FROM {rows})"  # noqa: S608
    ).fetchall()
    for (draft, _), news in zip(searches, found, strict=True):
        draft.learn(news or ())
        if draft.spelling and not draft.rivals:
            draft.impossible = next(filter(draft.spelling.matches, news or ()), None)
    return any(found)


def _refusal(
    connection: duckdb.DuckDBPyConnection, rows: str, name: str, misfit: Misfit
) -> InvalidRequest:
    draft = misfit.draft
    [(row,)] = connection.execute(
        f"SELECT row FROM (SELECT row_number() OVER () AS row, {name} FROM {rows}) "  # noqa: S608
        f"WHERE {draft.cell_sql(name)} = ? LIMIT 1",
        [misfit.cell],
    ).fetchall()
    return InvalidRequest(
        f"Column {shown(draft.name)} must be of type {draft.type}, but has {shown(misfit.cell)} "
        f"in row {row:,} of the data. Correct the cell, list it in the option `missing`, or see "
        "that the options `types`, `decimal` and `date_order` suit the file.",
        field="file",
    )

"""Types the cells and stores them.

A column's spelling is chosen from the first rows, and the load holds every cell to it. A cell
that does not fit stops the load, a search brings back such cells from all columns, and the choice
is made again. So a regular file is read once, and no file is typed by its first rows alone.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import duckdb

from veilstat.core.errors import InvalidRequest
from veilstat.engines.connection import STORAGE_TYPES, storage_name
from veilstat.ingest.cells import Cells, shown, tidy, tidy_sql
from veilstat.ingest.columns import MISFIT, ColumnDraft
from veilstat.ingest.inference import Misfit, ambiguity, choose_spellings
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.stored import TABLE

_EXAMPLE_CELLS = 20_000
_NEWS_PER_COLUMN = 8
_MANY_COLUMNS = 150


def load(
    connection: duckdb.DuckDBPyConnection,
    cells: Cells,
    drafts: Sequence[ColumnDraft],
    options: ReadOptions,
) -> int:
    """Create `TABLE` with a column for each draft, and return its number of rows."""
    by_name = {storage_name(position): draft for position, draft in enumerate(drafts)}
    rows = _select({name: draft.written_sql() for name, draft in by_name.items()}, cells.sql)
    if len(drafts) > _MANY_COLUMNS:  # that pass takes time in proportion to their number squared
        connection.execute("SET disabled_optimizers = 'common_subexpressions'")
    _learn_from_first_rows(connection, cells, drafts)
    try:
        while True:
            choose_spellings(drafts, options, cells.reading.separator)
            doubtful = next((draft for draft in drafts if draft.rivals), None)
            if not doubtful and (count := _store(connection, rows, by_name)) is not None:
                return count
            if not _learn_from_all_rows(connection, rows, by_name):
                raise ambiguity(doubtful) if doubtful else RuntimeError("No misfit was found.")
    except Misfit as misfit:
        name = next(name for name, draft in by_name.items() if draft is misfit.draft)
        raise _refusal(connection, cells, rows, name, misfit) from None


def _learn_from_first_rows(
    connection: duckdb.DuckDBPyConnection, cells: Cells, drafts: Sequence[ColumnDraft]
) -> None:
    unknown = [draft for draft in drafts if not draft.is_ready]
    if not unknown:
        return
    written = ", ".join(draft.written_sql() for draft in unknown)
    limit = max(200, _EXAMPLE_CELLS // len(unknown))
    first = connection.execute(f"SELECT {written} FROM {cells.sql} LIMIT {limit}").fetchall()  # noqa: S608
    for draft, column in zip(unknown, zip(*first, strict=True), strict=False):
        draft.learn(tidy(cell) for cell in dict.fromkeys(column) if cell)


def _select(expressions: dict[str, str], rows: str) -> str:
    columns = ", ".join(f"{sql} AS {name}" for name, sql in expressions.items())
    return f"(SELECT {columns} FROM {rows})"  # noqa: S608


def _per_column(
    sql_of: Callable[[ColumnDraft, str], str | None], drafts: dict[str, ColumnDraft], rows: str
) -> str:
    """Selects `sql_of` each column. In a wide table, columns that are alike share one expression,
    since DuckDB spends milliseconds and half a megabyte on each.
    """
    selected = {name: sql_of(draft, name) or "NULL" for name, draft in drafts.items()}
    if len(drafts) <= _MANY_COLUMNS:
        return _select(selected, rows)
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name, draft in drafts.items():
        if not draft.is_ready:
            alike[sql_of(draft, "written") or "NULL"].append(name)
    shared = {name: name for name, draft in drafts.items() if draft.is_ready}
    for number, (sql, names) in enumerate(alike.items()):
        shared[f"alike{number}"] = f"list_transform([{', '.join(names)}], lambda written: {sql})"
        selected |= {name: f"alike{number}[{index}]" for index, name in enumerate(names, start=1)}
    return _select(selected, _select(shared, rows))


def _store(
    connection: duckdb.DuckDBPyConnection, rows: str, drafts: dict[str, ColumnDraft]
) -> int | None:
    """None if a cell does not fit."""
    query = _per_column(_stored_sql, drafts, rows)
    if any(draft.codes for draft in drafts.values()):
        query = _select({name: draft.uncoded_sql(name) for name, draft in drafts.items()}, query)
    try:
        [(count,)] = connection.execute(f"CREATE TABLE {TABLE} AS FROM {query}").fetchall()
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        if str(error).endswith(MISFIT):
            return None
        raise
    return int(count)


def _stored_sql(draft: ColumnDraft, written: str) -> str:
    return f"({draft.value_sql(written)})::{STORAGE_TYPES[draft.type]}"


def _learn_from_all_rows(
    connection: duckdb.DuckDBPyConnection, rows: str, drafts: dict[str, ColumnDraft]
) -> bool:
    searches = {name: draft for name, draft in drafts.items() if draft.news_sql(name)}
    samples = ", ".join(f"approx_top_k({name}, {_NEWS_PER_COLUMN})" for name in searches)
    news_rows = _per_column(ColumnDraft.news_sql, searches, rows)
    [found] = connection.execute(f"SELECT {samples} FROM {news_rows}").fetchall()  # noqa: S608
    for name, news in zip(searches, found, strict=True):
        draft = drafts[name]
        draft.learn(news or ())
        if draft.spelling and not draft.rivals:
            draft.impossible = next(filter(draft.spelling.matches, news or ()), None)
    return any(found)


def _refusal(
    connection: duckdb.DuckDBPyConnection, cells: Cells, rows: str, name: str, misfit: Misfit
) -> InvalidRequest:
    draft = misfit.draft
    [(row,)] = connection.execute(
        f"SELECT row FROM (SELECT row_number() OVER () AS row, {name} FROM {rows}) "  # noqa: S608
        f"WHERE {tidy_sql(name, narrowed=True)} = ? LIMIT 1",
        [misfit.cell],
    ).fetchall()
    return InvalidRequest(
        f"Column {shown(draft.name)} must be of type {draft.type}, but has {shown(misfit.cell)} "
        f"in {cells.place(row)}. Correct the cell, list it in the option `missing`, or see "
        "that the options `types`, `decimal` and `date_order` suit the file.",
        field="file",
    )

"""What the embedded engine works out once for all of a scan's statements."""

from collections.abc import Callable

from app.engines.duck import DuckSession
from app.engines.exact import count_rows
from app.engines.statements import DISTINCT_TABLE, UNITS_TABLE, StatementBuilder

_BYTES_TO_GROUP_A_ROW = 80


def store_unit_tables(
    session: DuckSession, builder: Callable[[], StatementBuilder], *, is_distinct: bool
) -> None:
    # DuckDB's hash tables can outgrow its memory before they spill, so group in parts.
    [rows] = count_rows(session, [], [])
    parts = 1 + rows * _BYTES_TO_GROUP_A_ROW // session.memory_bytes
    if is_distinct:
        session.store(DISTINCT_TABLE, (builder().distinct_rows(i, parts) for i in range(parts)))
    session.store(UNITS_TABLE, (builder().units(i, parts) for i in range(parts)))

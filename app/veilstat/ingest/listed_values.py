"""A list of a column's values, as in a hierarchy, read in the ways in which a file is read."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa

from veilstat.core.columns import ColumnType
from veilstat.ingest.spellings import spellings

_TIMES = (ColumnType.DATE, ColumnType.TIMESTAMP)


def readings(cells: Sequence[str], kind: ColumnType) -> list[pa.ChunkedArray]:
    """The cells' values under each spelling of that type; null where a cell does not fit it."""
    alike = _TIMES if kind in _TIMES else (kind,)
    values = [
        f"CASE WHEN {one.matches_sql('cell')} THEN {one.value_sql('cell', kind)} END"
        for one in spellings(declared=True)
        if one.type in alike or (one.type.is_numeric and kind.is_numeric)
    ]
    query = f"SELECT {', '.join(values)} FROM unnest(?::VARCHAR[]) AS cells(cell)"  # noqa: S608
    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as connection:
        return list(connection.sql(query, params=[list(cells)]).to_arrow_table().columns)

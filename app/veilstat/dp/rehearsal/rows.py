"""A table of rows drawn from a policy, which the query engine reads as it would the real one.

Nothing here is given the real rows, or their number.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from veilstat.core.columns import Column, ColumnType
from veilstat.engines.connection import storage_name
from veilstat.engines.duck import DuckSession, engine_for
from veilstat.engines.groups import ARROW_TYPES
from veilstat.engines.settings import EngineSettings
from veilstat.ingest.stored import TABLE, building, workspace
from veilstat.privacy.policy import Policy

_ROWS_PER_UNIT = 3
_USUAL_BOUNDS = (0.0, 100.0)
_LARGEST_INTEGER = 2**62
_FIRST_DAY = np.datetime64("2020-01-01")
# How many different values a column gets where the policy lists none.
_VARIETY = {
    ColumnType.TEXT: 5,
    ColumnType.BOOLEAN: 2,
    ColumnType.DATE: 3 * 365,
    ColumnType.TIMESTAMP: 3 * 365 * 24,
}


@contextmanager
def made_up_session(settings: EngineSettings, table: pa.Table) -> Iterator[DuckSession]:
    """None of the dataset's files is attached to it."""
    stored = table.rename_columns(list(map(storage_name, range(table.num_columns))))
    with workspace(settings) as work:
        file = work / f"{uuid4().hex}.duckdb"
        with building(file, [], work, settings) as connection:
            connection.register("made_up", stored)
            connection.execute(f"CREATE TABLE {TABLE} AS FROM made_up")
        with engine_for(settings).session([file]) as session:
            yield session


def made_up_table(policy: Policy, rows: int) -> pa.Table:
    return pa.table({c.name: made_up_column(policy, c, rows) for c in policy.columns})


def made_up_column(policy: Policy, column: Column, rows: int) -> pa.Array:
    """The same for the same rules. Each column has its own seed, so none shows in another."""
    random = np.random.default_rng(zlib.crc32(column.name.encode()))
    return _draw(policy, column, rows, random).cast(ARROW_TYPES[column.type])


def _draw(policy: Policy, column: Column, rows: int, random: np.random.Generator) -> pa.Array:
    if column == policy.unit and (column not in policy.values or column not in policy.visible):
        rows_each = min(_ROWS_PER_UNIT, policy.rules.max_rows_per_unit or _ROWS_PER_UNIT)
        return numbered(column.type, np.arange(rows) // rows_each)
    if column not in policy.visible:
        # Its rules are not public, but for the bounds of weights, which any answer's noise shows.
        if column == policy.weight:
            return _numbers(column.type, policy.bounds[column], rows, random)
        return pa.nulls(rows)
    if values := policy.values.get(column) or policy.proposed_values.get(column):
        listed = pa.array(values, ARROW_TYPES[column.type])
        return listed.take(random.integers(len(values), size=rows))
    if column.type.is_numeric:
        bounds = policy.bounds.get(column) or policy.proposed_bounds.get(column, _USUAL_BOUNDS)
        return _numbers(column.type, bounds, rows, random)
    return numbered(column.type, random.integers(_VARIETY[column.type], size=rows))


def _numbers(
    kind: ColumnType, bounds: tuple[float, float], rows: int, random: np.random.Generator
) -> pa.Array:
    low, high = bounds
    if kind is ColumnType.NUMBER:
        digits = 4 - math.floor(math.log10(high - low))
        return pa.array(random.uniform(low, high, rows).round(digits).clip(low, high) + 0.0)
    low, high = (max(-_LARGEST_INTEGER, min(end, _LARGEST_INTEGER)) for end in bounds)
    least, most = sorted((math.ceil(low), math.floor(high)))  # there may be none between them
    return pa.array(random.integers(least, most, size=rows, endpoint=True))


def numbered(kind: ColumnType, numbers: NDArray[np.int64]) -> pa.Array:
    match kind:
        case ColumnType.TEXT:
            return pa.array([f"value {number + 1}" for number in numbers.tolist()])
        case ColumnType.BOOLEAN:
            return pa.array(numbers % 2 == 1)
        case ColumnType.DATE:
            return pa.array(_FIRST_DAY + numbers.astype("timedelta64[D]"))
        case ColumnType.TIMESTAMP:
            return pa.array((_FIRST_DAY + numbers.astype("timedelta64[h]")).astype("M8[us]"))
        case _:
            return pa.array(numbers + 1)

"""Exact summaries of stored columns, for the owner alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from veilstat.core.columns import Column, ColumnType
from veilstat.core.models import ResponseBody
from veilstat.engines.duck import DuckSession
from veilstat.engines.exact import read_columns
from veilstat.engines.expressions import ExpressionCompiler

Value = bool | int | float | datetime | date | str

_MOST_ROWS_IN_MEMORY = 2**18
_CELLS_A_BATCH, _COLUMNS_A_BATCH = 2**20, 500
_UNORDERED = (ColumnType.TEXT, ColumnType.BOOLEAN)
_QUARTERS = [0.25, 0.5, 0.75]
_COMMONEST = 20
_BINS = 20
# Dividing by a power of two loses nothing, and keeps a sum of very large numbers finite.
_SUM_SCALE = 2**40


class ValueCount(ResponseBody):
    value: Value
    """A value of the column."""
    rows: int
    """How many rows have it."""


class Bin(ResponseBody):
    low: Value
    """The bin holds values from this one on."""
    high: Value
    """The bin holds values below this one. The last bin holds this one too."""
    rows: int
    """How many rows fall in it."""


class ColumnProfile(ResponseBody):
    name: str
    """The column's name."""
    type: ColumnType
    """Its type."""
    missing: int
    """How many cells are missing."""
    distinct: int
    """How many different values it has."""
    infinite: int = 0
    """How many numbers are infinite. The fields below leave them out."""
    min: Value | None = None
    """The lowest value; for text, the first by code point."""
    max: Value | None = None
    """The highest value."""
    mean: float | None = None
    """The mean of a column of numbers."""
    quartiles: list[Value] | None = None
    """The values a quarter, half and three quarters of the way up, for numbers and dates."""
    commonest: list[ValueCount]
    """Up to 20 values, the most frequent first. Empty where there is a histogram."""
    histogram: list[Bin]
    """For numbers and dates with more than 20 different values."""


def profile_columns(
    session: DuckSession, stored: Sequence[Column], wanted: Sequence[Column], rows: int
) -> Iterator[ColumnProfile]:
    """A statement costs more than a short column's rows do, so those are read many at a time."""
    if rows > _MOST_ROWS_IN_MEMORY:
        compile_ = ExpressionCompiler(stored).compile
        for column in wanted:
            values = exp.select(compile_(column).as_("value")).from_(session.rows())
            yield _in_engine(session, values.sql("duckdb"), column)
        return
    size = min(_CELLS_A_BATCH // max(rows, 1), _COLUMNS_A_BATCH)
    for start in range(0, len(wanted), size):
        batch = wanted[start : start + size]
        for column, cells in zip(batch, read_columns(session, stored, batch).columns, strict=True):
            is_ordered = column.type not in _UNORDERED
            yield _of_ordered(column, cells) if is_ordered else _of_categories(column, cells)


def _of_categories(column: Column, cells: pa.ChunkedArray) -> ColumnProfile:
    counts = pa.Table.from_struct_array(cells.drop_null().value_counts())
    ranking = [("counts", "descending"), ("values", "ascending")]
    commonest = counts.take(pc.sort_indices(counts, ranking)[:_COMMONEST]).to_pydict()
    ends = pc.min_max(counts["values"]).as_py()
    return ColumnProfile(
        name=column.name,
        type=column.type,
        missing=cells.null_count,
        distinct=len(counts),
        min=ends["min"],
        max=ends["max"],
        commonest=_value_counts(zip(commonest["values"], commonest["counts"], strict=True)),
        histogram=[],
    )


def _of_ordered(column: Column, cells: pa.ChunkedArray) -> ColumnProfile:
    filled = np.sort(cells.drop_null().to_numpy())
    values = filled[np.isfinite(filled)] if column.type is ColumnType.NUMBER else filled
    profile = ColumnProfile(
        name=column.name,
        type=column.type,
        missing=cells.null_count,
        distinct=int(np.count_nonzero(filled[1:] != filled[:-1])) + (len(filled) > 0),
        infinite=len(filled) - len(values),
        commonest=[],
        histogram=[],
    )
    if not (rows := len(values)):
        return profile
    places = [0, *(math.ceil(share * rows) - 1 for share in _QUARTERS), -1]
    profile.min, *profile.quartiles, profile.max = values[places].tolist()
    if column.type.is_numeric:
        profile.mean = math.fsum((values / _SUM_SCALE).data) / rows * _SUM_SCALE
    if profile.distinct > _COMMONEST:
        edges = _edges(profile.min, profile.max)
        below = values.searchsorted(np.array(edges[:-1], dtype=values.dtype))
        profile.histogram = _bins(edges, [*below.tolist(), rows])
    else:
        counts = zip(
            *(each.tolist() for each in np.unique(values, return_counts=True)), strict=True
        )
        profile.commonest = _value_counts(sorted(counts, key=lambda pair: -pair[1]))
    return profile


def _in_engine(session: DuckSession, stored: str, column: Column) -> ColumnProfile:
    is_finite = "isfinite(value)" if column.type is ColumnType.NUMBER else "value IS NOT NULL"

    def select(what: str, rest: str = "", *parameters: object) -> list[Any]:
        sql = f"SELECT {what} FROM ({stored}) {rest}"  # noqa: S608
        return session.connection.execute(sql, parameters).fetchall()

    is_ordered = column.type not in _UNORDERED
    kept = f"if({is_finite}, value, NULL)" if column.type is ColumnType.NUMBER else "value"
    [(missing, distinct, filled, finite, low, high, total, quartiles)] = select(
        "count(*) - count(value), count(DISTINCT value), count(value), "
        f"count({kept}), min({kept}), max({kept}), "
        + (f"fsum({kept} / {_SUM_SCALE}), " if column.type.is_numeric else "NULL, ")
        + (f"quantile_disc({kept}, {_QUARTERS})" if is_ordered else "NULL")
    )
    commonest, histogram = [], []
    if is_ordered and distinct > _COMMONEST:
        edges = _edges(low, high)
        inner = edges[1:-1]
        [below] = select(
            ", ".join(["0", *["count_if(value < ?)"] * len(inner)]), f"WHERE {is_finite}", *inner
        )
        histogram = _bins(edges, [*below, finite])
    else:
        ranking = f"WHERE {is_finite} GROUP BY value ORDER BY 2 DESC, value LIMIT {_COMMONEST}"
        commonest = _value_counts(select("value, count(*)", ranking))
    return ColumnProfile(
        name=column.name,
        type=column.type,
        missing=missing,
        distinct=distinct,
        infinite=filled - finite,
        min=low,
        max=high,
        mean=None if total is None else total / finite * _SUM_SCALE,
        quartiles=quartiles,
        commonest=commonest,
        histogram=histogram,
    )


def _value_counts(counts: Iterable[tuple[Value, int]]) -> list[ValueCount]:
    return [ValueCount(value=value, rows=rows) for value, rows in counts]


def _bins(edges: Sequence[Value], below: Sequence[int]) -> list[Bin]:
    """`below` counts the rows up to each edge."""
    return [
        Bin(low=start, high=end, rows=after - before)
        for (start, end), (before, after) in zip(pairwise(edges), pairwise(below), strict=True)
    ]


def _edges(low: Any, high: Any) -> list[Any]:
    """The ends of up to `_BINS` + 1 bins from `low` to `high`, which meet at round values."""
    if isinstance(low, date):
        unit = timedelta(microseconds=1) if isinstance(low, datetime) else timedelta(days=1)
        width = math.ceil((high - low) / unit / _BINS) * unit
        return [low + n * width for n in range(math.ceil((high - low) / width))] + [high]
    start, end = Decimal(low), Decimal(high)
    least = (end - start) / _BINS
    step = next(
        step for n in (1, 2, 5, 10) if (step := Decimal(n).scaleb(least.adjusted())) >= least
    )
    inner = (
        type(low)(n * step) for n in range(math.floor(start / step) + 1, math.ceil(end / step))
    )
    return [low, *sorted({edge for edge in inner if low < edge < high}), high]

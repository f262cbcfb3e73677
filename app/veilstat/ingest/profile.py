"""Exact summaries of stored columns, for the owner alone."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any

from sqlglot import exp

from veilstat.core.columns import Column, ColumnType
from veilstat.core.models import ResponseBody
from veilstat.engines.duck import DuckSession
from veilstat.engines.exact import in_batches
from veilstat.engines.expressions import ExpressionCompiler
from veilstat.engines.session import Statement

Value = bool | int | float | datetime | date | str

_BATCH_TABLE = "profiled"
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
    compile_ = ExpressionCompiler(stored).compile
    for batch in in_batches(wanted, rows):
        source = session.rows()
        if len(batch) > 1:
            narrow = exp.select(*map(compile_, batch)).from_(source)
            session.store(_BATCH_TABLE, [Statement(narrow)])
            source = exp.table_(_BATCH_TABLE)
        for column in batch:
            values = exp.select(compile_(column).as_("value")).from_(source)
            yield _profile(session, values.sql("duckdb"), column)


def _profile(session: DuckSession, stored: str, column: Column) -> ColumnProfile:
    is_finite = "isfinite(value)" if column.type is ColumnType.NUMBER else "value IS NOT NULL"

    def select(what: str, rest: str = "", *parameters: object) -> list[Any]:
        sql = f"SELECT {what} FROM ({stored}) {rest}"  # noqa: S608
        return session.connection.execute(sql, parameters).fetchall()

    is_ordered = column.type not in (ColumnType.TEXT, ColumnType.BOOLEAN)
    kept = f"if({is_finite}, value, NULL)" if column.type is ColumnType.NUMBER else "value"
    [(missing, distinct, filled, finite, low, high, total, quartiles)] = select(
        "count(*) - count(value), count(DISTINCT value), count(value), "
        f"count({kept}), min({kept}), max({kept}), "
        + (f"fsum({kept} / {_SUM_SCALE}), " if column.type.is_numeric else "NULL, ")
        + (f"quantile_disc({kept}, [0.25, 0.5, 0.75])" if is_ordered else "NULL")
    )
    commonest, histogram = [], []
    if is_ordered and distinct > _COMMONEST:
        edges = _edges(low, high)
        inner = edges[1:-1]
        [below] = select(
            ", ".join(["0", *["count_if(value < ?)"] * len(inner)]), f"WHERE {is_finite}", *inner
        )
        histogram = [
            Bin(low=start, high=end, rows=after - before)
            for (start, end), (before, after) in zip(
                pairwise(edges), pairwise([*below, finite]), strict=True
            )
        ]
    else:
        ranking = f"WHERE {is_finite} GROUP BY value ORDER BY 2 DESC, value LIMIT {_COMMONEST}"
        commonest = [
            ValueCount(value=value, rows=rows) for value, rows in select("value, count(*)", ranking)
        ]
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

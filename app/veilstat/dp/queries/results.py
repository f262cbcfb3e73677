"""Turns what was measured into the answer that the analyst sees."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from veilstat.core.columns import Column, ColumnType
from veilstat.dp.queries.answers import Answer, BoundsUsed, CapUsed
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.measure import Measured
from veilstat.dp.queries.notes import answer_notes
from veilstat.dp.queries.window_intervals import window_intervals
from veilstat.dp.release import Release
from veilstat.engines.presentation import present
from veilstat.engines.session import Session
from veilstat.privacy.estimate import ALPHA, Estimate
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.expressions import Expression, columns_in
from veilstat.privacy.plan.query import (
    GROUPING_SET,
    Aggregate,
    Function,
    Query,
    aggregate_column,
    key_column,
)
from veilstat.privacy.plan.spans import Span, span


def answer_from(design: MeasurementPlan, measured: Measured, release: Release) -> Answer:
    query = design.query
    rows, intervals = shown_rows(query, measured, release.session)
    return Answer.model_construct(
        id=release.id,
        **result_columns(query),
        rows=rows,
        intervals=intervals,
        charged=release.charged,
        replayed=False,
        version=release.version,
        mechanism=release.meter.mechanism,
        notes=answer_notes(design, measured, release.policy, intervals),
        threshold=_threshold(design, measured, release.meter),
        bounds=[
            BoundsUsed(results=design.result_names(item), low=low, high=high)
            for item in design.statistics
            for low, high in design.clamping(item)
        ],
        caps=[
            CapUsed(results=design.result_names(item), cap=cap)
            for item in design.statistics
            if design.is_user_level and (cap := design.cap(item))
        ],
        split=measured.split,
    )


def result_columns(query: Query) -> dict[str, Any]:
    """The fields of an answer that describe its columns, which hold even if it has no rows."""
    outputs = dict(query.presentation.outputs)
    whole = {aggregate_column(i) for i, item in enumerate(query.aggregates) if _gives_whole(item)}
    return {
        "columns": list(outputs),
        "types": [ColumnType.INTEGER if item in whole else item.type for item in outputs.values()],
        "noisy": list(output_intervals(query, {}, {})),
    }


def _threshold(design: MeasurementPlan, measured: Measured, meter: Meter) -> int | None:
    if design.selects_keys:
        return design.threshold(meter)
    return measured.unlisted[1] if measured.unlisted else None


def output_intervals(
    query: Query, estimates: Mapping[Aggregate, Estimate], keys: Mapping[Column, Span]
) -> dict[str, Span]:
    """For each output that is a noisy number. Its aggregates share the 5% between them."""
    noisy = {aggregate_column(i): a for i, a in enumerate(query.aggregates)}
    intervals = {}
    for name, expression in query.presentation.outputs:
        used = {column: noisy[column] for column in columns_in(expression) if column in noisy}
        if used and expression.type.is_numeric:
            known = {
                column: estimates[aggregate].interval(ALPHA / len(used))
                for column, aggregate in used.items()
                if aggregate in estimates
            }
            intervals[name] = span(expression, {**keys, **known})
    return intervals


def shown_rows(
    query: Query, measured: Measured, session: Session
) -> tuple[list[dict[str, Any]], list[dict[str, list[float | None]]]]:
    if not measured.group_count:
        return [], []
    keys = {key_column(i, key): measured.groups.column(i) for i, key in enumerate(query.keys)}
    if measured.grouping_sets is not None:
        keys[GROUPING_SET] = measured.grouping_sets
    noisy = {
        aggregate_column(index): pa.array(measured.estimates[aggregate].values, from_pandas=True)
        for index, aggregate in enumerate(query.aggregates)
    }
    one_row = {Column("row", ColumnType.INTEGER): pa.array([1])}  # for a SELECT of constants
    shown, values = present(session, keys | noisy or one_row, query.presentation)
    whole = {name for name, output in query.presentation.outputs if _is_whole(query, output)}
    names = [name for name, _ in query.presentation.outputs]
    columns = [_plain(column, name in whole) for name, column in zip(names, values, strict=True)]
    rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    numbers = {c: v.to_numpy().astype(float) for c, v in keys.items() if c.type.is_numeric}
    exact: dict[Column, Span] = {column: (v, v) for column, v in numbers.items()}
    spans = output_intervals(query, measured.estimates, exact)
    spans |= window_intervals(session, query, keys | noisy, measured.estimates, exact)
    intervals: list[dict[str, list[float | None]]] = [{} for _ in rows]
    for name, ends in spans.items():
        lows, highs = (np.broadcast_to(end, measured.group_count)[shown].tolist() for end in ends)
        for row, *pair in zip(intervals, lows, highs, strict=True):
            known = [end if math.isfinite(end) else None for end in pair]
            row[name] = list(map(_tidy, known)) if name in whole else known
    return rows, intervals


def _is_whole(query: Query, output: Expression) -> bool:
    """Whether to write the output's whole numbers without a decimal point."""
    for index, aggregate in enumerate(query.aggregates):
        if output == aggregate_column(index):
            return _gives_whole(aggregate)
    computed = [
        key_column(i, k) for i, k in enumerate(query.keys) if not isinstance(k.expression, Column)
    ]
    return output in computed


def _gives_whole(aggregate: Aggregate) -> bool:
    keeps_type = aggregate.function in (Function.SUM, Function.QUANTILE)
    of_integers = aggregate.value is not None and aggregate.value.type is ColumnType.INTEGER
    return aggregate.is_count or (keeps_type and of_integers)


def plain_values(column: pa.Array) -> list[Any]:
    """Timestamps are stored in UTC, and say so on the way out."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", "UTC"))
    return list(column.to_pylist())


def _plain(column: pa.Array, is_whole: bool) -> list[Any]:
    values = plain_values(column)
    return list(map(_tidy, values)) if is_whole else values


def _tidy(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value

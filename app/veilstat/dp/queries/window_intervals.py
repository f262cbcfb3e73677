"""Intervals for results that a window makes from several groups.

Every window function of a value rises with that value in each group. So the same window on the
groups' lower ends, and on their upper ends, encloses the truth whenever all their intervals do.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from veilstat.core.columns import Column, ColumnType
from veilstat.engines.presentation import present
from veilstat.engines.session import Session
from veilstat.privacy.estimate import ALPHA, Estimate
from veilstat.privacy.plan.expressions import Expression, Window, columns_in, windows_in
from veilstat.privacy.plan.query import Aggregate, Presentation, Query, aggregate_column
from veilstat.privacy.plan.spans import Span, span


def window_intervals(
    session: Session,
    query: Query,
    results: Mapping[Column, pa.Array],
    estimates: Mapping[Aggregate, Estimate],
    keys: Mapping[Column, Span],
) -> dict[str, Span]:
    """For each noisy number with a window in it. Ranks are taken as the answer gives them."""
    noisy = {aggregate_column(index): item for index, item in enumerate(query.aggregates)}
    outputs = {
        name: output
        for name, output in query.presentation.outputs
        if output.type.is_numeric and windows_in([output]) and noisy.keys() & columns_in(output)
    }
    if not outputs:
        return {}
    used = noisy.keys() & {column for output in outputs.values() for column in columns_in(output)}
    groups = len(next(iter(results.values())))
    known = {**keys, **{c: estimates[noisy[c]].interval(ALPHA / len(used) / groups) for c in used}}

    def on_end(window: Window, value: Expression, side: int) -> np.ndarray:
        end = Column("an end of the interval", ColumnType.NUMBER)
        ends = pa.array(np.broadcast_to(span(value, known)[side], groups), pa.float64())
        return worked_out(replace(window, value=end, type=end.type), {**results, end: ends})

    def worked_out(window: Window, columns: Mapping[Column, pa.Array]) -> np.ndarray:
        _, [values] = present(session, columns, Presentation((("", window),)))
        return np.asarray(values.to_numpy(), dtype=float)

    for window in windows_in(outputs.values()):
        if window.value and window.type.is_numeric:
            known[window] = on_end(window, window.value, 0), on_end(window, window.value, 1)
        elif window.value is None:
            known[window] = (ranks := worked_out(window, results)), ranks
    return {name: span(output, known) for name, output in outputs.items()}

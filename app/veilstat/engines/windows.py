"""Works out window functions on noisy results."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from sqlglot import exp

from veilstat.core.columns import Column
from veilstat.engines.connection import storage_name
from veilstat.engines.expressions import ExpressionCompiler, Sql, call, integer
from veilstat.engines.session import Session, Statement
from veilstat.privacy.plan.expressions import Window


def window_values(
    session: Session, results: Mapping[Column, pa.Array], windows: Sequence[Window]
) -> list[pa.ChunkedArray]:
    """A column for each window, with the rows of `results`."""
    if not windows:
        return []
    compiler = ExpressionCompiler(list(results))
    stored = {storage_name(position): values for position, values in enumerate(results.values())}
    places = np.arange(len(next(iter(results.values()))))
    select = exp.select(*(_compiled(compiler, item) for item in windows), copy=False)
    with session.embedded() as embedded:
        given = embedded.provide("windowed", pa.table(stored | {"place": places}))
        statement = Statement(select.from_(given).order_by("place"), compiler.parameters)
        return list(embedded.run(statement).columns)


def _compiled(compiler: ExpressionCompiler, window: Window) -> Sql:
    order = [
        exp.Ordered(this=compiler.compile(key), desc=descends, nulls_first=missing_first)
        for key, descends, missing_first in window.order
    ]
    frame = None
    if window.frame:
        start, start_side = _end(window.frame[0], "PRECEDING")
        end, end_side = _end(window.frame[1], "FOLLOWING")
        frame = exp.WindowSpec(
            kind="ROWS", start=start, start_side=start_side, end=end, end_side=end_side
        )
    if frame or window.function in ("row_number", "first_value", "last_value"):
        order.append(exp.Ordered(this=exp.column("place")))  # ties fall the same way each time
    operands = [compiler.compile(window.value)] if window.value else []
    return exp.Window(
        this=call(window.function.upper(), *operands),
        partition_by=list(map(compiler.compile, window.partition)),
        order=exp.Order(expressions=order) if order else None,
        spec=frame,
    )


def _end(rows: int | None, open_side: str) -> tuple[Sql | str, str]:
    if rows is None:
        return "UNBOUNDED", open_side
    return integer(abs(rows)), "PRECEDING" if rows < 0 else "FOLLOWING"

"""Arithmetic, HAVING and ORDER BY on noisy results, with the same meaning as on rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sqlglot import exp

from veilstat.core.columns import Column
from veilstat.engines.connection import storage_name
from veilstat.engines.expressions import ExpressionCompiler
from veilstat.engines.session import Session, Statement
from veilstat.engines.windows import window_values
from veilstat.privacy.plan.query import Presentation


def present(
    session: Session, results: Mapping[Column, pa.Array], presentation: Presentation
) -> tuple[NDArray[np.int64], list[pa.Array]]:
    """Which rows of `results` are shown, in order, and each output's values for them.

    NaN stands for a value that the noise hides. It is treated, and comes back, as SQL's null.
    """
    results = {column: _with_nulls(values) for column, values in results.items()}
    windows = presentation.windows()
    results |= zip(windows, map(_with_nulls, window_values(session, results, windows)), strict=True)
    outputs = [expression for _, expression in presentation.outputs]
    rows = np.arange(len(next(iter(results.values()))))
    plain = [results[output] for output in outputs if isinstance(output, Column)]
    if len(plain) == len(outputs) and presentation == Presentation(presentation.outputs):
        return rows, plain

    stored = {storage_name(position): values for position, values in enumerate(results.values())}
    compiler = ExpressionCompiler(list(results))
    order = [
        exp.Ordered(
            this=compiler.compile(item.expression),
            desc=item.descending,
            nulls_first=item.missing_first,
        )
        for item in presentation.order
    ]
    position = exp.column("position", quoted=True)
    select = exp.select(position, *map(compiler.compile, outputs))
    if presentation.having is not None:
        select = select.where(compiler.compile(presentation.having))
    with session.embedded() as embedded:
        given = embedded.provide("results", pa.table(stored | {"position": rows}))
        select = select.from_(given).order_by(*order, position)
        table = embedded.run(Statement(select, compiler.parameters))
    shown, *values = table.slice(presentation.offset, presentation.limit).columns
    return shown.to_numpy(), values


def _with_nulls(values: pa.Array) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values
    return pc.if_else(pc.is_nan(values), None, values)

"""Raw rows and exact counts, for a dataset's owner alone."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from sqlglot import exp

from veilstat.core.columns import Column
from veilstat.engines.expressions import ExpressionCompiler, case, integer
from veilstat.engines.session import Session, Statement
from veilstat.privacy.plan.expressions import Expression

_CELLS_A_BATCH, _COLUMNS_A_BATCH = 2**21, 50


def read_columns(
    session: Session,
    stored: Sequence[Column],
    wanted: Sequence[Column],
    limit: int | None = None,
    offset: int = 0,
) -> pa.Table:
    """The wanted columns under their own names, in the table's order."""
    compiler = ExpressionCompiler(stored)
    select = exp.select(*map(compiler.compile, wanted)).from_(session.rows())
    if limit is not None:
        select = select.limit(limit)
    if offset:
        select = select.offset(offset)
    return session.run(Statement(select)).rename_columns([column.name for column in wanted])


def count_rows(
    session: Session, stored: Sequence[Column], conditions: Sequence[Expression]
) -> tuple[int, ...]:
    """How many rows meet each condition, and then how many there are in all."""
    compiler = ExpressionCompiler(stored)
    counted = [case([(compiler.compile(condition), integer(1))]) for condition in conditions]
    select = exp.select(*(exp.Count(this=item) for item in (*counted, exp.Star())), copy=False)
    return session.one_row(Statement(select.from_(session.rows(), copy=False), compiler.parameters))


def in_batches(columns: Sequence[Column], rows: int) -> Iterator[Sequence[Column]]:
    """As many at once as take little memory: a statement costs time for every stored column."""
    size = min(max(_CELLS_A_BATCH // max(rows, 1), 1), _COLUMNS_A_BATCH)
    return (columns[start : start + size] for start in range(0, len(columns), size))

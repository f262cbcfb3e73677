"""Raw rows and exact counts, for a dataset's owner alone."""

from collections.abc import Sequence

import pyarrow as pa
from sqlglot import exp

from app.engines.duck import Session
from app.engines.expressions import ExpressionCompiler, case, integer
from app.engines.statements import stored_rows
from app.plan.expressions import Expression
from app.policy.columns import Column


def read_columns(session: Session, stored: Sequence[Column], wanted: Sequence[Column]) -> pa.Table:
    """The wanted columns under their own names, in the table's order."""
    compiler = ExpressionCompiler(stored)
    select = exp.select(*map(compiler.compile, wanted)).from_(stored_rows(session.databases))
    table = session.connection.sql(select.sql("duckdb")).to_arrow_table()
    return table.rename_columns([column.name for column in wanted])


def count_rows(session: Session, stored: Sequence[Column], condition: Expression) -> int:
    compiler = ExpressionCompiler(stored)
    matches = exp.Count(this=case([(compiler.compile(condition), integer(1))]))
    sql = exp.select(matches).from_(stored_rows(session.databases)).sql("duckdb")
    [(count,)] = session.connection.execute(sql, compiler.parameters).fetchall()
    return int(count)

"""Exact integers from the policy's view of a version. They must not leave without noise."""

from collections.abc import Iterable, Sequence

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlglot import exp

from app.engines.duck import Session
from app.engines.groups import locate, one_spelling
from app.engines.statements import (
    DISTINCT_TABLE,
    UNITS_TABLE,
    WINDOWS_TABLE,
    Statement,
    StatementBuilder,
    stored_rows,
)
from app.plan.expressions import Expression
from app.plan.terms import Cell, Key, Rows, Sum, Term
from app.policy.policy import Policy

Integers = NDArray[np.int64]

_BATCH_ROWS = 2**17
_BYTES_TO_GROUP_A_ROW = 80


class Scan:
    def __init__(self, session: Session, policy: Policy, rows: Rows) -> None:
        self._session = session
        self.policy = policy
        self._rows = rows

    def builder(self) -> StatementBuilder:
        """For a statement that `run` will take."""
        return StatementBuilder(self._session.databases, self.policy, self._rows)

    def run(self, statement: Statement) -> pa.Table:
        return self._execute(statement).to_arrow_table(_BATCH_ROWS)

    def sums(self, keys: Sequence[Key], groups: pa.Table, sums: Sequence[Sum]) -> Integers:
        """A row for each row of `groups`, whose columns are the keys, and a column for each sum."""
        statement = self.builder().sums(keys, sums)
        if not keys:  # one row, which needs neither Arrow nor the second bind of a relation
            self._store_tables_for(statement)
            row = self._session.connection.execute(statement.sql, statement.parameters).fetchall()
            return np.array(row, dtype=np.int64)
        totals = np.zeros((groups.num_rows, len(sums)), dtype=np.int64)
        for batch in self._execute(statement).to_arrow_reader(_BATCH_ROWS):
            places = locate(groups, batch.columns[: len(keys)])
            found = np.column_stack([column.to_numpy() for column in batch.columns[len(keys) :]])
            totals[places[places >= 0]] = found[places >= 0]
        return totals

    def cell_sums(
        self,
        keys: Sequence[Expression],
        groups: pa.Table,
        cell: Cell,
        mass: Sum,
        *,
        starts: Integers,
        widths: Integers,
    ) -> Integers:
        """A histogram for each group. `starts` and `widths` have a column for each window."""
        windows = {f"key_{i}": column for i, column in enumerate(groups.columns)}
        windows["group"] = np.arange(len(starts))
        for window in range(cell.windows):
            windows[f"start_{window}"] = starts[:, window]
            windows[f"width_{window}"] = widths[:, window]
        # A stored table has statistics, with which DuckDB joins by direct lookup.
        self._session.connection.register("given", pa.table(windows))
        self._store(WINDOWS_TABLE, [Statement("FROM given", {})])
        nullable = [column.null_count > 0 for column in groups.columns]
        statement = self.builder().cell_sums(dict(zip(keys, nullable, strict=True)), cell, mass)
        cells, masses = self.run(statement).drop_null().columns
        histogram = np.zeros(len(starts) * cell.cells, dtype=np.int64)
        histogram[cells.to_numpy()] = masses.to_numpy()
        return histogram.reshape(len(starts), cell.cells)

    def votes(self, keys: Sequence[Expression], fewest: int) -> tuple[pa.Table, Integers]:
        """The keys with at least `fewest` units, and those numbers. A unit counts once in all."""
        *columns, counts = self.run(self.builder().votes(keys, fewest)).columns
        names = [f"key_{i}" for i in range(len(keys))]
        return pa.table(list(map(one_spelling, columns)), names=names), counts.to_numpy()

    def unit_sizes(self) -> tuple[Integers, Integers]:
        """Numbers of matching rows that units have, and how many units have each."""
        self._count_units()
        sizes = self._session.connection.table(UNITS_TABLE).aggregate("size, count(*)", "size")
        size, units = sizes.to_arrow_table().columns
        return size.to_numpy(), units.to_numpy()

    def each_row(self, keys: Sequence[Key], terms: Sequence[Term]) -> list[pa.ChunkedArray]:
        """Columns for the keys and then the terms, for measurements that SQL would make slowly."""
        columns = self.run(self.builder().each_row(keys, terms)).columns
        return list(map(one_spelling, columns))

    def _execute(self, statement: Statement) -> duckdb.DuckDBPyRelation:
        self._store_tables_for(statement)
        return self._session.connection.sql(statement.sql, params=statement.parameters)

    def _store_tables_for(self, statement: Statement) -> None:
        if statement.needs_units or self._rows.distinct is not None:
            self._count_units()

    def _count_units(self) -> None:
        """Once for all of a scan's statements, unless another scan of the session comes between."""
        if self._session.counted_units_for is self:
            return
        # DuckDB's hash tables can outgrow its memory before they spill, so group in parts.
        count = exp.select(exp.Count(this=exp.Star())).from_(stored_rows(self._session.databases))
        [(rows,)] = self._session.connection.execute(count.sql("duckdb")).fetchall()
        parts = 1 + rows * _BYTES_TO_GROUP_A_ROW // self._session.memory_bytes
        if self._rows.distinct is not None:
            self._store(
                DISTINCT_TABLE, (self.builder().distinct_rows(i, parts) for i in range(parts))
            )
        self._store(UNITS_TABLE, (self.builder().units(i, parts) for i in range(parts)))
        self._session.counted_units_for = self

    def _store(self, table: str, statements: Iterable[Statement]) -> None:
        verb = f"CREATE OR REPLACE TEMPORARY TABLE {table} AS"
        for statement in statements:
            self._session.connection.execute(f"{verb} {statement.sql}", statement.parameters)
            verb = f"INSERT INTO {table}"

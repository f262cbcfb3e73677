"""Exact integers from the policy's view of a version. They must not leave without noise."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats, Integers
from veilstat.engines.expressions import Sql
from veilstat.engines.groups import locate, one_spelling
from veilstat.engines.session import Session, Statement
from veilstat.engines.statements import DISTINCT_TABLE, GROUPS_TABLE, UNITS_TABLE, StatementBuilder
from veilstat.privacy.contributions import Bounded, unit_counts
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.terms import Cell, Rows, Sum, Term
from veilstat.privacy.policy import Policy


class Scan:
    def __init__(self, session: Session, policy: Policy, rows: Rows) -> None:
        session.check_size()  # a sum that overflowed would fail at a point that analysts can steer
        self.session = session
        self.policy = policy
        self._rows = rows

    def builder(self) -> StatementBuilder:
        """For a statement that `run` will take."""
        return StatementBuilder(self.session, self.policy, self._rows)

    def run(self, statement: Statement) -> pa.Table:
        return self.session.run(self._prepared(statement))

    def sums(self, keys: Sequence[Expression], groups: pa.Table, sums: Sequence[Sum]) -> Integers:
        """A row for each row of `groups`, whose columns are the keys, and a column for each sum."""
        if not keys:
            statement = self._prepared(self.builder().sums(keys, sums))
            return np.array([self.session.one_row(statement)], dtype=np.int64)
        if self.session.streams:
            statement = self.builder().sums(keys, sums)
        else:
            statement = self.builder().sums_within(*self.given(keys, groups), sums)
        totals = np.zeros((groups.num_rows, len(sums)), dtype=np.int64)
        for batch in self.session.batches(self._prepared(statement)):
            places = locate(groups, batch.columns[: len(keys)])
            found = np.column_stack([column.to_numpy() for column in batch.columns[len(keys) :]])
            totals[places[places >= 0]] = found[places >= 0]
        return totals

    def sums_by_cell(
        self,
        keys: Sequence[Expression],
        sums: Sequence[Sum],
        cells_of: Callable[[Sequence[pa.Array]], Integers],
        shape: tuple[int, ...],
    ) -> Integers:
        """A table for each sum. `cells_of` places every combination of keys in one flat cell."""
        if not keys:
            return np.asarray(self.sums(keys, pa.table({}), sums)[0])
        totals = np.zeros((len(sums), math.prod(shape)), dtype=np.int64)
        for batch in self.session.batches(self._prepared(self.builder().sums(keys, sums))):
            cells = cells_of(batch.columns[: len(keys)])
            for table, found in zip(totals, batch.columns[len(keys) :], strict=True):
                np.add.at(table, cells, found.to_numpy())
        return totals.reshape(len(sums), *shape)

    def cell_sums(
        self,
        keys: Sequence[Expression],
        groups: pa.Table,
        cell: Cell,
        weight: Sum,
        *,
        starts: Integers,
        widths: Integers,
    ) -> Integers:
        """A histogram for each group. `starts` and `widths` have a column for each window."""
        windows = {"group": np.arange(len(starts))}
        for window in range(cell.windows):
            windows[f"start_{window}"] = starts[:, window]
            windows[f"width_{window}"] = widths[:, window]
        statement = self.builder().cell_sums(*self.given(keys, groups, **windows), cell, weight)
        cells, weights = self.run(statement).drop_null().columns
        histogram = np.zeros(len(starts) * cell.cells, dtype=np.int64)
        histogram[cells.to_numpy()] = weights.to_numpy()
        return histogram.reshape(len(starts), cell.cells)

    def candidate_keys(self, keys: Sequence[Expression], fewest: int) -> tuple[pa.Table, Bounded]:
        """The keys with at least `fewest` units, and those numbers. A unit counts once in all."""
        *columns, counts = self.run(self.builder().candidate_keys(keys, fewest)).columns
        names = [f"key_{i}" for i in range(len(keys))]
        candidates = pa.table(list(map(one_spelling, columns)), names=names)
        return candidates, unit_counts(counts.to_numpy())

    def unit_sizes(self) -> tuple[Integers, Integers]:
        """Numbers of matching rows that units have, and how many units have each."""
        size, units = self.run(self.builder().unit_sizes()).columns
        return size.to_numpy(), units.to_numpy()

    def each_row(self, keys: Sequence[Expression], terms: Sequence[Term]) -> list[pa.ChunkedArray]:
        """Columns for the keys and then the terms, for measurements that SQL would make slowly."""
        columns = self.run(self.builder().each_row(keys, terms)).columns
        return list(map(one_spelling, columns))

    def unit_tables(self, parts: int) -> dict[str, Iterable[Statement]]:
        """For the session to store."""
        tables: dict[str, Iterable[Statement]] = {}
        if self._rows.distinct is not None:
            tables[DISTINCT_TABLE] = (self.builder().distinct_rows(i, parts) for i in range(parts))
        tables[UNITS_TABLE] = (self.builder().units(i, parts) for i in range(parts))
        return tables

    def given(
        self, keys: Sequence[Expression], groups: pa.Table, **more: Integers | Floats
    ) -> tuple[dict[Expression, bool], Sql]:
        """Whether each key may be missing in a group, and the groups as a table to join."""
        columns = {f"key_{i}": column for i, column in enumerate(groups.columns)}
        nullable = {key: c.null_count > 0 for key, c in zip(keys, groups.columns, strict=True)}
        return nullable, self.session.provide(GROUPS_TABLE, pa.table(columns | more))

    def _prepared(self, statement: Statement) -> Statement:
        if statement.needs_units:
            self.session.store_units(self)
        return statement

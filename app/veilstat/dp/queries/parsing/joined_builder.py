"""Assembles a query on joined rows whose aggregates get noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import JsonValue

from veilstat.core.columns import Column
from veilstat.core.errors import InvalidRequest
from veilstat.core.values import Value
from veilstat.dp.queries.parsing.builder import (
    MOST_INFERRED_GROUPS,
    QueryBuilder,
)
from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression, columns_in, describe
from veilstat.privacy.plan.joins.chosen_text import check_text_work
from veilstat.privacy.plan.joins.joiner import TRUE, Joiner
from veilstat.privacy.plan.joins.masks import with_mask
from veilstat.privacy.plan.joins.steps import (
    Blanked,
    Flagged,
    Grouped,
    KeyJoin,
    Node,
    Stored,
    canonical_rows,
)
from veilstat.privacy.plan.joins.uniqueness import is_unique
from veilstat.privacy.plan.joins.units import TrackedRows
from veilstat.privacy.plan.query import Function, Query
from veilstat.privacy.policy import Policy, Rules


@dataclass(frozen=True)
class JoinedRows:
    """The one table that a query's FROM and subqueries make, and a policy for it."""

    warehouse: Warehouse
    node: Node
    policy: Policy
    tables: tuple[str, ...]
    """Each use of a table so far, in the whole query."""
    mask: Column | None = None
    """If there is one, it stands for the query's filter, whose own columns may be gone."""

    def canonical(self) -> JsonValue:
        return canonical_rows(self.node)

    def to_store(self, query: Query) -> "JoinedRows":
        """With the filter worked out, for all scans at once. Subtotals apply it themselves."""
        if query.filter is None or query.grouping_sets:
            return self
        node, mask = with_mask(self.node, query.filter)
        rest = replace(query, filter=None).row_expressions()
        used = {self.policy.unit, *(column for item in rest for column in columns_in(item))}
        columns = (*(column for column in self.policy.columns if column in used), mask)
        return replace(self, node=node, policy=replace(self.policy, columns=columns), mask=mask)


@dataclass
class GrowingRows:
    """The rows of one SELECT. They gain columns as its subqueries are read."""

    joiner: Joiner
    relation: TrackedRows


class JoinedQueryBuilder(QueryBuilder):
    def __init__(self, rows: GrowingRows) -> None:
        self._rows, self._joiner = rows, rows.joiner
        super().__init__(self._policy_for(()), rows.relation.filter)

    def joined_rows(self, query: Query) -> JoinedRows:
        check_text_work(self._rows.relation.node, query.row_expressions())
        used = {column for item in query.row_expressions() for column in columns_in(item)}
        policy = self._policy_for(tuple(sorted(used, key=lambda column: column.name)))
        tables = tuple(table.table for table in self._joiner.tables)
        return JoinedRows(self._joiner.warehouse, self._rows.relation.node, policy, tables)

    def aggregate(
        self,
        function: Function,
        value: Expression | None,
        where: Expression | None = None,
        quantile: float | None = None,
    ) -> Expression:
        if function is not Function.COUNT_DISTINCT or value is None:
            return super().aggregate(function, value, where, quantile)
        rows, warehouse = self._rows.relation, self._joiner.warehouse
        keys = {key for key, own in rows.unit_keys if own == (value,)}
        if not keys:
            raise InvalidRequest(
                f"Different people may share a value of {describe(value)}, so it cannot be counted "
                "with DISTINCT. Count the privacy unit or the key of a link, or GROUP BY it."
            )
        if value in rows.optional:
            where = operations.all_of(where, operations.is_not_null(value))
        if warehouse.unit_key in keys:
            return super().aggregate(function, warehouse.unit, where)
        partition = [value, *(key.expression for key in self._keys)]
        counts = operations.all_of(self._filter, where) or TRUE
        self._rows.relation, first = self._joiner.flag_one(rows, partition, counts)
        return super().aggregate(Function.COUNT, None, operations.all_of(where, first))

    def _inferred_values(self, key: Expression) -> tuple[Value | None, ...] | None:
        return super()._inferred_values(key) or self._in_public_tables(key)

    def _in_public_tables(self, key: Expression) -> tuple[Value | None, ...] | None:
        """Of the public rows that pass the conditions on public rows alone."""
        rows, public = self._rows.relation, self._joiner.warehouse.public_rows
        used = set(columns_in(key))
        part = next((part for part in _public_parts(rows.node) if used <= part.columns), None)
        if public is None or part is None:
            return None
        if used.isdisjoint(self._joiner.optional):
            tests = (test for test in rows.conditions if set(columns_in(test)) <= part.columns)
            return public.values(part, key, operations.all_of(*tests), MOST_INFERRED_GROUPS) or None
        if isinstance(key, Column) and (
            values := public.values(part, key, None, MOST_INFERRED_GROUPS)
        ):
            return _with_null(values)
        return None

    def _policy_for(self, columns: tuple[Column, ...]) -> Policy:
        """Each column has what its table declares of it."""
        joiner, unit = self._joiner, self._joiner.warehouse.unit
        visible: list[Column] = []
        declared: dict[str, dict[Column, Any]] = {
            rule: {} for rule in ("bounds", "values", "proposed_bounds", "proposed_values")
        }
        for table in joiner.tables:
            own = joiner.warehouse.policies[table.table]
            for column, name in table.names:
                visible.append(column)
                for rule, found in declared.items():
                    if given := getattr(own, rule).get(Column(name, column.type)):
                        gains_null = column in joiner.optional and rule.endswith("values")
                        found[column] = _with_null(given) if gains_null else given
        stored = tuple(dict.fromkeys([*columns, *filter(None, [unit])]))
        return Policy(self._rules(), stored, tuple(visible), unit, None, **declared)

    def _rules(self) -> Rules:
        """A table's cap holds where the rows are that table's."""
        node, warehouse = self._rows.relation.node, self._joiner.warehouse
        unit = warehouse.unit and warehouse.unit.name
        if is_unique(warehouse, node, ()):
            return Rules(privacy_unit=unit, max_rows_per_unit=1)
        while isinstance(node, Blanked | Flagged) or (isinstance(node, KeyJoin) and node.is_to_one):
            node = node.source
        if not isinstance(node, Stored):
            return Rules(privacy_unit=unit)
        own = warehouse.policies[node.table].rules
        return Rules(
            privacy_unit=unit,
            max_rows_per_unit=own.max_rows_per_unit,
            proposed_max_rows_per_unit=own.proposed_max_rows_per_unit,
        )


def _public_parts(node: Node) -> Iterator[Node]:
    """The largest steps below `node` that read public tables alone."""
    if not node.is_private:
        yield node
    elif isinstance(node, KeyJoin | Blanked | Flagged | Grouped):
        yield from _public_parts(node.source)
        if isinstance(node, KeyJoin):
            yield from _public_parts(node.other)


def _with_null(values: tuple[Value | None, ...]) -> tuple[Value | None, ...]:
    return values if None in values else (*values, None)

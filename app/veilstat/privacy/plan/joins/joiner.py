"""Turns joins, subqueries and inner groups into steps, or refuses them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, permutations

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.privacy.links import UNIT_NAME, Warehouse
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import (
    COMPARISONS,
    Call,
    Expression,
    Operation,
    children,
    with_children,
)
from veilstat.privacy.plan.joins.equalities import (
    equated_pairs,
    implied_equalities,
    with_chains,
    without_pairs,
)
from veilstat.privacy.plan.joins.masks import MASK_NAME
from veilstat.privacy.plan.joins.steps import (
    Blanked,
    Flagged,
    Grouped,
    GroupValue,
    KeyJoin,
    Pairs,
    Reduction,
    Stacked,
    Stored,
    only_where,
    row_columns,
)
from veilstat.privacy.plan.joins.uniqueness import is_unique, never_null
from veilstat.privacy.plan.joins.units import TrackedRows, mixes_people, whose_row
from veilstat.privacy.plan.work import MAX_QUERY_STEPS, check_work, within_limit

MAX_TABLES = 24

TRUE = operations.constant(True)
_ZERO = operations.constant(0)


@dataclass(frozen=True)
class LeftJoin:
    right: TrackedRows
    conditions: tuple[Expression, ...]
    matched: Column
    """It will say whether a row of `right` was found."""


class Joiner:
    """Makes the relations of one query."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self.tables: list[Stored] = []
        self.optional: set[Column] = set()
        self._names = {UNIT_NAME, MASK_NAME}
        self._row_work: list[Expression] = []

    def column(self, name: str, kind: ColumnType, table: str = "") -> Column:
        """A new one. Its name is `name` unless that is taken."""
        numbered = (f"{name} ({number})" for number in count(2))
        free = next((n for n in (name, f"{table}.{name}") if n not in self._names), None)
        free = free or next(n for n in numbered if n not in self._names)
        self._names.add(free)
        return Column(free, kind)

    def table(self, name: str, alias: str) -> tuple[TrackedRows, dict[str, Column]]:
        if len(self.tables) == MAX_TABLES:
            raise InvalidRequest(f"A query may read tables {MAX_TABLES} times in all.")
        policy = self.warehouse.policies[name]
        own = {c.name: self.column(c.name, c.type, alias) for c in policy.visible}
        node = Stored(name, tuple((c, n) for n, c in own.items()), not policy.rules.public)
        self.tables.append(node)
        unit_keys = frozenset(
            (key, tuple(own[n] for n in names))
            for key, names in self.warehouse.unit_keys(name)
            if own.keys() >= set(names)
        )
        return TrackedRows(node, (name,), unit_keys=unit_keys), own

    def join_all(
        self,
        sides: Sequence[TrackedRows],
        conditions: Sequence[Expression],
        outer: Sequence[LeftJoin],
    ) -> TrackedRows:
        """Inner joins commute, and a left join may wait for any of them that does not use it."""
        sides, conditions, outer = list(sides), list(conditions), list(outer)
        equalities = set().union(*map(implied_equalities, conditions))
        chained = with_chains(equalities)
        while len(sides) > 1 or outer:
            look_up = self._next_look_up(sides, equalities) or self._next_look_up(sides, chained)
            if look_up:
                left, right, pairs = look_up
                joined, found = self._joined(left, right, pairs)
                sides = [side for side in sides if side is not left and side is not right]
                sides.append(joined.where(*right.conditions, found))
                conditions = without_pairs(conditions, pairs)
            elif outer and (place := _side_for(outer[0], sides)) is not None:
                sides[place] = self._left_join(sides[place], outer.pop(0))
            elif len(sides) > 1:
                raise self._why_not_joined(sides, chained)
            else:
                raise _too_far()
        return sides[0].where(*conditions)

    def group(
        self,
        rows: TrackedRows,
        keys: Sequence[tuple[Column, Expression]],
        values: Sequence[GroupValue],
    ) -> TrackedRows:
        """A key that is a column must keep that column."""
        columns = {column for column, _ in keys}
        if rows.node.is_private and not any(columns >= set(c) for _, c in rows.present_unit_keys):
            raise InvalidRequest(
                f"A subquery groups {rows} so that one group would mix people. {whose_row(rows)} "
                "Add that to its GROUP BY or DISTINCT, or aggregate in the outermost SELECT."
            )
        size = self.row_count()
        grouped = self._grouped(rows, keys, [*values, size])
        return grouped.where(_is_positive(size.column)) if keys else grouped

    def correlate(
        self, outer: TrackedRows, inner: TrackedRows, values: Sequence[GroupValue]
    ) -> TrackedRows:
        """`outer`, with aggregates of the inner rows that each of its rows is equated with."""
        own = [test for test in inner.conditions if inner.has(test)]
        across = [test for test in inner.conditions if not inner.has(test)]
        pairs = equated_pairs(outer, inner, set().union(*map(implied_equalities, across)))
        if refusal := mixes_people(outer, inner, pairs, "The subquery on"):
            raise refusal
        if without_pairs(across, pairs):
            raise InvalidRequest(
                f"The subquery on {inner} would compare each of its rows with each outer row. "
                "Relate them by equal columns and, in EXISTS, by one other comparison of a column."
            )
        keys = [(column, column) for column in dict.fromkeys(column for _, column in pairs)]
        grouped = self._grouped(replace(inner, conditions=tuple(own)), keys, values)
        self.optional.update(item.column for item in values)
        return replace(outer, node=self._joined(outer, grouped, pairs)[0].node)

    def exists(self, outer: TrackedRows, inner: TrackedRows) -> tuple[TrackedRows, Expression]:
        """Some value passes a comparison exactly if the least or the greatest does."""
        size = self.row_count()
        values, tests = [size], [_is_positive(size.column)]
        kept: list[Expression] = []
        for test in inner.conditions:
            if not inner.has(test) and outer.has(test):
                tests.append(test)
            elif len(values) == 1 and (compared := _compared_column(test, outer, inner)):
                ends = [
                    GroupValue(self.column(end, compared.type), end, compared)
                    for end in (Reduction.MIN, Reduction.MAX)
                ]
                values += ends
                either = (_with_operand(test, compared, end.column) for end in ends)
                tests.append(operations.logical(Operation.OR, *either))
            else:
                kept.append(test)
        joined = self.correlate(outer, replace(inner, conditions=tuple(kept)), values)
        holds = operations.logical(Operation.AND, *tests)
        return joined, operations.coalesce([holds, operations.constant(False)])

    def stack(
        self, branches: Sequence[tuple[TrackedRows, Sequence[Expression]]], names: Sequence[str]
    ) -> tuple[TrackedRows, list[Column]]:
        if self.warehouse.unit is None or not all(rows.node.is_private for rows, _ in branches):
            raise InvalidRequest(
                "Each branch of UNION ALL must read a private table with a named privacy unit, so "
                "that every row is known to be one person's."
            )
        if any(len(outputs) != len(names) for _, outputs in branches):
            raise InvalidRequest("The branches of UNION ALL select different numbers of values.")
        by_place = [operations.alike(x) for x in zip(*(o for _, o in branches), strict=True)]
        columns = [self.column(n, kind) for n, (_, kind) in zip(names, by_place, strict=True)]
        counts = self.column("in its branch", ColumnType.BOOLEAN)
        parts, unit_keys = [], []
        for index, (rows, outputs) in enumerate(branches):
            given = (*(options[index] for options, _ in by_place), rows.filter or TRUE)
            parts.append((rows.node, tuple(self._on(rows, item) for item in given)))
            new = {o: c for o, c in zip(outputs, columns, strict=True) if o.type is c.type}
            unit_keys.append(
                frozenset(
                    (key, tuple(new[column] for column in old))
                    for key, old in rows.present_unit_keys
                    if new.keys() >= set(old)
                )
            )
        tables = tuple(name for rows, _ in branches for name in rows.tables)
        node = Stacked((*columns, counts), tuple(parts))
        return TrackedRows(node, tables, (counts,), frozenset.intersection(*unit_keys)), columns

    def flag_one(
        self, rows: TrackedRows, partition: Sequence[Expression], preferred: Expression
    ) -> tuple[TrackedRows, Column]:
        flag = self.column("is the first", ColumnType.BOOLEAN)
        parts = tuple(self._on(rows, item) for item in partition)
        return replace(rows, node=Flagged(rows.node, parts, self._on(rows, preferred), flag)), flag

    def row_count(self) -> GroupValue:
        return GroupValue(self.column("rows", ColumnType.INTEGER), Reduction.COUNT, TRUE)

    def _next_look_up(
        self, sides: Sequence[TrackedRows], equalities: set[frozenset[Column]]
    ) -> tuple[TrackedRows, TrackedRows, Pairs] | None:
        """Public tables are joined to each other first, and then sides with no look-up left."""
        possible = [
            (left, right, pairs)
            for left, right in permutations(sides, 2)
            if not mixes_people(left, right, pairs := equated_pairs(left, right, equalities), "")
            and is_unique(self.warehouse, right.node, (column for _, column in pairs))
        ]
        unfinished = {left.node for left, _, _ in possible}
        return min(
            possible, key=lambda x: (x[0].node.is_private, x[1].node in unfinished), default=None
        )

    def _why_not_joined(
        self, sides: Sequence[TrackedRows], equalities: set[frozenset[Column]]
    ) -> InvalidRequest:
        options = ((a, b, equated_pairs(a, b, equalities)) for a, b in permutations(sides, 2))
        left, right, pairs = max(options, key=lambda x: (bool(x[2]), x[0].node.is_private))
        return mixes_people(left, right, pairs, "The join to") or _multiplies(left, right)

    def _joined(
        self, left: TrackedRows, right: TrackedRows, pairs: Pairs
    ) -> tuple[TrackedRows, Column]:
        """It has the conditions of `left` alone."""
        if refusal := mixes_people(left, right, pairs, "The join to"):
            raise refusal
        is_to_one = is_unique(self.warehouse, right.node, (column for _, column in pairs))
        is_from_one = is_unique(self.warehouse, left.node, (column for column, _ in pairs))
        if not (is_to_one or (is_from_one and right.node.is_private)):
            raise _multiplies(left, right)
        found = self.column("is joined", ColumnType.BOOLEAN)
        joined = TrackedRows(
            KeyJoin(left.node, right.node, pairs, found, is_to_one, is_from_one),
            left.tables + right.tables,
            left.conditions,
            left.unit_keys | right.unit_keys,
            left.optional | right.optional,
        )
        return joined, found

    def _left_join(self, left: TrackedRows, join: LeftJoin) -> TrackedRows:
        right = join.right
        pairs = equated_pairs(left, right, set().union(*map(implied_equalities, join.conditions)))
        joined, found = self._joined(left, right, pairs)
        further = (*right.conditions, *without_pairs(join.conditions, pairs))
        matches = self._on(joined, operations.logical(Operation.AND, found, *further))
        self.optional |= right.node.columns
        blanked = right.node.columns if further else frozenset()
        rows = replace(
            joined,
            node=Blanked(joined.node, blanked, matches, join.matched),
            optional=joined.optional | right.node.columns,
        )
        if not further or is_unique(self.warehouse, right.node, (column for _, column in pairs)):
            return rows
        # A row whose partners all fail the further conditions counts once, with nulls.
        rows, first = self.flag_one(rows, [column for column, _ in pairs], join.matched)
        alone = operations.is_null(found)
        return rows.where(operations.logical(Operation.OR, join.matched, first, alone))

    def _grouped(
        self,
        rows: TrackedRows,
        keys: Sequence[tuple[Column, Expression]],
        values: Sequence[GroupValue],
    ) -> TrackedRows:
        masked = tuple(
            replace(item, value=self._on(rows, only_where(rows.filter, item.value)))
            for item in values
        )
        checked = tuple((column, self._on(rows, key)) for column, key in keys)
        columns = frozenset(column for column, _ in keys)
        # A look-up that found nothing leaves a null in the unit's column, and so a second group.
        units = {own[0] for key, own in rows.unit_keys if key == self.warehouse.unit_key}
        node = Grouped(rows.node, checked, masked, columns - (units & never_null(rows.node)))
        unit_keys = frozenset(item for item in rows.unit_keys if columns >= set(item[1]))
        return TrackedRows(node, rows.tables, (), unit_keys, rows.optional & columns)

    def _on(self, rows: TrackedRows, expression: Expression) -> Expression:
        """Checks an expression that a step will work out for each of the rows."""
        self._row_work.append(within_limit(expression))
        check_work(self._row_work, MAX_QUERY_STEPS)
        if not rows.has(expression):
            raise _too_far()
        return expression


def _is_positive(number: Column) -> Expression:
    return operations.compare(Operation.GREATER, number, _ZERO)


def _side_for(join: LeftJoin, sides: Sequence[TrackedRows]) -> int | None:
    needed = set().union(*map(row_columns, join.conditions)) - join.right.node.columns
    return next((i for i, side in enumerate(sides) if needed <= side.node.columns), None)


def _compared_column(test: Expression, outer: TrackedRows, inner: TrackedRows) -> Column | None:
    """The inner column of a comparison, other than =, with a value of the outer row."""
    if isinstance(test, Call) and test.operation in COMPARISONS - {Operation.EQUAL}:
        for own, other in permutations(test.operands):
            if isinstance(own, Column) and own in inner.node.columns:
                return own if outer.has(other) and not inner.has(other) else None
    return None


def _with_operand(test: Expression, old: Column, new: Column) -> Expression:
    return with_children(test, (new if item == old else item for item in children(test)))


def _multiplies(left: TrackedRows, right: TrackedRows) -> InvalidRequest:
    return InvalidRequest(
        f"The join of {left} to {right} could multiply one person's rows, since {right} is not "
        "known to be unique on the columns that it equates. Equate all columns of a key, use "
        "EXISTS, or GROUP BY those columns in a subquery first."
    )


def _too_far() -> InvalidRequest:
    return InvalidRequest(
        "A subquery may use the columns of the query just around it, and only in its WHERE, before "
        "any GROUP BY."
    )

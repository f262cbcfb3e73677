"""From a SELECT with joins, subqueries or CTEs to a query on one table of joined rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.builder import check_labels
from veilstat.dp.queries.parsing.groups_builder import GroupsBuilder
from veilstat.dp.queries.parsing.joined_builder import (
    GrowingRows,
    JoinedQueryBuilder,
    JoinedRows,
)
from veilstat.dp.queries.parsing.sql import Translation, called, check_lists, is_aggregated, on_rows
from veilstat.dp.queries.parsing.sql_scopes import Cte, Outputs, Scope, with_ctes
from veilstat.dp.queries.parsing.sql_tables import table_name
from veilstat.dp.queries.parsing.syntax import SUPPORTED, only, unsupported, written
from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Constant, Expression, Operation, conjuncts
from veilstat.privacy.plan.joins.joiner import Joiner, LeftJoin
from veilstat.privacy.plan.joins.steps import NoisyConstant, only_where
from veilstat.privacy.plan.joins.units import TrackedRows
from veilstat.privacy.plan.query import Presentation, Query
from veilstat.privacy.plan.work import within_limit

MAX_CONSTANTS = 4
_MOST_SELECTS = 64  # counting each use of a CTE

_SOURCES = ("with_", "expressions", "from_", "joins", "where")
_JOINS = {("", ""), ("", "INNER"), ("", "CROSS"), ("LEFT", ""), ("LEFT", "OUTER")}
_GROUPING = ("group", "having")


@dataclass(frozen=True)
class JoinedQuery:
    query: Query
    rows: JoinedRows


def joined_query(
    select: exp.Select, warehouse: Warehouse
) -> tuple[JoinedQuery, dict[Column, JoinedQuery]]:
    """The query, and its noisy constants in the order in which to release them."""
    reader = _Reader(Joiner(warehouse))
    only(select, (*_SOURCES, *_GROUPING, "order", "limit", "offset"))
    return reader.released(select, reader.scope(select, {}, None)), reader.constants


def row_outputs(select: exp.Select, warehouse: Warehouse) -> Outputs:
    """What it would give as a subquery."""
    return _Reader(Joiner(warehouse)).derived(select, {}, None)[1]


class _Reader:
    def __init__(self, joiner: Joiner) -> None:
        self.joiner = joiner
        self.constants: dict[Column, JoinedQuery] = {}
        self._selects = 0

    def released(self, select: exp.Select, scope: Scope) -> JoinedQuery:
        """Its aggregates get noise."""
        if not scope.grown.relation.node.is_private:
            raise InvalidRequest(
                "The outermost SELECT must count rows of a private table. Start from that table, "
                "and join the public ones to it."
            )
        builder = JoinedQueryBuilder(scope.grown)
        query = builder.finish(Translation(select, scope, builder).presentation())
        return JoinedQuery(query, builder.joined_rows(query))

    def constant(self, select: exp.Select, scope: Scope) -> Column:
        released = self.released(select, scope)
        (name, value), *others = released.query.presentation.outputs
        if others or not value.type.is_numeric or len(self.constants) == MAX_CONSTANTS:
            raise InvalidRequest(
                f"A query may have {MAX_CONSTANTS} subqueries over all people, of one number each."
            )
        column = NoisyConstant(self.joiner.column(name, ColumnType.NUMBER).name, ColumnType.NUMBER)
        self.constants[column] = released
        return column

    def scope(self, select: exp.Select, ctes: Mapping[str, Cte], outer: Scope | None) -> Scope:
        """Reads WITH, FROM and WHERE."""
        self._selects += 1
        if self._selects > _MOST_SELECTS:
            raise InvalidRequest(
                f"A query may have {_MOST_SELECTS} SELECTs, with each use of a CTE."
            )
        check_lists(select)
        if not select.args.get("from_"):
            raise InvalidRequest(f"Each SELECT needs a FROM. {SUPPORTED}")
        scope = Scope(self._subquery, with_ctes(select, ctes), outer)
        scope.aliases = {item.alias.lower() for item in select.selects}
        sides, conditions, left_joins = [self._source(select.args["from_"].this, scope)], [], []
        for join in select.args.get("joins") or ():
            only(join, ("this", "on", "using", "side", "kind"))
            if (join.side, join.kind) not in _JOINS:
                raise InvalidRequest(
                    f"{join.side or join.kind} JOIN is not supported. Use JOIN or LEFT JOIN."
                )
            left = replace(scope, sources=dict(scope.sources), outer=None)
            right = self._source(join.this, scope)
            on = _join_conditions(join, left, scope)
            if join.side:
                matched = self.joiner.column("is matched", ColumnType.BOOLEAN)
                left_joins.append(LeftJoin(right, tuple(on), matched))
                alias, outputs = scope.sources.popitem()
                scope.sources[alias] = [(n, _if_matched(matched, item)) for n, item in outputs]
            else:
                sides.append(right)
                conditions += on
        tests = list(_and_terms(where.this)) if (where := select.args.get("where")) else []
        conditions += _conditions([test for test in tests if not test.find(exp.Select)], scope)
        rows = GrowingRows(self.joiner, self.joiner.join_all(sides, conditions, left_joins))
        scope.rows = rows
        later = _conditions([test for test in tests if test.find(exp.Select)], scope)
        rows.relation = rows.relation.where(*later)
        return scope

    def derived(
        self, node: exp.Expr, ctes: Mapping[str, Cte], outer: Scope | None
    ) -> tuple[TrackedRows, Outputs]:
        """The rows of a subquery. Only their conditions may use the columns of `outer`."""
        if isinstance(node, exp.Subquery):
            only(node, ("this",))
            return self.derived(node.this, ctes, outer)
        if isinstance(node, exp.Union) and not node.args.get("distinct"):
            return self._stacked(node, ctes)
        if not isinstance(node, exp.Select):
            raise InvalidRequest(
                f"A subquery must be a SELECT, or a UNION ALL of them. {SUPPORTED}"
            )
        if any(map(node.args.get, ("limit", "offset", "order"))):
            raise InvalidRequest(
                "With LIMIT in a subquery, one person's rows would push out another's. Put ORDER "
                "BY and LIMIT in the outermost SELECT."
            )
        only(node, (*_SOURCES, *_GROUPING, "distinct"))
        scope = self.scope(node, ctes, outer)
        if is_aggregated(node):
            builder = GroupsBuilder(self.joiner)
            shown = Translation(node, replace(scope, outer=None), builder).presentation()
            rows = self.joiner.group(scope.grown.relation, builder.keys, builder.values)
            rows = rows.where(*conjuncts(shown.having))
        else:
            shown = Presentation(tuple(_plain_outputs(node, replace(scope, outer=None))))
            rows = scope.grown.relation
        outputs = list(shown.outputs)
        if distinct := node.args.get("distinct"):
            only(distinct, ())
            builder = GroupsBuilder(self.joiner)
            outputs = [(name, builder.group_by(item)) for name, item in outputs]
            rows = self.joiner.group(rows, builder.keys, ())
        return rows, outputs

    def _stacked(self, union: exp.Union, ctes: Mapping[str, Cte]) -> tuple[TrackedRows, Outputs]:
        only(union, ("this", "expression", "with_"))
        ctes = with_ctes(union, ctes)
        branches = [self.derived(part, ctes, None) for part in (union.this, union.expression)]
        names = [name for name, _ in branches[0][1]]
        parts = [(rows, [item for _, item in outputs]) for rows, outputs in branches]
        for item in (item for _, outputs in parts for item in outputs):
            check_labels(item, "a branch of UNION ALL")  # a join can leave it on one unit's rows
        rows, columns = self.joiner.stack(parts, names)
        return rows, list(zip(names, columns, strict=True))

    def _source(self, node: exp.Expr, scope: Scope) -> TrackedRows:
        alias = node.alias_or_name.lower() or f"subquery {len(scope.sources)}"
        if isinstance(node, exp.Subquery):
            only(node, ("this", "alias"))
            rows, outputs = self.derived(node.this, scope.ctes, None)
        elif not isinstance(node, exp.Table):
            raise unsupported(node)
        elif cte := scope.ctes.get(name := table_name(node)):
            rows, outputs = self.derived(cte.definition.this, cte.earlier, None)
            outputs = _renamed(outputs, cte.definition.alias_column_names)
        elif name in self.joiner.warehouse.policies:
            rows, columns = self.joiner.table(name, alias)
            outputs = list(columns.items())
        else:
            raise unsupported(node)
        if isinstance(node, exp.Table) and node.alias_column_names:
            raise unsupported(node)
        if alias in scope.sources:
            raise InvalidRequest(f"Two tables are called {alias!r}. Rename one with AS.")
        scope.sources[alias] = _renamed(outputs, node.alias_column_names)
        return rows

    def _subquery(self, node: exp.Expr, outer: Scope) -> Expression | None:
        match node:
            case exp.Exists():
                only(node, ("this",))
                return self._exists(outer, self.derived(node.this, outer.ctes, outer)[0])
            case exp.In() if node.args.get("query"):
                return self._is_in(node, outer)
            case exp.Subquery():
                only(node, ("this",))
                return self._scalar(node.this, outer)
        return None

    def _exists(self, outer: Scope, inner: TrackedRows) -> Expression:
        rows = outer.grown
        rows.relation, holds = rows.joiner.exists(rows.relation, inner)
        return holds

    def _is_in(self, node: exp.In, outer: Scope) -> Expression:
        only(node, ("this", "query"))
        value = on_rows(node.this, outer)
        inner, outputs = self.derived(node.args["query"], outer.ctes, outer)
        if len(outputs) != 1:
            raise InvalidRequest("The subquery of IN must select one value.")
        [(_, listed)] = outputs
        holds = self._exists(outer, inner.where(operations.compare(Operation.EQUAL, value, listed)))
        is_present = _is_key(value, outer.grown.relation) and _is_key(listed, inner)
        if not (is_present or _null_is_false(node)):
            raise InvalidRequest(
                "With a subquery, NOT IN and the value of IN turn on whether anybody's value is "
                "null. Write EXISTS or NOT EXISTS."
            )
        return holds

    def _scalar(self, select: exp.Expr, outer: Scope) -> Expression:
        if not (
            isinstance(select, exp.Select)
            and len(select.expressions) == 1
            and is_aggregated(select)
            and not any(map(select.args.get, _GROUPING))
        ):
            raise InvalidRequest(
                "A subquery that stands for a value must select one aggregate, with no GROUP BY or "
                "HAVING. Otherwise use a join, EXISTS or IN."
            )
        only(select, _SOURCES)
        rows, scope = outer.grown, self.scope(select, outer.ctes, outer)
        inner = scope.grown
        if inner.relation.node.is_private and all(
            map(inner.relation.has, inner.relation.conditions)
        ):
            return self.constant(select, replace(scope, outer=None))
        builder = GroupsBuilder(rows.joiner)
        [(_, value)] = (
            Translation(select, replace(scope, outer=None), builder).presentation().outputs
        )
        rows.relation = rows.joiner.correlate(rows.relation, inner.relation, builder.values)
        return value


def _join_conditions(join: exp.Join, left: Scope, both: Scope) -> list[Expression]:
    conditions = _conditions([join.args["on"]] if join.args.get("on") else [], both)
    for identifier in join.args.get("using") or ():
        own = left.column(exp.column(identifier.name))
        other = both.column(exp.column(identifier.name, list(both.sources)[-1]))
        conditions.append(operations.compare(Operation.EQUAL, own, other))
        if not called(identifier.name, both.shared):
            both.shared.append((identifier.name, own))
    if not conditions and (join.side or join.kind == "INNER"):
        raise InvalidRequest("Say with ON which columns the join equates.")
    return conditions


def _and_terms(test: exp.Expr) -> Iterator[exp.Expr]:
    while isinstance(test, exp.Paren):
        test = test.this
    yield from test.flatten(unnest=False) if isinstance(test, exp.And) else [test]


def _conditions(tests: Sequence[exp.Expr], scope: Scope) -> list[Expression]:
    checked = (within_limit(operations.condition(on_rows(test, scope))) for test in tests)
    return [term for test in checked for term in conjuncts(test)]


def _plain_outputs(select: exp.Select, scope: Scope) -> Iterator[tuple[str, Expression]]:
    for item in select.selects:
        node = item.unalias()
        if isinstance(node, exp.Star | exp.Column) and node.is_star:
            yield from scope.starred(node)
        else:
            name = scope.name_of(node) if isinstance(node, exp.Column) else written(node)
            yield item.alias or name, within_limit(on_rows(node, scope))


def _renamed(outputs: Outputs, names: Sequence[str]) -> Outputs:
    if len(names) > len(outputs):
        raise InvalidRequest(f"{len(names)} names are given to {len(outputs)} columns.")
    renamed = [(name, item) for name, (_, item) in zip(names, outputs, strict=False)]
    return renamed + outputs[len(names) :]


def _if_matched(matched: Column, output: Expression) -> Expression:
    """The join itself blanks the columns."""
    is_column = isinstance(output, Column) and not isinstance(output, NoisyConstant)
    is_null = isinstance(output, Constant) and output.value is None
    return output if is_column or is_null else only_where(matched, output)


def _is_key(value: Expression, rows: TrackedRows) -> bool:
    return any(value in columns for _, columns in rows.present_unit_keys)


def _null_is_false(test: exp.Expr) -> bool:
    """Whether only AND and OR stand between it and WHERE."""
    parent = test.parent
    while isinstance(parent, exp.And | exp.Or | exp.Paren):
        parent = parent.parent
    return isinstance(parent, exp.Where)

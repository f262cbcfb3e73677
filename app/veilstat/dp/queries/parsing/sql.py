"""From a SELECT statement to a query."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Protocol, TypeVar

from sqlglot import exp

from veilstat.core.columns import Column, nearest_name
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.builder import NO_ROWS, NO_SUBTOTALS, QueryBuilder, default_name
from veilstat.dp.queries.parsing.grouping_sets import grouping_sets, has_grouping_sets
from veilstat.dp.queries.parsing.groups_builder import GroupsBuilder
from veilstat.dp.queries.parsing.sql_expressions import number_literal, translate
from veilstat.dp.queries.parsing.sql_windows import NOT_ON_ROWS, over_shown_groups, window
from veilstat.dp.queries.parsing.syntax import SUPPORTED, only, unsupported, written
from veilstat.dp.queries.parsing.trees import without_brackets
from veilstat.dp.queries.requests import MAX_LISTED
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Constant, Expression
from veilstat.privacy.plan.query import Function, Ordering, Presentation, Query
from veilstat.privacy.plan.work import within_limit
from veilstat.privacy.policy import Policy

Named = TypeVar("Named")

_FUNCTIONS: dict[type[exp.Expr], Function] = {
    exp.Count: Function.COUNT,
    exp.Sum: Function.SUM,
    exp.Avg: Function.AVG,
    exp.Variance: Function.VARIANCE,
    exp.VariancePop: Function.VAR_POP,
    exp.Stddev: Function.STDDEV,
    exp.StddevSamp: Function.STDDEV,
    exp.StddevPop: Function.STDDEV_POP,
}
_PAIRS: dict[type[exp.Expr], Function] = {
    exp.CovarPop: Function.COVAR_POP,
    exp.CovarSamp: Function.COVAR_SAMP,
    exp.Corr: Function.CORR,
    exp.RegrSlope: Function.REGR_SLOPE,
}
_QUANTILES = (exp.Quantile, exp.PercentileCont, exp.PercentileDisc)
_GROUPING = (exp.Grouping, exp.GroupingId)
AGGREGATES = (exp.AggFunc, exp.Filter, exp.WithinGroup)
_OF_GROUPS = (*AGGREGATES, exp.Window)
_CLAUSES = ("expressions", "from_", "where", "group", "having", "order", "limit", "offset")


def dataset_of(select: exp.Select) -> str:
    source = select.args.get("from_")
    if source is None or not isinstance(source.this, exp.Table):
        raise InvalidRequest(f"Name one dataset after FROM. {SUPPORTED}")
    table = source.this
    only(table, ("this", "alias"))
    if not isinstance(table.this, exp.Identifier) or table.alias_column_names:
        raise unsupported(table)
    return table.name.lower()


def query_from_sql(select: exp.Select, policy: Policy) -> Query:
    """For a SELECT on one table, with no subquery."""
    only(select, _CLAUSES)
    check_lists(select)
    names, where = _TableNames(select, policy), select.args.get("where")
    builder = QueryBuilder(policy, where and on_rows(where.this, names))
    return builder.finish(Translation(select, names, builder).presentation())


def check_lists(select: exp.Select) -> None:
    if not select.expressions:
        raise InvalidRequest(f"Nothing is selected. {SUPPORTED}")
    lists = (select, select.args.get("group"), select.args.get("order"))
    if any(clause and len(clause.expressions) > MAX_LISTED for clause in lists):
        raise InvalidRequest(f"SELECT, GROUP BY and ORDER BY may list {MAX_LISTED} items each.")


def is_aggregated(select: exp.Select) -> bool:
    own = (
        node
        for item in select.selects
        for node in item.walk(prune=lambda part: isinstance(part, exp.Select))
    )
    is_grouped = any(map(select.args.get, ("group", "having")))
    return is_grouped or any(isinstance(node, AGGREGATES) and not _is_window(node) for node in own)


def _is_window(function: exp.Expr) -> bool:
    return isinstance(function.parent, exp.Window) and function.arg_key == "this"


class Builder(Protocol):
    """Takes a SELECT's keys and aggregates, and says what they stand for among its results."""

    def group_by(self, expression: Expression) -> Expression: ...

    def key_for(self, expression: Expression) -> Expression | None: ...

    def aggregate(
        self,
        function: Function,
        value: Expression | None,
        where: Expression | None = None,
        quantile: float | None = None,
    ) -> Expression: ...

    def extreme(
        self, value: Expression, where: Expression | None, *, is_max: bool
    ) -> Expression: ...


class RowNames(Protocol):
    """What the names in a SELECT stand for on a row."""

    def has(self, name: str) -> bool: ...

    def column(self, node: exp.Column) -> Expression: ...

    def name_of(self, node: exp.Column) -> str: ...

    def subquery(self, node: exp.Expr) -> Expression | None:
        """None unless the node is a subquery, or a test on one."""


def on_rows(node: exp.Expr, names: RowNames) -> Expression:
    def resolve(part: exp.Expr) -> Expression | None:
        if isinstance(part, exp.Window):
            raise InvalidRequest(NOT_ON_ROWS)
        if isinstance(part, AGGREGATES):
            raise InvalidRequest("An aggregate cannot stand in WHERE, GROUP BY or another one.")
        return names.column(part) if isinstance(part, exp.Column) else names.subquery(part)

    return translate(node, resolve)


class Translation:
    """Gives the builder a SELECT's keys and aggregates."""

    def __init__(self, select: exp.Select, names: RowNames, builder: Builder) -> None:
        self._select, self._names, self._builder = select, names, builder
        self._aliases = [(item.alias, item.this) for item in select.selects if item.alias]
        self._selection: list[list[tuple[str, Expression]]] = []
        self._has_subtotals = False

    def presentation(self, where: Expression | None = None) -> Presentation:
        """`where` is a test on the results that comes before this SELECT's windows."""
        clauses = self._select.args
        keys = self._group_keys()
        if has_grouping_sets(keys):
            self._group_by_sets(grouping_sets(keys))
        else:
            for key in keys:
                self._builder.group_by(self._on_rows(key))
        self._selection = list(map(self._selected, self._select.selects))
        having, order = clauses.get("having"), clauses.get("order")
        shown = Presentation(
            tuple(chain(*self._selection)),
            having and operations.condition(self._on_results(having.this)),
            tuple(map(self._ordering, order.expressions if order else ())),
            row_count(clauses.get("limit")),
            row_count(clauses.get("offset")) or 0,
        )
        return over_shown_groups(shown, where)

    def _group_keys(self) -> list[exp.Expr]:
        group = self._select.args.get("group")
        if group is None:
            return []
        only(group, ("expressions", "all"))
        selected = [item.unalias() for item in self._select.selects]
        if not group.expressions:
            if not group.args.get("all"):
                raise InvalidRequest("Name the keys after GROUP BY, or write GROUP BY ALL.")
            return [x for x in selected if x.find(exp.Column) and not x.find(*_OF_GROUPS)]
        return list({id(key): key for key in map(self._key, group.expressions)}.values())

    def _key(self, written_key: exp.Expr) -> exp.Expr:
        """What a position or an alias stands for."""
        key, selects = without_brackets(written_key), self._select.selects
        if key.is_int:
            return selects[_position(key, len(selects))].unalias()
        if isinstance(key, exp.Column) and not (key.table or self._names.has(key.name)):
            return called(key.name, self._aliases) or key
        return key

    def _group_by_sets(self, sets: list[list[exp.Expr]]) -> None:
        if not isinstance(self._builder, QueryBuilder):
            raise InvalidRequest("Only the outermost query may have subtotals.")
        written_keys = {id(key): key for keys in sets for key in keys}
        if len(written_keys) > MAX_LISTED:
            raise InvalidRequest(f"GROUP BY may list {MAX_LISTED} items.")
        on_rows = {own: self._on_rows(self._key(key)) for own, key in written_keys.items()}
        self._builder.group_by_sets([[on_rows[id(key)] for key in keys] for keys in sets])
        self._has_subtotals = True

    def _selected(self, item: exp.Expr) -> list[tuple[str, Expression]]:
        node = item.unalias()
        if isinstance(node, AGGREGATES):
            results = self._aggregates(node)
            if item.alias and len(results) > 1:
                return [(f"{item.alias}_{name.rpartition('_')[2]}", ref) for name, ref in results]
            return [(item.alias or name, column) for name, column in results]
        if node.is_star:
            raise InvalidRequest(NO_ROWS)
        name = self._names.name_of(node) if isinstance(node, exp.Column) else written(node)
        return [(item.alias or name, self._on_results(node))]

    def _ordering(self, ordered: exp.Expr) -> Ordering:
        only(ordered, ("this", "desc", "nulls_first"))
        key = without_brackets(ordered.this)
        if key.is_int:
            [(_, expression), *others] = self._selection[_position(key, len(self._selection))]
            if others:
                raise InvalidRequest("That is a list of quantiles. Order by the name of one.")
        elif named := self._output_named(key):
            expression = named
        elif isinstance(expression := self._on_results(key), Constant):
            raise InvalidRequest(
                f"ORDER BY {written(key):.100} would have no effect, since that is a constant. "
                "Give a result's name, without single quotes, or its position."
            )
        return Ordering(
            expression, bool(ordered.args.get("desc")), bool(ordered.args["nulls_first"])
        )

    def _on_rows(self, node: exp.Expr) -> Expression:
        return on_rows(node, self._names)

    def _on_results(self, node: exp.Expr) -> Expression:
        return within_limit(translate(node, self._resolve_result))

    def _resolve_result(self, node: exp.Expr) -> Expression | None:
        if isinstance(node, AGGREGATES):
            results = self._aggregates(node)
            if len(results) > 1:
                raise InvalidRequest("A list of quantiles can only be selected as it is.")
            return results[0][1]
        if isinstance(node, exp.Window):
            if isinstance(self._builder, GroupsBuilder):
                raise InvalidRequest(NOT_ON_ROWS)
            return window(node, self._on_results)
        if node.find(exp.Select):
            raise InvalidRequest(
                "A subquery may stand in FROM, in WHERE or inside an aggregate. To compare groups "
                "with a total, ask for that total first."
            )
        if node.find(*_OF_GROUPS) or not (names := list(node.find_all(exp.Column))):
            return None
        is_on_rows = all(self._names.has(name.name) for name in names)
        if is_on_rows and (key := self._builder.key_for(self._on_rows(node))):
            return key
        if isinstance(node, exp.Column):
            if output := self._output_named(node):
                return output
            raise InvalidRequest(f"Put {self._names.name_of(node)!r} in GROUP BY or an aggregate.")
        return None

    def _aggregates(self, node: exp.Expr) -> list[tuple[str, Expression]]:
        """One, or several for a list of quantiles, each with its default name."""
        if isinstance(node, _GROUPING) and isinstance(self._builder, QueryBuilder):
            keys = [self._on_rows(self._key(key)) for key in node.expressions]
            return [("grouping", self._builder.grouping(keys))]
        where = None
        if isinstance(node, exp.Filter):
            where, node = self._on_rows(node.expression.this), node.this
        if isinstance(node, (exp.Min, exp.Max)):
            only(node, ("this",))
            value, is_max = self._on_rows(node.this), isinstance(node, exp.Max)
            extreme = self._builder.extreme(value, where, is_max=is_max)
            return [(default_name(node.key, value), extreme)]
        if isinstance(node, (*_QUANTILES, exp.Median, exp.WithinGroup)):
            return self._quantiles(node, where)
        if isinstance(node, exp.CountIf):
            where = operations.all_of(where, self._on_rows(node.this))
            return [("count", self._builder.aggregate(Function.COUNT, None, where))]
        if type(node) in _PAIRS:
            return [self._pair(node, where)]
        return [self._plain_aggregate(node, where)]

    def _plain_aggregate(self, node: exp.Expr, where: Expression | None) -> tuple[str, Expression]:
        if type(node) not in _FUNCTIONS:
            raise unsupported(node)
        only(node, ("this", "big_int"))
        function, operand = _FUNCTIONS[type(node)], node.this
        if function is Function.COUNT and isinstance(operand, exp.Distinct):
            if len(operand.expressions) != 1:
                raise unsupported(node)
            if self._has_subtotals:
                raise InvalidRequest(NO_SUBTOTALS)
            function, operand = Function.COUNT_DISTINCT, operand.expressions[0]
        if isinstance(operand, exp.Star):
            only(operand, ())
        given = None if operand is None or isinstance(operand, exp.Star) else self._on_rows(operand)
        return default_name(function, given), self._builder.aggregate(function, given, where)

    def _pair(self, node: exp.Expr, where: Expression | None) -> tuple[str, Expression]:
        function = _PAIRS[type(node)]
        if not isinstance(self._builder, QueryBuilder):
            raise InvalidRequest(
                f"{function.upper()} belongs in the SELECT whose results get noise."
            )
        only(node, ("this", "expression"))
        values = self._on_rows(node.this), self._on_rows(node.expression)
        return default_name(function, *values), self._builder.pair(function, *values, where)

    def _quantiles(self, node: exp.Expr, where: Expression | None) -> list[tuple[str, Expression]]:
        match node:
            case exp.Median():
                value = self._on_rows(node.this)
                column = self._builder.aggregate(Function.QUANTILE, value, where, 0.5)
                return [(default_name("median", value), column)]
            case exp.WithinGroup(
                this=exp.PercentileCont() | exp.PercentileDisc(),
                expression=exp.Order(expressions=[ordered]),
            ) if not ordered.args.get("desc") and not node.this.expression:
                operand, given = ordered.this, node.this.this
            case _ if type(node) in _QUANTILES:
                operand, given = node.this, node.args.get("quantile") or node.expression
            case _:
                raise unsupported(node)
        if given is None or (isinstance(given, exp.Array) and not given.expressions):
            raise InvalidRequest("Write QUANTILE(column, 0.9), or QUANTILE(column, [0.1, 0.9]).")
        value = self._on_rows(operand)
        shares = map(number_literal, given.expressions if isinstance(given, exp.Array) else [given])
        return [
            (
                f"{default_name('quantile', value)}_{share}",
                self._builder.aggregate(Function.QUANTILE, value, where, share),
            )
            for share in shares
        ]

    def _output_named(self, node: exp.Expr) -> Expression | None:
        if not isinstance(node, exp.Column) or node.table:
            return None
        # A name that the service gave, such as `count`, must not hide a column of that name.
        is_column = self._names.has(node.name)
        selected = zip(self._select.selects, self._selection, strict=False)
        named = [x for item, outputs in selected if item.alias or not is_column for x in outputs]
        if len({output for name, output in named if name == node.name}) > 1:
            raise InvalidRequest(f"Two results are called {node.name!r}. Rename one with AS.")
        return called(node.name, named)


class _TableNames:
    def __init__(self, select: exp.Select, policy: Policy) -> None:
        self._policy = policy
        self._table_names = {dataset_of(select), select.args["from_"].this.alias.lower(), ""}
        self._find_column = cache(lambda name: called(name, ((c.name, c) for c in policy.visible)))

    def has(self, name: str) -> bool:
        return self._find_column(name) is not None

    def name_of(self, node: exp.Column) -> str:
        return self.column(node).name

    def subquery(self, node: exp.Expr) -> None:
        return None

    def column(self, node: exp.Column) -> Column:
        if node.table.lower() not in self._table_names or node.args.get("db"):
            raise InvalidRequest(f"{node.table!r} is not the dataset after FROM.")
        try:
            return self._find_column(node.name) or self._policy.column(node.name)
        except InvalidRequest as refusal:
            raise InvalidRequest(refusal.detail + self._on_quotes(node)) from None

    def _on_quotes(self, unknown: exp.Column) -> str:
        if unknown.this.args.get("quoted"):
            return " Double quotes name a column; text goes in single quotes."
        nearest = nearest_name((column.name for column in self._policy.visible), unknown.name)
        if nearest is None or nearest.isidentifier():
            return ""
        return f" Write it as {written(exp.to_identifier(nearest, quoted=True))}."


def called(name: str, named: Iterable[tuple[str, Named]]) -> Named | None:
    """By its exact name, or in any case of letters if only one matches so."""
    alike = [(own, item) for own, item in named if own.lower() == name.lower()]
    return alike[0][1] if len(alike) == 1 else dict(alike).get(name)


def _position(node: exp.Expr, count: int) -> int:
    position = int(number_literal(node))
    if not 1 <= position <= count:
        raise InvalidRequest(f"There is no selected value number {position}.")
    return position - 1


def row_count(clause: exp.Expr | None) -> int | None:
    if clause is None:
        return None
    only(clause, ("expression",))
    count = number_literal(clause.expression) if clause.expression else -1
    if not isinstance(count, int) or not 0 <= count < 2**31:
        raise InvalidRequest("LIMIT and OFFSET take a whole number of rows.")
    return count

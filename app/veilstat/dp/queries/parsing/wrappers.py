"""A SELECT around a query's answer, as tools write to filter, sort or limit it.

It works on the noisy rows, and so becomes part of the query's presentation.
"""

from dataclasses import replace

from sqlglot import exp

from veilstat.core.columns import Column, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.builder import finished
from veilstat.dp.queries.parsing.sql import (
    AGGREGATES,
    Translation,
    called,
    check_lists,
    is_aggregated,
    on_rows,
)
from veilstat.dp.queries.parsing.syntax import only
from veilstat.dp.queries.parsing.trees import without_brackets
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression, children, columns_in, with_children
from veilstat.privacy.plan.query import (
    Function,
    Presentation,
    Query,
    aggregate_column,
    key_column,
)
from veilstat.privacy.plan.work import within_limit

_CLAUSES = ("with_", "expressions", "from_", "where", "group", "having", "order", "limit", "offset")
_REGROUPING = (
    "The subquery's rows are noisy answers. Around it, keep all of its keys and take the SUM, AVG, "
    "MIN or MAX of a result, or else aggregate the table itself."
)


def peeled(select: exp.Select) -> tuple[exp.Select, list[exp.Select]]:
    """The query, and the SELECTs around its answer, from the innermost."""
    _distinct_as_groups(select)
    inner = _source(select)
    if inner is None or not (_is_answer(inner) and _keeps_groups(select, inner)):
        return select, []
    query, wrappers = peeled(inner)
    return query, [*wrappers, select]


def wrapped(query: Query, wrappers: list[exp.Select]) -> Query:
    for select in wrappers:
        query = _wrapped_once(query, select)
    return query


def _distinct_as_groups(select: exp.Select) -> None:
    distinct = select.args.get("distinct")
    if distinct and not is_aggregated(select):
        only(distinct, ())
        select.set("distinct", None)
        select.set("group", exp.Group(all=True))


def _source(select: exp.Select) -> exp.Select | None:
    """What it reads, if that is one subquery or CTE and no more."""
    source, ctes = select.args.get("from_"), select.ctes
    if source is None or select.args.get("joins") or len(ctes) > 1:
        return None
    named = ctes[0] if ctes else source.this
    if ctes and not (isinstance(source.this, exp.Table) and _is_named(source.this, named.alias)):
        return None
    is_plain = isinstance(named, exp.Subquery | exp.CTE) and not named.alias_column_names
    return named.this if is_plain and isinstance(named.this, exp.Select) else None


def _is_named(table: exp.Table, name: str) -> bool:
    return table.name.lower() == name.lower() and not table.alias_column_names


def _is_answer(select: exp.Select) -> bool:
    if is_aggregated(select) or select.args.get("distinct") or not select.args.get("from_"):
        return True
    return (inner := _source(select)) is not None and _is_answer(inner)


def _keeps_groups(outer: exp.Select, inner: exp.Select) -> bool:
    """Coarser groups are for `sql_joins`, which allows them over each unit's own aggregates."""
    if not is_aggregated(outer):
        return True
    group = outer.args.get("group")
    listed = group.expressions if group else []
    if group and (not listed or any(key.is_int for key in listed)):
        listed = [*listed, *outer.selects]
    bare = (without_brackets(key.unalias()) for key in listed)
    kept = {key.name.lower() for key in bare if isinstance(key, exp.Column)}
    keys = [
        x
        for x in inner.selects
        if x.is_star or (x.find(exp.Column) and not x.find(*AGGREGATES, exp.Window))
    ]
    inner_group = inner.args.get("group")
    shows_all = len(keys) >= len(inner_group.expressions if inner_group else ())
    return shows_all and all(key.alias_or_name.lower() in kept for key in keys)


def _wrapped_once(query: Query, select: exp.Select) -> Query:
    only(select, _CLAUSES)
    only(select.args.get("with_") or exp.With(), ("expressions",))
    only(source := select.args["from_"].this, ("this", "alias"))
    check_lists(select)
    inner = query.presentation
    names = _ResultNames(source.alias_or_name, inner)
    select = names.without_stars(select)
    groups = _SingleRows(is_grouped=is_aggregated(select))
    where = on_rows(clause.this, names) if (clause := select.args.get("where")) else None
    outer = Translation(select, names, groups).presentation(operations.all_of(inner.having, where))
    test = operations.all_of(where, outer.having)

    is_cut = inner.limit is not None or inner.offset > 0
    if groups.is_grouped:
        keys = {key_column(index, key) for index, key in enumerate(query.keys)}
        may_be_empty = where or inner.having or is_cut
        if query.grouping_sets or not keys <= groups.keys or (may_be_empty and not groups.keys):
            raise InvalidRequest(_REGROUPING)
    has_windows = set(outer.windows()) - set(inner.windows())
    if is_cut and (test or outer.order or has_windows) and outer.limit != 0:
        raise InvalidRequest("Move LIMIT and OFFSET out of the subquery, or WHERE and ORDER BY in.")
    left = None if inner.limit is None else max(inner.limit - outer.offset, 0)
    shown = Presentation(
        outer.outputs,
        (having := operations.all_of(inner.having, test)) and within_limit(having),
        outer.order or inner.order,
        min((count for count in (left, outer.limit) if count is not None), default=None),
        inner.offset + outer.offset,
    )
    return finished(_without_unused(replace(query, presentation=shown)))


def _without_unused(query: Query) -> Query:
    """So that no share of the cost goes on an aggregate that only the subquery shows."""
    shown = query.presentation
    if shown.windows():
        return query
    used = {column for item in shown.expressions() for column in columns_in(item)}
    kept = [index for index in range(len(query.aggregates)) if aggregate_column(index) in used]
    renumbered = {aggregate_column(old): aggregate_column(new) for new, old in enumerate(kept)}

    def moved(item: Expression) -> Expression:
        if isinstance(item, Column):
            return renumbered.get(item, item)
        return with_children(item, map(moved, children(item)))

    shown = replace(
        shown,
        outputs=tuple((name, moved(item)) for name, item in shown.outputs),
        having=shown.having and moved(shown.having),
        order=tuple(replace(by, expression=moved(by.expression)) for by in shown.order),
    )
    return replace(query, aggregates=tuple(query.aggregates[i] for i in kept), presentation=shown)


class _ResultNames:
    def __init__(self, alias: str, inner: Presentation) -> None:
        self._alias, self._outputs = alias.lower(), inner.outputs

    def without_stars(self, select: exp.Select) -> exp.Select:
        listed: list[exp.Expr] = []
        for item in select.selects:
            if isinstance(item, exp.Star | exp.Column) and item.is_star:
                only(item.this if isinstance(item, exp.Column) else item, ())
                self._check_table(item)
                listed += [exp.column(name, quoted=True) for name, _ in self._outputs]
            else:
                listed.append(item)
        select.set("expressions", listed)
        check_lists(select)
        return select

    def has(self, name: str) -> bool:
        return called(name, self._outputs) is not None

    def name_of(self, node: exp.Column) -> str:
        self._check_table(node)
        columns = [Column(name, item.type) for name, item in self._outputs]
        found = called(node.name, ((column.name, column) for column in columns))
        return (found or find_column(columns, node.name)).name

    def column(self, node: exp.Column) -> Expression:
        return dict(self._outputs)[self.name_of(node)]

    def subquery(self, node: exp.Expr) -> None:
        return None

    def _check_table(self, node: exp.Expr) -> None:
        if node.text("table").lower() not in ("", self._alias):
            raise InvalidRequest(f"{node.text('table')!r} is not the subquery after FROM.")


class _SingleRows:
    """Groups of one row each, whose sum, mean, least and greatest value are that row's."""

    def __init__(self, *, is_grouped: bool) -> None:
        self.is_grouped = is_grouped
        self.keys: set[Expression] = set()

    def group_by(self, expression: Expression) -> Expression:
        self.keys.add(within_limit(expression))
        return expression

    def key_for(self, expression: Expression) -> Expression | None:
        return expression if within_limit(expression) in self.keys or not self.is_grouped else None

    def aggregate(
        self,
        function: Function,
        value: Expression | None,
        where: Expression | None = None,
        quantile: float | None = None,
    ) -> Expression:
        if function not in (Function.SUM, Function.AVG) or value is None:
            raise InvalidRequest(_REGROUPING)
        return self.extreme(operations.number(value, function.upper()), where, is_max=True)

    def extreme(self, value: Expression, where: Expression | None, *, is_max: bool) -> Expression:
        return value if where is None else operations.case([where], [value, operations.NULL])

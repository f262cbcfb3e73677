"""Compiles the steps of `privacy.plan.joins.steps`, and stores the rows that they make."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from sqlglot import exp

from veilstat.core.columns import Column, ColumnType
from veilstat.core.values import Value
from veilstat.engines.connection import storage_name
from veilstat.engines.duck import DuckSession
from veilstat.engines.exact import count_rows
from veilstat.engines.expressions import (
    ExpressionCompiler,
    Sql,
    call,
    cast,
    integer,
    to_decimal_digits,
)
from veilstat.engines.groups import one_spelling
from veilstat.engines.links import (
    UNIT,
    StoredRows,
    WarehouseSession,
    cell_of,
    select_from,
    stamped_rows,
    uncensored_rows,
)
from veilstat.engines.session import MAX_ROWS, Session, Statement
from veilstat.engines.terms import as_mask
from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.decimals import is_decimal
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.joins.along_links import table_stamped_by
from veilstat.privacy.plan.joins.steps import (
    Blanked,
    Flagged,
    Grouped,
    GroupValue,
    KeyJoin,
    Node,
    NoisyConstant,
    Reduction,
    Stacked,
    Stored,
    only_where,
    row_columns,
)

_TABLE = "joined_rows"
_LARGEST_TERM = 1e200  # so that no sum overflows


class _NotReleased(LookupError):
    """A noisy constant is not known before the charge."""


@dataclass
class _JoinedSession(DuckSession):
    def rows(self) -> Sql:
        return exp.table_(_TABLE)


def joined_session(
    session: Session,
    warehouse: Warehouse,
    node: Node,
    columns: Sequence[Column],
    constants: Mapping[Column, float | None],
) -> Session:
    """Its rows are those of `node`. It lasts until the next call with the same `session`."""
    if not isinstance(session, DuckSession):
        raise TypeError("Only the embedded engine joins tables.")

    def stored(table: str) -> Sql:
        return (
            session.stored_rows(table) if isinstance(session, WarehouseSession) else session.rows()
        )

    compiler = _RelationCompiler(warehouse, stored, constants)
    wanted = [column for column in columns if column != warehouse.unit]
    cells = [exp.column(UNIT) if c == warehouse.unit else compiler.compile(c) for c in columns]
    named = (
        cell.as_(storage_name(position)) for position, cell in enumerate(cells or [integer(0)])
    )
    select = select_from(compiler.rows(node, wanted), *named)
    session.store(_TABLE, [Statement(select, compiler.parameters)])
    joined = _JoinedSession(session.connection, (), session.memory_bytes)
    if count_rows(joined, [], [])[0] > MAX_ROWS:
        raise OverflowError("Sums over this many rows could overflow.")
    return joined


def public_values(
    session: WarehouseSession, node: Node, value: Expression, where: Expression | None, most: int
) -> tuple[Value | None, ...] | None:
    if node.is_private:
        raise ValueError("Values are free only in public tables.")
    compiler = _RelationCompiler(session.warehouse, session.stored_rows, {})
    try:
        rows = compiler.rows(node, [value, *filter(None, [where])])
    except _NotReleased:
        return None
    select = select_from(rows, compiler.compile(value).as_("value")).distinct(copy=False)
    if where is not None:
        select = select.where(compiler.compile(where), copy=False)
    select = select.order_by("value", copy=False).limit(most + 1, copy=False)
    [found] = session.run(Statement(select, compiler.parameters)).columns
    return tuple(one_spelling(found).to_pylist()) if len(found) <= most else None


class _RelationCompiler(ExpressionCompiler):
    """Each step's SELECT gives the columns that are asked of it, and `unit`: 0 in a public one."""

    def __init__(
        self, warehouse: Warehouse, stored: StoredRows, constants: Mapping[Column, float | None]
    ) -> None:
        super().__init__(())
        self._warehouse, self._stored, self._constants = warehouse, stored, constants
        self._names: dict[Column, str] = {}

    def column(self, column: Column) -> Sql:
        if isinstance(column, NoisyConstant):
            if column not in self._constants:
                raise _NotReleased
            return self.bind(self._constants[column])
        return exp.column(self._name(column))

    def rows(
        self, node: Node, used: Iterable[Expression], unstamped: Stored | None = None
    ) -> exp.Select:
        """The unit of `unstamped` is null, and its rows may lead to nobody: see `_joined`."""
        needed = set().union(*map(row_columns, used)) & node.columns
        wanted = sorted(needed, key=lambda column: column.name)
        match node:
            case Stored():
                return self._table(node, wanted, is_stamped=node is not unstamped)
            case KeyJoin():
                return self._joined(node, wanted, unstamped)
            case Blanked():
                return self._blanked(node, wanted)
            case Flagged():
                return self._flagged(node, wanted)
            case Grouped():
                return self._grouped(node, wanted)
            case Stacked():
                return self._stacked(node, wanted)

    def _name(self, column: Column) -> str:
        return self._names.setdefault(column, f"r{len(self._names)}")

    def _select(
        self, rows: exp.Query, cells: Mapping[Column, Sql], unit_of: str = "below"
    ) -> exp.Select:
        named = (exp.alias_(sql, self._name(column), copy=False) for column, sql in cells.items())
        return select_from(rows, exp.column(UNIT, unit_of), *named, name="below")

    def _table(self, node: Stored, wanted: Sequence[Column], *, is_stamped: bool) -> exp.Select:
        policy, names = self._warehouse.policies[node.table], dict(node.names)
        cells = {column: cell_of(policy, names[column]) for column in wanted}
        read = list(cells.values())
        if is_stamped:
            rows = stamped_rows(self._warehouse, self._stored, node.table, read)
        else:
            rows = uncensored_rows(policy, self._stored(node.table), read)
            rows = rows.select(exp.Null().as_(UNIT), copy=False)
        return self._select(rows, {column: exp.column(cell) for column, cell in cells.items()})

    def _joined(
        self, node: KeyJoin, wanted: Sequence[Column], unstamped: Stored | None
    ) -> exp.Select:
        """A join along a table's link is the very join that stamps it, so it runs only once."""
        child = table_stamped_by(self._warehouse, node)
        used = [*wanted, *(column for pair in node.pairs for column in pair)]
        other_unit = exp.column(UNIT, "other")
        equal: list[Sql] = [self.column(own).eq(self.column(other)) for own, other in node.pairs]
        if node.other.is_private and child is None:
            equal.append(exp.column(UNIT, "below").eq(other_unit))
        found = exp.Nullif(
            this=exp.paren(other_unit.is_(exp.Null()).not_()), expression=exp.false()
        )
        cells = {c: found if c == node.found else self.column(c) for c in wanted}
        source = self.rows(node.source, used, child or unstamped)
        return self._select(source, cells, unit_of="other" if child else "below").join(
            self.rows(node.other, used).subquery("other", copy=False),
            on=exp.and_(*equal or [exp.true()]),
            join_type="inner" if child else "left",
            copy=False,
        )

    def _blanked(self, node: Blanked, wanted: Sequence[Column]) -> exp.Select:
        holds = operations.coalesce([node.condition, operations.constant(False)])
        tested = {column: self.column(column) for column in wanted}
        tested[node.holds] = self.compile(holds)
        rows = self._select(self.rows(node.source, [*wanted, holds]), tested)
        cells = {c: only_where(node.holds, c) if c in node.blanked else c for c in wanted}
        return self._select(rows, {column: self.compile(cell) for column, cell in cells.items()})

    def _flagged(self, node: Flagged, wanted: Sequence[Column]) -> exp.Select:
        if node.flag not in wanted:
            return self.rows(node.source, wanted)
        preferred = exp.Ordered(this=as_mask(self.compile(node.preferred)), desc=True)
        place = exp.Window(
            this=exp.RowNumber(),
            partition_by=[exp.column(UNIT), *map(self.compile, node.partition)],
            order=exp.Order(expressions=[preferred]),
        )
        cells = {c: place.eq(1) if c == node.flag else self.column(c) for c in wanted}
        used = [*wanted, *node.partition, node.preferred]
        return self._select(self.rows(node.source, used), cells)

    def _grouped(self, node: Grouped, wanted: Sequence[Column]) -> exp.Select:
        values = [item for item in node.values if item.column in wanted]
        inputs = dict(node.keys) | {item.column: item.value for item in values}
        cells = {column: self.compile(value) for column, value in inputs.items()}
        rows = self._select(self.rows(node.source, inputs.values()), cells)
        keys = {column: self.column(column) for column, _ in node.keys}
        reduced = {item.column: self._reduced(item) for item in values}
        if not (keys or node.is_private):  # one row, even if there are none below
            named = (sql.as_(self._name(column)) for column, sql in reduced.items())
            return select_from(rows, (exp.Count(this=exp.Star()) * 0).as_(UNIT), *named)
        places = map(integer, range(1, len(keys) + 2))
        return self._select(rows, keys | reduced).group_by(*places, copy=False)

    def _reduced(self, item: GroupValue) -> Sql:
        value: Sql = exp.column(self._name(item.column))
        match item.reduction:
            case Reduction.COUNT_DISTINCT:
                return exp.Count(this=exp.Distinct(expressions=[value]))
            case Reduction.SUM if item.value.type is ColumnType.NUMBER:
                # In order, or other units' rows would change how the additions round.
                term = self.clamp(value, -_LARGEST_TERM, _LARGEST_TERM)
                order = [exp.Ordered(this=value.copy())]
                total = call("KAHAN_SUM", exp.Order(this=term, expressions=order))
                if not is_decimal(item.value):
                    return total
                size = exp.Abs(this=total.copy()) + exp.Max(this=exp.Abs(this=term.copy()))
                return to_decimal_digits(total, size)
            case Reduction.SUM:
                return cast(exp.Sum(this=value), ColumnType.NUMBER)
        return call(item.reduction.upper(), value)

    def _stacked(self, node: Stacked, wanted: Sequence[Column]) -> exp.Select:
        branches: list[exp.Query] = []
        for source, outputs in node.branches:
            given = dict(zip(node.outputs, outputs, strict=True))
            cells = {c: cast(self.compile(given[c]), c.type) for c in wanted}
            branches.append(self._select(self.rows(source, (given[c] for c in wanted)), cells))
        stacked = reduce(lambda a, b: exp.union(a, b, distinct=False, copy=False), branches)
        return self._select(stacked, {column: self.column(column) for column in wanted})

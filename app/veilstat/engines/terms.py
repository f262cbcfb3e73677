"""Compiles keys, terms and sums: the integer arithmetic on which every sensitivity rests."""

from functools import partial, reduce

from sqlglot import exp

from veilstat.core.columns import ColumnType
from veilstat.engines.expressions import (
    ExpressionCompiler,
    Sql,
    binary,
    cast,
    integer,
    nearest_integer,
)
from veilstat.privacy.contributions import ContributionBound
from veilstat.privacy.plan.expressions import Call, Expression, Operation
from veilstat.privacy.plan.terms import (
    GRID,
    GRID_BITS,
    Cell,
    Clamped,
    Difference,
    OnGrid,
    Portion,
    Sum,
    Term,
    UnitWeight,
)


class TermCompiler:
    """Its results refer to `projections`, with which an inner SELECT computes each value once."""

    def __init__(self, expressions: ExpressionCompiler) -> None:
        self._expressions = expressions
        self._inner: dict[Expression | OnGrid | Clamped, exp.Column] = {}
        self.projections: list[Sql] = []
        self.caps: set[int] = set()

    def total(self, item: Sum, mask: Sql | None = None) -> Sql:
        """Rows are left out by a product, since CASE works differently on a batch with none."""
        where = item.where
        factors = [] if mask is None else [mask]
        if where is not None:
            factors.append(cast(self.value(where), ColumnType.INTEGER))
        if not isinstance(item.term, int):
            return _sum(product(self.term(item.term), *factors))
        # Counting is faster than summing a constant.
        if not factors:
            counted: Sql = exp.Count(this=exp.Star())
        elif mask is None and isinstance(where, Call) and where.operation is Operation.IS_NOT_NULL:
            counted = exp.Count(this=self.value(where.operands[0]))
        else:
            counted = _sum(product(*factors))
        return binary(exp.Mul, counted, integer(item.term))

    def term(self, term: Term | Clamped) -> Sql:
        match term:
            case int():
                return cast(integer(term), ColumnType.INTEGER)
            case OnGrid() | Clamped():
                return self.value(term)
            case UnitWeight(cap):
                self.caps.add(cap)
                return exp.column(f"weight_{cap}")
            case Portion(whole, part):
                scaled = product(self.term(whole), self.term(part))
                return binary(exp.BitwiseRightShift, scaled, integer(GRID_BITS))
            case Difference(left, right):
                return binary(exp.Sub, self.term(left), self.term(right))

    def value(self, value: Expression | OnGrid | Clamped) -> exp.Column:
        if value not in self._inner:
            name = f"v{len(self._inner)}"
            self._inner[value] = exp.column(name)
            self.projections.append(exp.alias_(self._compute(value), name, copy=False))
        return self._inner[value].copy()

    def cell(self, cell: Cell, windows: str) -> Sql:
        """For a row that is joined to its group's row in the table `windows`."""
        position = self.value(cell.position)
        index = binary(exp.Mul, exp.column("group", windows, quoted=True), integer(cell.cells))
        for window in range(cell.windows):
            start, width = (exp.column(f"{part}_{window}", windows) for part in ("start", "width"))
            index = binary(exp.Add, index, _edges_passed(position, start, width, cell.bins))
        return index

    def weights(self) -> list[Sql]:
        """The columns that the terms expect beside `projections`, from a unit's `size`."""
        return list(map(_unit_weight, sorted(self.caps)))

    def _compute(self, value: Expression | OnGrid | Clamped) -> Sql:
        compiler = self._expressions
        if isinstance(value, Clamped):
            return compiler.clamp(compiler.number(value.value), value.low, value.high)
        if isinstance(value, OnGrid):
            offset = compiler.clamp(compiler.number(value.value), value.low, value.high)
            if value.origin:
                offset = binary(exp.Sub, offset, compiler.bind(value.origin))
            return nearest_integer(binary(exp.Mul, offset, compiler.bind(value.scale)))
        return compiler.compile(value)


def _unit_weight(cap: int) -> Sql:
    bound = ContributionBound(cap, cap * GRID)
    return unit_weight(bound, integer(1), exp.column("size")).as_(f"weight_{cap}")


def unit_weight(bound: ContributionBound, amount: Sql, unit_size: Sql) -> Sql:
    weight = bound.weight(cast(amount, ColumnType.INTEGER), unit_size, at_least)
    return cast(weight, ColumnType.INTEGER)


def at_least(number: Sql, low: int) -> Sql:
    """Null becomes `low`."""
    return exp.Greatest(this=number, expressions=[integer(low)], ignore_nulls=True)


def as_mask(condition: Sql) -> Sql:
    """1 where the condition holds, and 0 where it is false or null."""
    return at_least(cast(exp.paren(condition, copy=False), ColumnType.INTEGER), 0)


def product(*factors: Sql) -> Sql:
    return reduce(partial(binary, exp.Mul), factors)


def _sum(term: Sql) -> Sql:
    return cast(exp.Coalesce(this=exp.Sum(this=term), expressions=[integer(0)]), ColumnType.INTEGER)


def _edges_passed(position: Sql, start: Sql, width: Sql, bins: int) -> Sql:
    """From 0 to `bins` + 1, which is also where a missing position goes."""
    offset = binary(exp.Add, binary(exp.Sub, position.copy(), start), width.copy())
    passed = binary(exp.IntDiv, offset, width)
    return at_least(exp.Least(this=passed, expressions=[integer(bins + 1)], ignore_nulls=True), 0)

"""Compiles keys, terms and sums: the integer arithmetic on which every sensitivity rests."""

from sqlglot import exp

from veilstat.core.columns import ColumnType
from veilstat.engines.expressions import (
    ExpressionCompiler,
    Sql,
    binary,
    case,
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

    def total(self, item: Sum) -> Sql:
        where = item.where
        if not isinstance(item.term, int):
            term = self.term(item.term)
            chosen = term if where is None else case([(self.value(where), term)])
            total: Sql = exp.Coalesce(this=exp.Sum(this=chosen), expressions=[integer(0)])
            return cast(total, ColumnType.INTEGER)
        # Counting is faster than summing a constant.
        if where is None:
            counted: Sql = exp.Star()
        elif isinstance(where, Call) and where.operation is Operation.IS_NOT_NULL:
            counted = self.value(where.operands[0])
        else:
            counted = case([(self.value(where), integer(1))])
        return binary(exp.Mul, exp.Count(this=counted), integer(item.term))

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
                product = binary(exp.Mul, self.term(whole), self.term(part))
                return binary(exp.BitwiseRightShift, product, integer(GRID_BITS))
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
    def greatest(size: Sql, cap: int) -> Sql:
        return exp.Greatest(this=size, expressions=[integer(cap)], ignore_nulls=True)

    weight = bound.weight(cast(amount, ColumnType.INTEGER), unit_size, greatest)
    return cast(weight, ColumnType.INTEGER)


def _edges_passed(position: Sql, start: Sql, width: Sql, bins: int) -> Sql:
    offset = binary(exp.Sub, position.copy(), start.copy())
    inside = binary(exp.Add, binary(exp.IntDiv, offset.copy(), width.copy()), integer(1))
    return case(
        [
            (binary(exp.LT, position.copy(), start), integer(0)),
            (binary(exp.GTE, offset, binary(exp.Mul, width, integer(bins))), integer(bins + 1)),
        ],
        inside,
    )

"""Compiles expressions to sqlglot trees, with users' values as bound parameters."""

from collections.abc import Sequence

from sqlglot import exp

from veilstat.core.columns import Column, ColumnType
from veilstat.core.values import Value
from veilstat.engines.connection import STORAGE_TYPES, storage_name
from veilstat.privacy.plan.expressions import (
    Bucket,
    Call,
    Case,
    Constant,
    DatePart,
    Expression,
    InList,
    Operation,
    StartOf,
    is_arithmetic,
)

Sql = exp.Expr

ROUNDS = "rounds"

_DATA_TYPES = {kind: exp.DataType.build(name).this for kind, name in STORAGE_TYPES.items()}
_BINARY: dict[Operation, type[exp.Expression]] = {
    Operation.EQUAL: exp.EQ,
    Operation.NOT_EQUAL: exp.NEQ,
    Operation.LESS: exp.LT,
    Operation.AT_MOST: exp.LTE,
    Operation.GREATER: exp.GT,
    Operation.AT_LEAST: exp.GTE,
    Operation.STARTS_WITH: exp.StartsWith,
    Operation.ENDS_WITH: exp.EndsWith,
    Operation.CONTAINS: exp.Contains,
    Operation.ADD: exp.Add,
    Operation.SUBTRACT: exp.Sub,
    Operation.MULTIPLY: exp.Mul,
}
_UNARY: dict[Operation, type[exp.Expression]] = {
    Operation.NOT: exp.Not,
    Operation.LOWER: exp.Lower,
    Operation.UPPER: exp.Upper,
    Operation.FLOOR: exp.Floor,
    Operation.CEIL: exp.Ceil,
    Operation.ROUND: exp.Round,
    Operation.ABS: exp.Abs,
}


def cast(sql: Sql, kind: ColumnType) -> Sql:
    return exp.Cast(this=sql, to=exp.DataType(this=_DATA_TYPES[kind]))


def nearest_integer(number: Sql) -> Sql:
    """Halves go to the even side. The mark is for engines whose casts do not round."""
    rounded = cast(number, ColumnType.INTEGER)
    rounded.meta[ROUNDS] = True
    return rounded


def binary(kind: type[exp.Expression], left: Sql, right: Sql) -> Sql:
    return exp.Paren(this=kind(this=left, expression=right))


def case(branches: Sequence[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    return exp.Case(
        ifs=[exp.If(this=when, true=then) for when, then in branches], default=otherwise
    )


def integer(value: int) -> Sql:
    return exp.Literal.number(value)


class ExpressionCompiler:
    """Collects one statement's parameters while it compiles that statement's expressions."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._positions = {column.name: position for position, column in enumerate(columns)}
        self.parameters: dict[str, Value] = {}

    def bind(self, value: Value | None, kind: ColumnType = ColumnType.NUMBER) -> Sql:
        if value is None:
            return cast(exp.Null(), kind)
        name = f"p{len(self.parameters)}"
        self.parameters[name] = value
        return cast(exp.Placeholder(this=name), kind)

    def compile(self, expression: Expression) -> Sql:
        """The result is never NaN unless a stored value is."""
        sql = self._compile(expression)
        if is_arithmetic(expression):
            nan = cast(exp.Literal.string("NaN"), ColumnType.NUMBER)
            return exp.Nullif(this=sql, expression=nan)
        return sql

    def number(self, expression: Expression) -> Sql:
        return cast(self.compile(expression), ColumnType.NUMBER)

    def clamp(self, value: Sql, low: float, high: float) -> Sql:
        """A missing value stays missing, which LEAST and GREATEST would not do. NaN is high."""
        below = (binary(exp.LT, value.copy(), self.bind(low)), self.bind(low))
        above = (binary(exp.GT, value.copy(), self.bind(high)), self.bind(high))
        return case([below, above], value)

    def _compile(self, expression: Expression) -> Sql:
        match expression:
            case Column():
                return exp.column(storage_name(self._positions[expression.name]))
            case Constant():
                return self.bind(expression.value, expression.type)
            case Call():
                return exp.Paren(this=self._call(expression))
            case InList(operand, values):
                options = [self.bind(value, operand.type) for value in values]
                return exp.Paren(this=exp.In(this=self.compile(operand), expressions=options))
            case Case(conditions, results):
                *thens, otherwise = map(self.compile, results)
                return case(list(zip(map(self.compile, conditions), thens, strict=True)), otherwise)
            case DatePart(operand, period):
                return exp.Extract(this=exp.var(period.upper()), expression=self.compile(operand))
            case StartOf(operand, period, kind):
                # DuckDB's optimiser miscompares the hour or minute of an operand that is a DATE.
                time = cast(self.compile(operand), ColumnType.TIMESTAMP)
                start = exp.TimestampTrunc(this=time, unit=exp.var(period.upper()))
                return cast(start, kind)
            case Bucket():
                return self._bucket(expression)

    def _call(self, call: Call) -> Sql:
        operation = call.operation
        if is_arithmetic(call):
            # Integers could overflow. NaN passes through, to be caught once at the top.
            operands = [cast(self._compile(item), ColumnType.NUMBER) for item in call.operands]
        else:
            operands = [self.compile(item) for item in call.operands]
        first, *others = operands
        if operation in _BINARY:
            return _BINARY[operation](this=first, expression=others[0])
        if operation in _UNARY:
            return _UNARY[operation](this=first)
        if operation in (Operation.AND, Operation.OR):
            return (exp.and_ if operation is Operation.AND else exp.or_)(*operands, copy=False)
        if operation is Operation.COALESCE:
            return exp.Coalesce(this=first, expressions=others)
        if operation is Operation.DIVIDE:
            return exp.Div(this=first, expression=exp.Nullif(this=others[0], expression=integer(0)))
        missing = exp.Is(this=first, expression=exp.Null())
        return missing if operation is Operation.IS_NULL else exp.Not(this=missing)

    def _bucket(self, bucket: Bucket) -> Sql:
        offset = binary(exp.Sub, self.number(bucket.operand), self.bind(bucket.low))
        scaled = binary(exp.Mul, offset, integer(bucket.count))
        position = exp.Floor(this=binary(exp.Div, scaled, self.bind(bucket.high - bucket.low)))
        clamped = self.clamp(position, -1.0, float(bucket.count))
        return binary(exp.Add, cast(clamped, ColumnType.INTEGER), integer(1))

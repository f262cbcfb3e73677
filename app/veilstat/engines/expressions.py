"""Compiles expressions to sqlglot trees, with users' values as bound parameters.

Every operand is worked out for every row. DuckDB's own CASE, COALESCE, NULLIF, AND and OR skip
what a batch of rows does not need, so a test for one person could switch costly work on and off.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction

from sqlglot import exp

from veilstat.core.columns import Column, ColumnType
from veilstat.core.values import Value
from veilstat.engines.censoring import double
from veilstat.engines.connection import STORAGE_TYPES, storage_name
from veilstat.privacy.plan import decimals
from veilstat.privacy.plan.expressions import (
    NULL_TESTS,
    Bucket,
    Call,
    Case,
    Constant,
    DatePart,
    Expression,
    InList,
    Operation,
    StartOf,
    children,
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
_CALLED = {
    Operation.MATCHES: "REGEXP_FULL_MATCH",
    Operation.SUBSTRING: "SUBSTRING",
    Operation.RIGHT: "RIGHT",
    Operation.LENGTH: "LENGTH",
    Operation.DATE_DIFF: "DATE_DIFF",
    Operation.EXP: "EXP",
    Operation.POWER: "POW",
}


EMBEDDED_ONLY = {
    *_CALLED,
    *(Operation.LN, Operation.SQRT, Operation.MODULO),
    *(Operation.ADD_MONTHS, Operation.ADD_SECONDS, Operation.LOCAL_TIME),
}
"""On Spark these would backtrack, or are not known to give the same results."""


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


def call(name: str, *arguments: Sql) -> Sql:
    """A function that sqlglot writes as it is."""
    return exp.Anonymous(this=name, expressions=list(arguments))


def _chosen(branches: Sequence[tuple[Sql, Sql]], otherwise: Sql) -> Sql:
    """CASE, as a place in a list of all the results. GREATEST passes over nulls."""
    conditions, results = zip(*reversed(branches), strict=True)
    places = (
        binary(exp.Mul, _small_integer(condition), integer(place))
        for place, condition in enumerate(conditions, start=2)
    )
    options = call("LIST_VALUE", otherwise, *results)
    return call("LIST_EXTRACT", options, call("GREATEST", integer(1), *places))


def _unskipped(test: Sql) -> Sql:
    """Within a function, DuckDB skips no term of AND or OR, which a short IN also becomes."""
    return call("GREATEST", test)


def _null_where(condition: Sql, number: Sql) -> Sql:
    return _chosen([(condition, cast(exp.Null(), ColumnType.NUMBER))], number)


def _without_nan(number: Sql) -> Sql:
    return _null_where(call("ISNAN", number.copy()), number)


def _is_null(value: Sql) -> Sql:
    return binary(exp.Is, value, exp.Null())


def _small_integer(value: Sql) -> Sql:
    return exp.Cast(this=value, to=exp.DataType.build("INT"))


def to_decimal_digits(number: Sql, size: Sql) -> Sql:
    """To the digits that a result of this size keeps: see `decimals`.

    A size of NaN counts as large and a null one as small, so the logarithm cannot fail.
    """
    most_scale = 10.0**decimals.MOST_PLACES
    first_digit = 10.0 ** (decimals.DIGITS - 1)
    too_small = double(first_digit / most_scale / 2)
    limited = call("LEAST", call("GREATEST", size, too_small), double(first_digit))
    places = binary(exp.Sub, integer(decimals.DIGITS - 1), exp.Floor(this=call("LOG10", limited)))
    # The function names its two arguments, so that neither is worked out twice.
    names = [exp.to_identifier(name) for name in ("unrounded", "scale")]
    value, scale = map(exp.column, names)
    whole = exp.Round(this=binary(exp.Mul, value.copy(), scale.copy()))
    is_too_small = binary(exp.GT, scale.copy(), double(most_scale))
    result = case([(is_too_small, value)], binary(exp.Div, whole, scale))
    rounding = exp.Lambda(this=result, expressions=[name.copy() for name in names], colon=True)
    arguments = call("LIST_VALUE", number, call("POW", integer(10), places))
    return call("LIST_REDUCE", arguments, rounding)


def _embedded_call(applied: Call, operands: Sequence[Sql]) -> Sql:
    first, last = operands[0], operands[-1]
    match applied.operation:
        case Operation.LN:
            return call("LN", _null_where(binary(exp.LTE, first.copy(), integer(0)), first))
        case Operation.SQRT:
            return call("SQRT", _null_where(binary(exp.LT, first.copy(), integer(0)), first))
        case Operation.MODULO:
            if applied.operands[0].type is not ColumnType.INTEGER:  # past 2^53 it is not exact
                is_large = binary(exp.GT, exp.Abs(this=first.copy()), double(2.0**53))
                first = cast(_null_where(is_large, first), ColumnType.INTEGER)
            return cast(binary(exp.Mod, first, last), ColumnType.NUMBER)
        case Operation.ADD_MONTHS | Operation.ADD_SECONDS:
            is_months = applied.operation is Operation.ADD_MONTHS
            step = (
                call("TO_MONTHS", _small_integer(last)) if is_months else call("TO_SECONDS", last)
            )
            return cast(binary(exp.Add, first, step), applied.type)
        case Operation.LOCAL_TIME:
            return call("TIMEZONE", last, exp.cast(first, "TIMESTAMPTZ"))
    return call(_CALLED[applied.operation], *operands)


class ExpressionCompiler:
    """Collects one statement's parameters while it compiles that statement's expressions."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._positions = {column.name: position for position, column in enumerate(columns)}
        self.parameters: dict[str, Value] = {}
        self._bound: dict[tuple[str, ColumnType], str] = {}

    def bind(self, value: Value | None, kind: ColumnType = ColumnType.NUMBER) -> Sql:
        """A value keeps its name, so that the engine works out a repeated expression once."""
        if value is None:
            return cast(exp.Null(), kind)
        # By its text, since 0.0 == -0.0 == False.
        name = self._bound.setdefault((repr(value), kind), f"p{len(self.parameters)}")
        self.parameters[name] = value
        return cast(exp.Placeholder(this=name), kind)

    def column(self, column: Column) -> Sql:
        return exp.column(storage_name(self._positions[column.name]))

    def compile(self, expression: Expression) -> Sql:
        """The result is never NaN unless a stored value is."""
        sql = self._compile(expression)
        return _without_nan(sql) if is_arithmetic(expression) else sql

    def number(self, expression: Expression) -> Sql:
        """For a value that goes on a grid, which is far coarser than its last rounding.

        It is null on the same rows as what `compile` gives.
        """
        if decimals.needs_rounding(expression):
            return _without_nan(self._unrounded(expression))
        if isinstance(expression, Case):
            return self._case(expression, self.number)
        return cast(self.compile(expression), ColumnType.NUMBER)

    def clamp(self, value: Sql, low: float, high: float) -> Sql:
        """A missing value stays missing, which LEAST and GREATEST would not do. NaN is high."""
        inside = call("LEAST", call("GREATEST", value.copy(), self.bind(low)), self.bind(high))
        # Zero or null. A CASE would be quicker only until some unit's value lay outside.
        return binary(exp.Add, inside, binary(exp.Mul, call("SIGN", value), integer(0)))

    def _compile(self, expression: Expression) -> Sql:
        match expression:
            case Column():
                return self.column(expression)
            case Constant():
                return self.bind(expression.value, expression.type)
            case Call() if decimals.needs_rounding(expression):
                return to_decimal_digits(self._unrounded(expression), self._size(expression))
            case Call():
                return exp.Paren(this=self._call(expression))
            case InList(operand, values):
                options = [self.bind(value, operand.type) for value in values]
                return _unskipped(exp.In(this=self.compile(operand), expressions=options))
            case Case():
                return self._case(expression, self.compile)
            case DatePart(operand, period):
                return exp.Extract(this=exp.var(period.upper()), expression=self.compile(operand))
            case StartOf(operand, period, kind):
                # DuckDB's optimiser miscompares the hour or minute of an operand that is a DATE.
                time = cast(self.compile(operand), ColumnType.TIMESTAMP)
                start = exp.TimestampTrunc(this=time, unit=exp.var(period.upper()))
                return cast(start, kind)
            case Bucket():
                return self._bucket(expression)

    def _case(self, choice: Case, compile_result: Callable[[Expression], Sql]) -> Sql:
        *results, otherwise = map(compile_result, choice.results)
        conditions = map(self.compile, choice.conditions)
        return _chosen(list(zip(conditions, results, strict=True)), otherwise)

    def _call(self, applied: Call) -> Sql:
        operation, operands = applied.operation, self._operands(applied)
        first, *others = operands
        if operation in _BINARY:
            return _BINARY[operation](this=first, expression=others[0])
        if operation in EMBEDDED_ONLY:
            return _embedded_call(applied, operands)
        if operation in _UNARY:
            return _UNARY[operation](this=first)
        if operation in (Operation.AND, Operation.OR):
            joined = (exp.and_ if operation is Operation.AND else exp.or_)(*operands, copy=False)
            return _unskipped(joined)
        if operation is Operation.COALESCE:
            if len(others) <= 1 and not any(map(children, applied.operands[1:])):
                return exp.Coalesce(this=first, expressions=others)
            present = [(exp.Not(this=_is_null(item.copy())), item) for item in operands[:-1]]
            return _chosen(present, operands[-1])
        if operation is Operation.DIVIDE:
            [divisor] = others
            if not (isinstance(given := applied.operands[1], Constant) and given.value):
                divisor = _null_where(binary(exp.EQ, divisor.copy(), integer(0)), divisor)
            return exp.Div(this=first, expression=divisor)
        return _is_null(first) if operation is Operation.IS_NULL else exp.Not(this=_is_null(first))

    def _operands(self, applied: Call) -> list[Sql]:
        if is_arithmetic(applied) and applied.operation not in (Operation.MODULO, Operation.POWER):
            return list(map(self._as_double, applied.operands))
        first = applied.operands[0]
        is_computed = first.type in (ColumnType.INTEGER, ColumnType.NUMBER) and children(first)
        if applied.operation in NULL_TESTS and is_computed:
            return [self.number(first)]  # which a sum of it works out anyway
        if decimals.rounds_both_sides(applied):
            size = self._size(*applied.operands)
            sides = map(self._unrounded, applied.operands)
            return [_without_nan(to_decimal_digits(side, size.copy())) for side in sides]
        return list(map(self.compile, applied.operands))

    def _as_double(self, number: Expression) -> Sql:
        """Integers could overflow. NaN passes through, to be caught once at the top."""
        return cast(self._compile(number), ColumnType.NUMBER)

    def _unrounded(self, number: Expression) -> Sql:
        if not (isinstance(number, Call) and number.operation in decimals.ROUNDED):
            return self._as_double(number)
        left, right = (
            self._unrounded(item)
            if decimals.is_rounded_with(number, item)
            else self._as_double(item)
            for item in number.operands
        )
        return binary(_BINARY[number.operation], left, right)

    def _size(self, *terms: Expression) -> Sql:
        """The sum of their absolute values, before any of them cancel."""
        match terms:
            case [Call(Operation.ADD | Operation.SUBTRACT, operands)]:
                return self._size(*operands)
            case [left, right]:
                return binary(exp.Add, self._size(left), self._size(right))
        return exp.Abs(this=self._unrounded(terms[0]))

    def _bucket(self, bucket: Bucket) -> Sql:
        value = cast(self.compile(bucket.operand), ColumnType.NUMBER)
        width = float(Fraction(str(bucket.high)) - Fraction(str(bucket.low)))

        def in_buckets(distance: Sql) -> Sql:
            scaled = binary(exp.Mul, distance, integer(bucket.count))
            return binary(exp.Div, scaled, self.bind(width))

        position = in_buckets(binary(exp.Sub, value.copy(), self.bind(bucket.low)))
        if not (decimals.is_whole(bucket.operand) and bucket.low % 1 == bucket.high % 1 == 0):
            size = in_buckets(binary(exp.Add, exp.Abs(this=value), self.bind(abs(bucket.low))))
            position = to_decimal_digits(position, size)
        clamped = self.clamp(exp.Floor(this=position), -1.0, float(bucket.count))
        return binary(exp.Add, cast(clamped, ColumnType.INTEGER), integer(1))

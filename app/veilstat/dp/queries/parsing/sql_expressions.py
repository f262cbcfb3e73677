"""From sqlglot's trees to expressions. What is not listed here is refused."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial, reduce

from sqlglot import exp

from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.values import Value
from veilstat.dp.queries.parsing.syntax import MAX_NESTING, only, unsupported, written
from veilstat.engines.zones import time_zones
from veilstat.privacy.plan import operations, times
from veilstat.privacy.plan.expressions import Constant, Expression, Operation
from veilstat.privacy.plan.work import within_limit

Resolver = Callable[[exp.Expr], Expression | None]

_LONGEST_PRODUCT = 4
_UNCHANGED_BY = {
    ColumnType.INTEGER: ("int", "bigint"),
    ColumnType.TEXT: ("varchar", "text"),
    ColumnType.BOOLEAN: ("boolean",),
    ColumnType.TIMESTAMP: ("timestamp", "timestampntz", "timestamptz"),
}
_COMPARISONS = {
    exp.EQ: Operation.EQUAL,
    exp.NEQ: Operation.NOT_EQUAL,
    exp.LT: Operation.LESS,
    exp.LTE: Operation.AT_MOST,
    exp.GT: Operation.GREATER,
    exp.GTE: Operation.AT_LEAST,
}
_ARITHMETIC = {
    exp.Mul: Operation.MULTIPLY,
    exp.Div: Operation.DIVIDE,
}
_DATE_PARTS = {
    exp.Year: "year",
    exp.Quarter: "quarter",
    exp.Month: "month",
    exp.Week: "week",
    exp.Day: "day",
    exp.DayOfMonth: "day",
    exp.Hour: "hour",
    exp.Minute: "minute",
    exp.DayOfWeek: "dow",
    exp.DayOfWeekIso: "isodow",
}
# Nodes whose parts, named in order, are all operands.
_PLAIN: dict[type[exp.Expr], tuple[Callable[..., Expression], tuple[str, ...]]] = {
    **{
        k: (partial(operations.compare, op), ("this", "expression"))
        for k, op in _COMPARISONS.items()
    },
    **{
        k: (partial(operations.arithmetic, op), ("this", "expression"))
        for k, op in _ARITHMETIC.items()
    },
    **{k: (partial(operations.date_part, part), ("this",)) for k, part in _DATE_PARTS.items()},
    exp.Floor: (partial(operations.arithmetic, Operation.FLOOR), ("this",)),
    exp.Ceil: (partial(operations.arithmetic, Operation.CEIL), ("this",)),
    exp.Abs: (partial(operations.arithmetic, Operation.ABS), ("this",)),
    exp.Ln: (partial(operations.arithmetic, Operation.LN), ("this",)),
    exp.Exp: (partial(operations.arithmetic, Operation.EXP), ("this",)),
    exp.Sqrt: (partial(operations.arithmetic, Operation.SQRT), ("this",)),
    exp.Pow: (lambda base, exponent: _power(base, exponent), ("this", "expression")),
    exp.Mod: (operations.remainder, ("this", "expression")),
    exp.Length: (operations.length_of, ("this",)),
    exp.Paren: (lambda inner: inner, ("this",)),
    exp.Not: (partial(operations.logical, Operation.NOT), ("this",)),
    exp.Between: (operations.between, ("this", "low", "high")),
    exp.Lower: (partial(operations.change_case, Operation.LOWER), ("this",)),
    exp.Upper: (partial(operations.change_case, Operation.UPPER), ("this",)),
    exp.Nullif: (operations.null_if, ("this", "expression")),
    exp.DPipe: (lambda *sides: _joined_text(sides), ("this", "expression")),
}
_SEARCHES = {
    exp.StartsWith: Operation.STARTS_WITH,
    exp.EndsWith: Operation.ENDS_WITH,
    exp.Contains: Operation.CONTAINS,
}
_TIME_TYPES = {
    "DATE": ColumnType.DATE,
    "TIMESTAMP": ColumnType.TIMESTAMP,
    "TIMESTAMPNTZ": ColumnType.TIMESTAMP,
    "TIMESTAMPTZ": ColumnType.TIMESTAMP,
}


def translate(node: exp.Expr | None, resolve: Resolver, depth: int = 0) -> Expression:
    """`resolve` is asked first about every node, and says what names and aggregates stand for."""
    if node is None:
        raise InvalidRequest("A function lacks an argument.")
    if depth > 2 * MAX_NESTING:
        raise InvalidRequest(f"An expression may nest {2 * MAX_NESTING} operations deep.")
    if (resolved := resolve(node)) is not None:
        return resolved
    inner = partial(translate, resolve=resolve, depth=depth + 1)
    if isinstance(node, exp.Add | exp.Sub):
        return _sum(node, inner)
    if type(node) in _PLAIN:
        build, parts = _PLAIN[type(node)]
        only(node, (*parts, "safe", "typed", "zero_based"))
        return build(*(inner(node.args.get(part)) for part in parts))
    return (
        _logic(node, inner)
        or _function(node, inner)
        or _text(node, inner)
        or operations.constant(literal(node))
    )


def literal(node: exp.Expr) -> Value | None:
    match node:
        case exp.Null():
            return None
        case exp.Boolean():
            return bool(node.this)
        case exp.Literal(is_string=True):
            return node.name
        case exp.Literal() if len(node.name) < 100:
            try:
                return int(node.name) if node.name.isdigit() else float(node.name)
            except ValueError:
                pass
        case exp.Neg(this=exp.Literal(is_string=False)):
            return -number_literal(node.this)
        case exp.Cast(this=exp.Literal(is_string=True)) if node.to.this.name in _TIME_TYPES:
            return _time_literal(node)
    raise unsupported(node)


def number_literal(node: exp.Expr) -> float:
    value = literal(node)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidRequest(f"A plain number is needed in place of {written(node):.100}.")
    return value


def _time_literal(cast: exp.Cast) -> Value:
    only(cast.to, ("this",))  # a precision would round it
    text, kind = cast.this.name, cast.to.this.name
    time = operations.fitted(text, _TIME_TYPES[kind], of="the cast")
    if kind != "TIMESTAMPTZ" and datetime.fromisoformat(text).utcoffset():
        raise InvalidRequest(f"TIMESTAMP ignores the zone of {text!r:.100}. Write TIMESTAMPTZ.")
    return time


def _sum(node: exp.Add | exp.Sub, inner: Callable[[exp.Expr], Expression]) -> Expression:
    left, sign = inner(node.this), 1 if isinstance(node, exp.Add) else -1
    if isinstance(node.expression, exp.Interval):
        amount, unit = _interval(node.expression)
        return times.shifted(left, sign * amount, unit)
    right = inner(node.expression)
    if left.type is ColumnType.DATE:
        if right.type is ColumnType.DATE and sign < 0:
            return times.difference("day", right, left)
        if isinstance(right, Constant) and type(right.value) is int:
            return times.shifted(left, sign * right.value, "day")
    return operations.arithmetic(Operation.ADD if sign > 0 else Operation.SUBTRACT, left, right)


def _interval(node: exp.Interval) -> tuple[int, str]:
    only(node, ("this", "unit"))
    amount = node.this.name if isinstance(node.this, exp.Literal) else ""
    if not (re.fullmatch("-?[0-9]{1,9}", amount) and isinstance(node.args.get("unit"), exp.Var)):
        raise InvalidRequest("Write an INTERVAL as a whole number and a unit: INTERVAL 3 MONTH.")
    return int(amount), node.text("unit")


def _listed(node: exp.Expr, inner: Callable[[exp.Expr], Expression]) -> Value | None:
    if isinstance(node, exp.Literal):
        return literal(node)
    if not isinstance(item := inner(node), Constant):
        raise InvalidRequest(f"IN takes constants, and {written(node):.100} is none. Use = and OR.")
    return item.value


def _logic(node: exp.Expr, inner: Callable[[exp.Expr], Expression]) -> Expression | None:
    match node:
        case exp.And() | exp.Or():
            operation = Operation.AND if isinstance(node, exp.And) else Operation.OR
            return operations.logical(operation, *map(inner, node.flatten(unnest=False)))
        case exp.In():
            only(node, ("this", "expressions"))
            return operations.is_in(inner(node.this), [_listed(x, inner) for x in node.expressions])
        case exp.Is(expression=exp.Null()):
            test = operations.is_null(inner(node.this))
        case exp.Is(expression=exp.Boolean()):
            is_equal = operations.compare(Operation.EQUAL, inner(node.this), inner(node.expression))
            test = operations.coalesce([is_equal, operations.constant(False)])
        case exp.Like() | exp.ILike():
            sides = [inner(node.this), inner(node.expression)]
            if isinstance(node, exp.ILike):
                sides = [operations.change_case(Operation.LOWER, side) for side in sides]
            test = operations.like(sides[0], _fixed_text(sides[1], "The pattern of LIKE"))
        case _:
            return None
    only(node, ("this", "expression", "negate"))
    return operations.logical(Operation.NOT, test) if node.args.get("negate") else test


def _fixed_text(operand: Expression, role: str) -> str:
    if not (isinstance(operand, Constant) and isinstance(operand.value, str)):
        raise InvalidRequest(f"{role} must be text that is the same for every row.")
    return operand.value


def _function(node: exp.Expr, inner: Callable[[exp.Expr], Expression]) -> Expression | None:
    match node:
        case exp.Case() | exp.If():
            return _case(node, inner)
        case exp.Coalesce():
            return operations.coalesce([inner(item) for item in (node.this, *node.expressions)])
        case exp.Neg() if not isinstance(node.this, exp.Literal):
            zero = operations.constant(0)
            return operations.arithmetic(Operation.SUBTRACT, zero, inner(node.this))
        case exp.Round():
            only(node, ("this", "decimals"))
            digits = node.args.get("decimals")
            return operations.rounded(inner(node.this), number_literal(digits) if digits else 0)
        case exp.WidthBucket() if node.args.get("num_buckets"):
            limits = (node.args[part] for part in ("min_value", "max_value", "num_buckets"))
            return operations.bucket(inner(node.this), *map(number_literal, limits))
        case exp.Cast() if not (node.this.is_string and node.to.this.name in _TIME_TYPES):
            return _cast(node, inner(node.this))
    return _calendar(node, inner)


def _text(node: exp.Expr, inner: Callable[[exp.Expr], Expression]) -> Expression | None:
    match node:
        case exp.Substring(args={"start": exp.Expr() as start}):
            only(node, ("this", "start", "length"))
            length = number_literal(given) if (given := node.args.get("length")) else None
            return operations.substring(inner(node.this), number_literal(start), length)
        case exp.Left():
            only(node, ("this", "expression"))
            return operations.substring(inner(node.this), 1, number_literal(node.expression))
        case exp.Right():
            return operations.ending(inner(node.this), number_literal(node.expression))
        case exp.StartsWith() | exp.EndsWith() | exp.Contains() if node.expression.is_string:
            only(node, ("this", "expression"))
            return operations.search(_SEARCHES[type(node)], inner(node.this), node.expression.name)
        case exp.Escape(this=exp.Like() as test) if test.expression.is_string:
            only(test, ("this", "expression", "negate"))
            if not node.expression.is_string or len(node.expression.name) != 1:
                raise InvalidRequest("ESCAPE takes one character.")
            found = operations.like(inner(test.this), test.expression.name, node.expression.name)
            return operations.logical(Operation.NOT, found) if test.args.get("negate") else found
    return None


def _calendar(node: exp.Expr, inner: Callable[[exp.Expr], Expression]) -> Expression | None:
    match node:
        case exp.Extract():
            return operations.date_part(node.name, inner(node.expression))
        case exp.Anonymous(expressions=[exp.Literal() as part, operand]):
            if node.name.lower() in ("date_part", "datepart"):
                return operations.date_part(part.name, inner(operand))
        case exp.DateTrunc() | exp.TimestampTrunc():
            only(node, ("this", "unit", "input_type_preserved"))
            return operations.start_of(node.text("unit"), inner(node.this))
        case exp.DateDiff():
            only(node, ("this", "expression", "unit", "date_part_boundary"))
            return times.difference(node.text("unit"), inner(node.expression), inner(node.this))
        case exp.AtTimeZone(args={"zone": exp.Literal(is_string=True) as zone}):
            if zone.name not in time_zones():
                raise InvalidRequest(f"{zone.name!r:.100} is no time zone. One is 'Europe/Oslo'.")
            return times.local(inner(node.this), zone.name)
        case exp.Date(this=exp.Expr()):
            only(node, ("this",))
            return operations.start_of("day", inner(node.this))
    return None


def _case(node: exp.Expr, inner: Callable[[exp.Expr], Expression]) -> Expression:
    is_if = isinstance(node, exp.If)
    branches = [node] if is_if else node.args["ifs"]
    conditions = [inner(branch.this) for branch in branches]
    if not is_if and node.this:
        subject = inner(node.this)
        conditions = [operations.compare(Operation.EQUAL, subject, item) for item in conditions]
    otherwise = node.args.get("false" if is_if else "default")
    results = [inner(branch.args["true"]) for branch in branches]
    return operations.case(
        conditions, [*results, inner(otherwise) if otherwise else operations.NULL]
    )


def _joined_text(sides: tuple[Expression, ...]) -> Expression:
    """As tools write a pattern: '%' || ? || '%'."""
    return operations.constant("".join(_fixed_text(side, "Each side of ||") for side in sides))


def _power(base: Expression, exponent: Expression) -> Expression:
    """A low one is a product, which stays decimal and has bounds for a negative base too."""
    count = exponent.value if isinstance(exponent, Constant) else None
    if type(count) is not int or not 1 <= count <= _LONGEST_PRODUCT:
        return operations.arithmetic(Operation.POWER, base, exponent)
    factors = [operations.number(within_limit(base), "POWER")] * count
    return within_limit(reduce(partial(operations.arithmetic, Operation.MULTIPLY), factors))


def _cast(node: exp.Cast, operand: Expression) -> Expression:
    """Only casts that no value can fail."""
    if node.is_type(*_UNCHANGED_BY.get(operand.type, ())) and not node.to.expressions:
        return operand
    if node.is_type("double", "float") and operand.type.is_numeric:
        return operations.as_double(operand)
    if node.is_type("timestamp", "timestampntz") and operand.type is ColumnType.DATE:
        only(node.to, ("this",))
        return times.as_timestamp(operand)
    if node.is_type("int", "bigint") and operand.type is ColumnType.BOOLEAN:
        return operations.as_number(operand)
    if node.is_type("int", "bigint", "decimal") and operand.type.is_numeric:
        return operations.rounded(operand, _places(node.to))
    if node.is_type("date") and not isinstance(operand, Constant):
        return operations.start_of("day", operand)
    raise InvalidRequest(
        "Only casts among numbers, among dates and times, and of a value to its own type are "
        "supported, since others can fail on one person's row."
    )


def _places(kind: exp.DataType) -> float:
    """As in DuckDB, a plain DECIMAL has three. A value with too many digits is kept."""
    if len(kind.expressions) == 2:
        return number_literal(kind.expressions[1].this)
    return 3 if kind.is_type("decimal") and not kind.expressions else 0

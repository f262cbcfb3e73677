"""Expressions on a row. Every operation is total: no value can make it fail."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from itertools import islice

from veilstat.core.columns import Column, ColumnType
from veilstat.core.values import Value


class Operation(StrEnum):
    AND = auto()
    OR = auto()
    NOT = auto()
    IS_NULL = auto()
    IS_NOT_NULL = auto()
    EQUAL = "="
    NOT_EQUAL = "!="
    LESS = "<"
    AT_MOST = "<="
    GREATER = ">"
    AT_LEAST = ">="
    STARTS_WITH = auto()
    ENDS_WITH = auto()
    CONTAINS = auto()
    MATCHES = auto()  # a whole text against a regular expression that `like` wrote
    SUBSTRING = auto()
    RIGHT = auto()
    LENGTH = auto()
    LOWER = auto()
    UPPER = auto()
    COALESCE = auto()
    ADD_MONTHS = auto()
    ADD_SECONDS = auto()
    DATE_DIFF = auto()
    LOCAL_TIME = auto()
    # Arithmetic is in floating point, where overflow gives infinity and NaN counts as missing.
    ADD = "+"
    SUBTRACT = "-"
    MULTIPLY = "*"
    DIVIDE = "/"
    FLOOR = auto()
    CEIL = auto()
    ROUND = auto()
    ABS = auto()
    MODULO = "%"
    LN = auto()
    EXP = auto()
    SQRT = auto()
    POWER = auto()


class Period(StrEnum):
    YEAR = auto()
    QUARTER = auto()
    MONTH = auto()
    WEEK = auto()
    DAY = auto()
    HOUR = auto()
    MINUTE = auto()
    DOW = auto()
    ISODOW = auto()


@dataclass(frozen=True)
class Constant:
    value: Value | None
    type: ColumnType


@dataclass(frozen=True)
class Call:
    operation: Operation
    operands: tuple["Expression", ...]
    type: ColumnType


@dataclass(frozen=True)
class InList:
    operand: "Expression"
    values: tuple[Value, ...]
    type: ColumnType = ColumnType.BOOLEAN


@dataclass(frozen=True)
class Case:
    conditions: tuple["Expression", ...]
    results: tuple["Expression", ...]
    """One for each condition, and a last one for when none holds."""
    type: ColumnType


@dataclass(frozen=True)
class DatePart:
    operand: "Expression"
    period: Period
    type: ColumnType = ColumnType.INTEGER


@dataclass(frozen=True)
class StartOf:
    operand: "Expression"
    period: Period
    type: ColumnType


@dataclass(frozen=True)
class Bucket:
    """SQL's WIDTH_BUCKET: 1 to `count` between the bounds, 0 below and `count` + 1 above."""

    operand: "Expression"
    low: float
    high: float
    count: int
    type: ColumnType = ColumnType.INTEGER


@dataclass(frozen=True)
class Window(Column):
    """A further column of the noisy results, which a window function makes from the others."""

    function: str
    value: "Expression | None"
    partition: tuple["Expression", ...]
    order: tuple[tuple["Expression", bool, bool], ...]
    """Each with whether it descends, and whether missing values come first."""
    frame: tuple[int | None, int | None] | None = None
    """The first and last row, counted from the current one. An end that is None is unbounded."""
    is_confined: bool = False
    """Whether `partition` already sets apart the groups that its SELECT does not see."""

    def parts(self) -> list["Expression"]:
        return [*filter(None, [self.value]), *self.partition, *(key for key, *_ in self.order)]


Expression = Column | Constant | Call | InList | Case | DatePart | StartOf | Bucket

INEXACT = frozenset((Operation.LN, Operation.EXP, Operation.SQRT, Operation.POWER))
ARITHMETIC = INEXACT | frozenset(
    Operation(name) for name in ("+", "-", "*", "/", "%", "floor", "ceil", "round", "abs")
)
COMPARISONS = frozenset(Operation(name) for name in ("=", "!=", "<", "<=", ">", ">="))
LOGICAL = frozenset((Operation.AND, Operation.OR, Operation.NOT))
NULL_TESTS = frozenset((Operation.IS_NULL, Operation.IS_NOT_NULL))


def children(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Column() | Constant():
            return ()
        case Call():
            return expression.operands
        case Case():
            return expression.conditions + expression.results
    return (expression.operand,)


def with_children(expression: Expression, new: Iterable[Expression]) -> Expression:
    """The same operation on other operands, given in the order of `children`."""
    parts = tuple(new)
    match expression:
        case Column() | Constant():
            return expression
        case Call():
            return replace(expression, operands=parts)
        case Case():
            middle = len(expression.conditions)
            return replace(expression, conditions=parts[:middle], results=parts[middle:])
    return replace(expression, operand=parts[0])


def columns_in(expression: Expression) -> Iterator[Column]:
    if isinstance(expression, Column):
        yield expression
    if isinstance(expression, Window) and expression.value:
        yield from columns_in(expression.value)
    for child in children(expression):
        yield from columns_in(child)


def windows_in(expressions: Iterable[Expression | None]) -> list[Window]:
    columns = (column for item in expressions if item for column in columns_in(item))
    return list(dict.fromkeys(column for column in columns if isinstance(column, Window)))


def calls_in(expression: Expression) -> Iterator[Call]:
    if isinstance(expression, Call):
        yield expression
    for child in children(expression):
        yield from calls_in(child)


def constants_in(expression: Expression) -> Iterator[Constant]:
    if isinstance(expression, Constant):
        yield expression
    for child in children(expression):
        yield from constants_in(child)


def conjuncts(condition: Expression | None) -> list[Expression]:
    if isinstance(condition, Call) and condition.operation is Operation.AND:
        return [test for operand in condition.operands for test in conjuncts(operand)]
    return [] if condition is None else [condition]


def is_arithmetic(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.operation in ARITHMETIC


def describe(expression: Expression) -> str:
    """For refusals and notes."""
    match expression:
        case Column():
            return repr(expression.name)
        case Constant():
            return f"{expression.value!r:.100}"
    names = dict.fromkeys(repr(column.name) for column in islice(columns_in(expression), 5))
    return f"the expression on {', '.join(names) or 'constants'}"

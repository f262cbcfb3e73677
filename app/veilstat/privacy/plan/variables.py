"""Rewrites expressions as step functions of a few variables, and notes where the steps lie."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from veilstat.core.columns import Column
from veilstat.privacy.plan.expressions import (
    COMPARISONS,
    LOGICAL,
    NULL_TESTS,
    Bucket,
    Call,
    Case,
    Constant,
    DatePart,
    Expression,
    InList,
    Operation,
    Period,
    StartOf,
    children,
    is_arithmetic,
    with_children,
)
from veilstat.privacy.plan.samples import EARLIEST, SampledVariable

_MOST_CUTS_SOLVED = 1_000
_JUMPS = {Operation.FLOOR: (0, 1), Operation.CEIL: (-1, 0), Operation.ROUND: (-0.5, 0.5)}
_MONTHS = {Period.YEAR: 12, Period.QUARTER: 3, Period.MONTH: 1}
_LENGTHS = {
    Period.WEEK: timedelta(weeks=1),
    Period.DAY: timedelta(days=1),
    Period.HOUR: timedelta(hours=1),
    Period.MINUTE: timedelta(minutes=1),
}


class StepFunctions:
    """What cannot be traced to a column, such as `a + b`, becomes a variable in its own right.

    Variables are taken to be independent, which can only allow more combinations than there are.
    """

    def __init__(self, known: Mapping[Expression, Column]) -> None:
        """`known` has the expressions whose values will be given, and the columns for them."""
        self._known = known
        self._columns: dict[Expression, Column] = {}
        self.variables: dict[Column, SampledVariable] = {}

    def rewrite(self, expression: Expression, cuts: Collection[Any] = ()) -> Expression:
        """Between its variables' cuts, the result passes none of `cuts`."""
        if exact := self._on_known(expression):
            return exact
        match expression:
            case Call(operation, operands) if operation in LOGICAL | NULL_TESTS:
                return with_children(expression, map(self.rewrite, operands))
            case Call(Operation.COALESCE, options):
                return with_children(expression, (self.rewrite(item, cuts) for item in options))
            case Case(conditions, results):
                options = tuple(self.rewrite(item, cuts) for item in results)
                return with_children(expression, (*map(self.rewrite, conditions), *options))
            case DatePart(operand, period) if period is not Period.YEAR:
                return with_children(expression, [self._recurring(operand, period)])
        inner_cuts = _operand_cuts(expression, cuts)
        if inner_cuts is None:
            column = self._column_for(expression)
            self.variables[column].cuts.update(cuts)
            return column
        operands = tuple(self.rewrite(item, inner_cuts) for item in children(expression))
        return with_children(expression, operands)

    def _on_known(self, expression: Expression) -> Expression | None:
        if expression in self._known:
            return self._known[expression]
        operands = []
        for child in children(expression):
            if (operand := self._on_known(child)) is None:
                return None
            operands.append(operand)
        return None if isinstance(expression, Column) else with_children(expression, operands)

    def _recurring(self, time: Expression, part: Period) -> Expression:
        if isinstance(time, StartOf) and time.period is Period.DAY:
            return with_children(time, [self._recurring(time.operand, part)])
        column = self._column_for(time)
        self.variables[column].parts.add(part)
        return column

    def _column_for(self, expression: Expression) -> Column:
        if expression not in self._columns:
            column = Column(f"variable {len(self._columns) + 1}", expression.type)
            self._columns[expression], self.variables[column] = column, SampledVariable(column.type)
        return self._columns[expression]


def _operand_cuts(expression: Expression, cuts: Collection[Any]) -> Collection[Any] | None:
    """Where its one varying operand makes it pass `cuts`. None if that cannot be told."""
    constants = [item.value for item in children(expression) if isinstance(item, Constant)]
    if len(children(expression)) - len(constants) != 1 or None in constants:
        return None
    match expression:
        case Call(operation) if operation in COMPARISONS:
            return constants
        case InList(values=values):
            return values
        case Bucket(low=low, high=high, count=count):
            return [low + (high - low) * index / count for index in range(count + 1)]
        case DatePart(period=Period.YEAR):
            years = {
                math.floor(cut) + step for cut in filter(math.isfinite, cuts) for step in (0, 1)
            }
            return [date(year, 1, 1) for year in years if date.min.year <= year <= date.max.year]
        case StartOf(period=period):
            return [start for cut in cuts for start in _starts_around(cut, period)]
        case Call() if is_arithmetic(expression) and len(cuts) <= _MOST_CUTS_SOLVED:
            return _solved(expression, constants, list(filter(math.isfinite, cuts)))
    return None


def _solved(call: Call, constants: list[Any], cuts: list[float]) -> set[float] | None:
    if call.operation in _JUMPS:
        return {math.floor(cut) + jump for cut in cuts for jump in _JUMPS[call.operation]}
    if call.operation is Operation.ABS:
        return {0, *cuts, *(-cut for cut in cuts)}
    if not constants:
        return None
    [other] = constants
    is_first = isinstance(call.operands[0], Constant)
    match call.operation:
        case Operation.ADD:
            return {cut - other for cut in cuts}
        case Operation.SUBTRACT:
            return {other - cut if is_first else cut + other for cut in cuts}
        case Operation.MULTIPLY if other:
            return {cut / other for cut in cuts}
        case Operation.DIVIDE if not is_first:
            # A quotient is not rounded, so the decimal beside the solution may be the one to match.
            return {near for cut in cuts for near in (cut * other, float(f"{cut * other:.15g}"))}
    return None


def _starts_around(cut: date, period: Period) -> Iterator[date]:
    """Of the period that holds `cut`, and of the next one if the calendar has it."""
    time = datetime.fromisoformat(cut.isoformat())
    for step in (0, 1):
        with suppress(OverflowError, ValueError):
            if length := _LENGTHS.get(period):  # the calendar's first day is a Monday
                yield EARLIEST + ((time - EARLIEST) // length + step) * length
            else:
                months = _MONTHS[period]
                periods = (time.year * 12 + time.month - 1) // months + step
                year, month = divmod(periods * months, 12)
                yield date(year, month + 1, 1)

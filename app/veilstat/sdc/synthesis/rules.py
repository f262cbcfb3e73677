"""Tests rows against declared rules, and finds the levels that a rule leaves open."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags
from veilstat.core.conversion import SECONDS_PER_DAY, TEXT_TYPES
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.schemas import Rule, RuleCondition, Value
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable, to_amounts

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = _ORDERINGS | {"=": operator.eq, "!=": operator.ne}


def constants(condition: RuleCondition, kind: pa.DataType, field: str) -> list[float]:
    """The condition's values as numbers, or NaN for words. Refuses what the column cannot hold."""
    numbers = [_number(value, kind) for value in condition.values]
    for value, number in zip(condition.values, numbers, strict=True):
        if np.isnan(number) and (condition.op in _ORDERINGS or kind not in TEXT_TYPES):
            wanted = "a date such as 2024-05-31" if pa.types.is_temporal(kind) else "a number"
            raise InvalidRequest(
                f"`{condition.column} {condition.op}` needs {wanted}, and got {value!r}.",
                field=field,
            )
    return numbers


@dataclass(frozen=True)
class Check:
    """A condition, bound to its column's levels."""

    condition: RuleCondition
    numbers: list[float]
    named: Flags
    """The levels whose label is one of the condition's values."""
    empty: Flags
    """The level of empty cells."""

    @classmethod
    def bind(cls, condition: RuleCondition, variable: Variable, field: str) -> Self:
        labels, words = variable.labels.to_pylist(), {str(value) for value in condition.values}
        named, empty = np.zeros((2, variable.size), dtype=np.bool_)
        named[: len(labels)] = [label in words for label in labels]
        empty[: len(labels)] = [label is None for label in labels]
        return cls(condition, constants(condition, variable.labels.type, field), named, empty)

    def holds(self, frame: Mapping[str, CodedCells], *, unknown: bool = False) -> Flags:
        """`unknown` is the answer for an empty cell, except under `=`, `in` and tests of null."""
        op, other, cells = self.condition.op, self.condition.other, frame[self.condition.column]
        if op in ("is null", "is not null"):
            return self.empty[cells.levels] ^ (op == "is not null")
        if op in _ORDERINGS or other is not None:
            right = self.numbers[0] if other is None else frame[other].numbers
            flags = _OPERATORS[op](cells.numbers, right)
            return np.where(np.isnan(cells.numbers - right), unknown, flags)
        equal = self.named[cells.levels] | np.isin(cells.numbers, self.numbers)
        return equal if op in ("=", "in") else np.where(self.empty[cells.levels], unknown, ~equal)


@dataclass(frozen=True)
class BoundRule:
    columns: set[str]
    given: list[Check]
    then: Check

    def holds(self, frame: Mapping[str, CodedCells]) -> Flags:
        exempt = [~check.holds(frame) for check in self.given]
        return reduce(operator.or_, exempt, self.then.holds(frame, unknown=True))

    def __str__(self) -> str:
        given = " and ".join(str(check.condition) for check in self.given)
        return (f"if {given} then " if given else "") + str(self.then.condition)

    def open_levels(self, frame: Frame, variable: Variable) -> Flags:
        """For each row of `frame`, which lacks `variable`, the levels that can keep the rule."""
        rows = {
            name: CodedCells(cells.levels[:, None], cells.numbers[:, None])
            for name, cells in frame.items()
        }
        trials = [variable.lows]
        if variable.scale:
            named = {number for check in [*self.given, self.then] for number in check.numbers[:3]}
            trials += [
                np.clip(number, variable.lows, variable.highs)
                for number in named
                if not np.isnan(number)
            ]
            trials.append(variable.highs)
        levels = np.arange(variable.size)[None, :]
        tried = (self.holds(rows | {variable.name: CodedCells(levels, t[None, :])}) for t in trials)
        return reduce(operator.or_, tried)


def bind_rules(rules: list[Rule], variables: Mapping[str, Variable]) -> list[BoundRule]:
    """One for each condition of each `then`, so that each applies as soon as its columns exist."""
    bound = []
    for rule in rules:
        given = [Check.bind(c, variables[c.column], "rules") for c in rule.given]
        for condition in rule.then:
            columns = rule.model_copy(update={"then": [condition]}).columns
            then = Check.bind(condition, variables[condition.column], "rules")
            bound.append(BoundRule(columns, given, then))
    return bound


def check_labels(rules: list[BoundRule], variables: Mapping[str, Variable]) -> None:
    """Refuse a rule that would pass in silence, such as one with a misspelt word."""
    kinds = {name: variable.labels.type for name, variable in variables.items()}
    for check in (check for rule in rules for check in [*rule.given, rule.then]):
        condition = check.condition
        variable = variables[condition.column]
        if condition.op in _ORDERINGS or condition.other is not None:
            for name in (condition.column, condition.other or condition.column):
                if np.isnan(variables[name].lows).all():
                    raise InvalidRequest(
                        f"Column {name!r} holds no numbers or times, so `{condition}` "
                        "means nothing. Use `=` or `in` with its values.",
                        field="rules",
                    )
        check_comparable(condition, kinds)
        for value, number in zip(condition.values, check.numbers, strict=True):
            if np.isnan(number) and value not in variable.labels.to_pylist():
                raise InvalidRequest(
                    f"A rule names {value!r}, which column {variable.name!r} never holds. "
                    "Check its spelling and case.",
                    field="rules",
                )


def check_comparable(condition: RuleCondition, kinds: Mapping[str, pa.DataType]) -> None:
    """Dates are counted in days and timestamps in seconds."""
    pair = kinds[condition.column], kinds[condition.other or condition.column]
    if len({(pa.types.is_date(kind), pa.types.is_timestamp(kind)) for kind in pair}) > 1:
        raise InvalidRequest(
            f"`{condition}` needs two columns of numbers, of dates or of timestamps, and these "
            "differ. Read the file with one type for both.",
            field="rules",
        )


def _number(value: Value, kind: pa.DataType) -> float:
    if not pa.types.is_temporal(kind):
        text = pa.array([str(value)])
        return float(
            to_amounts(text)[0] if isinstance(value, str) else np.clip(value, -1e300, 1e300)
        )
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return np.nan
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return seconds / SECONDS_PER_DAY if pa.types.is_date(kind) else seconds

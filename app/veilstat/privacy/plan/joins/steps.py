"""The steps that make one table of rows out of several. `joiner` says which are allowed.

Each row of a private step is stamped with one unit, and is made of that unit's rows and of public
ones: joins also match the unit, and groups and partitions also split by it. No step drops a row,
so a test for one person cannot switch later work on and off. Conditions become masks instead.
"""

from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import get_args

from pydantic import JsonValue

from veilstat.core.columns import Column
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.canonical import canonical_expression
from veilstat.privacy.plan.expressions import Expression, columns_in

Pairs = tuple[tuple[Column, Column], ...]


@dataclass(frozen=True)
class NoisyConstant(Column):
    """An aggregate over all units, which is released before the rows that use it are made."""


@dataclass(frozen=True, eq=False)
class Stored:
    """A table's rows, less those that are censored or have no unit."""

    table: str
    names: tuple[tuple[Column, str], ...]
    """Each use of a table has columns of its own."""
    is_private: bool

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(column for column, _ in self.names)


@dataclass(frozen=True, eq=False)
class _Step:
    source: "Node"

    @cached_property
    def is_private(self) -> bool:
        return self.source.is_private


@dataclass(frozen=True, eq=False)
class KeyJoin(_Step):
    """A left join on equal columns. `found` is true where `other` has a row, and otherwise null."""

    other: "Node"
    pairs: Pairs
    found: Column
    is_to_one: bool
    is_from_one: bool

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.source.columns | self.other.columns | {self.found}


@dataclass(frozen=True, eq=False)
class Blanked(_Step):
    """Makes `blanked` null where `condition` does not hold. `holds` says where it does."""

    blanked: frozenset[Column]
    condition: Expression
    holds: Column

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.source.columns | {self.holds}


@dataclass(frozen=True, eq=False)
class Flagged(_Step):
    """`flag` is true on one row of each partition: on one that meets `preferred`, if any does.

    Precondition: it makes no difference to the query which of them that is.
    """

    partition: tuple[Expression, ...]
    preferred: Expression
    flag: Column

    @cached_property
    def columns(self) -> frozenset[Column]:
        return self.source.columns | {self.flag}


class Reduction(StrEnum):
    COUNT = auto()
    COUNT_DISTINCT = auto()
    SUM = auto()
    MIN = auto()
    MAX = auto()


@dataclass(frozen=True)
class GroupValue:
    """An exact aggregate of the present values in one group. The order of rows cannot change it."""

    column: Column
    reduction: Reduction
    value: Expression


@dataclass(frozen=True, eq=False)
class Grouped(_Step):
    keys: tuple[tuple[Column, Expression], ...]
    values: tuple[GroupValue, ...]
    distinct_on: frozenset[Column]
    """The keys that tell one unit's groups apart."""

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset([*(key for key, _ in self.keys), *(item.column for item in self.values)])


@dataclass(frozen=True, eq=False)
class Stacked:
    """UNION ALL of private rows. Each branch gives an expression for each of `outputs`."""

    outputs: tuple[Column, ...]
    branches: tuple[tuple["Node", tuple[Expression, ...]], ...]
    is_private = True

    @cached_property
    def columns(self) -> frozenset[Column]:
        return frozenset(self.outputs)


Node = Stored | KeyJoin | Blanked | Flagged | Grouped | Stacked


def row_columns(expression: Expression) -> set[Column]:
    return {column for column in columns_in(expression) if not isinstance(column, NoisyConstant)}


def only_where(condition: Expression | None, value: Expression) -> Expression:
    return value if condition is None else operations.case([condition], [value, operations.NULL])


_FORMS = {
    Stored: "table",
    KeyJoin: "join",
    Blanked: "blank",
    Flagged: "flag",
    Grouped: "group",
    GroupValue: "value",
    Stacked: "union",
}


def canonical_rows(part: object) -> JsonValue:
    """Of a step, or of any of its fields."""
    if isinstance(part, get_args(Expression)):
        return canonical_expression(part)
    if isinstance(part, frozenset):
        return [*sorted(column.name for column in part)]
    if isinstance(part, tuple):
        return list(map(canonical_rows, part))
    if is_dataclass(part):
        parts = (getattr(part, item.name) for item in fields(part))
        return [_FORMS[type(part)], *map(canonical_rows, parts)]
    return str(part)

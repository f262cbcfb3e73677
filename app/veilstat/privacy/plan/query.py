"""An aggregate query. SQL and JSON are both parsed into this."""

from dataclasses import dataclass
from enum import StrEnum, auto

from veilstat.core.columns import Column, ColumnType
from veilstat.core.values import Value
from veilstat.privacy.plan.expressions import Expression, Window, windows_in


class Function(StrEnum):
    COUNT = auto()
    COUNT_DISTINCT = auto()
    SUM = auto()
    AVG = auto()
    VARIANCE = auto()
    STDDEV = auto()
    VAR_POP = auto()
    STDDEV_POP = auto()
    QUANTILE = auto()
    COVAR_POP = auto()
    COVAR_SAMP = auto()
    CORR = auto()
    REGR_SLOPE = auto()


PAIRS = (Function.COVAR_POP, Function.COVAR_SAMP, Function.CORR, Function.REGR_SLOPE)


@dataclass(frozen=True)
class Aggregate:
    function: Function
    value: Expression | None
    filter: Expression | None = None
    quantile: float | None = None
    other: Expression | None = None
    """The second value of one of the `PAIRS`."""

    @property
    def values(self) -> tuple[Expression, ...]:
        return tuple(filter(None, (self.value, self.other)))

    @property
    def is_total(self) -> bool:
        return self.is_count or self.function is Function.SUM

    @property
    def is_count(self) -> bool:
        return self.function in (Function.COUNT, Function.COUNT_DISTINCT)


@dataclass(frozen=True)
class GroupKey:
    expression: Expression
    values: tuple[Value | None, ...] | None
    """Known from the policy or the query. If None, groups must be selected privately."""
    is_inferred: bool = False
    """Whether `values` come from a range of dates or a public table, so that nobody listed them."""


@dataclass(frozen=True)
class Ordering:
    expression: Expression
    descending: bool
    missing_first: bool


@dataclass(frozen=True)
class Presentation:
    """Applied after the noise, to a table of `key_column`s and `aggregate_column`s."""

    outputs: tuple[tuple[str, Expression], ...]
    having: Expression | None = None
    order: tuple[Ordering, ...] = ()
    limit: int | None = None
    offset: int = 0

    def expressions(self) -> list[Expression]:
        outputs, order = (x for _, x in self.outputs), (by.expression for by in self.order)
        return list(filter(None, (*outputs, *order, self.having)))

    def windows(self) -> list[Window]:
        return windows_in(self.expressions())


@dataclass(frozen=True)
class Query:
    filter: Expression | None
    keys: tuple[GroupKey, ...]
    aggregates: tuple[Aggregate, ...]
    presentation: Presentation
    grouping_sets: tuple[tuple[int, ...], ...] = ()
    """For subtotals: each set's keys, by position."""

    def row_expressions(self) -> list[Expression]:
        """What is worked out for each row. A value is repeated, as it is in being clamped."""
        values = {value for aggregate in self.aggregates for value in aggregate.values}
        filters = {aggregate.filter for aggregate in self.aggregates}
        keys = (key.expression for key in self.keys)
        return list(filter(None, (self.filter, *keys, *filters, *values, *values, *values)))


GROUPING_SET = Column("grouping set", ColumnType.INTEGER)
"""With subtotals, the position of each result's set."""


def key_column(index: int, key: GroupKey) -> Column:
    return Column(f"group key {index + 1}", key.expression.type)


def aggregate_column(index: int) -> Column:
    return Column(f"aggregate {index + 1}", ColumnType.NUMBER)

"""Gathers aggregates into as few measurements as can answer them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from veilstat.core.columns import ColumnType
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.operations import all_of, is_not_null
from veilstat.privacy.plan.query import Aggregate, Function

SPREADS = (Function.VARIANCE, Function.STDDEV, Function.VAR_POP, Function.STDDEV_POP)


class Kind(Enum):
    COUNT = auto()
    UNITS = auto()
    SUM = auto()
    MEAN = auto()
    """Also answers COUNT and SUM, at no further cost."""
    VARIANCE = auto()
    """Also answers all that MEAN does."""
    QUANTILES = auto()
    PAIR = auto()
    """The covariance, correlation and slopes of two values."""


@dataclass(frozen=True)
class Statistic:
    """One measurement, for one share of the cost."""

    kind: Kind
    value: Expression | None
    filter: Expression | None
    aggregates: tuple[Aggregate, ...]

    @property
    def values(self) -> tuple[Expression, ...]:
        if self.kind is Kind.PAIR:
            return self.aggregates[0].values
        return (self.value,) if self.value else ()

    @property
    def counts_missing(self) -> bool:
        """Whether it answers COUNT(*) too, and so must count the rows that lack its value."""
        return self.value is not None and any(item.value is None for item in self.aggregates)

    @property
    def is_whole(self) -> bool:
        return self.value is None or self.value.type is ColumnType.INTEGER

    @property
    def quantiles(self) -> tuple[float, ...]:
        return tuple(item.quantile for item in self.aggregates if item.quantile is not None)


_Place = tuple[Kind, Expression | None, Expression | None]


def gather(
    aggregates: tuple[Aggregate, ...], *, can_count: Callable[[Expression], bool]
) -> tuple[Statistic, ...]:
    """`can_count` says whether a value's measurement gives counts as well as one of their own."""
    members: defaultdict[_Place, list[Aggregate]] = defaultdict(list)
    counts = [item for item in aggregates if item.function is Function.COUNT]
    pairs: defaultdict[object, list[Aggregate]] = defaultdict(list)
    for item in aggregates:
        if item.other:
            pairs[frozenset(item.values), item.filter].append(item)
        elif item.function is Function.COUNT_DISTINCT:
            members[Kind.UNITS, None, item.filter].append(item)
        elif item.function is not Function.COUNT:
            kind = Kind.QUANTILES if item.function is Function.QUANTILE else Kind.SUM
            members[kind, item.value, item.filter].append(item)
    for count in counts:
        hosts = (
            (kind, value, where)
            for kind, value, where in members
            if (kind, where) == (Kind.SUM, count.filter) and count.value in (None, value)
            if value and can_count(value)
        )
        present = all_of(count.filter, count.value and is_not_null(count.value))
        members[next(hosts, (Kind.COUNT, None, present))].append(count)

    return tuple(
        Statistic(_widened(kind, items), value, where, tuple(items))
        for (kind, value, where), items in members.items()
    ) + tuple(
        Statistic(Kind.PAIR, items[0].value, items[0].filter, tuple(items))
        for items in pairs.values()
    )


def _widened(kind: Kind, aggregates: list[Aggregate]) -> Kind:
    functions = {aggregate.function for aggregate in aggregates}
    if kind is not Kind.SUM or functions == {Function.SUM}:
        return kind
    return Kind.VARIANCE if functions.intersection(SPREADS) else Kind.MEAN

"""Gathers aggregates into as few measurements as can answer them."""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto

from veilstat.privacy.limits import Goal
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


@dataclass(frozen=True)
class Statistic:
    """One measurement, for one share of the cost."""

    kind: Kind
    value: Expression | None
    filter: Expression | None
    goal: Goal
    aggregates: tuple[Aggregate, ...]

    @property
    def counts_missing(self) -> bool:
        """Whether it answers COUNT(*) too, and so must count the rows that lack its value."""
        return self.value is not None and any(item.value is None for item in self.aggregates)

    @property
    def quantiles(self) -> tuple[float, ...]:
        return tuple(item.quantile for item in self.aggregates if item.quantile is not None)


_Place = tuple[Kind, Expression | None, Expression | None, Goal]


def gather(aggregates: tuple[Aggregate, ...], *, caps_differ: bool) -> tuple[Statistic, ...]:
    """Where caps are chosen privately, totals and means want different ones and cannot share."""

    def goal(aggregate: Aggregate) -> Goal:
        return Goal.SHAPE if caps_differ and not aggregate.is_total else Goal.TOTAL

    members: defaultdict[_Place, list[Aggregate]] = defaultdict(list)
    counts = [item for item in aggregates if item.function is Function.COUNT]
    for item in aggregates:
        if item.function is Function.COUNT_DISTINCT:
            members[Kind.UNITS, None, item.filter, Goal.TOTAL].append(item)
        elif item.function is not Function.COUNT:
            kind = Kind.QUANTILES if item.function is Function.QUANTILE else Kind.SUM
            members[kind, item.value, item.filter, goal(item)].append(item)
    for count in counts:
        hosts = (
            (kind, value, where, wanted)
            for kind, value, where, wanted in members
            if (kind, where, wanted) == (Kind.SUM, count.filter, Goal.TOTAL)
            and count.value in (None, value)
        )
        present = all_of(count.filter, count.value and is_not_null(count.value))
        members[next(hosts, (Kind.COUNT, None, present, Goal.TOTAL))].append(count)

    return tuple(
        Statistic(_widened(kind, items), value, where, wanted, tuple(items))
        for (kind, value, where, wanted), items in members.items()
    )


def _widened(kind: Kind, aggregates: list[Aggregate]) -> Kind:
    functions = {aggregate.function for aggregate in aggregates}
    if kind is not Kind.SUM or functions == {Function.SUM}:
        return kind
    return Kind.VARIANCE if functions.intersection(SPREADS) else Kind.MEAN

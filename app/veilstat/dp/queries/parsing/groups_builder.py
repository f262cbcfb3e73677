"""Assembles the groups of a subquery."""

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.builder import (
    MAX_AGGREGATES,
    MAX_KEYS,
    check_labels,
    summable,
)
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression, Operation
from veilstat.privacy.plan.joins.joiner import TRUE, Joiner
from veilstat.privacy.plan.joins.steps import (
    GroupValue,
    NoisyConstant,
    Reduction,
    only_where,
)
from veilstat.privacy.plan.query import Function
from veilstat.privacy.plan.work import within_limit


class GroupsBuilder:
    """For a subquery, whose aggregates are exact: they stay within a unit, or are public."""

    def __init__(self, joiner: Joiner) -> None:
        self._joiner = joiner
        self._keys: dict[Expression, Column] = {}
        self._values: dict[tuple[Reduction, Expression], Column] = {}

    @property
    def keys(self) -> list[tuple[Column, Expression]]:
        return [(column, key) for key, column in self._keys.items()]

    @property
    def values(self) -> list[GroupValue]:
        return [GroupValue(column, *what) for what, column in self._values.items()]

    def group_by(self, expression: Expression) -> Column:
        if within_limit(expression) not in self._keys:
            if len(self._keys) == MAX_KEYS:
                raise InvalidRequest(f"A subquery may group by {MAX_KEYS} keys.")
            if isinstance(expression, Column) and not isinstance(expression, NoisyConstant):
                self._keys[expression] = expression
            else:
                check_labels(expression)
                self._keys[expression] = self._joiner.column("group", expression.type)
        return self._keys[expression]

    def key_for(self, expression: Expression) -> Column | None:
        return self._keys.get(within_limit(expression))

    def aggregate(
        self,
        function: Function,
        value: Expression | None,
        where: Expression | None = None,
        quantile: float | None = None,
    ) -> Expression:
        if function in (Function.COUNT, Function.COUNT_DISTINCT):
            count = self._reduced(Reduction(function), value or TRUE, where, ColumnType.INTEGER)
            return operations.coalesce([count, operations.constant(0)])  # where no group is found
        if function not in (Function.SUM, Function.AVG):
            raise InvalidRequest(
                f"A subquery may use COUNT, SUM, AVG, MIN and MAX, and not {function.upper()}."
            )
        value = summable(function, value)
        total = self._reduced(Reduction.SUM, value, where, ColumnType.NUMBER)
        if function is Function.SUM:
            return total
        count = self._reduced(Reduction.COUNT, value, where, ColumnType.INTEGER)
        return operations.arithmetic(Operation.DIVIDE, total, count)

    def extreme(self, value: Expression, where: Expression | None, *, is_max: bool) -> Expression:
        return self._reduced(Reduction.MAX if is_max else Reduction.MIN, value, where, value.type)

    def _reduced(
        self, reduction: Reduction, value: Expression, where: Expression | None, kind: ColumnType
    ) -> Column:
        check_labels(value)
        what = reduction, only_where(where, value)
        if what not in self._values:
            if len(self._values) == MAX_AGGREGATES:
                raise InvalidRequest(f"A subquery may have {MAX_AGGREGATES} aggregates.")
            self._values[what] = self._joiner.column(reduction, kind)
        return self._values[what]

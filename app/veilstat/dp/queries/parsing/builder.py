"""Assembles a query from checked parts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.values import Value
from veilstat.privacy.links import WarehousePolicy
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.date_ranges import values_in_range
from veilstat.privacy.plan.expressions import (
    Bucket,
    Call,
    Case,
    Constant,
    DatePart,
    Expression,
    InList,
    Operation,
    Period,
    conjuncts,
    constants_in,
    describe,
)
from veilstat.privacy.plan.operations import MAX_LABEL_BYTES
from veilstat.privacy.plan.query import (
    GROUPING_SET,
    Aggregate,
    Function,
    GroupKey,
    Presentation,
    Query,
    aggregate_column,
    key_column,
)
from veilstat.privacy.plan.work import MAX_QUERY_STEPS, check_work, within_limit
from veilstat.privacy.policy import Policy

MAX_KEYS = 16
MAX_AGGREGATES = 100
MOST_INFERRED_GROUPS = operations.MAX_LIST_LENGTH

NO_ROWS = (
    "Rows are never released. Ask for an aggregate, such as COUNT(*). With LIMIT 0 you get the "
    "columns alone, free."
)
NO_EXTREMES = (
    "MIN and MAX give one person's value away, so they are not offered. Ask for a quantile, such "
    "as QUANTILE(column, 0.99)."
)

NO_SUBTOTALS = (
    "Only COUNT, SUM and AVG have subtotals, without DISTINCT, since other aggregates do not add "
    "up. Ask for each level in a query of its own."
)

_CALENDAR = {
    Period.QUARTER: range(1, 5),
    Period.MONTH: range(1, 13),
    Period.WEEK: range(1, 54),
    Period.DAY: range(1, 32),
    Period.HOUR: range(24),
    Period.MINUTE: range(60),
    Period.DOW: range(7),
    Period.ISODOW: range(1, 8),
}


class QueryBuilder:
    """Its methods return the columns through which outputs refer to keys and aggregates."""

    def __init__(self, policy: Policy, where: Expression | None) -> None:
        self._policy = policy
        self._filter = where and within_limit(operations.condition(where))
        self._keys: list[GroupKey] = []
        self._aggregates: list[Aggregate] = []
        self._grouping_sets: tuple[tuple[int, ...], ...] = ()

    def group_by(self, expression: Expression) -> Column:
        if existing := self.key_for(expression):
            return existing
        if len(self._keys) == MAX_KEYS:
            raise InvalidRequest(f"A query may group by {MAX_KEYS} keys.")
        check_labels(expression)
        key = GroupKey(expression, self._public_values(expression))
        if key.values is None and (values := self._inferred_values(expression)):
            key = GroupKey(expression, values, is_inferred=True)
        self._keys.append(key)
        return key_column(len(self._keys) - 1, key)

    def group_by_sets(self, sets: Sequence[Sequence[Expression]]) -> None:
        for keys in sets:
            for key in keys:
                self.group_by(key)
        if self._keys:
            self._grouping_sets = tuple(tuple(sorted(set(self._positions(own)))) for own in sets)

    def grouping(self, keys: Sequence[Expression]) -> Expression:
        """SQL's GROUPING: a bit for each key, set in the subtotals over it."""
        if not (self._grouping_sets and 0 < len(keys) <= MAX_KEYS and all(map(self.key_for, keys))):
            raise InvalidRequest("GROUPING takes keys of a ROLLUP, a CUBE or GROUPING SETS.")
        bits = list(enumerate(reversed(self._positions(keys))))
        sets_with: defaultdict[int, list[int]] = defaultdict(list)
        for position, own in enumerate(self._grouping_sets):
            sets_with[sum(1 << bit for bit, key in bits if key not in own)].append(position)
        tests = [operations.is_in(GROUPING_SET, sets) for sets in sets_with.values()]
        return operations.case(tests, [*map(operations.constant, sets_with), operations.NULL])

    def key_for(self, expression: Expression) -> Column | None:
        matches = (key_column(i, k) for i, k in enumerate(self._keys) if k.expression == expression)
        return next(matches, None)

    def aggregate(
        self,
        function: Function,
        value: Expression | None,
        where: Expression | None = None,
        quantile: float | None = None,
    ) -> Expression:
        if function is Function.COUNT_DISTINCT:
            self._check_is_unit(value)
        elif function is not Function.COUNT:
            value = summable(function, value)
        elif isinstance(value, Constant) and value.value is not None:
            value = None
        if function is Function.QUANTILE and not (quantile is not None and 0 < quantile < 1):
            raise InvalidRequest("A quantile lies strictly between 0 and 1, as 0.5 for the median.")
        return self._added(Aggregate(function, value and within_limit(value), where, quantile))

    def pair(
        self, function: Function, value: Expression, other: Expression, where: Expression | None
    ) -> Expression:
        value, other = (within_limit(summable(function, item)) for item in (value, other))
        return self._added(Aggregate(function, value, where, other=other))

    def _added(self, aggregate: Aggregate) -> Expression:
        if aggregate.filter:
            where = within_limit(operations.condition(aggregate.filter))
            aggregate = replace(aggregate, filter=where)
        if aggregate not in self._aggregates:
            if len(self._aggregates) == MAX_AGGREGATES:
                raise InvalidRequest(f"A query may have {MAX_AGGREGATES} aggregates.")
            self._aggregates.append(aggregate)
        return aggregate_column(self._aggregates.index(aggregate))

    def extreme(self, value: Expression, where: Expression | None, *, is_max: bool) -> Expression:
        raise InvalidRequest(NO_EXTREMES)

    def finish(self, presentation: Presentation) -> Query:
        if not (self._aggregates or self._keys):
            raise InvalidRequest(NO_ROWS)
        keys, aggregates = tuple(self._keys), tuple(self._aggregates)
        return finished(Query(self._filter, keys, aggregates, presentation, self._grouping_sets))

    def _positions(self, keys: Sequence[Expression]) -> list[int]:
        return list(map([key.expression for key in self._keys].index, keys))

    def _check_is_unit(self, value: Expression | None) -> None:
        unit = self._policy.unit
        if isinstance(self._policy, WarehousePolicy) and self._policy.rules.link:
            if not (isinstance(value, Column) and value.name == self._policy.own_unit):
                raise InvalidRequest(
                    "Only the privacy unit can be counted with DISTINCT. If this table does not "
                    "hold it, write SQL that joins the one that does."
                )
        elif unit is None or value != unit:
            raise InvalidRequest(
                "Only the privacy unit can be counted with DISTINCT. "
                + (f"Here it is {unit.name!r}." if unit else "Here that is the row: use COUNT(*).")
            )

    def _inferred_values(self, key: Expression) -> tuple[Value | None, ...] | None:
        values = values_in_range(key, self._filter)
        return values if values and len(values) <= MOST_INFERRED_GROUPS else None

    def _public_values(self, key: Expression) -> tuple[Value | None, ...] | None:
        """All values of a key, where the policy or the query itself tells them."""
        match key:
            case Column() if key in self._policy.values:
                return self._policy.values[key]
            case Constant():
                return (key.value,)
            case Call(Operation.IS_NULL | Operation.IS_NOT_NULL):
                return (False, True)
            case Call() | InList() if key.type is ColumnType.BOOLEAN:
                return (False, True, None)
            case Bucket():
                return (*range(key.count + 2), None)
            case DatePart() if key.period in _CALENDAR:
                return (*_CALENDAR[key.period], None)
            case Case() if all(isinstance(result, Constant) for result in key.results):
                return tuple(dict.fromkeys(r.value for r in key.results if isinstance(r, Constant)))
        lists = (t for t in conjuncts(self._filter) if isinstance(t, InList) and t.operand == key)
        return next((test.values for test in lists), None)


def finished(query: Query) -> Query:
    """Checks the work of the whole, and numbers repeated names: n, n_1, n_2."""
    shown = query.presentation
    expressions = [
        query.filter,
        *(key.expression for key in query.keys),
        *(part for item in query.aggregates for part in (*item.values, item.filter)),
        *shown.expressions(),
    ]
    check_work(filter(None, expressions), MAX_QUERY_STEPS)
    stated, outputs = dict(shown.outputs), dict[str, Expression]()
    for name, output in shown.outputs:
        if name in outputs:
            numbered = (f"{name}_{number}" for number in count(1))
            outputs[next(n for n in numbered if n not in stated and n not in outputs)] = output
        else:
            outputs[name] = output
    return replace(query, presentation=replace(shown, outputs=tuple(outputs.items())))


def check_labels(key: Expression, place: str = "a group key") -> None:
    texts = (item.value for item in constants_in(within_limit(key)))
    if any(isinstance(text, str) and len(text.encode()) > MAX_LABEL_BYTES for text in texts):
        raise InvalidRequest(f"Text within {place} may be {MAX_LABEL_BYTES} bytes long.")


def default_name(function: str, *values: Expression | None) -> str:
    names = [value.name for value in values if isinstance(value, Column)]
    return "_".join([function, *names]) if len(names) == len(values) else str(function)


def summable(function: Function, value: Expression | None) -> Expression:
    if value is None:
        raise InvalidRequest(f"{function.upper()} needs a column.")
    if value.type is ColumnType.BOOLEAN:
        return operations.as_number(value)
    if not value.type.is_numeric:
        raise InvalidRequest(
            f"{function.upper()} needs numbers, and {describe(value)} is of type {value.type}."
        )
    return value

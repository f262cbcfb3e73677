"""Decides how a query will be measured, from the policy and the request alone."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import JsonValue

from veilstat.core.columns import Column
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.answer_size import MAX_CELLS, cells_in_row
from veilstat.dp.queries.answers import BudgetShare, budget_shares
from veilstat.dp.queries.moments import Moments
from veilstat.dp.queries.pairs import PairMoments
from veilstat.dp.queries.parsing.joined_builder import JoinedRows
from veilstat.dp.queries.requests import QueryRequest
from veilstat.dp.queries.statistics import Kind, Statistic, gather
from veilstat.privacy.contributions import ONE_ROW_A_UNIT, RowWeight
from veilstat.privacy.ladder import CELLS_IN_PART
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.canonical import canonical_query
from veilstat.privacy.plan.expressions import Expression, columns_in, describe
from veilstat.privacy.plan.query import GroupKey, Query, aggregate_column
from veilstat.privacy.plan.spans import Span, span
from veilstat.privacy.plan.terms import OnGrid
from veilstat.privacy.policy import MAX_GROUPS, MAX_PROPOSED_GROUPS, Policy
from veilstat.privacy.quantiles import CELLS_PER_QUANTILE

if TYPE_CHECKING:
    from veilstat.dp.queries.subtotals import Subtotals

MAX_DRAWS = 1_000_000

_SELECTION_SHARE = Fraction(1, 3)
_ROOM_FOR_SELECTED = 100  # values of the other keys, beside each public group
_UNLISTED_SHARE = Fraction(1, 20)
_COMPONENTS = {Kind.MEAN: 3, Kind.VARIANCE: 4, Kind.PAIR: 9}
_LADDER_SIDES = {Kind.SUM: 2, Kind.MEAN: 6, Kind.VARIANCE: 7, Kind.QUANTILES: 3}

Bounds = tuple[float, float]


@dataclass(frozen=True)
class MeasurementPlan:
    query: Query
    statistics: tuple[Statistic, ...]
    bounds: dict[Expression, Bounds | None]
    """For each value that is aggregated. None where nobody stated them."""
    is_user_level: bool
    rows_cap: int | None
    groups_cap: int | None
    survey_weight: OnGrid | None
    proposed_keys: tuple[GroupKey, ...] = ()
    """Those of the query's keys whose values were only proposed, and may be incomplete."""
    groups_that_fit: int = MAX_GROUPS
    """Within the limit on an answer's cells."""
    joined: JoinedRows | None = None
    """The rows that it reads, unless they are simply one table's."""
    constants: tuple[tuple[Column, "MeasurementPlan"], ...] = ()
    """Aggregates over all units that its rows use. They are released first, in this order."""
    whole_share: Fraction = ALL
    """Of the cost: what is left after the constants, or a constant's own part."""

    @classmethod
    def of_constants(cls, query: Query) -> "MeasurementPlan":
        """For a query with no keys and no aggregates."""
        return cls(query, (), {}, False, None, None, None)

    @property
    def is_free(self) -> bool:
        """Whether the policy and the request already tell the whole answer."""
        return self.query.presentation.limit == 0 or not (self.statistics or self.selects_keys)

    @cached_property
    def subtotals(self) -> "Subtotals | None":
        if not self.query.grouping_sets:
            return None
        from veilstat.dp.queries.subtotals import Subtotals  # which needs SciPy, a slow import

        return Subtotals(self)

    def threshold(self, meter: Meter) -> int:
        """The noisy count that a key needs, where keys are selected."""
        if self.subtotals:
            return self.subtotals.design.threshold(meter)
        return meter.threshold(self.selection_share)

    def policy_of_rows(self, of_table: Policy) -> Policy:
        return self.joined.policy if self.joined else of_table

    @property
    def selects_keys(self) -> bool:
        return any(key.values is None for key in self.query.keys)

    @property
    def declared_groups(self) -> int:
        sizes = [1 if key.values is None else len(key.values) for key in self.query.keys]
        sets = self.query.grouping_sets or [range(len(sizes))]
        return sum(math.prod(sizes[index] for index in keys) for keys in sets)

    @property
    def most_groups(self) -> int:
        drawn = MAX_DRAWS // max(sum(map(self._draws, self.statistics)), 1)
        return min(MAX_GROUPS, drawn, self.groups_that_fit)

    @property
    def most_cells(self) -> int:
        rows, limit = self.declared_groups, self.query.presentation.limit
        rows = self.most_groups if self.selects_keys else rows
        return cells_in_row(self.query) * (rows if limit is None else min(rows, limit))

    @property
    def selection_is_answer(self) -> bool:
        """Where a row is a person, the counts that select groups already answer COUNT(*)."""
        return (
            self.selects_keys
            and all(key.values is None for key in self.query.keys)
            and not (self.is_user_level or self.survey_weight)
            and [(item.kind, item.filter) for item in self.statistics] == [(Kind.COUNT, None)]
        )

    @property
    def selection_share(self) -> Fraction:
        takes_all = self.selection_is_answer or not self.statistics
        return self.whole_share * (ALL if takes_all else _SELECTION_SHARE)

    @property
    def unlisted_share(self) -> Fraction:
        """For counting the units that proposed values leave out."""
        return self.whole_share * _UNLISTED_SHARE * bool(self.proposed_keys)

    def canonical(self) -> JsonValue:
        """The query and the request's options. All else follows from these and the policy."""
        bounds = [self.bounds.get(a.value) if a.value else None for a in self.query.aggregates]
        form: dict[str, JsonValue] = {
            "query": canonical_query(self.query),
            "bounds": [None if ends is None else list(ends) for ends in bounds],
            "caps": [self.rows_cap, self.groups_cap],
            "weighted": self.survey_weight is not None,
        }
        if others := [self.bounds[a.other] for a in self.query.aggregates if a.other]:
            form["other_bounds"] = [list(ends or ()) for ends in others]
        if self.joined:
            form["from"] = self.joined.canonical()
            form["constants"] = [[c.name, design.canonical()] for c, design in self.constants]
        return form

    def cap(self, statistic: Statistic) -> int | None:
        return self.groups_cap if statistic.kind is Kind.UNITS else self.rows_cap

    def row_weight(self, statistic: Statistic, cap: int) -> RowWeight:
        survey_weight = None if statistic.kind is Kind.UNITS else self.survey_weight
        counts_rows = statistic.kind in (Kind.COUNT, Kind.QUANTILES) and not self.is_user_level
        counts_units = statistic.kind is Kind.UNITS and not self.query.keys
        if survey_weight is None and (counts_rows or counts_units):
            return ONE_ROW_A_UNIT
        return RowWeight.of(cap, survey_weight, is_user_level=self.is_user_level)

    def stated_bounds(self, statistic: Statistic) -> Bounds | None:
        return self.bounds[statistic.value] if statistic.value else None

    def clamping(self, statistic: Statistic) -> list[Bounds]:
        """The stated bounds of each of its values."""
        return list(filter(None, map(self.bounds.get, statistic.values)))

    def is_stated(self, statistic: Statistic) -> bool:
        """Whether the policy and the request bound all that a unit can add to it."""
        has_bounds = statistic.value is None or self.stated_bounds(statistic)
        return bool(has_bounds and self.cap(statistic))

    def moments(self, statistic: Statistic) -> Moments | PairMoments | None:
        """How to measure it, if it needs no ladder."""
        if statistic.kind is Kind.QUANTILES or not self.is_stated(statistic):
            return None
        row_weight = self.row_weight(statistic, self.cap(statistic) or 1)
        if statistic.kind is Kind.PAIR:
            first, second = self.clamping(statistic)
            return PairMoments(statistic, row_weight, (first, second))
        return Moments(statistic, row_weight, *self.stated_bounds(statistic) or (0, 1))

    def share(self, statistic: Statistic) -> Fraction:
        """Of the cost. A statistic that must find the size of its values gets twice another's."""

        def claim(item: Statistic) -> int:
            return 2 if item.value and not self.is_stated(item) else 1

        measuring = (
            self.whole_share - self.selection_share * self.selects_keys - self.unlisted_share
        )
        return measuring * claim(statistic) / sum(map(claim, self.statistics))

    def split(self, *, has_groups: bool = True) -> list[BudgetShare]:
        shares = [(f"the subquery {c.name}", design.whole_share) for c, design in self.constants]
        if self.subtotals:
            shares += self.subtotals.design.shares.items()
        else:
            shares += [
                ("selecting groups", self.selection_share * self.selects_keys),
                ("counting what the proposed groups miss", self.unlisted_share),
            ]
            shares += [
                (
                    ", ".join(self.result_names(item)) or "HAVING or ORDER BY",
                    self.share(item) * has_groups,
                )
                for item in self.statistics
            ]
        return budget_shares(shares)

    def row_expressions(self) -> list[Expression]:
        return (self.subtotals.design if self.subtotals else self.query).row_expressions()

    def result_names(self, statistic: Statistic) -> list[str]:
        """The outputs that it feeds."""
        fed = {aggregate_column(self.query.aggregates.index(a)) for a in statistic.aggregates}
        outputs = self.query.presentation.outputs
        return [name for name, expression in outputs if fed.intersection(columns_in(expression))]

    def _draws(self, statistic: Statistic) -> int:
        """At most, for each of many groups."""
        zooming = CELLS_PER_QUANTILE * len(statistic.quantiles)
        if self.is_stated(statistic):
            return zooming or _COMPONENTS.get(statistic.kind, 1)
        return zooming + CELLS_IN_PART * _LADDER_SIDES.get(statistic.kind, 1)


def plan_measurements(
    query: Query, request: QueryRequest, policy: Policy, max_cells: int = MAX_CELLS
) -> MeasurementPlan:
    known: dict[Column, Span] = dict(policy.bounds)
    for name, (low, high) in request.bounds.items():
        column = policy.column(name, field=f"bounds.{name}")
        if not column.type.is_numeric:
            raise InvalidRequest(f"{name!r} is of type {column.type}.", field=f"bounds.{name}")
        known[column] = (low, high)

    rows_cap = request.max_rows_per_unit or policy.rules.max_rows_per_unit
    if policy.unit is None:
        rows_cap = 1
    survey_weight = None
    if policy.weight is not None and request.weighted:
        survey_weight = OnGrid.from_zero(policy.weight, *policy.bounds[policy.weight])
    bounds = {
        value: _known_bounds(value, known)
        for item in query.aggregates
        for value in item.values
        if not item.is_count
    }
    _check_pairs(query, bounds, rows_cap)
    # Under a known cap a count is sharper alone than as a part of a ladder.
    statistics = gather(
        query.aggregates, can_count=lambda value: not rows_cap or bool(bounds[value])
    )
    row_cells, limit = cells_in_row(query), query.presentation.limit
    is_cut_short = limit is not None and limit * row_cells <= max_cells
    design = MeasurementPlan(
        query,
        statistics,
        bounds,
        policy.unit is not None,
        rows_cap,
        request.max_groups_per_unit if query.keys else 1,
        survey_weight,
        groups_that_fit=MAX_GROUPS if is_cut_short else max_cells // row_cells,
    )
    design = _with_affordable_keys(design, request)
    if design.groups_that_fit < design.declared_groups <= MAX_GROUPS:
        raise InvalidRequest(
            f"The answer would have {design.declared_groups:,} rows of {row_cells:,} cells, and "
            f"the limit is {max_cells:,} cells. Use fewer keys or results, shorter names or LIMIT, "
            "or ask the operator to raise VEILSTAT_MAX_ANSWER_CELLS."
        )
    if design.declared_groups > design.most_groups:
        raise InvalidRequest(
            f"The keys make {design.declared_groups:,} groups, and with these aggregates an answer "
            f"may have {design.most_groups:,}. Use fewer keys or aggregates"
            + ("." if all(map(design.is_stated, statistics)) else ", or state bounds and a cap.")
        )
    # Without statistics, the groups are all that is asked for.
    if statistics and not request.select_groups:
        design = _with_proposed_groups(design, policy)
    if design.subtotals:
        design.subtotals.design.check_limits()
    return design


def _check_pairs(query: Query, bounds: dict[Expression, Bounds | None], cap: int | None) -> None:
    """A ladder finds the size of one value, and says nothing of how two vary together."""
    for item in query.aggregates:
        lacking = [f"bounds for {describe(x)}" for x in item.values if item.other and not bounds[x]]
        if item.other and (lacking := lacking + ["max_rows_per_unit"] * (cap is None)):
            raise InvalidRequest(
                f"{item.function.upper()} needs {' and '.join(dict.fromkeys(lacking))}. State them "
                "with the query, or ask the owner to declare them in the policy."
            )


def _with_affordable_keys(design: MeasurementPlan, request: QueryRequest) -> MeasurementPlan:
    """Groups that nobody listed are selected after all, if asked or if they crowd the answer."""
    room = design.most_groups // (_ROOM_FOR_SELECTED if design.selects_keys else 1)
    if design.declared_groups <= room and design.statistics and not request.select_groups:
        return design
    keys = (GroupKey(k.expression, None) if k.is_inferred else k for k in design.query.keys)
    return replace(design, query=replace(design.query, keys=tuple(keys)))


def _with_proposed_groups(design: MeasurementPlan, policy: Policy) -> MeasurementPlan:
    """Only where that spares the whole selection, and makes few groups."""
    proposed = {
        key: replace(key, values=policy.proposed_values[key.expression])
        for key in design.query.keys
        if key.values is None
        and isinstance(key.expression, Column)
        and key.expression in policy.proposed_values
    }
    query = replace(design.query, keys=tuple(proposed.get(key, key) for key in design.query.keys))
    listed = replace(design, query=query, proposed_keys=tuple(proposed.values()))
    is_few = listed.declared_groups <= min(MAX_PROPOSED_GROUPS, listed.most_groups)
    return listed if is_few and not listed.selects_keys else design


def _known_bounds(value: Expression, known: dict[Column, Span]) -> Bounds | None:
    low, high = map(float, span(value, known))
    if low == high:  # a constant, as in CASE WHEN ... THEN 1 END
        low, high = min(low, 0), max(high, 0) or float(low == 0)
    return (low, high) if low >= -1e100 and high <= 1e100 and high - low >= 1e-100 else None

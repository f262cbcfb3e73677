"""Exact ladders of what units have in each group. They must not leave without noise.

A unit has an amount v in each of its groups, and the size r, which is the sum of |v|. Each group
gets the weight floor(GRID |v| / r) at that size, so a unit's weights add up to GRID at most.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from veilstat.core.arrays import Floats
from veilstat.core.columns import ColumnType
from veilstat.engines.censoring import double
from veilstat.engines.expressions import Sql, case, cast, integer, nearest_integer
from veilstat.engines.scan import Scan
from veilstat.engines.session import Statement
from veilstat.engines.statements import GROUPS_TABLE, StatementBuilder, part_of_units
from veilstat.privacy.contributions import ContributionBound, RowWeight
from veilstat.privacy.ladder import COUNT_RUNGS, Ladder, Rungs, Steps
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.terms import GRID, Clamped, UnitWeight

_TOTALS_TABLE, _CENTRES_TABLE = "unit_totals", "centres"
# Engines' logarithms differ in the last place, which must not move a power of two.
_LOG_SLACK = 1e-9
_LIMB = 2.0**32

_MISSING, _VALUE, _TOTAL, _AMOUNT, _SIZE, _ROW_WEIGHT = map(
    exp.column, ("missing", "value", "total", "amount", "unit_size", "row_weight")
)

Total = Callable[[Sql], Sql]


@dataclass(frozen=True, eq=False)
class LadderScan:
    """One value, or with no value the rows alone, in the given groups."""

    scan: Scan
    keys: Sequence[Expression]
    groups: pa.Table
    where: Expression | None
    weight: RowWeight
    value: Clamped | None = None
    rungs: Rungs = COUNT_RUNGS
    """For the value, which must be clamped to twice the highest rung or less."""
    counts_missing: bool = False
    """Whether `where` lets rows without the value through."""
    counts_units: bool = False
    """Whether a unit counts once in each of its groups, however many rows it has there."""
    squared_about: Floats | None = None
    """If given, each value stands for its squared distance from its group's number here."""

    @property
    def group_count(self) -> int:
        return int(self.groups.num_rows) if self.keys else 1

    def counts(self) -> Ladder:
        """Rows that have the value, and on the negative side those that lack it."""
        builder = self.scan.builder()
        totals, weight, size = self._shared_by_rows(builder)
        entries = _on(_entries(_MISSING, weight, _in_rows(size)), totals)
        is_whole = not (self.weight.is_survey or self.weight.is_capped)
        rungs = COUNT_RUNGS if is_whole else replace(COUNT_RUNGS, lowest=-10)
        return self._ladder(builder, entries, rungs, sides=1 + self.counts_missing)

    def means(self) -> Ladder:
        """Each unit's own means. Its weight is divided as its rows are."""
        builder = self.scan.builder()
        totals, weight, _ = self._shared_by_rows(builder)
        entries = _entries(_TOTAL < 0, weight, _abs(_TOTAL) / _in_rows(_ROW_WEIGHT))
        return self._ladder(builder, _on(entries, totals).where(~_MISSING), self.rungs)

    def totals(self, centres: Floats | None = None) -> Ladder:
        """The sums of the values, each less its group's centre."""
        builder, limit = self.scan.builder(), 2 * self.rungs.heights[-1]
        amount: Sql = _TOTAL
        amounts = _on(exp.select("unit", "place"), self._totals(builder)).where(~_MISSING)
        if centres is not None:
            given = pa.table({"place": np.arange(len(centres)), "centre": centres})
            amounts.join(
                self.scan.session.provide(_CENTRES_TABLE, given), using=["place"], copy=False
            )
            amount = _TOTAL - exp.column("centre") * _in_rows(_ROW_WEIGHT)
        amounts.select(_within(amount, -limit, limit).as_("amount"), copy=False)

        entries = _entries(_AMOUNT < 0, integer(GRID), _abs(_AMOUNT))
        if self._has_units:
            # The grain rounds each amount up, so that the size is never less than their sum.
            padded = _abs(_AMOUNT) + double(self.rungs.grain)
            amounts = self._with_size(amounts, lambda total: _exact_sum(padded, self.rungs, total))
            entries = _entries(_AMOUNT < 0, _part_of_unit(_abs(_AMOUNT)), _SIZE)
        sides = 2 if self.squared_about is None else 1
        return self._ladder(builder, _on(entries, amounts), self.rungs, sides)

    def values(self) -> Ladder:
        """Each row's value, with that row's own weight."""
        builder = self.scan.builder()
        entries = _on(_entries(_VALUE < 0, _ROW_WEIGHT, _abs(_VALUE)), self._rows(builder))
        return self._ladder(builder, entries, self.rungs, bound=self.weight.bound)

    def unit_sizes(self) -> Ladder:
        """Each row's own weight, at the number of rows that a cap would count for its unit."""
        builder = self.scan.builder()
        size = double(GRID) / exp.Nullif(this=builder.term(UnitWeight(1)), expression=integer(0))
        rows = self._rows(builder, exp.Coalesce(this=size, expressions=[double(GRID)]))
        entries = _on(_entries(exp.false(), _ROW_WEIGHT, _VALUE), rows)
        return self._ladder(builder, entries, COUNT_RUNGS, sides=1, bound=self.weight.bound)

    def unit_tables(self, parts: int) -> dict[str, Iterable[Statement]]:
        """For a frozen session to store, since most statistics take several ladders."""

        def totals(part: int) -> Statement:
            builder = self.scan.builder()
            return builder.finish(part_of_units(self._summed_rows(builder), part, parts))

        sizes = self.scan.unit_tables(parts) if self.weight.is_capped else {}
        return sizes | {_TOTALS_TABLE: map(totals, range(parts))}

    @property
    def _has_units(self) -> bool:
        return self.scan.policy.unit is not None

    def _rows(self, builder: StatementBuilder, value: Sql | None = None) -> exp.Select:
        """Each row's unit, its group's place, its weight and its value."""
        centres = {} if self.squared_about is None else {"centre": self.squared_about}
        places = np.arange(self.group_count)
        given = self.scan.given(self.keys, self.groups, place=places, **centres)
        value = value or (double(0) if self.value is None else builder.term(self.value))
        missing = value.is_(exp.Null()) if self.counts_missing else exp.false()
        if centres:
            distance = value - exp.column("centre", GROUPS_TABLE)
            value = _within(distance * distance, 0, 2 * self.rungs.heights[-1])
        weight = exp.Coalesce(this=builder.term(self.weight.term), expressions=[integer(0)])
        columns = {"missing": missing, "row_weight": weight, "value": value}
        select = exp.select("unit", "place", *(sql.as_(name) for name, sql in columns.items()))
        return builder.in_groups(select, *given, self.where)

    def _summed_rows(self, builder: StatementBuilder) -> exp.Select:
        """A unit's weight of rows and its total, in each group, apart for rows with no value."""
        weight: Sql = _ROW_WEIGHT
        total: Sql = _in_rows(_ROW_WEIGHT) * _VALUE
        if self._has_units:
            weight = cast(_sum(_ROW_WEIGHT), ColumnType.INTEGER)
            total = double(0) if self.value is None else _exact_sum(total, self.rungs, _sum)
        if self.counts_units:
            weight = cast(integer(GRID), ColumnType.INTEGER)
        select = exp.select("unit", "place", "missing", weight.as_("summed"), total.as_("total"))
        select = _on(select, self._rows(builder))
        return select.group_by("unit", "place", "missing") if self._has_units else select

    def _totals(self, builder: StatementBuilder) -> exp.Select:
        select = exp.select("unit", "place", "missing", "summed AS row_weight", "total")
        select = select.where("summed > 0")
        if not (self._has_units and self.scan.session.is_frozen):
            return _on(select, self._summed_rows(builder))
        self.scan.session.store_units(self)
        return select.from_(_TOTALS_TABLE)

    def _shared_by_rows(self, builder: StatementBuilder) -> tuple[exp.Select, Sql, Sql]:
        """The totals, each one's part of its unit by rows, and the weight of the unit's rows."""
        totals = self._totals(builder)
        if not self._has_units:
            return totals, integer(GRID), _ROW_WEIGHT
        sized = self._with_size(totals, lambda total: _number(total(_ROW_WEIGHT)))
        return sized, _part_of_unit(_ROW_WEIGHT), _SIZE

    def _with_size(self, entries: exp.Select, size: Callable[[Total], Sql]) -> exp.Select:
        """Rows that could change between two readings are sized in the pass that sums them."""
        if not self.scan.session.is_frozen:
            over_unit = size(
                lambda sql: exp.Window(this=_sum(sql), partition_by=[exp.column("unit")])
            )
            return _on(exp.select("*", over_unit.as_("unit_size")), entries)
        sizes = _on(exp.select("unit", size(_sum).as_("unit_size")), entries.copy())
        return _on(exp.select("*"), entries).join(
            sizes.group_by("unit").subquery("sizes"), using=["unit"], copy=False
        )

    def _ladder(
        self,
        builder: StatementBuilder,
        entries: exp.Select,
        rungs: Rungs,
        sides: int = 2,
        bound: ContributionBound | None = None,
    ) -> Ladder:
        found = self.scan.run(builder.finish(_steps(entries, rungs)))
        steps = Steps(*(column.to_numpy() for column in found.columns))
        bound = bound or ContributionBound(1)
        return Ladder.of_steps(steps, rungs, bound, groups=self.group_count, sides=sides)


def _entries(is_negative: Sql, weight: Sql, size: Sql) -> exp.Select:
    side = case([(is_negative.copy(), integer(1))], integer(0))
    return exp.select("place", side.as_("side"), weight.as_("weight"), size.as_("size"))


def _steps(entries: exp.Select, rungs: Rungs) -> exp.Select:
    """The columns of `Steps`."""
    heights, size, power = rungs.heights, exp.column("size"), exp.column("power")
    logarithm = exp.Log(this=integer(2), expression=_within(size, heights[1] / 2, heights[-2]))
    powered = exp.select("*", _floor(logarithm + double(_LOG_SLACK)).as_("power"))
    height = exp.Pow(this=double(2), expression=_number(power))
    upper_part = case(
        [(power < rungs.lowest, size / double(heights[1]))], size / height - double(1)
    )
    upper = nearest_integer(_number(exp.column("weight")) * _within(upper_part, 0, 1))
    sums = (cast(_sum(sql), ColumnType.INTEGER) for sql in (exp.column("weight"), upper))
    select = exp.select("place", "side", power + (1 - rungs.lowest), *sums)
    return _on(select, _on(powered, entries)).group_by("place", "side", "power", copy=False)


def _exact_sum(amount: Sql, rungs: Rungs, total: Total) -> Sql:
    """Sums three integer limbs, so that the order of the rows cannot change a bit of the result."""
    rest: Sql = amount / double(rungs.grain)
    sums = []
    for limb in (_LIMB**2, _LIMB, 1):
        digits = nearest_integer(rest / double(limb))
        sums.append(_number(total(digits)) * double(limb * rungs.grain))
        rest = rest - _number(digits) * double(limb)
    return sums[0] + sums[1] + sums[2]


def _part_of_unit(amount: Sql) -> Sql:
    """Rounding in doubles is far too small to take a sum of these integers past GRID."""
    return _floor(_number(amount) / _SIZE * double(GRID))


def _floor(number: Sql) -> Sql:
    """A whole number may come out one less. This is quicker than FLOOR on both engines."""
    return nearest_integer(number - double(0.5))


def _within(number: Sql, low: float, high: float) -> Sql:
    ends = [(number < double(low), double(low)), (number > double(high), double(high))]
    return case(ends, number.copy())


def _in_rows(weight: Sql) -> Sql:
    return _number(weight) / double(GRID)


def _number(sql: Sql) -> Sql:
    return cast(sql.copy(), ColumnType.NUMBER)


def _abs(sql: Sql) -> Sql:
    return exp.Abs(this=sql.copy())


def _sum(sql: Sql) -> Sql:
    return exp.Sum(this=sql.copy())


def _on(select: exp.Select, source: exp.Select) -> exp.Select:
    return select.from_(source.subquery("source", copy=False), copy=False)

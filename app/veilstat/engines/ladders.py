"""Exact ladders of what units have in each group. They must not leave without noise.

A unit has an amount v in each of its groups, and the size r, which is the sum of |v|. Each group
gets the weight floor(GRID |v| / r) at that size, so a unit's weights add up to GRID at most.

No row is dropped on the way. One that does not count has a weight and an amount of 0, so that the
work is the same whichever rows count.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from veilstat.core.arrays import Floats
from veilstat.core.columns import ColumnType
from veilstat.engines.censoring import double
from veilstat.engines.expressions import Sql, cast, integer, nearest_integer
from veilstat.engines.scan import Scan
from veilstat.engines.session import Statement
from veilstat.engines.statements import GROUPS_TABLE, StatementBuilder, part_of_units
from veilstat.engines.terms import at_least
from veilstat.privacy.contributions import ContributionBound, RowWeight
from veilstat.privacy.ladder import COUNT_RUNGS, Ladder, Rungs, Steps
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.terms import GRID, Clamped, UnitWeight

_TOTALS_TABLE, _CENTRES_TABLE = "unit_totals", "centres"
# Engines' logarithms differ in the last place, which must not move a power of two.
_LOG_SLACK = 1e-9

_COUNTS, _MISSING, _VALUE, _WEIGHT = map(exp.column, ("counts", "missing", "value", "weight"))
_ROWS, _TOTAL, _AMOUNT, _SIZE = map(exp.column, ("row_count", "total", "amount", "unit_size"))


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
        return self._ladder(self._by_rows, "size", self._count_rungs, 1 + self.counts_missing)

    def means(self) -> Ladder:
        """Each unit's own means. Its weight is divided as its rows are."""
        return self._ladder(self._by_rows.filter(pc.field("size_side") == 0), "mean", self.rungs)

    def totals(self, centres: Floats | None = None) -> Ladder:
        """The sums of the values, each less its group's centre."""
        builder, limit = self.scan.builder(), 2 * self.rungs.heights[-1]
        amount: Sql = _TOTAL
        counts = (_COUNTS * _flag(~_MISSING)).as_("counts")
        amounts = _on(exp.select("unit", "place", counts), self._totals(builder))
        if centres is not None:
            given = pa.table({"place": np.arange(len(centres)), "centre": centres})
            amounts = amounts.join(
                self.scan.session.provide(_CENTRES_TABLE, given), using=["place"]
            )
            amount = _TOTAL - exp.column("centre") * _ROWS
        amount = _within(amount, -limit, limit) * _flag(~_MISSING)
        amounts = amounts.select(amount.as_("amount"), copy=False)
        entries = self._shared(amounts, _abs(_AMOUNT), self.rungs, is_whole=False)
        steps = self._steps(builder, entries, size=_AMOUNT < 0)
        return self._ladder(steps, "size", self.rungs, 2 if self.squared_about is None else 1)

    def values(self) -> Ladder:
        """Each row's value, with that row's own weight."""
        builder = self.scan.builder()
        entries = _placed(self._rows(builder), "size", _abs(_VALUE), self.rungs)
        steps = self._steps(builder, entries, size=_VALUE < 0)
        return self._ladder(steps, "size", self.rungs, bound=self.weight.bound)

    def unit_sizes(self) -> Ladder:
        """Each row's own weight, at the number of rows that a cap would count for its unit."""
        builder = self.scan.builder()
        size = double(GRID) / _within(_number(builder.term(UnitWeight(1))), 1, GRID)
        entries = _placed(self._rows(builder, size), "size", _VALUE, COUNT_RUNGS)
        steps = self._steps(builder, entries, size=exp.false())
        return self._ladder(steps, "size", COUNT_RUNGS, 1, self.weight.bound)

    def unit_tables(self, parts: int) -> dict[str, Iterable[Statement]]:
        """For a frozen session to store, since most statistics read the totals twice."""

        def totals(part: int) -> Statement:
            builder = self.scan.builder()
            return builder.finish(part_of_units(self._summed_rows(builder), part, parts))

        sizes = self.scan.unit_tables(parts) if self.weight.is_capped else {}
        return sizes | {_TOTALS_TABLE: map(totals, range(parts))}

    @property
    def _has_units(self) -> bool:
        return self.scan.policy.unit is not None

    @property
    def _rows_are_whole(self) -> bool:
        return isinstance(self.weight.term, int)

    @property
    def _count_rungs(self) -> Rungs:
        return COUNT_RUNGS if self._rows_are_whole else replace(COUNT_RUNGS, lowest=-10)

    @cached_property
    def _by_rows(self) -> pa.Table:
        """The steps of counts and of means, which divide a unit's weight in the same way."""
        builder, rungs = self.scan.builder(), self._count_rungs
        entries = self._shared(self._totals(builder), _ROWS, rungs, is_whole=self._rows_are_whole)
        if self.value is None:
            return self._steps(builder, entries, size=_MISSING)
        entries = _placed(entries, "mean", _abs(_TOTAL) / _at_least(_ROWS, 1 / GRID), self.rungs)
        return self._steps(builder, entries, size=_MISSING, mean=_TOTAL < 0)

    def _rows(self, builder: StatementBuilder, value: Sql | None = None) -> exp.Select:
        """Each row's unit, its group's place, its weight, its value and whether it counts."""
        centres = {} if self.squared_about is None else {"centre": self.squared_about}
        given = self.scan.given(
            self.keys, self.groups, place=np.arange(self.group_count), **centres
        )
        value = value or (double(0) if self.value is None else builder.term(self.value))
        missing = value.is_(exp.Null()) if self.counts_missing else exp.false()
        if centres:
            distance = value - exp.column("centre", GROUPS_TABLE)
            value = _within(distance * distance, 0, 2 * self.rungs.heights[-1])
        place = at_least(exp.column("place", GROUPS_TABLE), 0)
        columns = {
            "place": place,
            # One narrow key groups faster than two.
            "slot": exp.cast(place * 2 + _flag(missing), "INT"),
            "whole_weight": at_least(builder.term(self.weight.term), 0),
            "value": exp.func("COALESCE", value, double(0)),
        }
        select = exp.select("unit", *(sql.as_(name) for name, sql in columns.items()))
        masked = exp.select("*", (exp.column("whole_weight") * _COUNTS).as_("weight"))
        return _on(masked, builder.in_groups(select, *given, self.where))

    def _summed_rows(self, builder: StatementBuilder) -> exp.Select:
        """A unit's rows and its total in each group. Its rows with no value are kept apart."""
        rows = _number(_COUNTS) if self._rows_are_whole else _number(_WEIGHT) / double(GRID)
        total: Sql = rows * _VALUE
        if self._has_units:
            rows = _number(exp.Sum(this=_WEIGHT.copy())) / double(GRID)
            if self._rows_are_whole:
                rows = _number(exp.Sum(this=_COUNTS.copy()))
            total = double(0) if self.value is None else _exact_sum(total, self.rungs)
        if self.counts_units:
            rows = _number(exp.Max(this=_COUNTS.copy()) if self._has_units else _COUNTS)
        columns = rows.as_("row_count"), total.as_("total")
        select = _on(exp.select("unit", "slot", *columns), self._rows(builder))
        return select.group_by("unit", "slot", copy=False) if self._has_units else select

    def _totals(self, builder: StatementBuilder) -> exp.Select:
        slot = exp.column("slot")
        place = exp.BitwiseRightShift(this=slot.copy(), expression=integer(1)).as_("place")
        missing = exp.paren(exp.BitwiseAnd(this=slot, expression=integer(1))).eq(1).as_("missing")
        counts = _flag(_ROWS > 0).as_("counts")
        select = exp.select("unit", place, missing, counts, "row_count", "total")
        if not (self._has_units and self.scan.session.is_frozen):
            return _on(select, self._summed_rows(builder))
        self.scan.session.store_units(self)
        return select.from_(_TOTALS_TABLE)

    def _shared(
        self, totals: exp.Select, amount: Sql, rungs: Rungs, *, is_whole: bool
    ) -> exp.Select:
        """Adds each amount's `weight`, and places it at the size of its unit."""
        if not self._has_units:
            weighted = _on(exp.select("*", (_COUNTS * GRID).as_("weight")), totals)
            return _placed(weighted, "size", amount, rungs)
        # Whole numbers add up exactly. Others are rounded up, so that no size is too small.
        size = (
            exp.Sum(this=amount.copy())
            if is_whole
            else _exact_sum(amount + _COUNTS * double(rungs.grain), rungs)
        )
        if self.scan.session.is_frozen:
            sizes = _on(exp.select("unit", size.as_("unit_size")), totals.copy()).group_by("unit")
            placed = _placed(sizes, "size", _SIZE, rungs).subquery("sizes", copy=False)
            sized = _on(exp.select("*"), totals).join(placed, using=["unit"], copy=False)
        else:  # rows that could change between two readings are sized in the pass that sums them
            in_unit = exp.select("*", size.as_("unit_size"))
            for total in list(in_unit.find_all(exp.Sum)):
                total.replace(exp.Window(this=total.copy(), partition_by=[exp.column("unit")]))
            sized = _placed(_on(in_unit, totals), "size", _SIZE, rungs)
        # Rounding in doubles is far too small to take a sum of these integers past GRID.
        weight = _floor(amount / _at_least(_SIZE, rungs.grain) * double(GRID))
        return _on(exp.select("*", weight.as_("weight")), sized)

    def _steps(self, builder: StatementBuilder, entries: exp.Select, **sides: Sql) -> pa.Table:
        """Sums the weights on each ladder that is named, given whether an entry is negative."""

        def summed(weight: Sql) -> Sql:
            return cast(exp.Sum(this=weight.copy()), ColumnType.INTEGER)

        keys, sums = [exp.column("place").as_("place")], [summed(_WEIGHT).as_("weights")]
        for name, is_negative in sides.items():
            keys += [_flag(is_negative).as_(f"{name}_side"), exp.column(f"{name}_power")]
            upper = nearest_integer(_number(_WEIGHT) * exp.column(f"{name}_part"))
            sums.append(summed(upper).as_(f"{name}_upper"))
        select = _on(exp.select(*keys, *sums, copy=False), entries)
        positions = map(integer, range(1, len(keys) + 1))
        return self.scan.run(builder.finish(select.group_by(*positions, copy=False)))

    def _ladder(
        self,
        found: pa.Table,
        name: str,
        rungs: Rungs,
        sides: int = 2,
        bound: ContributionBound | None = None,
    ) -> Ladder:
        names = "place", f"{name}_side", f"{name}_power", "weights", f"{name}_upper"
        places, signs, powers, weights, upper = (found[name].to_numpy() for name in names)
        steps = Steps(places, signs, powers - rungs.lowest + 1, weights, upper)
        bound = bound or ContributionBound(1)
        return Ladder.of_steps(steps, rungs, bound, groups=self.group_count, sides=sides)


def _placed(entries: exp.Select, name: str, size: Sql, rungs: Rungs) -> exp.Select:
    """Adds the exponent of the rung below `size`, and the part that goes to the rung above."""
    heights, power = rungs.heights, exp.column(f"{name}_power")
    logarithm = exp.Ln(this=_within(size, heights[1] / 2, heights[-2])) * double(1 / math.log(2))
    powered = _on(exp.select("*", _floor(logarithm + double(_LOG_SLACK)).as_(power.name)), entries)
    # The rung below the lowest power of two is zero.
    step = exp.Pow(this=double(2), expression=_at_least(_number(power), rungs.lowest))
    part = size / step - _flag(power >= rungs.lowest)
    return _on(exp.select("*", _within(part, 0, 1).as_(f"{name}_part")), powered)


def _exact_sum(amount: Sql, rungs: Rungs) -> Sql:
    """Sums wide integers, so that the order of the rows cannot change a bit of the result."""
    grains = exp.cast(amount * double(1 / rungs.grain), exp.DataType.Type.INT128)
    return _number(exp.Sum(this=grains)) * double(rungs.grain)


def _floor(number: Sql) -> Sql:
    """A whole number may come out one less. This is quicker than FLOOR on both engines."""
    return nearest_integer(number - double(0.5))


def _within(number: Sql, low: float, high: float) -> Sql:
    return exp.Least(this=_at_least(number, low), expressions=[double(high)], ignore_nulls=True)


def _at_least(number: Sql, low: float) -> Sql:
    return exp.Greatest(this=number.copy(), expressions=[double(low)], ignore_nulls=True)


def _flag(condition: Sql) -> Sql:
    return exp.cast(exp.paren(condition), "INT")


def _number(sql: Sql) -> Sql:
    return cast(sql.copy(), ColumnType.NUMBER)


def _abs(sql: Sql) -> Sql:
    return exp.Abs(this=sql.copy())


def _on(select: exp.Select, source: exp.Select) -> exp.Select:
    return select.from_(source.subquery("source", copy=False), copy=False)

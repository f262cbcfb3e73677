"""A query with grouping sets, measured as a set of tables so that its subtotals add up."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.measure import Measured
from veilstat.dp.queries.parsing.builder import NO_SUBTOTALS
from veilstat.dp.release import Release
from veilstat.dp.tables.design import Quantity, SetDesign
from veilstat.dp.tables.margins import Levels, outer
from veilstat.dp.tables.measure import expected_errors, measure_set, planned_shares
from veilstat.dp.tables.notes import design_notes, measured_notes
from veilstat.dp.tables.publication import Publication
from veilstat.dp.tables.ruled_out import without_ruled_out
from veilstat.dp.tables.variables import TableVariable, Values
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.estimate import ALPHA, Estimate, Interval
from veilstat.privacy.meter import Meter
from veilstat.privacy.noise import Mechanism
from veilstat.privacy.plan.expressions import describe
from veilstat.privacy.plan.operations import all_of, is_not_null
from veilstat.privacy.plan.query import Aggregate, Function

MAX_TOTALS = 10


@dataclass(frozen=True)
class Subtotals:
    plan: MeasurementPlan

    @cached_property
    def design(self) -> SetDesign:
        plan, query = self.plan, self.plan.query
        quantities = dict.fromkeys(own for item in query.aggregates for own in self._parts(item))
        if not 0 < len(quantities) <= MAX_TOTALS:
            raise InvalidRequest(f"A query with subtotals has 1 to {MAX_TOTALS} counts and sums.")
        variables = [TableVariable(describe(key.expression), key.expression) for key in query.keys]
        return SetDesign(
            [[variables[index] for index in own] for own in query.grouping_sets],
            [1.0] * len(query.grouping_sets),
            {key.expression: key.values for key in query.keys},
            list(quantities),
            query.filter,
            plan.is_user_level,
            plan.rows_cap,
            plan.survey_weight,
            whole_share=plan.whole_share,
            most_published=plan.most_groups,
        )

    def notes(self) -> Iterator[str]:
        return design_notes(self.design)

    @cached_property
    def _shares(self) -> Callable[[Mechanism], dict[Levels, Fraction]]:
        """They are the same at every epsilon that a plan tries."""
        return cache(partial(planned_shares, self.design, self.design.least_layout))

    def typical(self, meter: Meter, rows: int) -> dict[Aggregate, Estimate]:
        """For an imagined group in each grouping set, if all values and the cap are known."""
        design, layout = self.design, self.design.least_layout
        if design.unlisted_keys or (cap := design.cap) is None:
            return {}
        shares = self._shares(meter.mechanism)

        def total(quantity: Quantity) -> Estimate:
            squares = expected_errors(design, layout, meter, shares, quantity, cap)
            errors = np.array(list(map(squares.standard_error, layout.tables)))
            noise = meter.calibrate(
                design.row_weight(quantity, cap).bound.limit, max(shares.values())
            )
            values = np.full(
                len(errors), rows * np.mean(quantity.bounds) if quantity.amount else rows
            )
            return Estimate(
                values,
                lambda alpha: (
                    values - noise.sum_margin(alpha) * errors,
                    values + noise.sum_margin(alpha) * errors,
                ),
            )

        return self._aggregates(total)

    def measure(self, release: Release) -> Measured:
        design = without_ruled_out(self.design, release.session)
        publication = Publication(design, measure_set(design, release))
        is_listed = [_is_listed(publication, table) for table in design.wanted]

        def total(quantity: Quantity) -> Estimate:
            index = design.quantities.index(quantity)
            parts = [publication.estimate(table, index) for table in design.wanted]
            return _in_turn(parts, np.concatenate(is_listed))

        sizes = [int(flags.sum()) for flags in is_listed]
        groups = pa.concat_tables(self._groups(publication, table) for table in design.wanted)
        return Measured(
            groups,
            estimates=self._aggregates(total),
            split=self.plan.split(),
            grouping_sets=pa.array(np.arange(len(sizes)).repeat(sizes)),
            notes=[*_on_remainders(publication), *measured_notes(design, publication.measured)],
        )

    def _parts(self, aggregate: Aggregate) -> list[Quantity]:
        """Its total, and for a mean the count too."""
        value, where = aggregate.value, aggregate.filter
        count = Quantity(filter=all_of(where, value and is_not_null(value)))
        if aggregate.function is Function.COUNT:
            return [count]
        if value is None or aggregate.function not in (Function.SUM, Function.AVG):
            raise InvalidRequest(NO_SUBTOTALS)
        if (bounds := self.plan.bounds[value]) is None:
            raise InvalidRequest(
                f"Subtotals of {describe(value)} need bounds. Give bounds, or ask the owner to "
                "declare them."
            )
        total = Quantity(value, bounds, where)
        return [total] if aggregate.function is Function.SUM else [total, count]

    def _aggregates(self, estimate: Callable[[Quantity], Estimate]) -> dict[Aggregate, Estimate]:
        totals = {quantity: estimate(quantity) for quantity in self.design.quantities}
        estimates = {}
        for aggregate in self.plan.query.aggregates:
            total, *count = self._parts(aggregate)
            estimates[aggregate] = (
                _mean(totals[total], totals[count[0]], *total.bounds) if count else totals[total]
            )
        return estimates

    def _groups(self, publication: Publication, table: Sequence[TableVariable]) -> pa.Table:
        """With nulls for the keys that the table lacks, and its last variable changing fastest."""
        listed = {item.key: _listed_values(publication, item) for item in table}
        shape = tuple(map(len, listed.values()))
        size = math.prod(shape)
        places = dict(zip(listed, np.indices(shape).reshape(len(shape), size), strict=True))
        columns = {}
        for index, key in enumerate(self.design.values):
            values = pa.array(listed.get(key, [None]), ARROW_TYPES[key.type])
            columns[str(index)] = values.take(places.get(key, np.zeros(size, dtype=int)))
        return pa.table(columns)


def _listed_values(publication: Publication, variable: TableVariable) -> Values:
    layout = publication.measured.layout
    return layout.dimensions[layout.position(variable)].values


def _is_listed(publication: Publication, table: Sequence[TableVariable]) -> Flags:
    """By published cell. SQL has no key for a remainder, so that is left out."""
    axes = [
        np.arange(len(publication.labels(item))) < len(_listed_values(publication, item))
        for item in table
    ]
    return np.ravel(outer(axes) > 0)


def _on_remainders(publication: Publication) -> Iterator[str]:
    for variable in dict.fromkeys(item for table in publication.design.wanted for item in table):
        if publication.shows_remainder(variable):
            yield (
                f"Some rows have a value of {variable.name} that is not shown. They are in the "
                "subtotals over it, which so differ from the sum of the groups that are shown."
            )


def _in_turn(parts: Sequence[Estimate], kept: Flags) -> Estimate:
    def interval(alpha: float) -> Interval:
        lows, highs = zip(*(part.interval(alpha) for part in parts), strict=True)
        return np.concatenate(lows)[kept], np.concatenate(highs)[kept]

    return Estimate(np.concatenate([part.values for part in parts])[kept], interval)


def _mean(total: Estimate, count: Estimate, low: float, high: float) -> Estimate:
    """Null where the group could be empty."""
    is_clear = count.interval(ALPHA / 2)[0] > 0
    values = np.clip(total.values / np.where(is_clear, count.values, np.nan), low, high)

    def interval(alpha: float) -> Interval:
        counts = np.array(count.interval(alpha / 2))
        with np.errstate(invalid="ignore"):
            corners = np.array(total.interval(alpha / 2))[:, None] / np.where(
                counts[0] > 0, counts, np.nan
            )
        least, most = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        return np.fmax(least, low).clip(max=high), np.fmin(most, high).clip(min=low)

    return Estimate(values, interval)

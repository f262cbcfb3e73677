"""Measures a planned query: the only part of a query that touches the rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from veilstat.core.columns import Column, ColumnType
from veilstat.dp.estimates import SelectedKeys, private_keys, private_unlisted_units
from veilstat.dp.queries.answers import BudgetShare
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.moments import Moments
from veilstat.dp.queries.pairs import PairMoments
from veilstat.dp.queries.positions import measure_quantiles
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.dp.queries.unclipped import TYPICAL_COUNT, Unclipped
from veilstat.dp.release import Release
from veilstat.engines.allowed_groups import allowed_groups
from veilstat.engines.groups import all_combinations
from veilstat.engines.ladders import LadderScan
from veilstat.engines.presentation import present
from veilstat.engines.relations import joined_session
from veilstat.engines.scan import Scan
from veilstat.privacy.contributions import RowWeight
from veilstat.privacy.estimate import ALPHA, Estimate, selected_counts
from veilstat.privacy.ladder import INTEGER_RUNGS, NUMBER_RUNGS, Rungs
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.operations import MAX_LIST_LENGTH, all_of, is_among, is_not_null
from veilstat.privacy.plan.query import Aggregate, aggregate_column
from veilstat.privacy.plan.terms import Clamped, Rows

_ROWS_OF_A_UNIT = 32  # as a power of two: no table has more


@dataclass
class Measured:
    """Nothing in here is exact."""

    groups: pa.Table = field(default_factory=lambda: pa.table({}))
    """A column for each key. With no keys it is empty, and stands for one group."""
    selected: SelectedKeys | None = None
    unlisted: tuple[int, int] | None = None
    """Where groups were proposed: the 95% interval of the units with a row outside them."""
    estimates: dict[Aggregate, Estimate] = field(default_factory=dict)
    split: list[BudgetShare] = field(default_factory=list)
    constants: dict[Column, float | None] = field(default_factory=dict)
    grouping_sets: pa.Array | None = None
    """With subtotals, each group's `GROUPING_SET`."""
    notes: list[str] = field(default_factory=list)

    @property
    def group_count(self) -> int:
        return int(self.groups.num_rows) if self.groups.num_columns else 1


def measure(design: MeasurementPlan, release: Release) -> Measured:
    constants: dict[Column, float | None] = {}
    for column, part in design.constants:
        estimates = _Measurement(part, *_on_its_rows(part, release, constants)).run().estimates
        results = {
            aggregate_column(index): pa.array(estimates[aggregate].values)
            for index, aggregate in enumerate(part.query.aggregates)
        }
        _, [values] = present(release.session, results, part.query.presentation)
        constants[column] = values[0].as_py()
    release, where = _on_its_rows(design, release, constants)
    if design.subtotals:
        measured = design.subtotals.measure(release)
    else:
        measured = _Measurement(design, release, where).run()
    measured.constants = constants
    if None in constants.values():
        hidden = np.full(measured.group_count, np.nan)
        unknown = Estimate(hidden, lambda _alpha: (hidden, hidden))
        measured.estimates = dict.fromkeys(measured.estimates, unknown)
    return measured


def _on_its_rows(
    design: MeasurementPlan, release: Release, constants: dict[Column, float | None]
) -> tuple[Release, Expression | None]:
    """And the query's filter, as those rows have it."""
    if design.joined is None:
        return release, design.query.filter
    rows = design.joined.to_store(design.query)
    columns = rows.policy.columns
    session = joined_session(release.session, rows.warehouse, rows.node, columns, constants)
    return replace(release, policy=rows.policy, session=session), rows.mask or design.query.filter


class _Measurement:
    def __init__(self, design: MeasurementPlan, release: Release, where: Expression | None) -> None:
        self._design, self._release, self._meter = design, release, release.meter
        self._keys = [key.expression for key in design.query.keys]
        self._where = where
        self._filter = all_of(where, *_in_declared_groups(design))
        self._rows = release.scan(Rows(self._filter))
        self._measured = Measured()

    def run(self) -> Measured:
        design, measured = self._design, self._measured
        self._find_groups()
        if measured.selected and design.selection_is_answer:
            counts = selected_counts(measured.selected.counts, measured.selected.threshold)
            measured.estimates = dict.fromkeys(design.query.aggregates, counts)
        elif measured.group_count:
            self._measure_statistics()
        measured.split = design.split(has_groups=measured.group_count > 0)
        return measured

    def _find_groups(self) -> None:
        design, measured = self._design, self._measured
        if design.selects_keys:
            unknown = [key.expression for key in design.query.keys if key.values is None]
            most = design.most_groups // design.declared_groups
            share = design.selection_share
            measured.selected = private_keys(self._rows, self._meter, unknown, share, most=most)
        if lists := {key.expression: key.values or () for key in design.proposed_keys}:
            noisy = private_unlisted_units(self._release, lists, design.unlisted_share, self._where)
            units, margin = max(int(noisy.values[0]), 0), noisy.noise.tail_point(ALPHA / 2)
            measured.unlisted = max(units - margin, 0), units + margin
        if self._keys:
            selected = measured.selected.keys if measured.selected else None
            groups = all_combinations(design.query.keys, selected)
            measured.groups = allowed_groups(self._release.session, design.query, groups)

    def _measure_statistics(self) -> None:
        design, estimates = self._design, self._measured.estimates
        batches: dict[Scan, list[Moments | PairMoments]] = {}
        for statistic in design.statistics:
            share, bounds = design.share(statistic), design.stated_bounds(statistic)
            if statistic.quantiles and (value := statistic.value):
                ladders = self._ladders(statistic)
                near = self._largest_value(statistic)
                ranked = self._release.scan(Rows(all_of(self._filter, ladders.where)))
                estimates |= measure_quantiles(
                    design, statistic, value, ladders, self._meter, ranked=ranked, near=near
                )
            elif moments := design.moments(statistic):
                batches.setdefault(self._scan_for(statistic), []).append(moments)
            else:
                ladders, sizes = self._ladders(statistic), self._proposed_sizes(statistic)
                unclipped = Unclipped(statistic, ladders, self._meter, bounds, *sizes)
                estimates |= unclipped.estimates(share)
        for scan, batch in batches.items():
            self._moments(scan, batch)

    def _largest_value(self, statistic: Statistic) -> float | None:
        """As the policy proposes. A wrong guess widens or opens intervals, and clamps nothing."""
        proposed, value = self._release.policy.proposed_bounds, statistic.value
        ends = proposed.get(value) if isinstance(value, Column) else None
        return ends and max(-ends[0], ends[1])

    def _proposed_sizes(self, statistic: Statistic) -> tuple[float | None, float]:
        """Guesses at the largest amounts that units have, and at their largest counts."""
        rows = self._design.rows_cap or self._release.policy.rules.proposed_max_rows_per_unit
        value = self._largest_value(statistic)
        # Midway between a unit's mean and its total, since the rungs around it must hold both.
        return value * math.sqrt(rows) if value and rows else None, max(rows or 0, TYPICAL_COUNT)

    def _scan_for(self, statistic: Statistic) -> Scan:
        if statistic.kind is not Kind.UNITS:
            return self._rows
        return self._release.scan(Rows(all_of(self._filter, statistic.filter), tuple(self._keys)))

    def _moments(self, scan: Scan, batch: list[Moments | PairMoments]) -> None:
        """All of a scan's sums come from one pass over the rows."""
        measured, wanted = self._measured, [moments.sums() for moments in batch]
        sums = scan.sums(self._keys, measured.groups, [item for part in wanted for item in part])
        for moments, part in zip(batch, wanted, strict=True):
            own, sums = sums[:, : len(part)], sums[:, len(part) :]
            noisy = self._meter.noise(
                moments.components(own), self._design.share(moments.statistic)
            )
            for aggregate in moments.statistic.aggregates:
                measured.estimates[aggregate] = moments.estimate(aggregate, noisy)

    def _ladders(self, statistic: Statistic) -> LadderScan:
        design, value = self._design, statistic.value
        counts_units, cap = statistic.kind is Kind.UNITS, design.cap(statistic)
        survey_weight = None if counts_units else design.survey_weight
        is_capped = design.is_user_level and cap is not None
        weight = RowWeight.of(cap or 1, survey_weight, is_user_level=is_capped)
        ladders = LadderScan(
            self._rows, self._keys, self._measured.groups, statistic.filter, weight
        )
        if value is None:
            return replace(ladders, counts_units=counts_units)
        rungs = INTEGER_RUNGS if value.type is ColumnType.INTEGER else NUMBER_RUNGS
        if bounds := design.stated_bounds(statistic):
            rungs = Rungs.up_to(math.ceil(math.log2(np.abs(bounds).max())) + _ROWS_OF_A_UNIT)
        limit = 2 * float(rungs.heights[-1])
        return replace(
            ladders,
            where=all_of(
                statistic.filter, None if statistic.counts_missing else is_not_null(value)
            ),
            value=Clamped(value, *bounds or (-limit, limit)),
            rungs=rungs,
            counts_missing=statistic.counts_missing,
        )


def _in_declared_groups(design: MeasurementPlan) -> list[Expression]:
    """Keeps rows that fall in no group from using up their unit's cap, or selecting a key."""
    has_cap = any(design.cap(item) or item.quantiles for item in design.statistics)
    if not ((design.is_user_level and has_cap) or design.selects_keys):
        return []
    return [
        is_among(key.expression, key.values)
        for key in design.query.keys
        if key.values is not None and len(key.values) <= MAX_LIST_LENGTH
    ]

"""Measures a designed query: the only part of a query that touches the rows."""

from fractions import Fraction

import numpy as np

from veilstat.dp.estimates import private_keys
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.limits import Limits
from veilstat.dp.queries.measured import Measured
from veilstat.dp.queries.moments import Moments
from veilstat.dp.queries.positions import Positions
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.dp.release import Release
from veilstat.engines.allowed_groups import allowed_groups
from veilstat.engines.groups import all_combinations
from veilstat.engines.scan import Scan
from veilstat.privacy.contributions import RowWeight
from veilstat.privacy.estimate import ALPHA, selected_counts
from veilstat.privacy.meter import Noisy
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.operations import MAX_LIST_LENGTH, all_of, is_among, is_not_null
from veilstat.privacy.plan.terms import Cell, Rows, Sum
from veilstat.privacy.quantiles import Windows


def measure(design: MeasurementPlan, release: Release) -> Measured:
    return _Measurement(design, release).run()


class _Measurement:
    def __init__(self, design: MeasurementPlan, release: Release) -> None:
        self._design, self._release, self._meter = design, release, release.meter
        self._keys = [key.expression for key in design.query.keys]
        self._filter = all_of(design.query.filter, *_in_declared_groups(design))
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
        return measured

    def _find_groups(self) -> None:
        design, measured = self._design, self._measured
        if design.selects_keys:
            unknown = [key.expression for key in design.query.keys if key.values is None]
            most = design.most_groups // design.declared_groups
            share = design.selection_share
            measured.selected = private_keys(self._rows, self._meter, unknown, share, most=most)
            measured.account(self._meter, "selecting groups")
        if self._keys:
            selected = measured.selected.keys if measured.selected else None
            groups = all_combinations(design.query.keys, selected)
            measured.groups = allowed_groups(self._release.session, design.query, groups)

    def _measure_statistics(self) -> None:
        design = self._design
        limits = Limits(design, self._meter, self._measured)
        scans = {statistic: self._scan_for(statistic) for statistic in design.statistics}
        caps = {statistic: limits.cap(statistic, scan) for statistic, scan in scans.items()}
        bounds = {item: limits.bounds(item, scan, caps[item]) for item, scan in scans.items()}

        left = self._meter.remaining
        batches: dict[Scan, list[Moments]] = {}
        for statistic, scan in scans.items():
            row_weight = design.row_weight(statistic, caps[statistic])
            if statistic.value is not None and statistic.kind is Kind.QUANTILES:
                positions = Positions.of(statistic.value, *bounds[statistic])
                self._quantiles(statistic, positions, row_weight, left * design.portion(statistic))
            else:
                moments = Moments(statistic, row_weight, *bounds[statistic])
                batches.setdefault(scan, []).append(moments)
        for scan, batch in batches.items():
            self._moments(scan, batch, left)

    def _scan_for(self, statistic: Statistic) -> Scan:
        if statistic.kind is not Kind.UNITS:
            return self._rows
        return self._release.scan(Rows(all_of(self._filter, statistic.filter), tuple(self._keys)))

    def _moments(self, scan: Scan, batch: list[Moments], left: Fraction) -> None:
        """All of a scan's sums come from one pass over the rows."""
        measured, wanted = self._measured, [moments.sums() for moments in batch]
        sums = scan.sums(self._keys, measured.groups, [item for part in wanted for item in part])
        for moments, part in zip(batch, wanted, strict=True):
            own, sums = sums[:, : len(part)], sums[:, len(part) :]
            share = left * self._design.portion(moments.statistic)
            noisy = self._meter.noise(moments.components(own), share)
            for aggregate in moments.statistic.aggregates:
                measured.estimates[aggregate] = moments.estimate(aggregate, noisy)
            measured.account(self._meter, self._design.purpose(moments.statistic))

    def _quantiles(
        self, statistic: Statistic, positions: Positions, row_weight: RowWeight, share: Fraction
    ) -> None:
        measured, grid = self._measured, positions.grid
        weight = Sum(row_weight.term, all_of(statistic.filter, is_not_null(grid.value)))

        def histogram(windows: Windows, part: Fraction) -> Noisy:
            cell = Cell(grid, windows.starts.shape[1], windows.bins)
            exact = self._rows.cell_sums(
                self._keys,
                measured.groups,
                cell,
                weight,
                starts=windows.starts,
                widths=windows.widths,
            )
            return self._meter.noise(row_weight.bound.totals(exact), share * part)

        found = positions.quantiles(histogram, statistic.quantiles, measured.group_count)
        measured.estimates.update(zip(statistic.aggregates, found, strict=True))
        measured.account(self._meter, self._design.purpose(statistic))
        if self._design.bounds[grid.value] is None:
            lows, highs = np.array([item.interval(ALPHA) for item in found]).swapaxes(0, 1)
            if (highs >= grid.high).any() or (grid.low < 0 and (lows <= grid.low).any()):
                measured.at_bounds += self._design.result_names(statistic)


def _in_declared_groups(design: MeasurementPlan) -> list[Expression]:
    """Keeps rows that fall in no group from using up their unit's cap, or selecting a key."""
    if not (design.is_user_level or design.selects_keys):
        return []
    return [
        is_among(key.expression, key.values)
        for key in design.query.keys
        if key.values is not None and len(key.values) <= MAX_LIST_LENGTH
    ]

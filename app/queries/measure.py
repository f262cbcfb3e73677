"""Measures a designed query: the only part of a query that touches the rows."""

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import pyarrow as pa

from app.engines.groups import all_combinations
from app.engines.scan import Scan
from app.plan.expressions import Expression, describe
from app.plan.operations import MAX_LIST_LENGTH, all_of, is_among, is_not_null
from app.plan.query import Aggregate
from app.plan.terms import Cell, Rows, Sum
from app.privacy.estimate import Estimate
from app.privacy.limits import UnitSizes
from app.privacy.meter import Noisy
from app.privacy.quantiles import Windows
from app.queries.answers import BoundsUsed, CapUsed, Share, Source
from app.queries.design import Bounds, Design
from app.queries.moments import Moments
from app.queries.positions import Positions
from app.queries.statistics import Kind, Statistic
from app.queries.weighing import weighing_for
from app.releases.estimates import SelectedKeys, private_bounds, private_keys, private_unit_sizes
from app.releases.release import Release

# Than a plain count, relative to the result. A sum's values seldom come near their bound.
_NOISIER = {Kind.SUM: 3.0}


@dataclass
class Measured:
    """Nothing in here is exact."""

    groups: pa.Table = field(default_factory=lambda: pa.table({}))
    """A column for each key. With no keys it is empty, and stands for one group."""
    selected: SelectedKeys | None = None
    estimates: dict[Aggregate, Estimate] = field(default_factory=dict)
    bounds: list[BoundsUsed] = field(default_factory=list)
    caps: list[CapUsed] = field(default_factory=list)
    split: list[Share] = field(default_factory=list)

    @property
    def group_count(self) -> int:
        return int(self.groups.num_rows) if self.groups.num_columns else 1


def measure(design: Design, release: Release) -> Measured:
    return _Measurement(design, release).run()


class _Measurement:
    def __init__(self, design: Design, release: Release) -> None:
        self._design, self._release, self._meter = design, release, release.meter
        self._keys = [key.expression for key in design.query.keys]
        self._filter = all_of(design.query.filter, *_in_declared_groups(design))
        self._rows = release.scan(Rows(self._filter))
        self._measured = Measured()
        self._accounted = self._meter.remaining
        self._unit_sizes: dict[Scan, UnitSizes] = {}

    def run(self) -> Measured:
        design, measured = self._design, self._measured
        self._find_groups()
        if measured.selected and design.selection_is_answer:
            counts = measured.selected.counts
            self._estimate(
                self._moments(design.statistics[0], 1), Noisy(counts.values[:, None], counts.noise)
            )
        elif measured.group_count:
            scans = {statistic: self._scan_for(statistic) for statistic in design.statistics}
            caps = {statistic: self._cap(statistic, scan) for statistic, scan in scans.items()}
            bounds = {value: self._bounds(value, caps) for value in design.bounds}
            self._measure(scans, bounds, caps)
        return measured

    def _find_groups(self) -> None:
        design, measured = self._design, self._measured
        if design.selects_keys:
            unknown = [key.expression for key in design.query.keys if key.values is None]
            most = design.most_groups // design.declared_groups
            share = design.selection_share
            measured.selected = private_keys(self._rows, self._meter, unknown, share, most=most)
            self._account("selecting groups")
        if self._keys:
            selected = measured.selected.keys if measured.selected else None
            measured.groups = all_combinations(design.query.keys, selected)

    def _scan_for(self, statistic: Statistic) -> Scan:
        if statistic.kind is not Kind.UNITS:
            return self._rows
        return self._release.scan(Rows(all_of(self._filter, statistic.filter), tuple(self._keys)))

    def _bounds(self, value: Expression, caps: dict[Statistic, int]) -> Bounds:
        users = [item for item in self._design.statistics if item.value == value]
        source: Source = "declared"
        bounds, clamped = self._design.bounds[value], None
        if bounds is None:
            # Wide bounds cost a quantile next to nothing, so it gets those of a single group.
            has_quantiles = any(item.kind is Kind.QUANTILES for item in users)
            found = private_bounds(
                self._rows,
                self._meter,
                value,
                self._design.estimate_share,
                groups=1 if has_quantiles else self._measured.group_count,
                # The histogram counts units, which typically fill about the root of their cap.
                noise=self._expected_noise(users[0]) * caps[users[0]] ** 0.5,
            )
            self._account(f"bounds of {describe(value)}")
            bounds, clamped = (found.low, found.high), found.clamped_share
            source = "guessed" if clamped is None else "estimated"
        names = self._design.result_names(users)
        self._measured.bounds.append(
            BoundsUsed(
                results=names, low=bounds[0], high=bounds[1], source=source, clamped_share=clamped
            )
        )
        return bounds

    def _cap(self, statistic: Statistic, scan: Scan) -> int:
        source: Source = "declared"
        cap, dropped = self._design.cap(statistic), None
        if cap is None:
            if scan not in self._unit_sizes:
                share = self._design.estimate_share
                self._unit_sizes[scan] = private_unit_sizes(scan, self._meter, share)
                self._account("choosing a cap")
            sizes, groups = self._unit_sizes[scan], self._measured.group_count
            noise = self._expected_noise(statistic) * _NOISIER.get(statistic.kind, 1)
            cap = sizes.cap(statistic.goal, groups, noise)
            dropped = sizes.dropped_share(cap)
            source = "guessed" if dropped is None else "estimated"
        if self._design.is_user_level:
            names = self._design.result_names([statistic])
            self._measured.caps.append(
                CapUsed(results=names, cap=cap, source=source, dropped_share=dropped)
            )
        return cap

    def _measure(
        self,
        scans: dict[Statistic, Scan],
        bounds: dict[Expression, Bounds],
        caps: dict[Statistic, int],
    ) -> None:
        left = self._meter.remaining
        shares = {item: left * self._design.portion(item) for item in scans}
        batches: dict[Scan, list[Moments]] = {}
        for statistic, scan in scans.items():
            limits = bounds[statistic.value] if statistic.value else (0.0, 1.0)
            if statistic.value is not None and statistic.kind is Kind.QUANTILES:
                positions = Positions.of(statistic.value, *limits)
                self._quantiles(statistic, positions, caps[statistic], shares[statistic])
            else:
                batches.setdefault(scan, []).append(
                    self._moments(statistic, caps[statistic], limits)
                )
        for scan, batch in batches.items():
            wanted = [moments.sums() for moments in batch]
            sums = scan.sums(
                self._keys, self._measured.groups, [s for part in wanted for s in part]
            )
            parts = np.split(
                sums, np.cumsum([len(part) for part in wanted[:-1]], dtype=int), axis=1
            )
            for moments, part in zip(batch, parts, strict=True):
                sensitivity, share = moments.weighing.sensitivity, shares[moments.statistic]
                self._estimate(
                    moments, self._meter.noise(moments.components(part), sensitivity, share)
                )
                self._account(self._design.purpose(moments.statistic))

    def _quantiles(
        self, statistic: Statistic, positions: Positions, cap: int, share: Fraction
    ) -> None:
        weighing, groups = weighing_for(self._design, statistic, cap), self._measured.groups
        mass = Sum(weighing.mass, all_of(statistic.filter, is_not_null(positions.grid.value)))

        def histogram(windows: Windows, part: Fraction) -> Noisy:
            cell = Cell(positions.grid, windows.starts.shape[1], windows.bins)
            exact = self._rows.cell_sums(
                self._keys, groups, cell, mass, starts=windows.starts, widths=windows.widths
            )
            return self._meter.noise(exact, weighing.sensitivity, share * part)

        found = positions.quantiles(histogram, statistic.quantiles, self._measured.group_count)
        self._measured.estimates.update(zip(statistic.aggregates, found, strict=True))
        self._account(self._design.purpose(statistic))

    def _moments(self, statistic: Statistic, cap: int, bounds: Bounds = (0.0, 1.0)) -> Moments:
        return Moments(statistic, weighing_for(self._design, statistic, cap), *bounds)

    def _estimate(self, moments: Moments, noisy: Noisy) -> None:
        for aggregate in moments.statistic.aggregates:
            self._measured.estimates[aggregate] = moments.estimate(aggregate, noisy)

    def _expected_noise(self, statistic: Statistic) -> float:
        """In rows, at a cap of 1."""
        share = self._design.measuring_share * self._design.portion(statistic)
        return self._meter.calibrate(1000, share).deviation / 1000

    def _account(self, purpose: str) -> None:
        """Reports all that has been spent since the last call under `purpose`."""
        spent, self._accounted = self._accounted - self._meter.remaining, self._meter.remaining
        self._measured.split.append(Share(purpose=purpose, share=float(spent)))


def _in_declared_groups(design: Design) -> list[Expression]:
    """Keeps rows that fall in no group from using up their unit's cap, or selecting a key."""
    if not (design.is_user_level or design.selects_keys):
        return []
    return [
        is_among(key.expression, key.values)
        for key in design.query.keys
        if key.values is not None and len(key.values) <= MAX_LIST_LENGTH
    ]

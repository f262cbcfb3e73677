"""Measures a set's margins: the only part of a set that touches the rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.estimates import SelectedKeys, private_keys
from veilstat.dp.queries.unclipped import TYPICAL_COUNT
from veilstat.dp.release import Release
from veilstat.dp.tables.design import MAX_CELLS, Quantity, SetDesign, SetLayout
from veilstat.dp.tables.least_squares import LeastSquares
from veilstat.dp.tables.margins import Levels
from veilstat.dp.tables.strategy import choose_shares
from veilstat.dp.tables.variables import Values
from veilstat.engines.ladders import LadderScan
from veilstat.engines.scan import Scan
from veilstat.privacy.contributions import RowWeight
from veilstat.privacy.meter import Meter
from veilstat.privacy.noise import Mechanism, Noise
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.operations import MAX_LIST_LENGTH
from veilstat.privacy.plan.terms import Rows
from veilstat.privacy.policy import MAX_CAP

_CAPS = np.unique(np.geomspace(1, MAX_CAP, 61).round())
_WIDTH = 4  # of an interval, in standard errors


@dataclass(frozen=True)
class NoisyMargins:
    cells: Mapping[Levels, Floats]
    least_squares: LeastSquares
    noise: Noise
    """Of one margin, for its family."""


@dataclass(frozen=True)
class MeasuredSet:
    """Nothing in here is exact."""

    layout: SetLayout
    quantities: Sequence[NoisyMargins]
    threshold: int | None
    """The noisy number of units that a value needed, if any were selected."""
    cap: int
    lost_rows: float
    """The most that a chosen cap may have cut off. NaN if the units were too few to tell."""
    cut_keys: Sequence[Expression] = ()
    """Those with more selected values than the set has room for."""


def measure_set(design: SetDesign, release: Release) -> MeasuredSet:
    scan, meter = release.scan(Rows(design.filter)), release.meter
    selections = [
        private_keys(
            scan,
            meter,
            [key],
            design.selection_share / len(design.unlisted_keys),
            most=MAX_LIST_LENGTH,
            delta_share=Fraction(1, len(design.unlisted_keys)),
        )
        for key in design.unlisted_keys
    ]
    layout = _largest_layout(design, selections)
    shares = planned_shares(design, layout, meter.mechanism)
    cap, lost_rows = design.cap, 0.0
    if cap is None:
        counts = expected_errors(design, layout, meter, shares, Quantity(), 1)
        typical = np.mean([counts.standard_error(table) for table in layout.tables])
        weight = design.row_weight(Quantity(), 1)
        cap, lost_rows = _choose_cap(
            scan, meter, design.cap_share, typical / weight.worth / weight.of_whole_row
        )

    keys = [key for dimension in layout.dimensions for key in dimension.scanned_keys()]
    totals = [design.total(quantity, cap) for quantity in design.quantities]
    margins = layout.margins

    def cells_of(found: Sequence[pa.Array]) -> Integers:
        parts = zip(layout.dimensions, found[::2], found[1::2], strict=True)
        return np.ravel_multi_index([item.cells(*own) for item, *own in parts], margins.shape)

    joints = scan.sums_by_cell(keys, totals, cells_of, margins.shape)
    measured = []
    for quantity, joint in zip(design.quantities, joints, strict=True):
        exact, bound = margins.of(joint), design.row_weight(quantity, cap).bound
        worth = design.worth(quantity)
        # Each margin has every row in one cell, so each costs its own share.
        noisy = {
            levels: meter.noise(bound.totals(np.asarray(exact[margins.place(levels)])), share)
            for levels, share in shares.items()
        }
        measured.append(
            NoisyMargins(
                {levels: np.asarray(item.values * worth) for levels, item in noisy.items()},
                expected_errors(design, layout, meter, shares, quantity, cap),
                next(iter(noisy.values())).noise,
            )
        )
    threshold = max((selected.threshold for selected in selections), default=None)
    kept = {dimension.key: len(dimension.values) for dimension in layout.dimensions}
    cut_keys = [
        key
        for key, selected in zip(design.unlisted_keys, selections, strict=True)
        if selected.was_cut or kept[key] < selected.keys.num_rows
    ]
    return MeasuredSet(layout, measured, threshold, cap, lost_rows, cut_keys)


def planned_shares(
    design: SetDesign, layout: SetLayout, mechanism: Mechanism
) -> dict[Levels, Fraction]:
    """Of the whole cost, for each margin of one quantity."""
    shares = choose_shares(layout.margins, layout.tables, mechanism)
    return {levels: share * design.quantity_share for levels, share in shares.items()}


def expected_errors(
    design: SetDesign,
    layout: SetLayout,
    meter: Meter,
    shares: Mapping[Levels, Fraction],
    quantity: Quantity,
    cap: int,
) -> LeastSquares:
    """Spends nothing."""
    limit = design.row_weight(quantity, cap).bound.limit
    # At a high epsilon, integer noise has almost no variance, which would overflow its weight.
    deviations = {
        levels: max(meter.calibrate(limit, share).standard_deviation, 1e-3) * design.worth(quantity)
        for levels, share in shares.items()
    }
    return LeastSquares(layout.margins, deviations)


def _largest_layout(design: SetDesign, selections: Sequence[SelectedKeys]) -> SetLayout:
    """If the selected values make the set too large, those with the least noisy counts go."""

    def commonest(selected: SelectedKeys) -> Values:
        kept = np.sort(np.argsort(-selected.counts.values, kind="stable")[:most])
        return tuple(selected.keys.column(0).take(kept).to_pylist())

    most = max((selected.keys.num_rows for selected in selections), default=0)
    while True:
        values = zip(design.unlisted_keys, map(commonest, selections), strict=True)
        layout = design.layout(dict(values))
        published = sum(math.prod(own.shape[0] for own in table.members) for table in layout.tables)
        if not most or (
            layout.size(design.wanted) <= MAX_CELLS and published <= design.most_published
        ):
            return layout
        most = most * 9 // 10


def _choose_cap(
    scan: Scan, meter: Meter, share: Fraction, standard_error: float
) -> tuple[int, float]:
    """The cap that makes the intervals narrowest, and the most rows that it cuts off."""
    ladders = LadderScan(scan, [], pa.table({}), None, RowWeight.of(1, None, is_user_level=True))
    sizes = ladders.unit_sizes().measure(meter, share, TYPICAL_COUNT)
    [lost] = sizes.beyond(_CAPS) + sizes.error_beyond(_CAPS)
    best = np.argmin(lost + _WIDTH * standard_error * _CAPS)
    return int(_CAPS[best]), lost[best] + sizes.unseen.sum() if sizes.is_seen.all() else np.nan

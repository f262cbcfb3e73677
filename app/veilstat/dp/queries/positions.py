"""Quantiles of a value: the grid on which they are found, and its range and cap if unstated."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.columns import ColumnType
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.statistics import Statistic
from veilstat.dp.queries.unclipped import TYPICAL_COUNT
from veilstat.engines.ladders import LadderScan
from veilstat.engines.scan import Scan
from veilstat.privacy.contributions import Bounded, RowWeight, median_scores
from veilstat.privacy.estimate import ALPHA, Estimate, Interval
from veilstat.privacy.ladder_reading import LadderReading
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.query import Aggregate
from veilstat.privacy.plan.terms import GRID, Cell, OnGrid, Sum
from veilstat.privacy.policy import MAX_CAP
from veilstat.privacy.quantiles import QuantileSearch, Windows

# Heavy units that the first share fails to notice would be capped unseen, so it is a large one.
_CAP_SHARE, _RANGE_SHARE = Fraction(1, 2), Fraction(1, 4)
_CAPS = np.unique(np.geomspace(1, MAX_CAP, 41).round())
# The half-width of a rank, in standard deviations of one cell that has the whole share.
_RANK_NOISE = 6
# How far past the range that was seen a grid reaches. An outer quantile may lie in a thin tail.
_MARGIN, _OUTER_MARGIN, _OUTER = 3, 255, 0.05


@dataclass(frozen=True)
class Positions:
    """Whole numbers keep a position each, so that their quantiles are whole numbers too."""

    grid: OnGrid
    size: int
    is_open: bool = False
    """Whether the first and the last position stand for everything beyond them."""

    @classmethod
    def of(cls, value: Expression, low: float, high: float) -> "Positions":
        if value.type is ColumnType.INTEGER and high - low < GRID and max(-low, high) < 2**52:
            low, high = float(math.floor(low)), float(math.ceil(high))
            return cls(OnGrid(value, low, high, low, 1.0), int(high - low) + 1)
        return cls(OnGrid.from_low(value, low, high), GRID + 1)

    def at(self, values: Floats) -> Integers:
        return np.rint((values - self.grid.low) * self.grid.scale).astype(np.int64)

    def in_values(self, found: Estimate) -> Estimate:
        # A value was rounded to its position, unless it was a whole number already.
        rounding = 0 if self.size <= GRID else 0.5

        def interval(alpha: float) -> Interval:
            low, high = map(np.floor, found.interval(alpha))
            least, most = self._value(low - rounding), self._value(high + rounding)
            if self.is_open:
                least[low == 0], most[high == self.size - 1] = -np.inf, np.inf
            return least, most

        return Estimate(self._value(np.floor(found.values)), interval)

    def _value(self, position: Floats) -> Floats:
        return np.clip(self.grid.low + position / self.grid.scale, self.grid.low, self.grid.high)


def measure_quantiles(
    design: MeasurementPlan,
    statistic: Statistic,
    value: Expression,
    ladders: LadderScan,
    meter: Meter,
    *,
    ranked: Scan,
    near: float | None,
) -> dict[Aggregate, Estimate]:
    """`ranked` has only the rows that have the value and pass the statistic's own filter."""
    whole = design.share(statistic)
    cap, bounds = design.cap(statistic), design.stated_bounds(statistic)
    after_cap = whole * (1 - _CAP_SHARE * (cap is None))
    share = after_cap * (1 - _RANGE_SHARE * (bounds is None))
    groups = ladders.group_count
    lost, lost_by_few = np.zeros(groups), np.zeros(groups)
    is_seen, start = np.ones(groups, dtype=bool), None
    # Codes such as 999999999 would stretch the grid, and are too few to hold the quantile.
    outermost = min(min(q, 1 - q) for q in statistic.quantiles)
    spared = outermost / 2

    one_unit = RowWeight.of(1, design.survey_weight, is_user_level=design.is_user_level)
    # A unit's weight is spread over a scan's rows, so rows that are left out would hide it.
    # But a stated cap counts them.
    scan, where = (ranked, None) if cap is None else (ladders.scan, ladders.where)
    ladders = replace(ladders, scan=ranked, where=None, weight=one_unit)
    if cap is None:
        counted = ladders.unit_sizes().measure(meter, whole * _CAP_SHARE, TYPICAL_COUNT)
        cap, lost, lost_by_few = _cap(
            counted, meter.calibrate(GRID, share).standard_deviation / GRID
        )
        spared *= not (lost + lost_by_few > outermost * counted.total().values).any()
    if bounds is None:
        values = ladders.values().measure(meter, after_cap * _RANGE_SHARE, near)
        # A unit counts once on that ladder, and up to `cap` times in the quantile.
        lows, highs = values.span(spared / cap)
        is_seen = ~np.isnan(lows)
        lows, highs = np.nan_to_num(lows), np.nan_to_num(highs)
        widening = _OUTER_MARGIN if outermost < _OUTER else _MARGIN
        margin = widening * max(-lows.min(), highs.max()) or 1.0
        positions = Positions.of(value, lows.min() - margin, highs.max() + margin)
        positions = replace(positions, is_open=True)
        start = positions.at(lows), positions.at(highs) + 1
    else:
        positions = Positions.of(value, *bounds)
    row_weight = design.row_weight(statistic, cap)

    def exact(windows: Windows) -> Bounded:
        sums = scan.cell_sums(
            ladders.keys,
            ladders.groups,
            Cell(positions.grid, windows.starts.shape[1], windows.bins),
            Sum(row_weight.term, where),
            starts=windows.starts,
            widths=windows.widths,
        )
        return row_weight.bound.totals(sums)

    found = QuantileSearch(
        lambda windows, part: meter.noise(exact(windows), share * part),
        np.array(statistic.quantiles),
        groups=groups,
        size=positions.size,
        start=start,
        lost=lost * row_weight.of_whole_row,
        lost_by_few=np.where(is_seen, lost_by_few * row_weight.of_whole_row, np.inf),
    ).estimates(
        lambda windows, part: meter.choose_each(median_scores(exact(windows)), share * part)
    )
    estimates = [positions.in_values(item) for item in found]
    if not design.is_stated(statistic):
        estimates = list(map(_unless_open, estimates))
    return dict(zip(statistic.aggregates, estimates, strict=True))


def _cap(counted: LadderReading, standard_deviation: float) -> tuple[int, Floats, Floats]:
    """The cap that leaves ranks least uncertain, and the rows that it may take from each group.

    Those are given apart for groups where it caps many units, and where it caps few.
    """
    lost, rank_noise = counted.beyond(_CAPS), _RANK_NOISE * standard_deviation
    best = np.argmin(lost.mean(axis=0) / 2 + rank_noise * _CAPS)
    capped_units = (-np.diff(lost, append=0) / np.diff(_CAPS, append=np.inf))[:, best]
    are_many = capped_units > 2 * rank_noise  # a group on its own would have had a higher cap
    unseen = np.where(counted.is_seen, counted.unseen[:, 0], np.inf)
    return int(_CAPS[best]), lost[:, best] * are_many, lost[:, best] * ~are_many + unseen


def _unless_open(quantile: Estimate) -> Estimate:
    """A point within an open interval would be a guess."""
    is_closed = np.isfinite(quantile.interval(ALPHA)).all(axis=0)
    return replace(quantile, values=np.where(is_closed, quantile.values, np.nan))

"""Counts, sums, means and variances whose bounds or cap nobody stated, from ladders.

A mean is a rough centre plus the mean distance from it. Every unit keeps its full weight, so the
result is not biased, and the noise follows the spread of the values and not their size.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.engines.ladders import LadderScan
from veilstat.privacy.error_bars import ErrorBars
from veilstat.privacy.estimate import Estimate, within_sign
from veilstat.privacy.ladder import Rungs
from veilstat.privacy.ladder_reading import LadderReading
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.query import Aggregate, Function

TYPICAL_COUNT = 2.0**10
_SQUARES_HEADROOM = 50  # powers of two above the square of the largest distance that was seen


@dataclass
class Unclipped:
    statistic: Statistic
    ladders: LadderScan
    meter: Meter
    bounds: tuple[float, float] | None
    """Stated ones, to which the values are clamped."""
    near: float | None = None
    """A public guess at the size of the largest values."""
    near_count: float = TYPICAL_COUNT
    """The same for a unit's number of rows."""

    def estimates(self, share: Fraction) -> dict[Aggregate, Estimate]:
        shares = {part: share * portion for part, portion in self._portions().items()}
        low, high = self.bounds or (-math.inf, math.inf)
        worth = self.ladders.weight.of_whole_row * self.ladders.weight.worth
        found: dict[Function, ErrorBars] = {}
        counted = None
        if "count" in shares:
            counted = self.ladders.counts().measure(self.meter, shares["count"], self.near_count)
        if self.statistic.kind is Kind.SUM:
            found[Function.SUM] = self._distances(None, shares["distances"]).total()
        elif "centre" in shares:
            found = self._moments(shares, counted)

        def estimate(aggregate: Aggregate) -> Estimate:
            match aggregate.function:
                case Function.COUNT | Function.COUNT_DISTINCT if counted:
                    rows = counted.total((1, 1)) if aggregate.value is None else _present(counted)
                    return within_sign(rows.times(worth).estimate(), 0, 1).mapped(np.rint)
                case Function.SUM:
                    total = within_sign(found[Function.SUM].times(worth).estimate(), low, high)
                    return total.mapped(np.rint) if self.statistic.is_whole else total
                case Function.AVG:
                    return found[Function.AVG].estimate(low, high)
            is_sample = aggregate.function in (Function.VARIANCE, Function.STDDEV)
            spread = found[Function.VARIANCE if is_sample else Function.VAR_POP].estimate(least=0)
            is_root = aggregate.function in (Function.STDDEV, Function.STDDEV_POP)
            return spread.mapped(np.sqrt) if is_root else spread

        return {aggregate: estimate(aggregate) for aggregate in self.statistic.aggregates}

    def _portions(self) -> dict[str, Fraction]:
        kind, aggregates = self.statistic.kind, self.statistic.aggregates
        if kind in (Kind.COUNT, Kind.UNITS, Kind.SUM):
            return {"distances" if kind is Kind.SUM else "count": Fraction(1)}
        # Where each row is a unit and weighs 1, any ladder counts the rows too. Otherwise the count
        # must be sharp enough to notice the heavy units that the other ladders notice.
        needs_count = self.ladders.scan.policy.unit is not None or self.ladders.weight.is_survey
        parts = {"centre": 2, "distances": 11 if needs_count else 18, "count": 7}
        if kind is Kind.VARIANCE:
            parts |= {"distances": 4, "squares": 7 if needs_count else 14}
            wants_mean = any(item.function in (Function.SUM, Function.AVG) for item in aggregates)
            if needs_count or wants_mean:
                parts["distances"] = parts["squares"]
        if any(item.is_total for item in aggregates):
            parts["count"] = max(parts.values())
        if not needs_count:
            del parts["count"]
        return {part: Fraction(size, sum(parts.values())) for part, size in parts.items()}

    def _moments(
        self, shares: Mapping[str, Fraction], counted: LadderReading | None
    ) -> dict[Function, ErrorBars]:
        centres = _centres(self.ladders.means().measure(self.meter, shares["centre"], self._near))
        if self.bounds:
            centres = centres.clip(*self.bounds)
        distances = self._distances(centres, shares["distances"])
        if counted:
            count = _present(counted)
            if self.bounds:  # no row can then lie beyond the rungs that were read
                distances = replace(distances, is_seen=counted.is_seen)
            total = distances.total() + count.times(centres)
        else:
            count, total = distances.count(), distances.total_about(centres)

        def mean_of(reading: LadderReading) -> ErrorBars:
            return reading.total().over(count) if counted else reading.mean()

        mean = mean_of(distances).shifted(centres)
        found = {Function.SUM: total, Function.AVG: mean}
        if "squares" in shares:
            squares = mean_of(self._squares(mean, distances, shares["squares"]))
            # Squares about any point but the true mean are too large, by that distance squared.
            excess = np.maximum(mean.below, mean.above) ** 2
            values = np.where(np.isfinite(excess), squares.values, np.nan)
            spread = ErrorBars(values, squares.below + excess, squares.above)
            rows = np.fmax(count.values, 2)
            correction = 1 if self.ladders.weight.is_survey else rows / (rows - 1)
            found |= {Function.VAR_POP: spread, Function.VARIANCE: spread.times(correction)}
        return found

    def _distances(self, centres: Floats | None, share: Fraction) -> LadderReading:
        ladder = self.ladders.totals(centres)
        if self.bounds is None:
            return ladder.measure(self.meter, share, self.near if centres is None else None)
        middle = np.zeros(1) if centres is None else centres
        at_least = np.column_stack([self.bounds[1] - middle, middle - self.bounds[0]])
        return ladder.measure(self.meter, share, self._near, at_least)

    def _squares(self, mean: ErrorBars, distances: LadderReading, share: Fraction) -> LadderReading:
        largest = distances.highest_rung() or 1.0
        rungs = Rungs.up_to(2 * math.ceil(math.log2(largest)) + _SQUARES_HEADROOM)
        ladders = replace(self.ladders, rungs=rungs, squared_about=np.nan_to_num(mean.values))
        return ladders.totals().measure(self.meter, share)

    @property
    def _near(self) -> float | None:
        return max(-self.bounds[0], self.bounds[1]) if self.bounds else self.near


def _present(counted: LadderReading) -> ErrorBars:
    """The rows that have the value. Seeing those that lack it does not show that there are none."""
    is_seen = np.asarray(counted.occupied[:, 0, 1:].any(axis=1))
    return replace(counted, is_seen=is_seen).total((1, 0))


def _centres(means: LadderReading) -> Floats:
    """Each group's rough mean, drawn towards that of all groups as far as noise may explain."""
    own, sizes = means.mean(), np.maximum(means.count().values, 0)
    common = np.nansum(means.total().values) / max(sizes.sum(), 1)
    gap = np.nan_to_num(own.values - common)
    variance = np.nan_to_num((np.minimum(own.below, own.above) / 2) ** 2)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.asarray(common + gap * np.fmax(0, 1 - variance / gap**2))

"""Settles each statistic's cap and bounds, paying for those that nobody declared."""

from veilstat.dp.estimates import private_bounds, private_unit_sizes
from veilstat.dp.queries.answers import BoundsUsed, CapUsed, Source
from veilstat.dp.queries.design import Bounds, MeasurementPlan
from veilstat.dp.queries.measured import Measured
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.engines.scan import Scan
from veilstat.privacy.limits import EstimatedBounds, UnitSizes
from veilstat.privacy.meter import Meter
from veilstat.privacy.plan.expressions import Expression, describe

# Than a plain count, relative to the result. A sum's values seldom come near their bound.
_NOISIER = {Kind.SUM: 3.0}
# An outer quantile may lie in a tail too thin for the bounds to see, and wide ones cost it little.
_OUTER, _WIDENING = 0.05, 256


class Limits:
    def __init__(self, design: MeasurementPlan, meter: Meter, measured: Measured) -> None:
        self._design, self._meter, self._measured = design, meter, measured
        self._unit_sizes: dict[Scan, UnitSizes] = {}
        self._bounds: dict[Expression, EstimatedBounds] = {}

    def cap(self, statistic: Statistic, scan: Scan) -> int:
        design = self._design
        source: Source = "declared"
        cap, dropped = design.cap(statistic), None
        if cap is None:
            if scan not in self._unit_sizes:
                shares = design.estimate_share, design.second_try_share
                self._unit_sizes[scan] = private_unit_sizes(scan, self._meter, *shares)
                self._measured.account(self._meter, "choosing a cap")
            sizes = self._unit_sizes[scan]
            noise = self._expected_noise(statistic) * _NOISIER.get(statistic.kind, 1)
            cap = sizes.cap(statistic.goal, self._measured.group_count, noise)
            dropped = sizes.dropped_share(cap)
            source = "guessed" if dropped is None else "estimated"
        if design.is_user_level:
            names = design.result_names(statistic)
            used = CapUsed(results=names, cap=cap, source=source, dropped_share=dropped)
            self._measured.caps.append(used)
        return cap

    def bounds(self, statistic: Statistic, scan: Scan, cap: int) -> Bounds:
        if statistic.value is None:
            return 0.0, 1.0
        source: Source = "declared"
        bounds, clamped = self._design.bounds[statistic.value], None
        if bounds is None:
            found = self._estimated(statistic.value, scan, self._expected_noise(statistic), cap)
            bounds, clamped = _widened(found, statistic.quantiles), found.clamped_share
            source = "guessed" if clamped is None else "estimated"
        (low, high), names = bounds, self._design.result_names(statistic)
        used = BoundsUsed(results=names, low=low, high=high, source=source, clamped_share=clamped)
        self._measured.bounds.append(used)
        return bounds

    def _estimated(self, value: Expression, scan: Scan, noise: float, cap: int) -> EstimatedBounds:
        if value not in self._bounds:
            design = self._design
            has_quantiles = any(s.quantiles for s in design.statistics if s.value == value)
            self._bounds[value] = private_bounds(
                scan,
                self._meter,
                value,
                design.estimate_share,
                design.second_try_share,
                groups=1 if has_quantiles else self._measured.group_count,
                # The histogram counts units, which typically fill about the root of their cap.
                noise=noise * cap**0.5,
            )
            self._measured.account(self._meter, f"bounds of {describe(value)}")
        return self._bounds[value]

    def _expected_noise(self, statistic: Statistic) -> float:
        """In rows, at a cap of 1."""
        share = self._design.measuring_share * self._design.portion(statistic)
        return self._meter.calibrate(1000, share).deviation / 1000


def _widened(found: EstimatedBounds, quantiles: tuple[float, ...]) -> Bounds:
    reach = _WIDENING * max(-found.low, found.high)
    low = -reach if any(quantile < _OUTER for quantile in quantiles) else found.low
    return low, reach if any(quantile > 1 - _OUTER for quantile in quantiles) else found.high

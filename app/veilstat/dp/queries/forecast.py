"""What a query would cost and how sharp it would be. No rows are read and nothing is drawn."""

import math
from fractions import Fraction

import numpy as np

from veilstat.core.errors import InvalidRequest
from veilstat.dp.pricing import least_cost, quote
from veilstat.dp.queries.answers import QueryPlan
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.notes import design_notes, threshold_note
from veilstat.dp.queries.positions import Positions
from veilstat.dp.queries.requests import PlanRequest
from veilstat.dp.queries.results import output_intervals
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON, Account, Cost
from veilstat.privacy.estimate import Estimate
from veilstat.privacy.meter import Meter, Noisy
from veilstat.privacy.plan.query import Aggregate
from veilstat.privacy.policy import Policy
from veilstat.privacy.quantiles import QuantileSearch, Windows


def forecast(
    design: MeasurementPlan, request: PlanRequest, policy: Policy, account: Account
) -> QueryPlan:
    if design.is_free:
        notes = ["This reads no rows, so it is free."]
        return QueryPlan(
            **dict(quote(Cost(), account)), widths={}, threshold=None, split=[], notes=notes
        )
    if request.width:
        cost = _cheapest(design, request, account)
    else:
        cost = account.accountant.price(
            request.requested_budget(), selects_keys=design.selects_keys
        )
    meter = Meter(request.mechanism, cost)
    widths = _widths(design, meter, request.group_size)
    threshold = design.threshold(meter) if design.selects_keys else None

    notes = [threshold_note(design, threshold)] if threshold else []
    notes += design_notes(design, policy)
    shapes = (Kind.MEAN, Kind.VARIANCE, Kind.QUANTILES, Kind.PAIR)
    if any(item.kind in shapes and design.is_stated(item) for item in design.statistics):
        notes.append(
            f"Widths of means, variances and quantiles assume {request.group_size:,} rows in a "
            "group, spread evenly between the bounds. Set group_size to what you expect."
        )
    if None in widths.values():
        notes.append(
            "Some widths depend on the data, and those results may be null if few units match. "
            "State bounds and a cap to know them now."
        )
    return QueryPlan(
        **dict(quote(cost, account)),
        widths=widths,
        threshold=threshold,
        split=design.split(),
        notes=notes,
    )


def _cheapest(design: MeasurementPlan, request: PlanRequest, account: Account) -> Cost:
    def suffices(meter: Meter) -> bool:
        widths = _widths(design, meter, request.group_size)
        wanted = request.width or {}
        if not isinstance(wanted, dict):
            wanted = dict.fromkeys(widths, wanted)
        if unknown := wanted.keys() - widths.keys():
            raise InvalidRequest(f"There is no noisy result {unknown.pop()!r}.", field="width")
        known = {name: width for name, width in widths.items() if width is not None}
        return all(known.get(name, math.inf) <= width for name, width in wanted.items())

    if cost := least_cost(request, account, suffices, selects_keys=design.selects_keys):
        return cost
    raise InvalidRequest(
        f"No epsilon up to {MAX_REQUEST_EPSILON} is known to buy that width. Widen it, and state "
        "bounds and a cap where the policy has none.",
        field="width",
    )


def _widths(design: MeasurementPlan, meter: Meter, rows: int) -> dict[str, float | None]:
    if design.subtotals:
        estimates = design.subtotals.typical(meter, rows)
    else:
        parts = (_typical(design, statistic, meter, rows) for statistic in design.statistics)
        estimates = {aggregate: own for part in parts for aggregate, own in part.items()}
    widths = {
        name: float(np.max(high - low))
        for name, (low, high) in output_intervals(design.query, estimates, {}).items()
    }
    return {name: width if math.isfinite(width) else None for name, width in widths.items()}


def _typical(
    design: MeasurementPlan, statistic: Statistic, meter: Meter, rows: int
) -> dict[Aggregate, Estimate]:
    """What the statistic would give for one imagined group, if its bounds and cap are known."""
    share = design.share(statistic) or design.selection_share
    row_weight = design.row_weight(statistic, design.cap(statistic) or 1)
    if moments := design.moments(statistic):
        noise = meter.calibrate(row_weight.bound.limit, share)
        # A total's width is that of a group large enough for its interval not to be cut at zero.
        ample = min(
            math.ceil(100 * noise.standard_deviation / row_weight.of_whole_row) + 1, 4 * 10**9
        )
        return {
            item: moments.estimate(
                item, Noisy(moments.typical(ample if item.is_total else rows), noise)
            )
            for item in statistic.aggregates
        }
    bounds = design.stated_bounds(statistic)
    if not (statistic.value and bounds and design.is_stated(statistic)):
        return {}
    positions = Positions.of(statistic.value, *bounds)

    def histogram(windows: Windows, part: Fraction) -> Noisy:
        edges = np.minimum(windows.edges(), positions.size) / positions.size
        weights = np.diff(edges, prepend=0, append=1) * rows * row_weight.of_whole_row
        return Noisy(
            weights.astype(np.int64), meter.calibrate(row_weight.bound.limit, share * part)
        )

    search = QuantileSearch(histogram, np.array(statistic.quantiles), groups=1, size=positions.size)
    found = search.estimates(lambda windows, _: np.array([windows.bins // 2]))
    return dict(zip(statistic.aggregates, map(positions.in_values, found), strict=True))

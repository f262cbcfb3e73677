"""What a query would cost and how sharp it would be. No rows are read and nothing is drawn."""

import math
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from fractions import Fraction

import numpy as np

from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.answers import BudgetShare, QueryPlan
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.queries.moments import Moments
from veilstat.dp.queries.notes import design_notes, threshold_note
from veilstat.dp.queries.positions import Positions
from veilstat.dp.queries.requests import PlanRequest
from veilstat.dp.queries.results import output_intervals
from veilstat.dp.queries.statistics import Kind, Statistic
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON, Account, Cost, exact
from veilstat.privacy.budgets import MIN_EPSILON, Balance, Charged
from veilstat.privacy.estimate import Estimate
from veilstat.privacy.meter import Meter, Noisy
from veilstat.privacy.plan.query import Aggregate, Function
from veilstat.privacy.policy import Policy
from veilstat.privacy.quantiles import Windows


def forecast(
    design: MeasurementPlan, request: PlanRequest, policy: Policy, account: Account
) -> QueryPlan:
    if request.width:
        cost = _cheapest(design, request, account)
    else:
        cost = account.accountant.price(request.offer(), selects_keys=design.selects_keys)
    meter = Meter(request.mechanism, cost)
    widths = _widths(design, meter, request.group_size)
    threshold = meter.threshold(design.selection_share) if design.selects_keys else None

    notes = [threshold_note(design, threshold)] if threshold else []
    notes += design_notes(design, policy)
    if any(item.kind in (Kind.MEAN, Kind.VARIANCE, Kind.QUANTILES) for item in design.statistics):
        notes.append(
            f"Widths of means, variances and quantiles assume {request.group_size:,} rows in a "
            "group, spread evenly between the bounds. Set group_size to what you expect."
        )
    if None in widths.values():
        notes.append("Some widths depend on the data. State bounds and a cap to know them now.")

    budget, after = account.budget, account.accountant.spent(account.spent + cost)
    left = Charged(
        epsilon=float(budget.epsilon - after.epsilon), delta=float(budget.delta - after.delta)
    )
    return QueryPlan(
        cost=Charged.of(cost, account.accounting),
        affordable=account.covers(cost),
        remaining=left if account.covers(cost) else None,
        budget=Balance.of(account),
        widths=widths,
        threshold=threshold,
        split=_split(design),
        notes=notes,
    )


def _cheapest(design: MeasurementPlan, request: PlanRequest, account: Account) -> Cost:
    """Bisects for the least epsilon, to three digits, that gives every wanted width."""

    def cost_at(epsilon: float) -> Cost:
        offer = replace(request.offer(), epsilon=exact(epsilon))
        return account.accountant.price(offer, selects_keys=design.selects_keys)

    def suffices(epsilon: float) -> bool:
        widths = _widths(design, Meter(request.mechanism, cost_at(epsilon)), request.group_size)
        wanted = request.width or {}
        if not isinstance(wanted, dict):
            wanted = dict.fromkeys(widths, wanted)
        if unknown := wanted.keys() - widths.keys():
            raise InvalidRequest(f"There is no noisy result {unknown.pop()!r}.", field="width")
        known = {name: width for name, width in widths.items() if width is not None}
        return all(known.get(name, math.inf) <= width for name, width in wanted.items())

    low, high = MIN_EPSILON, float(MAX_REQUEST_EPSILON)
    if not suffices(high):
        raise InvalidRequest(
            f"No epsilon up to {high:g} is known to buy that width. Widen it, and state bounds "
            "and a cap where the policy has none.",
            field="width",
        )
    three_digits = Context(3, ROUND_CEILING).create_decimal
    while low < (middle := float(three_digits(math.sqrt(low * high)))) < high:
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return cost_at(high)


def _widths(design: MeasurementPlan, meter: Meter, rows: int) -> dict[str, float | None]:
    estimates: dict[Aggregate, Estimate] = {}
    for statistic in design.statistics:
        estimates.update(_typical(design, statistic, meter, rows))
    widths = {
        name: float(np.max(high - low))
        for name, (low, high) in output_intervals(design.query, estimates, {}).items()
    }
    return {name: width if math.isfinite(width) else None for name, width in widths.items()}


def _typical(
    design: MeasurementPlan, statistic: Statistic, meter: Meter, rows: int
) -> dict[Aggregate, Estimate]:
    """What the statistic would give for one imagined group, if its bounds and cap are known."""
    cap = design.cap(statistic)
    bounds = design.bounds[statistic.value] if statistic.value else (0.0, 1.0)
    if cap is None:
        return {}
    row_weight = design.row_weight(statistic, cap)
    share = design.measuring_share * design.portion(statistic) or design.selection_share
    if statistic.kind is not Kind.QUANTILES or statistic.value is None:
        moments = Moments(statistic, row_weight, *bounds or (0.0, 1.0))
        noise = meter.calibrate(row_weight.bound.limit, share)
        # A total's width is that of a group large enough for its interval not to be cut at zero.
        ample = min(math.ceil(100 * noise.deviation / row_weight.of_whole_row) + 1, 4 * 10**9)
        return {
            item: moments.estimate(
                item, Noisy(moments.typical(ample if item.is_total else rows), noise)
            )
            for item in statistic.aggregates
            if bounds or item.function is Function.COUNT
        }
    if bounds is None:
        return {}
    positions = Positions.of(statistic.value, *bounds)

    def histogram(windows: Windows, part: Fraction) -> Noisy:
        edges = np.minimum(windows.edges(), positions.size) / positions.size
        weights = np.diff(edges, prepend=0, append=1) * rows * row_weight.of_whole_row
        return Noisy(
            weights.astype(np.int64), meter.calibrate(row_weight.bound.limit, share * part)
        )

    found = positions.quantiles(histogram, statistic.quantiles, groups=1)
    return dict(zip(statistic.aggregates, found, strict=True))


def _split(design: MeasurementPlan) -> list[BudgetShare]:
    shares = {
        "selecting groups": design.selection_share * design.selects_keys,
        "estimating bounds and caps": design.estimates * design.estimate_share,
    }
    split = [BudgetShare(purpose=purpose, share=float(share)) for purpose, share in shares.items()]
    split += [
        BudgetShare(
            purpose=design.purpose(item), share=float(design.measuring_share * design.portion(item))
        )
        for item in design.statistics
    ]
    return [item for item in split if item.share]

"""What a release would cost, for the free plans of any kind."""

import math
from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_CEILING, Context

from veilstat.core.models import ResponseBody
from veilstat.dp.requests import ReleaseRequest
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON, Account, Cost, exact
from veilstat.privacy.budgets import MIN_EPSILON, Balance, Charged, ChargedRho
from veilstat.privacy.meter import Meter


class Quote(ResponseBody):
    cost: ChargedRho | Charged
    affordable: bool
    """Whether your own budget covers it. The dataset's total is only checked when you pay."""
    remaining: Charged | None
    """What your budget would have left."""
    budget: Balance
    """Your budget now."""


def quote(cost: Cost, account: Account) -> Quote:
    budget, after = account.budget, account.accountant.spent(account.spent + cost)
    left = Charged(
        epsilon=float(budget.epsilon - after.epsilon), delta=float(budget.delta - after.delta)
    )
    return Quote(
        cost=Charged.of(cost, account.accounting),
        affordable=account.covers(cost),
        remaining=left if account.covers(cost) else None,
        budget=Balance.of(account),
    )


def least_cost(
    request: ReleaseRequest,
    account: Account,
    suffices: Callable[[Meter], bool],
    *,
    selects_keys: bool,
) -> Cost | None:
    """Bisects for the least epsilon, to three digits. None if no request may spend enough."""

    def meter_at(epsilon: float) -> Meter:
        requested = replace(request.requested_budget(), epsilon=exact(epsilon))
        cost = account.accountant.price(requested, selects_keys=selects_keys)
        return Meter(request.mechanism, cost)

    low, high = MIN_EPSILON, float(MAX_REQUEST_EPSILON)
    if not suffices(meter_at(high)):
        return None
    three_digits = Context(3, ROUND_CEILING).create_decimal
    while low < (middle := float(three_digits(math.sqrt(low * high)))) < high:
        low, high = (low, middle) if suffices(meter_at(middle)) else (middle, high)
    return meter_at(high).cost

"""Explains a budget in plain words. The routes on one dataset's budgets are with the datasets."""

import math
from typing import Annotated

from fastapi import Query

from veilstat.core.models import ResponseBody
from veilstat.privacy.beliefs import posterior_range
from veilstat_server.auth.access import closed_router

router = closed_router("budgets")

_CURVE_PRIORS = (0.001, 0.01, *(step / 20 for step in range(1, 20)), 0.99, 0.999)


class BeliefShift(ResponseBody):
    prior: float
    """An attacker's belief that a person is in the data, before any answer."""
    lowest: float
    highest: float


class Explanation(BeliefShift):
    epsilon: float
    delta: float
    text: str
    curve: list[BeliefShift]


@router.get("/budgets/explanation")
async def explain_budget(
    epsilon: Annotated[float, Query(ge=0, le=1000)],
    delta: Annotated[float, Query(ge=0, le=1e-3)] = 0,
    prior: Annotated[float, Query(gt=0, lt=1)] = 0.5,
) -> Explanation:
    """How far answers that spend a whole budget can move an attacker's belief."""
    belief = _belief(prior, epsilon)
    text = (
        f"Suppose that someone knows all other rows, and is {100 * prior:.6g}% sure that a given "
        f"person is in the data. After answers that cost epsilon {epsilon:g} in all, they can be "
        f"no less than {math.floor(1000 * belief.lowest) / 10:g}% sure and no more than "
        f"{math.ceil(1000 * belief.highest) / 10:g}% sure."
    )
    if delta:
        text += (
            f" With delta {delta:g} these limits are not absolute: rare answers pass them a "
            "little, and the chance of an answer that gives the person away is at most 1 in "
            f"{1 / delta:,.0f}."
        )
    curve = [_belief(point, epsilon) for point in _CURVE_PRIORS]
    return Explanation(**dict(belief), epsilon=epsilon, delta=delta, text=text, curve=curve)


def _belief(prior: float, epsilon: float) -> BeliefShift:
    lowest, highest = posterior_range(prior, epsilon)
    return BeliefShift(prior=prior, lowest=lowest, highest=highest)

"""The replies to queries and plans."""

from collections.abc import Iterable
from datetime import date, datetime
from fractions import Fraction

from pydantic import ConfigDict, Field

from veilstat.core.columns import ColumnType
from veilstat.core.models import ResponseBody
from veilstat.dp.pricing import Quote
from veilstat.privacy.budgets import Charged, ChargedRho
from veilstat.privacy.noise import Mechanism


class BudgetShare(ResponseBody):
    purpose: str
    share: float
    """Of epsilon under Laplace noise, and of rho under Gaussian noise."""


def budget_shares(shares: Iterable[tuple[str, Fraction]]) -> list[BudgetShare]:
    return [BudgetShare(purpose=purpose, share=float(own)) for purpose, own in shares if own]


class BoundsUsed(ResponseBody):
    results: list[str]
    low: float
    high: float


class CapUsed(ResponseBody):
    results: list[str]
    cap: int
    """On a unit's rows, or for a distinct count on its groups."""


class Answer(ResponseBody):
    model_config = ConfigDict(ser_json_inf_nan="strings")

    added_later = ("types", "noisy")

    id: str | None
    """GET /v1/queries/{id} gives this answer again, free. Null if it read no rows, and was free."""
    columns: list[str]
    types: list[ColumnType]
    """Of each of the columns."""
    noisy: list[str]
    """The columns that have intervals."""
    rows: list[dict[str, bool | int | float | str | datetime | date | None]]
    """A result is null if the noise hides it."""
    intervals: list[dict[str, list[int | float | None]]]
    """By row, `[low, high]` at 95%. An end is null if the noise hides it.

    They are for the true value, after any bounds and cap that the policy or the query states.
    """
    charged: ChargedRho | Charged
    replayed: bool
    """Whether this is a stored answer, given free."""
    version: int | None
    """Null if it read no rows."""
    mechanism: Mechanism
    notes: list[str]
    """What to know before relying on the numbers."""
    threshold: int | None
    """Where groups were selected privately: the noisy number of units that a group needed.

    Where they were proposed: the most units, at 95%, that all the groups left out have together.
    """
    bounds: list[BoundsUsed]
    """Stated bounds, to which values were clamped. Nothing else is ever clamped."""
    caps: list[CapUsed]
    """Stated caps that were applied."""
    split: list[BudgetShare]
    """What the cost was spent on."""


class QueryPlan(Quote):
    widths: dict[str, float | None]
    """Each result's expected 95% interval, high minus low. Null if the data decide it."""
    threshold: int | None
    split: list[BudgetShare]
    notes: list[str]
    datasets: list[str] = Field(default_factory=list)
    """The datasets that the query names."""
    stored: bool | None = None
    """Whether you have paid for this answer, so that asking is free. Null with `width`."""


class PastQuery(ResponseBody):
    id: str
    at: datetime
    summary: str
    epsilon: float
    delta: float
    has_answer: bool
    """False while it is running, if it failed, and once the owner has deleted it."""


class PastQueries(ResponseBody):
    queries: list[PastQuery]
    """Newest first."""
    next: int | None
    """Pass as `before` for the next page."""

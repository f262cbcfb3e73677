"""The request for any method of synthesis, and what the method `dp` takes from it and answers."""

import operator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from veilstat.core.models import RequestBody, ResponseBody
from veilstat.dp.requests import MIN_RHO, ReleaseRequest
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON
from veilstat.privacy.budgets import MIN_EPSILON, Charged, ChargedRho, Delta
from veilstat.privacy.noise import Mechanism
from veilstat.sdc.anonymize.hierarchy_specs import HierarchyRows
from veilstat.sdc.synthesis.schemas import Model, ModelRequest, Rule, RuleCondition

MAX_PRIVATE_ROWS = 10_000_000

_FOR_ALL = {"method", "columns", "rows", "rules", "report", "version"}
_FOR_DP = {"epsilon", "delta", "rho", "fresh", "orders", "hierarchies"}

Orders = Annotated[
    list[Annotated[list[str], Field(min_length=2, max_length=6)]], Field(max_length=20)
]
Hierarchies = Annotated[
    dict[str, Annotated[HierarchyRows, Field(min_length=1, max_length=200_000)]],
    Field(max_length=60),
]


class SynthesisRequest(ModelRequest):
    """Only `columns`, `rows`, `rules`, `report` and `version` apply to every method."""

    method: Model | Literal["compare", "dp"] = "xgboost"  # type: ignore[assignment]
    """A model of the rows, `compare` for the best of the three, or `dp`: differential privacy."""
    epsilon: float | None = Field(default=None, ge=MIN_EPSILON, le=MAX_REQUEST_EPSILON, strict=True)
    """For `dp`: what to spend."""
    delta: Delta = 0
    """For `dp`. By default the same share of the budget's delta as of its epsilon."""
    rho: float | None = Field(default=None, ge=MIN_RHO, le=100, strict=True)
    """For `dp` on a dataset with zCDP accounting, in place of `epsilon`."""
    fresh: bool = False
    """For `dp`: pay for a new release even if the same one is stored."""
    orders: Orders = Field(default_factory=list)
    """For `dp`: lists of columns, each of which is never below the one before it."""
    hierarchies: Hierarchies = Field(default_factory=dict)
    """For `dp`: by column, rows of a code and its ever coarser labels. A header names columns."""

    @model_validator(mode="after")
    def _fits_its_method(self) -> Self:
        defaults = SynthesisRequest.model_construct()
        changed = {name for name, value in self if value != getattr(defaults, name)} - _FOR_ALL
        if self.method == "dp":
            if stray := sorted(changed - _FOR_DP):
                raise ValueError(f"`{stray[0]}` does not apply to the method `dp`. Leave it out")
            if (self.epsilon is None) == (self.rho is None):
                raise ValueError("The method `dp` needs either `epsilon` or `rho`")
            if (self.rows or 0) > MAX_PRIVATE_ROWS:
                raise ValueError(f"The method `dp` makes at most {MAX_PRIVATE_ROWS:,} rows")
        elif stray := sorted(changed & _FOR_DP):
            raise ValueError(
                f"`{stray[0]}` needs the method `dp`: `{self.method}` is not differentially private"
            )
        return self


class PrivateSynthesisRequest(ReleaseRequest):
    """A `SynthesisRequest` for the method `dp`, as the release path takes it."""

    columns: list[str] | None
    rows: int | None
    rules: list[Rule]
    report: bool
    orders: Orders = Field(default_factory=list, exclude_if=operator.not_)
    hierarchies: Hierarchies = Field(default_factory=dict, exclude_if=operator.not_)

    @classmethod
    def of(cls, request: SynthesisRequest) -> Self:
        fields = {name: getattr(request, name) for name in (_FOR_ALL | _FOR_DP) - {"method"}}
        return cls(mechanism=Mechanism.GAUSSIAN, **fields)

    def as_request(self) -> ModelRequest:
        """With a rule for each order. Neighbours come first, since their gaps are modelled."""
        rules = [
            Rule(
                then=[
                    RuleCondition(column=earlier, op="<=", other=later)
                    for step in range(1, len(order))
                    for earlier, later in zip(order, order[step:], strict=False)
                ]
            )
            for order in self.orders
        ]
        return ModelRequest(columns=self.columns).model_copy(update={"rules": rules + self.rules})


class SynthesisAuditRequest(RequestBody):
    job: str = Field(pattern=r"^[\w-]{1,64}$")
    """The id of a finished job of yours that used the method `dp`."""


class ColumnDomain(ResponseBody):
    column: str
    """The column's name."""
    source: Literal["declared", "estimated"]
    """Whether its values or bounds came from the policy or the request, or were paid for."""
    levels: int
    """How many values or ranges it can take in the file."""
    lost_share: float | None = None
    """The estimated share of real rows whose value it cannot take; 0 if the noise hides them."""
    most_lost_share: float | None = None
    """The most that this share is likely to be, with what the noise may hide."""

    added_later = ("lost_share", "most_lost_share")


class MeasuredMarginal(ResponseBody):
    columns: list[str]
    """The columns that were cross-tabulated."""
    cells: int
    """The size of the table, after small levels were joined."""
    deviation: float
    """Of the noise in one cell, in rows."""
    noise_share: float
    """The total-variation distance that the noise is expected to add."""


class PrivateSynthesisResult(ResponseBody):
    """Of the method `dp`. All of it follows from the policy, the request and noisy values."""

    method: Literal["dp"] = "dp"
    """Tells this result from a model-based one."""
    rows: int
    """Rows in the file."""
    charged: ChargedRho | Charged
    """What the release cost when it was made. Asking for it again is free."""
    version: int
    """The version of the data that was read."""
    domains: list[ColumnDomain]
    """Where each column's values came from."""
    marginals: list[MeasuredMarginal]
    """The tables that were measured."""
    notes: list[str]
    """What was lost, and deserves a look."""

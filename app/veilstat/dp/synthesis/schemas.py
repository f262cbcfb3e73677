"""The request for any method of synthesis, and what the method `dp` takes from it and answers."""

from typing import Literal, Self

from pydantic import Field, model_validator

from veilstat.core.models import RequestBody, ResponseBody
from veilstat.dp.requests import MIN_RHO, ReleaseRequest
from veilstat.privacy.accounting import MAX_REQUEST_EPSILON
from veilstat.privacy.budgets import MIN_EPSILON, Charged, ChargedRho, Delta
from veilstat.privacy.noise import Mechanism
from veilstat.sdc.synthesis.schemas import Model, ModelRequest, Rule

MAX_PRIVATE_ROWS = 10_000_000

_FOR_ALL = {"method", "columns", "rows", "rules", "report", "version"}
_FOR_DP = {"epsilon", "delta", "rho", "fresh"}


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

    @classmethod
    def of(cls, request: SynthesisRequest) -> Self:
        fields = {name: getattr(request, name) for name in (_FOR_ALL | _FOR_DP) - {"method"}}
        return cls(mechanism=Mechanism.GAUSSIAN, **fields)

    def as_request(self) -> ModelRequest:
        return ModelRequest(columns=self.columns, rules=self.rules)


class SynthesisAuditRequest(RequestBody):
    job: str = Field(pattern=r"^[\w-]{1,64}$")
    """The id of a finished job of yours that used the method `dp`."""


class ColumnDomain(ResponseBody):
    column: str
    """The column's name."""
    source: Literal["declared", "estimated"]
    """Whether its values or bounds came from the policy, or were paid for."""
    levels: int
    """How many values or ranges it can take in the file."""
    lost_share: float | None = None
    """The estimated share of real rows whose value it cannot take; 0 if the noise hides them."""

    added_later = ("lost_share",)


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

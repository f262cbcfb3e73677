"""What a caller asks of synthesis."""

from typing import Literal, Self

from pydantic import Field, model_validator

from app.api.schemas import RequestBody
from app.ledger.schemas import MIN_EPSILON, Delta
from app.privacy.accounting import MAX_REQUEST_EPSILON
from app.privacy.noise import Mechanism
from app.releases.schemas import MIN_RHO, PaidRequest
from app.synthesis.constraints import Margin, Rule, Total

MAX_ROWS = 100_000_000
MAX_PRIVATE_ROWS = 10_000_000
MAX_COLUMNS = 200

_FOR_ALL = {"method", "columns", "rows", "rules", "report", "version"}
_FOR_DP = {"epsilon", "delta", "rho", "fresh"}

Model = Literal["xgboost", "forest", "logit"]


class SynthesisRequest(RequestBody):
    """Only `columns`, `rows`, `rules`, `report` and `version` apply to every method."""

    method: Model | Literal["compare", "dp"] = "xgboost"
    """A model of the rows, `compare` for the best of the three, or `dp`: differential privacy."""
    columns: list[str] | None = Field(default=None, min_length=1, max_length=MAX_COLUMNS)
    """The columns to synthesise. By default all, except those that the policy hides."""
    rows: int | None = Field(default=None, ge=1, le=MAX_ROWS)
    """How many people to make. By default what the weights imply, or the data's size."""
    rules: list[Rule] = Field(default_factory=list, max_length=200)
    """What must hold in every row."""
    report: bool = True
    """Whether to measure utility and disclosure and write `report.html`."""
    version: int | None = Field(default=None, ge=1, lt=2**31, strict=True)
    """The version of the data. By default, the latest."""

    household: str | None = None
    """The column that identifies households. By default the policy's privacy unit, if any."""
    weight: str | None = None
    """The column of sampling weights. It is not output: each synthetic row is one person."""
    stratum: str | None = None
    """The column, such as the region, within which household counts and totals are kept."""
    age: str | None = None
    """The column of ages. By default one with a name such as `age`."""
    sex: str | None = None
    """The column of sexes. By default one with such a name, or with values such as `female`."""
    categorical: list[str] = Field(default_factory=list, max_length=MAX_COLUMNS)
    """Columns of numbers that are codes. Those with `values` in the policy are known to be."""
    amounts: Literal["classes", "regression"] = "classes"
    """Draw a class and then a value within it, or use a two-step regression."""
    totals: list[Total] = Field(default_factory=list, max_length=20)
    """Columns that are the sums of others."""
    margins: list[Margin] = Field(default_factory=list, max_length=2_000)
    """Known counts, to which the population is calibrated."""
    identifiers: Literal["replace", "refuse"] = "replace"
    """Whether a column that looks like an identifier gets serial numbers, or stops the job."""
    holdout: float = Field(default=0, ge=0, le=0.5)
    """The share of households kept from the models, to measure disclosure against.
    With 0, all are used, and each in turn is held out and compared with the rest."""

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
        if self.weight is not None and self.weight == self.household:
            raise ValueError("`weight` and `household` must be different columns")
        return self


class PrivateSynthesisRequest(PaidRequest):
    """A `SynthesisRequest` for the method `dp`, as the release path takes it."""

    columns: list[str] | None
    rows: int | None
    rules: list[Rule]
    report: bool

    @classmethod
    def of(cls, request: SynthesisRequest) -> Self:
        fields = {name: getattr(request, name) for name in (_FOR_ALL | _FOR_DP) - {"method"}}
        return cls(mechanism=Mechanism.GAUSSIAN, **fields)

    def as_request(self) -> SynthesisRequest:
        return SynthesisRequest(columns=self.columns, rules=self.rules)


class AuditRequest(RequestBody):
    job: str = Field(pattern=r"^[\w-]{1,64}$")
    """The id of a finished job of yours that used the method `dp`."""

"""What a caller asks of synthesis."""

from typing import Literal, Self

from pydantic import Field, model_validator

from veilstat.core.models import DatasetRequest
from veilstat.sdc.synthesis.constraints import Margin, Rule, Total

MAX_ROWS = 100_000_000
MAX_COLUMNS = 200

Model = Literal["xgboost", "forest", "logit"]


class ModelRequest(DatasetRequest):
    """Synthesis from models of the rows, which is not differentially private."""

    method: Model | Literal["compare"] = "xgboost"
    """A model of the rows, or `compare` for the best of the three."""
    columns: list[str] | None = Field(default=None, min_length=1, max_length=MAX_COLUMNS)
    """The columns to synthesise. By default all, except those that the policy hides."""
    rows: int | None = Field(default=None, ge=1, le=MAX_ROWS)
    """How many people to make. By default what the weights imply, or the data's size."""
    rules: list[Rule] = Field(default_factory=list, max_length=200)
    """What must hold in every row."""
    report: bool = True
    """Whether to measure utility and disclosure and write `report.html`."""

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

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if self.weight is not None and self.weight == self.household:
            raise ValueError("`weight` and `household` must be different columns")
        return self

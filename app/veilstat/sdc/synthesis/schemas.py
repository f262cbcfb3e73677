"""What a caller asks of synthesis."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from veilstat.core.conditions import ColumnCondition, Comparator, usual_spelling
from veilstat.core.models import DatasetRequest, RequestBody

Value = bool | int | float | Annotated[str, Field(max_length=1_000)]
MAX_ROWS = 100_000_000
MAX_COLUMNS = 200

Model = Literal["xgboost", "forest", "logit"]


class RuleCondition(ColumnCondition):
    """A test of one cell against a value, or against another cell of its row."""

    column: str
    """The column that is tested."""
    op: Annotated[Comparator, BeforeValidator(usual_spelling)] = "="
    """The comparison."""
    value: Value | Annotated[list[Value], Field(min_length=1, max_length=1_000)] | None = None
    """What to compare with: a list for `in` and `not in`, and nothing for tests of null."""
    other: str | None = None
    """In place of `value`: another column of numbers or times."""

    @model_validator(mode="after")
    def _has_its_operand(self) -> Self:
        operands = (self.value is not None) + (self.other is not None)
        if self.op.startswith("is"):
            if operands:
                raise ValueError(f"`{self.op}` takes neither `value` nor `other`")
        elif operands != 1:
            raise ValueError(f"`{self.op}` needs either `value` or `other`")
        elif isinstance(self.value, list) != self.op.endswith("in"):
            raise ValueError("`in` and `not in` take a list, and other comparisons a single value")
        return self

    def __str__(self) -> str:
        operand = self.other or ("" if self.value is None else repr(self.value))
        return f"{self.column} {self.op} {operand}".strip()


class Rule(RequestBody):
    """Every row that meets all of `if` meets all of `then`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    given: list[RuleCondition] = Field(default_factory=list, alias="if", max_length=20)
    """The rows that the rule is about. By default, all."""
    then: list[RuleCondition] = Field(min_length=1, max_length=20)
    """What must hold in them. An empty cell breaks only `=`, `in` and `is not null`."""

    @property
    def columns(self) -> set[str]:
        conditions = self.given + self.then
        return {c.column for c in conditions} | {c.other for c in conditions if c.other is not None}


class Total(RequestBody):
    """A column that is the sum of others, as income is of its sources."""

    total: str
    """The column that holds the sum."""
    components: list[str] = Field(min_length=2, max_length=50)
    """The columns that add up to it."""


class Margin(RequestBody):
    """A known number of people, from a census or a register."""

    where: dict[str, Value | tuple[Value, Value] | None] = Field(min_length=1, max_length=10)
    """By column: a value, or `[low, high]` with both ends included."""
    count: float = Field(ge=0, le=1e10)
    """How many people in the population are like that."""

    def conditions(self) -> list[RuleCondition]:
        conditions = []
        for column, value in self.where.items():
            if isinstance(value, tuple):
                conditions.append(RuleCondition(column=column, op=">=", value=value[0]))
                conditions.append(RuleCondition(column=column, op="<=", value=value[1]))
            else:
                op: Comparator = "is null" if value is None else "="
                conditions.append(RuleCondition(column=column, op=op, value=value))
        return conditions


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

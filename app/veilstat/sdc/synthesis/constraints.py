"""The parts of a request that say what must hold in the population: rules, totals and margins."""

from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from veilstat.core.conditions import ColumnCondition, Comparator, usual_spelling
from veilstat.core.models import RequestBody

Value = bool | int | float | Annotated[str, Field(max_length=1_000)]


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

"""What all steps share."""

from enum import Enum, auto
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from veilstat.core.columns import MAX_COLUMNS
from veilstat.core.models import RequestBody
from veilstat.sdc.anonymize.hierarchy_specs import MAX_LEVELS

MAX_KEY_COLUMNS = 40


def distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("a column is listed twice")
    return names


ColumnNames = Annotated[list[str], Field(max_length=MAX_COLUMNS), AfterValidator(distinct)]
GroupSize = Annotated[int, Field(ge=1, le=100_000)]
Chance = Annotated[float, Field(gt=0, lt=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Level = Annotated[int, Field(ge=0, le=MAX_LEVELS + 1)]
NoiseLevel = Annotated[float, Field(gt=0, le=100)]
Recoding = Literal["local", "global"]


class Effect(Enum):
    """What a step does to its columns, which decides how their risk and loss are measured."""

    REPLACES = auto()
    COARSENS = auto()
    PERTURBS = auto()
    NONE = auto()


class BaseStep(RequestBody):
    effect: ClassVar[Effect] = Effect.NONE
    needs_numbers: ClassVar[bool] = False

    def changed(self) -> list[str]:
        return []

    def consulted(self) -> list[str]:
        """The columns that the step reads and leaves as they are."""
        return []


class ColumnStep(BaseStep):
    columns: ColumnNames = Field(min_length=1)
    """The columns to work on."""

    def changed(self) -> list[str]:
        return self.columns

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        if both := [name for name in self.consulted() if name in self.columns]:
            raise ValueError(f"{both[0]!r} is in columns, so it cannot have another role here")
        for option in ("hierarchies", "importance", "matrices", "values", "level"):
            by_column = getattr(self, option, None)
            if isinstance(by_column, dict) and (strays := sorted({*by_column} - {*self.columns})):
                raise ValueError(f"{option} names {strays[0]!r}, which is not in columns")
        return self


class WithinStep(ColumnStep):
    within: ColumnNames = Field(default_factory=list)
    """Work separately on each group of rows that agree on these columns."""

    def consulted(self) -> list[str]:
        return self.within

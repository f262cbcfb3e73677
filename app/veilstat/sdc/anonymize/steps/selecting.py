"""Steps that change no value, but choose the rows and files that are released."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from veilstat.core.models import Name
from veilstat.sdc.anonymize.steps.base import BaseStep, Chance, ColumnNames, distinct


class Sample(BaseStep):
    """Keep a random sample of records or of whole households, and raise their weights."""

    method: Literal["sample"]
    fraction: Chance
    """The share to keep."""
    household: str | None = None
    """The column whose rows are kept or left out together."""
    weight: str | None = None
    """The weights to raise. By default the recipe's, or else a new column `sampling_weight`."""
    within: ColumnNames = Field(default_factory=list)
    """Strata. A household belongs to that of one of its rows."""

    def consulted(self) -> list[str]:
        return [name for name in (self.household, self.weight, *self.within) if name is not None]


class Decompose(BaseStep):
    """Move columns to tables of their own, which only `private-links.csv` can join again."""

    method: Literal["decompose"]
    tables: dict[Name, Annotated[ColumnNames, Field(min_length=1)]] = Field(
        min_length=1, max_length=20
    )
    """The columns of each table, written to `table-NAME.csv`. The rest stay in data.csv."""

    def consulted(self) -> list[str]:
        return [name for columns in self.tables.values() for name in columns]

    @model_validator(mode="after")
    def _tables_share_nothing(self) -> Self:
        distinct(self.consulted())
        if "data" in self.tables:
            raise ValueError("'data' is the name of the remaining table; choose another")
        return self

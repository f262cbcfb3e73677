"""Types, columns and readings that were taken from a file's rows, and not stated by its owner.

The witnesses of an assumption are the rows without which the file would be read otherwise. If
they belong to a few privacy units, those units decide what is public and how everybody's cells
are read, which no noise hides.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

FEW_UNITS = 5
SMALL_TABLE_UNITS = 20
"""Witnesses are few only as less than one unit in this many, so a smaller table always passes."""
SAMPLED_WITNESSES = 100

Subject = Literal[
    "type", "column", "decimal", "date_order", "encoding", "separator", "value_labels"
]
Sign = Literal["value", "fraction", "time", "text"]


class Assumption(BaseModel):
    """It is stored with the dataset, and holds no cell."""

    model_config = ConfigDict(frozen=True)

    subject: Subject
    value: str | bool
    """What its option would be set to. For a type or a column, that is the column's type."""
    column: str | None = None
    """The one column that it concerns, if it does not concern the whole file."""
    sign: Sign | None = None
    """What shows a witness among the column's stored values."""
    rivals: tuple[str | None, ...] = ()
    """Of text, the conventions of the spellings that the column was not found to have."""
    could_prove: bool = False
    """Of text, whether as numbers or dates it could have decided how other columns are read."""
    rows: tuple[int, ...] = ()
    """A sample of the witnesses that only the file could show, counted from 1."""
    is_widespread: bool = False
    """Whether a good share of the rows were such witnesses."""
    witness_sql: str | None = Field(default=None, exclude=True)
    """What shows a witness among the file's cells, for as long as the file is being read."""

    @property
    def option(self) -> str:
        return "types" if self.subject in ("type", "column") else self.subject

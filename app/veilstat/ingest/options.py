"""How to read a file, and how it was read."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from veilstat.core.columns import MAX_COLUMNS, ColumnType
from veilstat.core.models import RequestBody, ResponseBody

FileFormat = Literal["csv", "excel", "parquet", "jsonl", "spss", "stata", "sas", "rds", "plt"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
MOST_MISSING_CODES = 100
MissingCodes = Annotated[
    list[Annotated[str, Field(max_length=100)]], Field(max_length=MOST_MISSING_CODES)
]
Separator = Annotated[str, StringConstraints(pattern=r'^[^"\r\n\x00A-Za-z0-9]$')]


class ReadOptions(RequestBody):
    """What the file cannot say for itself. Most files need none of this."""

    types: dict[str, ColumnType] = Field(default_factory=dict)
    """Types by column name. Other columns get the narrowest type that holds all their cells."""
    missing: MissingCodes | dict[str, MissingCodes] = Field(default_factory=list)
    """Codes that mean missing, such as `["N", "-99"]`: for all columns, or by column name."""
    names: list[str] | None = Field(default=None, min_length=1, max_length=MAX_COLUMNS)
    """Column names, for a file with no header."""
    sheet: str | None = None
    """The name of the sheet, in a workbook that has several."""
    encoding: str | None = Field(default=None, max_length=40)
    """The encoding of text that is not UTF-8 or UTF-16, such as `windows-1250`."""
    separator: Separator | None = None
    """The character between cells."""
    decimal: DecimalMark | None = None
    """The decimal mark, which says whether `1.234` is about one or about a thousand."""
    date_order: DateOrder | None = None
    """The order of day, month and year in a date such as `03/04/21`."""
    skip_rows: int | None = Field(default=None, ge=0, le=1000)
    """How many rows, empty ones included, stand above the header."""
    skip_footer: int | None = Field(default=None, ge=0, le=1000)
    """How many rows, empty ones not counted, stand below the table."""
    value_labels: bool | None = None
    """Whether to read the labels of an SPSS or Stata file in place of its codes."""
    timestamps: dict[str, Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(
        default_factory=dict, max_length=100, exclude_if=lambda joined: not joined
    )
    """Columns to add, each from a date and a time of day: `{"at": ["date", "time"]}`."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("there is no such encoding; one example is windows-1250") from None
        return encoding and encoding.lower()

    def for_columns(self, names: Sequence[str]) -> "ReadOptions":
        """The options once the file's columns are known, on which earlier files' may depend."""
        return self


class Reading(ResponseBody):
    """How a file was read. It describes the data, so it is for the owner alone."""

    format: FileFormat
    """The format that the file's content showed."""
    encoding: str | None = None
    """The encoding of a text file."""
    separator: str | None = None
    """The character between cells."""
    sheet: str | None = None
    """The sheet of a workbook."""
    decimal: DecimalMark | None = None
    """The decimal mark, if numbers were read from text and needed one."""
    date_order: DateOrder | None = None
    """The order of day, month and year, if dates did not start with a full year."""
    notes: list[str] = Field(default_factory=list)
    """What was skipped, renamed or read as missing, and what deserves a second look."""

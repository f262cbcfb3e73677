"""What a table's columns are: their roles, their scales and their labels. For the owner alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from veilstat.core.columns import MAX_COLUMNS, Column, ColumnType, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import RequestBody, ResponseBody

ColumnRole = Literal["identifier", "quasi_identifier", "sensitive", "weight", "household", "other"]
ColumnScale = Literal["category", "quantity"]

_Label = Annotated[str, Field(max_length=1000)]


@dataclass(frozen=True)
class FileLabels:
    """What an SPSS or Stata file says of one variable."""

    label: str | None = None
    value_labels: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.label or self.value_labels)


class ColumnStatement(RequestBody):
    """What the owner says of a column. Whatever is left out is proposed."""

    role: ColumnRole | None = None
    """`identifier` names somebody outright, and `household` is the id of their household."""
    scale: ColumnScale | None = None
    """A category, such as a code, is never averaged or put in bands."""
    household_level: bool | None = None
    """Whether it belongs to the household, and so is masked alike for all members."""
    label: _Label | None = None
    """The variable's label."""
    value_labels: dict[_Label, _Label] | None = Field(None, max_length=10_000)
    """The label of each code."""


class StatedDescription(RequestBody):
    columns: dict[str, ColumnStatement] = Field(default_factory=dict, max_length=MAX_COLUMNS)
    """By column, what you state in place of the proposal."""

    @model_validator(mode="after")
    def _has_one_of_each(self) -> Self:
        for role in ("weight", "household"):
            if len(names := self.named(role)) > 1:
                raise ValueError(f"{names[0]!r} and {names[1]!r} are both the {role}; choose one")
        return self

    def named(self, role: ColumnRole) -> list[str]:
        return [name for name, column in self.columns.items() if column.role == role]

    def check(self, columns: Sequence[Column]) -> None:
        for name, stated in self.columns.items():
            kind = find_column(columns, name, field="columns").type
            is_text = kind in (ColumnType.TEXT, ColumnType.BOOLEAN)
            if (stated.role == "weight" and not kind.is_numeric) or (
                stated.scale == "quantity" and is_text
            ):
                raise InvalidRequest(
                    f"{name!r} is of type {kind}, so it cannot be a weight or a quantity. If a "
                    "code stands for its missing values, read the file with that in `missing`.",
                    field="columns",
                )


@dataclass(frozen=True)
class KnownColumns:
    """What is known of the columns before any row is read."""

    stated: StatedDescription = field(default_factory=StatedDescription)
    labels: Mapping[str, FileLabels] = field(default_factory=dict)

    def of(self, name: str) -> ColumnStatement:
        return self.stated.columns.get(name) or ColumnStatement()

    def labels_of(self, name: str) -> FileLabels:
        own, filed = self.of(name), self.labels.get(name) or FileLabels()
        return FileLabels(
            filed.label if own.label is None else own.label,
            filed.value_labels if own.value_labels is None else own.value_labels,
        )


class DescribedColumn(ResponseBody):
    name: str
    """The column."""
    type: ColumnType
    """How it is stored."""
    role: ColumnRole
    """Its part in disclosure control."""
    scale: ColumnScale
    """A category is never averaged or put in bands."""
    household_level: bool = False
    """Whether it is masked alike for all members of a household."""
    label: str | None = None
    """The variable's label."""
    value_labels: dict[str, str] = Field(default_factory=dict)
    """The label of each code. A column of text may hold the labels in place of the codes."""
    stated: list[str] = Field(default_factory=list)
    """The fields that the owner stated. The others are proposed, or come from the file."""
    reason: str | None = None
    """Why the role is proposed."""

    @property
    def is_id(self) -> bool:
        return self.role in ("identifier", "household")


class Description(ResponseBody):
    columns: list[DescribedColumn] = Field(default_factory=list)
    """In the table's order."""

    def get(self, name: str) -> DescribedColumn | None:
        return next((column for column in self.columns if column.name == name), None)

    def named(self, role: ColumnRole) -> list[str]:
        return [column.name for column in self.columns if column.role == role]

    @property
    def household(self) -> str | None:
        return next(iter(self.named("household")), None)

    @property
    def codes(self) -> list[str]:
        """The columns of numbers that are categories."""
        return [
            column.name
            for column in self.columns
            if column.type.is_numeric and column.scale == "category" and not column.is_id
        ]


def code_text(code: object) -> str:
    """A code as `value_labels` spells it: 2, and not 2.0."""
    return str(int(code) if isinstance(code, float) and code.is_integer() else code)

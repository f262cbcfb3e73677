"""Steps that leave values true, but less exact."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from veilstat.core.models import RequestBody
from veilstat.sdc.anonymize.hierarchy_specs import HierarchySpec
from veilstat.sdc.anonymize.steps.base import (
    MAX_KEY_COLUMNS,
    ColumnNames,
    ColumnStep,
    Effect,
    GroupSize,
    Level,
    Recoding,
    Share,
)


class Round(ColumnStep):
    """Round numbers to a multiple."""

    method: Literal["round"]
    base: float = Field(ge=1e-15, le=1e18)
    """The multiple, such as 1000 or 0.1."""
    effect, needs_numbers = Effect.COARSENS, True


class TopBottomCode(ColumnStep):
    """Hide extreme numbers."""

    method: Literal["top_bottom_code"]
    top: float | None = None
    """Greater values are replaced."""
    bottom: float | None = None
    """Smaller values are replaced."""
    top_share: float | None = Field(None, gt=0, lt=0.5)
    """In place of `top`: this share of the values is replaced, and at least one person's."""
    bottom_share: float | None = Field(None, gt=0, lt=0.5)
    """In place of `bottom`."""
    replacement: Literal["threshold", "mean"] = "threshold"
    """The mean keeps the column's total. A tail of fewer than three people gets the threshold."""
    effect, needs_numbers = Effect.COARSENS, True

    @model_validator(mode="after")
    def _has_thresholds(self) -> Self:
        unset = [
            (self.top, self.top_share).count(None),
            (self.bottom, self.bottom_share).count(None),
        ]
        if 0 in unset or unset == [2, 2]:
            raise ValueError("give top or top_share, bottom or bottom_share, or one of each")
        if self.top is not None and self.bottom is not None and self.bottom > self.top:
            raise ValueError("bottom is above top")
        return self


class Generalize(ColumnStep):
    """Replace every value by its label at one level of a hierarchy."""

    method: Literal["generalize"]
    level: Level | dict[str, Level] = 1
    """0 is the value itself. One for all columns, or by column with 1 for the others."""
    hierarchies: dict[str, HierarchySpec] = Field(default_factory=dict)
    """By column: rows of a value and its ever coarser labels, or a kind. By default automatic."""
    effect = Effect.COARSENS


class DiversityCriterion(RequestBody):
    l: float | None = Field(None, ge=1)  # noqa: E741
    """The least diversity of each sensitive column in a class."""
    l_kind: Literal["distinct", "entropy"] = "distinct"
    """Whether l counts values, or is exp(entropy)."""
    t: float | None = Field(None, ge=0, le=1)
    """The greatest earth mover's distance between a class and the whole file."""


class ReachK(ColumnStep, DiversityCriterion):
    columns: ColumnNames = Field(min_length=1, max_length=MAX_KEY_COLUMNS)
    """The quasi-identifiers."""
    k: GroupSize
    """The fewest people who may share a combination of them."""
    sensitive: ColumnNames = Field(default_factory=list)
    """The columns for l and t."""
    importance: dict[str, PositiveFloat] = Field(default_factory=dict)
    """How much a column's loss counts; 1 by default."""
    effect = Effect.COARSENS

    def consulted(self) -> list[str]:
        return self.sensitive

    @model_validator(mode="after")
    def _diversity_has_columns(self) -> Self:
        if not self.sensitive and (self.l is not None or self.t is not None):
            raise ValueError("l and t need sensitive columns")
        return self


class Suppress(ReachK):
    """Reach k by writing as few cells as possible as `*`, which counts as a value of its own."""

    method: Literal["suppress"]


class KAnonymize(ReachK):
    """Reach k, and l and t if given, by generalising as little as possible."""

    method: Literal["k_anonymize"]
    hierarchies: dict[str, HierarchySpec] = Field(default_factory=dict)
    """By column: rows of a value and its ever coarser labels, or a kind. By default automatic."""
    recoding: Recoding = "local"
    """`local` chooses levels class by class; `global` chooses one level for each column."""
    max_dropped: Share = 0
    """The share of rows that `global` may leave out. `local` drops none."""

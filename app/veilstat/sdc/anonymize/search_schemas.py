"""What a search for the best trade-off is asked, and what it answers."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, model_validator

from veilstat.core.models import DatasetRequest, RequestBody, ResponseBody
from veilstat.core.verdict import Judgement
from veilstat.sdc.anonymize.hierarchy_specs import HierarchySpec
from veilstat.sdc.anonymize.recipe import Recipe, Target
from veilstat.sdc.anonymize.schemas import ClassRisk
from veilstat.sdc.anonymize.steps import (
    ColumnNames,
    GroupSize,
    Level,
    NoiseLevel,
    Probability,
    Recoding,
    Share,
)
from veilstat.sdc.utility.schemas import UtilityScore

T = TypeVar("T")
Choices = Annotated[list[T], Field(min_length=1, max_length=30)]
LossMeasure = Literal["two_way", "one_way", "entropy_lost", "information_loss"]


class SizeGrid(RequestBody):
    k: Choices[GroupSize] | None = None
    """By default a range round the target."""


class KAnonymizeGrid(SizeGrid):
    method: Literal["k_anonymize"]
    recoding: Choices[Recoding] = Field(["local", "global"])
    """The kinds of recoding to try."""
    max_dropped: Choices[Share] = Field([0.05])
    """For `global`."""


class SuppressGrid(SizeGrid):
    method: Literal["suppress"]


class MicroaggregateGrid(SizeGrid):
    """Categories, if there are any, are first suppressed to the same k."""

    method: Literal["microaggregate"]


class GeneralizeGrid(RequestBody):
    method: Literal["generalize"]
    level: Choices[Level] = Field([1, 2])
    """For all quasi-identifiers at once."""


class PramGrid(RequestBody):
    method: Literal["pram"]
    retention: Choices[Probability] = Field([0.9, 0.7, 0.5])
    """For the quasi-identifiers that are categories."""


class NoiseGrid(RequestBody):
    method: Literal["add_noise"]
    level: Choices[NoiseLevel] = Field([0.1, 0.25, 0.5, 1])
    """For the quasi-identifiers that are numbers."""
    correlated: Choices[bool] = Field([True])
    """The kinds of noise to try."""
    retention: Choices[Probability] = Field([0.8])
    """For invariant PRAM on the quasi-identifiers that are categories."""


class RankSwapGrid(RequestBody):
    method: Literal["rank_swap"]
    window: Choices[Probability] = Field([0.02, 0.05, 0.15])
    """For the quasi-identifiers that are numbers or dates."""
    retention: Choices[Probability] = Field([0.8])
    """For invariant PRAM on the quasi-identifiers that are categories."""


Grid = Annotated[
    KAnonymizeGrid
    | SuppressGrid
    | MicroaggregateGrid
    | GeneralizeGrid
    | PramGrid
    | NoiseGrid
    | RankSwapGrid,
    Field(discriminator="method"),
]


class SearchRequest(DatasetRequest):
    quasi_identifiers: ColumnNames = Field(default_factory=list, min_length=1)
    """The columns to protect. By default, those of the description."""
    target: Target
    """The risk that is acceptable."""
    sensitive: ColumnNames = Field(default_factory=list)
    """The columns for l and t. They are released unchanged."""
    keep: ColumnNames = Field(default_factory=list)
    """Other columns to release unchanged. Their relations count towards utility."""
    weight: str | None = None
    """The column of sampling weights, which is released. By default the description's."""
    household: str | None = None
    """The column of household ids, which is released with new numbers."""
    hierarchies: dict[str, HierarchySpec] = Field(default_factory=dict)
    """By column, as in `k_anonymize`."""
    grid: Sequence[Grid] | None = Field(None, min_length=1, max_length=30)
    """Methods, each with lists of values to try. By default, all that suit the columns."""
    loss: LossMeasure = "information_loss"
    """The measure of lost usefulness by which candidates are ranked."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        target = self.target
        if all(part is None for part in (target.k, target.l, target.t, target.risk)):
            raise ValueError("the target needs k, l, t or risk")
        if (target.l is not None or target.t is not None) and not self.sensitive:
            raise ValueError("a target's l and t need sensitive columns")
        if both := [name for name in self.sensitive if name in self.quasi_identifiers]:
            raise ValueError(f"{both[0]!r} is both a quasi-identifier and sensitive; choose one")
        strays = sorted({*self.hierarchies} - {*self.quasi_identifiers})
        if strays and self.quasi_identifiers:
            raise ValueError(f"hierarchies names {strays[0]!r}, which is not a quasi-identifier")
        return self


class Candidate(Judgement):
    number: int
    """Counted from 1, in order of loss. Those that were tried only on a sample come last."""
    description: str
    """The method and its parameters."""
    k: int
    """The people in the smallest class."""
    risk: float
    """The share of people re-identified."""
    scored_by: Literal["class_sizes", "linkage"]
    """How `risk` was measured."""
    loss: float
    """By the measure that the request names."""
    information_loss: float
    """The mean loss of the quasi-identifiers' cells."""
    utility_score: UtilityScore | None
    """How far tables have moved."""
    meets_target: bool
    """Whether every part of the target holds."""
    sampled_rows: int | None
    """The rows of the sample that these figures are of; null if they are of the whole table."""
    on_front: bool
    """Whether no other candidate beats it in risk or loss while being as good in the rest."""
    recipe: Recipe
    """Send it to `anonymize` for the file."""

    added_later = ("findings", "sampled_rows", "tone", "verdict")


class FailedCandidate(ResponseBody):
    description: str
    """The method and its parameters."""
    reason: str
    """Why it could not be applied."""


class SearchResult(Judgement):
    dataset: str
    """The dataset's name."""
    version: int
    """The version that was read."""
    columns: list[str]
    """The columns that every candidate's file holds."""
    left_out: list[str]
    """The dataset's other columns."""
    risk_before: ClassRisk
    """In the dataset as it is."""
    best: Candidate | None
    """The candidate of least loss whose verdict is green; null if there is none."""
    closest: Candidate | None
    """If there is none, the one that comes closest."""
    front: list[int]
    """The numbers of the candidates on the Pareto front."""
    candidates: list[Candidate]
    """All that could be applied."""
    failed: list[FailedCandidate]
    """Those that could not."""

    added_later = ("columns", "findings", "left_out", "tone")

"""Steps that change values, or give them to other rows."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from veilstat.core.models import Name
from veilstat.sdc.anonymize.steps.base import (
    Chance,
    ColumnNames,
    ColumnStep,
    Effect,
    GroupSize,
    NoiseLevel,
    Share,
    WithinStep,
)


class Microaggregate(WithinStep):
    """Replace numbers by the means of groups of at least k similar people."""

    method: Literal["microaggregate"]
    k: GroupSize
    """The fewest people in a group."""
    effect, needs_numbers = Effect.PERTURBS, True


class AddNoise(ColumnStep):
    """Add Gaussian noise to numbers. Whole numbers stay whole."""

    method: Literal["add_noise"]
    level: NoiseLevel
    """The noise's standard deviation, as a multiple of the column's."""
    correlated: bool = False
    """Give the noise the columns' own correlations."""
    effect, needs_numbers = Effect.PERTURBS, True


class Pram(ColumnStep):
    """Change categories at random. `private-transitions.csv` gives the chances."""

    method: Literal["pram"]
    retention: Chance = 0.8
    """The chance that a cell stays as it is, before any change for invariance."""
    matrices: dict[str, dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]]] = Field(
        default_factory=dict
    )
    """In place of `retention`, by column: for each value, the chance of each outcome."""
    invariant: bool = False
    """Adjust the chances so that each category's expected count stays the same."""
    effect = Effect.PERTURBS


class RandomizedResponse(ColumnStep):
    """Release the truth e^epsilon times as often as each other value of the column."""

    method: Literal["randomized_response"]
    epsilon: float = Field(gt=0, le=100)
    """For each cell. It is not charged, and the file as a whole is not differentially private."""
    effect = Effect.PERTURBS


class Shuffle(WithinStep):
    """Deal the columns' values, together, to other rows. With a key, `unshuffle` undoes it."""

    method: Literal["shuffle", "unshuffle"]
    key: Name | None = None
    """The name of one of the owner's keys. The file then gains the column `shuffle_id`."""
    effect = Effect.PERTURBS

    @model_validator(mode="after")
    def _reversal_has_key(self) -> Self:
        if self.method == "unshuffle" and self.key is None:
            raise ValueError("unshuffle needs the key of the shuffle")
        return self


class RankSwap(ColumnStep):
    """Swap each column's numbers or dates between rows that are close in rank."""

    method: Literal["rank_swap"]
    window: Chance = 0.05
    """How far apart two swapped ranks may be, as a share of the rows."""
    effect = Effect.PERTURBS


class SwapRecords(ColumnStep):
    """Targeted record swapping: similar households exchange places, those at risk first."""

    method: Literal["swap_records"]
    columns: ColumnNames = Field(min_length=1)
    """The columns that say where a household is."""
    household: str | None = None
    """By default each person is a household."""
    quasi_identifiers: ColumnNames = Field(min_length=1)
    """A household is at risk if a member shares these with fewer than k people in its place."""
    k: GroupSize = 3
    """The threshold of risk. Swapping does not make the file k-anonymous."""
    similar: ColumnNames = Field(default_factory=list)
    """Partners have the same size, and the same values among their members in these columns."""
    rate: Share = 0.05
    """If fewer than this share of households are at risk, others are swapped to make it up."""
    effect = Effect.PERTURBS

    def consulted(self) -> list[str]:
        household = [] if self.household is None else [self.household]
        return [*household, *self.quasi_identifiers, *self.similar]

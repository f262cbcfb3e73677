"""The steps of a recipe, as a request states them."""

from enum import Enum, auto
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from veilstat.core.columns import MAX_COLUMNS
from veilstat.core.models import Name, RequestBody
from veilstat.sdc.anonymize.hierarchy_specs import MAX_LEVELS, HierarchySpec, WrittenValue

MAX_KEY_COLUMNS = 40


def distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("a column is listed twice")
    return names


ColumnNames = Annotated[list[str], Field(max_length=MAX_COLUMNS), AfterValidator(distinct)]
GroupSize = Annotated[int, Field(ge=1, le=100_000)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Level = Annotated[int, Field(ge=0, le=MAX_LEVELS + 1)]
NoiseLevel = Annotated[float, Field(gt=0, le=100)]
Label = Annotated[str, Field(min_length=1, max_length=200)]
GapMinutes = Annotated[float, Field(gt=0, le=10**6)]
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
        for option in ("hierarchies", "importance", "matrices", "linked", "level"):
            by_column = getattr(self, option, None)
            if isinstance(by_column, dict) and (strays := sorted({*by_column} - {*self.columns})):
                raise ValueError(f"{option} names {strays[0]!r}, which is not in columns")
        return self


class WithinStep(ColumnStep):
    within: ColumnNames = Field(default_factory=list)
    """Work separately on each group of rows that agree on these columns."""

    def consulted(self) -> list[str]:
        return self.within


class Remove(ColumnStep):
    """Leave columns out, even if another step names them."""

    method: Literal["remove"]
    effect = Effect.REPLACES


class Pseudonymize(ColumnStep):
    """Replace values by keyed pseudonyms, which are the same in every table and run."""

    method: Literal["pseudonymize"]
    key: Name = "default"
    """The name of one of the owner's keys. It is made when first used."""
    per: Literal["day", "trip"] | None = None
    """Give a new pseudonym for each day in UTC, or for each trip."""
    time: str | None = None
    """With `per`: the column of dates or timestamps."""
    gap_minutes: GapMinutes = 30
    """A longer pause ends a trip."""
    effect = Effect.REPLACES

    def consulted(self) -> list[str]:
        return [] if self.time is None else [self.time]

    @model_validator(mode="after")
    def _has_a_time_to_change_by(self) -> Self:
        if (self.per is None) != (self.time is None):
            raise ValueError("give both per and time, or neither")
        return self


class Tokenize(ColumnStep):
    """Replace values by random tokens. `private-tokens.csv` leads back."""

    method: Literal["tokenize"]
    effect = Effect.REPLACES


class CipherOptions(RequestBody):
    key: Name = "default"
    """The name of one of the owner's keys. Encrypting makes it when it is first used."""
    alphabet: str | None = Field(None, min_length=2, max_length=1000)
    """The characters to encrypt. By default digits stay digits, and A to Z keep their case."""
    tweak: str = Field("", max_length=200)
    """Public text that changes the result, so that releases under one key cannot be joined."""

    @model_validator(mode="after")
    def _alphabet_has_no_repeats(self) -> Self:
        if self.alphabet and len(set(self.alphabet)) < len(self.alphabet):
            raise ValueError("the alphabet has a character twice")
        return self


class Encrypt(ColumnStep, CipherOptions):
    """Encrypt values with FF1, keeping their format. `decrypt` undoes it."""

    method: Literal["encrypt", "decrypt"]
    effect = Effect.REPLACES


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


class Recode(ColumnStep):
    """Put numbers in bands between your own breaks. The first and last bands are open."""

    method: Literal["recode"]
    breaks: list[float] = Field(min_length=1, max_length=1000)
    """In rising order. `[15, 65]` gives `<15`, `[15, 65)` and `>=65`."""
    closed: Literal["left", "right"] = "left"
    """The end that a band includes. `right` gives `<=15`, `(15, 65]` and `>65`."""
    labels: list[Label] | None = None
    """Your own names for the bands: one more than there are breaks."""
    effect, needs_numbers = Effect.COARSENS, True

    @model_validator(mode="after")
    def _has_bands(self) -> Self:
        if any(low >= high for low, high in pairwise(self.breaks)):
            raise ValueError("each break must be above the one before it")
        if self.labels is not None and len(self.labels) != len(self.breaks) + 1:
            raise ValueError(f"the breaks make {len(self.breaks) + 1} bands; give a label for each")
        return self


class MergeCategories(ColumnStep):
    """Merge a few categories, and leave the others as they are."""

    method: Literal["merge_categories"]
    groups: dict[Label, Annotated[list[WrittenValue], Field(min_length=1, max_length=10_000)]] = (
        Field(min_length=1, max_length=1000)
    )
    """For each new category, the values that it replaces. Null stands for a missing cell."""
    effect = Effect.COARSENS


class DiversityCriterion(RequestBody):
    l: float | None = Field(None, ge=1)  # noqa: E741
    """The least diversity of each sensitive column in a class."""
    l_kind: Literal["distinct", "entropy"] = "distinct"
    """Whether l counts values, or is exp(entropy)."""
    t: float | None = Field(None, ge=0, le=1)
    """The greatest earth mover's distance between a class and the whole file."""


class ReachK(ColumnStep, DiversityCriterion):
    columns: ColumnNames = Field(min_length=1)
    """The quasi-identifiers: at most 40."""
    k: GroupSize
    """The fewest people who may share a combination of them."""
    sensitive: ColumnNames = Field(default_factory=list)
    """The columns for l and t."""
    importance: dict[str, PositiveFloat] = Field(default_factory=dict)
    """How much a column's loss counts; 1 by default. Unlike sdcMicro's ranks, more spares it."""
    linked: dict[str, ColumnNames] = Field(default_factory=dict)
    """By quasi-identifier, columns that would give it away. They are blanked wherever it is."""
    effect = Effect.COARSENS

    def changed(self) -> list[str]:
        followers = (name for names in self.linked.values() for name in names)
        return [*dict.fromkeys([*self.columns, *followers])]

    def consulted(self) -> list[str]:
        return self.sensitive

    @model_validator(mode="after")
    def _diversity_has_columns(self) -> Self:
        if not self.sensitive and (self.l is not None or self.t is not None):
            raise ValueError("l and t need sensitive columns")
        return self

    @model_validator(mode="after")
    def _linked_have_one_role(self) -> Self:
        followers = {name for names in self.linked.values() for name in names}
        if both := sorted(followers & {*self.columns, *self.sensitive}):
            raise ValueError(f"{both[0]!r} is linked, so it cannot have another role here")
        return self


class Suppress(ReachK):
    """Reach k by writing as few cells as possible as `*`, which counts as a value of its own."""

    method: Literal["suppress"]


class SuppressToRisk(ReachK):
    """Suppress cells until nobody's individual risk, given the weights, is above a threshold."""

    method: Literal["suppress_to_risk"]
    risk: float = Field(ge=1e-5, lt=1)
    """The greatest individual risk. Without weights it is 1 / class size."""
    k: GroupSize = 1
    """The fewest people who may share their quasi-identifiers, whatever their risk."""


class KAnonymize(ReachK):
    """Reach k, and l and t if given, by generalising as little as possible."""

    method: Literal["k_anonymize"]
    hierarchies: dict[str, HierarchySpec] = Field(default_factory=dict)
    """By column: rows of a value and its ever coarser labels, or a kind. By default automatic."""
    recoding: Recoding = "local"
    """`local` chooses levels class by class; `global` chooses one level for each column."""
    max_dropped: Share = 0
    """The share of rows that `global` may leave out. `local` drops none."""


class Microaggregate(WithinStep):
    """Replace numbers by the means or medians of groups of at least k similar people."""

    method: Literal["microaggregate"]
    k: GroupSize
    """The fewest people in a group."""
    statistic: Literal["mean", "median"] = "mean"
    """Means keep totals. Medians do not, but an outlier cannot move them."""
    effect, needs_numbers = Effect.PERTURBS, True


class AddNoise(ColumnStep):
    """Add noise to numbers. Whole numbers stay whole, and totals still add up."""

    method: Literal["add_noise"]
    level: NoiseLevel
    """The noise's standard deviation, as a multiple of the column's."""
    correlated: bool = False
    """Give the noise the columns' own correlations."""
    keep_signs: bool = True
    """Zeros stay zero and no sign changes, so values near zero get less noise."""
    totals: dict[str, Annotated[ColumnNames, Field(min_length=1)]] | None = Field(
        None, max_length=50
    )
    """The parts of each total. By default they are found in the data; `{}` keeps none."""
    effect, needs_numbers = Effect.PERTURBS, True

    def consulted(self) -> list[str]:
        named = (name for total, parts in (self.totals or {}).items() for name in (total, *parts))
        return [name for name in dict.fromkeys(named) if name not in self.columns]


class Pram(WithinStep):
    """Change categories at random. `private-transitions.csv` gives the probabilities."""

    method: Literal["pram"]
    retention: Probability = 0.8
    """The probability that a cell stays as it is, before any change for invariance."""
    matrices: dict[str, dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]]] = Field(
        default_factory=dict
    )
    """In place of `retention`, by column: for each value, the probability of each outcome."""
    invariant: bool = False
    """Adjust the probabilities so that each category's expected count stays the same."""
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
    window: Probability = 0.05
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


class Sample(BaseStep):
    """Keep a random sample of records or of whole households, and raise their weights."""

    method: Literal["sample"]
    fraction: Probability
    """The share to keep."""
    household: str | None = None
    """The column whose rows are kept or left out together."""
    weight: str | None = None
    """The weights to raise. By default the recipe's, or else a new column `sampling_weight`."""
    within: ColumnNames = Field(default_factory=list)
    """Strata. A household belongs to that of one of its rows."""

    def consulted(self) -> list[str]:
        return [name for name in (self.household, self.weight, *self.within) if name is not None]


class TrimTrips(BaseStep):
    """Leave out the points near each trip's start and end, which show where people live."""

    method: Literal["trim_trips"]
    person: str
    """The column that tells whose each point is."""
    time: str
    """The column of timestamps."""
    latitude: str
    """The column of latitudes, in degrees."""
    longitude: str
    """The column of longitudes, in degrees."""
    metres: float = Field(200, gt=0, le=10**6)
    """Each person gets a random radius between this and twice this."""
    gap_minutes: GapMinutes = 30
    """A longer pause ends a trip."""

    def consulted(self) -> list[str]:
        return [self.person, self.time, self.latitude, self.longitude]

    @model_validator(mode="after")
    def _columns_differ(self) -> Self:
        distinct(self.consulted())
        return self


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


Step = Annotated[
    Remove | Pseudonymize | Tokenize | Encrypt | Round | TopBottomCode | Generalize | Suppress
    | KAnonymize | Microaggregate | AddNoise | Pram | RandomizedResponse | Sample | Decompose
    | Shuffle | RankSwap | SwapRecords | Recode | MergeCategories | SuppressToRisk | TrimTrips,
    Field(discriminator="method"),
]  # fmt: skip

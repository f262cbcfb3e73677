"""The request for a risk assessment, and its result. Counts are of people; shares are 0 to 1."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from veilstat.core.columns import Column, ColumnType, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import DatasetRequest, ResponseBody
from veilstat.core.verdict import Counted, Judgement

MAX_KEYS = 60  # a set of keys is a 64-bit mask
TRACK_FIELDS = ("latitude", "longitude", "time")

_Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Text = Annotated[str, Field(max_length=10_000)]
_Metres = Annotated[float, Field(ge=1, le=10**6)]
_Hours = Annotated[float, Field(ge=0.001, le=10**5)]
Cell = bool | _Integer | float | _Text | None


class RiskRequest(DatasetRequest):
    quasi_identifiers: list[str] = Field(default_factory=list, min_length=1, max_length=MAX_KEYS)
    """The columns that an intruder could know about a person, such as age, sex and region.
    By default, those of the description."""
    sensitive: list[str] = Field(default_factory=list, max_length=50)
    """The columns that an intruder must not learn. Each gets its l-diversity and t-closeness."""
    weight: str | None = None
    """The column of sampling weights: how many people each record stands for."""
    household: str | None = None
    """The column that tells who lives together."""
    privacy_unit: str | None = None
    """The column that tells whose each row is, so that classes count people and not rows.
    By default the one in the dataset's policy, if any."""
    missing: Literal["category", "wildcard"] = "category"
    """Whether an empty cell is one more value, or matches any value as in sdcMicro."""
    population_size: int | None = Field(default=None, ge=1, le=10**11)
    """The number of people that the table was drawn from. Turns on the population estimates."""
    cluster: str | None = None
    """The column of groups that were sampled whole, such as school classes."""
    sampling_fraction: float | None = Field(default=None, ge=1e-12, le=1)
    """For DIS. By default from `population_size`, else from the weights, else 1."""
    max_msu_size: int | None = Field(default=None, ge=1)
    """The most columns in a set that is searched. By default as many as the limits allow."""
    recursive_l: int = Field(default=2, ge=2, le=1000)
    """The l of recursive (c, l)-diversity."""
    records: list[dict[str, Cell]] = Field(default_factory=list, max_length=1000)
    """People to score against the population, each with a value for every quasi-identifier."""
    latitude: str | None = None
    """With `longitude` and a privacy unit, turns on the risk of tracks. In degrees."""
    longitude: str | None = None
    """The column of each point's longitude."""
    time: str | None = None
    """The column of each point's date or timestamp."""
    cell_metres: list[_Metres] = Field(default=[100, 1000, 10_000], min_length=1, max_length=6)
    """How precisely an intruder knows a point's place: the sides of square cells."""
    period_hours: list[_Hours] = Field(default=[1, 24, 168], min_length=1, max_length=6)
    """How precisely an intruder knows a point's time."""

    @field_validator("quasi_identifiers", "sensitive")
    @classmethod
    def _has_no_repeats(cls, names: list[str]) -> list[str]:
        for name, times in Counter(names).items():
            if times > 1:
                raise ValueError(f"{name!r} is listed twice; list each column once")
        return names

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.sensitive:
            if name in self.quasi_identifiers:
                raise ValueError(
                    f"{name!r} is both a quasi-identifier and sensitive; list it as one of them"
                )
        if self.track_columns() and None in (self.latitude, self.longitude):
            raise ValueError("tracks need both latitude and longitude")
        if len({*self.track_columns()}) < len(self.track_columns()):
            raise ValueError("latitude, longitude and time must be different columns")
        if self.population_size is None and (self.cluster or self.records):
            raise ValueError("cluster and records concern the population; give population_size")
        for position, record in enumerate(self.records if self.quasi_identifiers else ()):
            if odd := sorted(record.keys() ^ set(self.quasi_identifiers)):
                raise ValueError(
                    f"records[{position}] {'has' if odd[0] in record else 'lacks'} {odd[0]!r}; "
                    "give exactly the quasi-identifiers, with null for an empty cell"
                )
        return self

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each column that the request names, after the field that names it."""
        for field in ("quasi_identifiers", "sensitive"):
            yield from ((field, name) for name in getattr(self, field))
        for field in ("weight", "household", "privacy_unit", "cluster", *TRACK_FIELDS):
            if (name := getattr(self, field)) is not None:
                yield field, name

    def track_columns(self) -> list[str]:
        return [name for field, name in self.named_columns() if field in TRACK_FIELDS]

    def fields_that_need_rows(self) -> list[str]:
        """What was asked for beyond the measures that come from counts of classes."""
        from_counts = {"quasi_identifiers", "sensitive", "privacy_unit", "recursive_l", "version"}
        return list(self.model_dump(exclude_defaults=True, exclude=from_counts))

    def check(self, columns: Sequence[Column], rows: int | None) -> None:
        """Refuse what can be seen to be wrong without reading the rows."""
        for field, name in self.named_columns():
            column = find_column(columns, name, field=field)
            if field in ("weight", "latitude", "longitude") and not column.type.is_numeric:
                raise InvalidRequest(
                    f"The {field} {name!r} is of type {column.type}. Name a column of numbers.",
                    field=field,
                )
            if field == "time" and column.type not in (ColumnType.DATE, ColumnType.TIMESTAMP):
                raise InvalidRequest(
                    f"The time {name!r} is of type {column.type}. Name a column of dates or "
                    "timestamps.",
                    field=field,
                )
        if self.track_columns() and self.privacy_unit is None:
            raise InvalidRequest(
                "The risk of tracks needs to know whose each point is. Name the privacy_unit.",
                field="privacy_unit",
            )
        if rows == 0:
            raise InvalidRequest("The table has no rows, so there is nobody to assess. Add some.")


class ClassSizes(ResponseBody):
    smallest: int
    """The least size of an equivalence class in this band."""
    largest: int | None
    """The greatest class size in this band; null for the last, which has no end."""
    classes: int
    """The classes of those sizes."""
    people: int
    """The people whose smallest class is among them."""


class Diversity(ResponseBody):
    distinct_l: int
    """The fewest different values in any equivalence class."""
    entropy_l: float
    """The least exp(entropy) of any class."""
    recursive_l: int
    """The l that `recursive_c` is for."""
    recursive_c: float | None
    """The table is recursive (c, l)-diverse for every c above this; null if for none."""
    t: float
    """The greatest earth mover's distance between a class and the whole table."""
    distance: Literal["ordered", "equal"]
    """How `t` measures: along the order of numbers and dates, or with all values equally apart."""
    people_disclosed: int
    """The people in a class where `distinct_l` is 1, whose value follows from their keys."""


class HouseholdRisk(ResponseBody):
    expected_reidentifications: float
    """The expected number of people who live with somebody re-identified, themselves included."""
    global_risk: float
    """That number as a share of all people."""
    max_risk: float
    """The greatest probability, for any household, that a member is re-identified."""


class Suda(ResponseBody):
    max_msu_size: int
    """The most columns in a set that was searched."""
    complete: bool
    """Whether every set was searched. If not, the scores are lower bounds."""
    sampling_fraction: float
    """The fraction that `dis_suda` assumes."""
    msus_by_size: list[int]
    """The number of minimal sample uniques of one column, of two, and so on."""
    contributions: dict[str, float]
    """For each quasi-identifier, the share of all scores that comes from sets which hold it."""


class Interval(ResponseBody):
    estimate: float
    """The share of the population that is unique. It never exceeds the sample's share."""
    low: float
    """The low end of a 95% interval, for sampling error and the usual error of the model."""
    high: float
    """The high end of that interval."""


class WorstSubset(ResponseBody):
    columns: list[str]
    """Of all sets of this many quasi-identifiers, the one on which most people are unique."""
    sample_uniques: int
    """The people who are unique on it in the table."""
    sample_uniqueness: float
    """Their share of the table's people."""
    population_uniqueness: Interval | None
    """The share of the population that is unique on it, given a `population_size`."""


class DeterminedColumn(ResponseBody):
    column: str
    """A quasi-identifier that was left out of the models, since it changes no class."""
    determined_by: list[str]
    """The quasi-identifiers that it follows from."""


class ModelEstimates(ResponseBody):
    copula: float
    """By the Gaussian copula."""
    pitman_yor: float
    """By the Pitman-Yor model of class sizes."""
    latent_class: float
    """By the latent-class model."""


class RecordChances(ResponseBody):
    sample_matches: int
    """The people in the table who have these values. One of them is taken to be this person."""
    p_unique: float
    """The probability that nobody else in the population has these values."""
    p_correct_match: float
    """The probability that somebody who has these values is this person."""
    copula_p_unique: float
    """`p_unique` by the Gaussian copula alone."""
    copula_p_correct_match: float
    """`p_correct_match` by the Gaussian copula alone."""


class PopulationUniqueness(Interval):
    population_size: int
    """As in the request."""
    correct_match: float
    """The probability that a match is right, on average over the table's people."""
    likely_uniques: int
    """The table's people whose probability of being unique in the population is above 95%."""
    models: ModelEstimates
    """What each model gives alone."""
    determined_columns: list[DeterminedColumn]
    """The quasi-identifiers that follow from others."""
    keys_fix_cluster: bool
    """Whether the keys reveal the cluster, so that unique in the table means unique everywhere."""
    records: list[RecordChances]
    """For each of the request's `records`."""


class DirectIdentifier(ResponseBody):
    column: str
    """Any column of the table, whether the request names it or not."""
    kind: Literal["name", "email", "phone", "ip_address", "personal", "near_unique", "stated"]
    """What its cells look like."""
    share: float
    """The share of its filled cells that do, or 1 if it was judged as a whole."""


class Unicity(ResponseBody):
    singled_out: list[float]
    """The share singled out by 1, 2, 3, 4 and 5 of their points, drawn at random."""
    exact: bool
    """Whether every set of points was tried. If not, the standard error is at most 0.005."""


class TrackUnicity(Unicity):
    cell_metres: float
    """The side of the cell in which the intruder places a point."""
    period_hours: float | None
    """The length of the period in which they place it; null if they know no times."""


class HomeAndWork(ResponseBody):
    cell_metres: float
    """The side of a cell."""
    singled_out: float
    """The share whose two most visited cells, in that order, are nobody else's."""


class TrackRisk(ResponseBody):
    people: int
    """The people who have a point. The shares are of them."""
    rows_left_out: int
    """The rows that lack a coordinate or a time."""
    points: list[TrackUnicity]
    """For each resolution of space and time, the finest first."""
    home_and_work: list[HomeAndWork]
    """For each resolution of space."""


class RiskMeasures(ResponseBody):
    quasi_identifiers: list[str]
    """The columns on which risk was measured."""
    weight: str | None
    """The column of sampling weights that was used."""
    counted: Counted
    """What every count of people here is a count of."""
    rows: int
    """The table's rows."""
    people: int
    """The table's people: its rows, unless there is a privacy unit."""
    privacy_unit: str | None
    """The column by which people were counted."""
    k: int
    """The fewest people who share any combination of the quasi-identifiers."""
    classes: int
    """The number of such combinations."""
    class_sizes: list[ClassSizes]
    """The distribution of equivalence class sizes."""
    sample_uniques: int
    """The people who are alone in an equivalence class."""
    sample_uniqueness: float
    """Their share of the table's people."""
    expected_reidentifications: float
    """The sum of everybody's individual risk."""
    global_risk: float
    """The mean individual risk."""
    max_risk: float
    """The greatest individual risk."""
    household: HouseholdRisk | None
    """Given a `household` column."""
    sensitive: dict[str, Diversity]
    """By sensitive column."""
    suda: Suda | None
    """The search for minimal sample uniques; null on Spark. records.csv has each row's scores."""
    worst_subsets: list[WorstSubset]
    """One for each number of columns. All subsets are in subsets.csv."""
    population_uniqueness: PopulationUniqueness | None
    """Given a `population_size`."""
    tracks: TrackRisk | None = None
    """Given a `latitude` and a `longitude`."""
    direct_identifiers: list[DirectIdentifier]
    """The columns that seem to name people outright."""
    notes: list[str]
    """What deserves a second look, such as lines of an uploaded file that were skipped."""


class RiskResult(RiskMeasures, Judgement):
    pass

    added_later = ("counted", "findings", "quasi_identifiers", "tone", "tracks", "weight")

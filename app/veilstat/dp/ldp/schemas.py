from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictInt, StringConstraints

from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat.core.spatial.boxes import Bbox
from veilstat_client.device_config import MAX_EPOCH_SECONDS, YEAR_SECONDS
from veilstat_client.randomizers import (
    MAX_BITS,
    MAX_COHORTS,
    MAX_EPSILON,
    MAX_ITEMS,
    MAX_STEPS,
    MAX_VALUES,
    HashDialect,
)

DEFAULT_DELAY_SECONDS = 7 * 86_400

Mechanism = Literal["rr", "oue", "rappor", "staircase", "square_wave", "set_rr", "set_oue"]
RapporClient = Literal["veilstat", "google_python", "google_cpp", "google_java"]
Value = Annotated[str, StringConstraints(max_length=2048)]
Candidates = Annotated[list[Value], Field(min_length=1, fail_fast=True)]
Probability = Annotated[float, Field(ge=0, le=1)]
RateLimit = Annotated[int, Field(ge=1, le=10**9)]
Time = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]


class RapporOptions(RequestBody):
    """Give `p`, `q` and `f`, or leave `f` out and give the collection an `epsilon`."""

    k: int = Field(default=128, ge=1, le=MAX_BITS)
    """Bits in the Bloom filter."""
    h: int = Field(default=1, ge=1, le=16)
    """Hash functions: up to 16 in the `python` dialect, and 8 in `java`."""
    m: int = Field(default=64, ge=1, le=MAX_COHORTS)
    """Cohorts, each with hash functions of its own."""
    p: Probability = 0
    """The probability of sending 1 where the permanent response has 0."""
    q: Probability = 1
    """The probability of sending 1 where the permanent response has 1."""
    f: Probability | None = None
    """The probability that the permanent response replaces a bit by a fair coin."""
    hash: HashDialect = "python"
    """Which of Google's clients the hashing follows. Its C++ client is `python` up to k = 256."""
    client: RapporClient = "veilstat"
    """The library that reports. Google's round `f` to 1/128, and then so does the collection."""


class CollectionDesign(RequestBody):
    mechanism: Mechanism | Literal["auto"] = "auto"
    """`auto` is whichever of `rr` and `oue` has less error, or RAPPOR if its options are given."""
    epsilon: float | None = Field(default=None, ge=0.001, le=MAX_EPSILON)
    """The privacy loss of one report."""
    values: list[Value] | None = Field(default=None, min_length=2, max_length=MAX_VALUES)
    """The dictionary of `rr` and `oue`."""
    other: Value | None = None
    """The one of the `values` that stands for anything else."""
    rappor: RapporOptions | None = None
    """RAPPOR's parameters."""
    most_items: int | None = Field(default=None, ge=1, le=MAX_ITEMS)
    """Devices report sets of up to so many of the `values`. A larger set is cut at random."""


class QuestionOptions(RequestBody):
    name: Value
    """What estimates call the question."""
    values: list[Value] = Field(min_length=2, max_length=MAX_VALUES)
    """Its answers."""
    other: Value | None = None
    """The one of the `values` that stands for anything else."""


class QuestionParameters(ResponseBody):
    """As in `QuestionOptions`."""

    name: str
    values: list[str]
    other: str | None


class GridOptions(RequestBody):
    """At most 4,096 cells, best about square. They count from 0 in the south-west, row by row."""

    bbox: Bbox
    """`[west, south, east, north]`. With west > east it crosses the antimeridian."""
    columns: StrictInt
    rows: StrictInt


class GridParameters(ResponseBody):
    """As in `GridOptions`."""

    bbox: list[float]
    columns: int
    rows: int


class NewCollection(CollectionDesign):
    name: Name
    """The collection's name."""
    grid: GridOptions | None = None
    """In place of `values`: devices report locations. `auto` is then `staircase` or `rr`."""
    steps: list[StrictInt] | None = Field(default=None, max_length=MAX_STEPS)
    """How many of the nearest cells each step of `staircase` covers. By default, from epsilon."""
    bounds: list[float] | None = Field(default=None, min_length=2, max_length=2)
    """In place of `values`: devices report numbers, clamped to this lowest and highest."""
    questions: list[QuestionOptions] | None = Field(default=None, min_length=2, max_length=2)
    """In place of `values`: devices answer two questions in one report."""
    window_seconds: int = Field(default=86_400, ge=60, le=YEAR_SECONDS)
    """Reports are summed by windows of this length, and a device reports once in each."""
    epoch_seconds: int | None = Field(default=None, ge=60, le=MAX_EPOCH_SECONDS)
    """A device keeps its first value for this long, and pays once. By default, one window."""
    max_delay_seconds: int = Field(default=DEFAULT_DELAY_SECONDS, ge=0, le=YEAR_SECONDS)
    """How long after its window has ended a report is still taken."""
    reports_per_minute: RateLimit = 6_000_000
    """How many reports each report key may add in a minute."""
    address_reports_per_minute: RateLimit = 100
    """The same for each address, where the service can tell them apart and there are no tickets."""
    tickets: bool = False
    """Take a device's report only with a ticket from the app's back end."""


class CollectionChange(RequestBody):
    """All that can change. Devices rely on the rest, so other parameters need a new collection."""

    closed: bool | None = None
    """A closed collection takes no more reports, and can still be decoded."""
    reports_per_minute: RateLimit | None = None
    """How many reports each report key may add in a minute."""
    address_reports_per_minute: RateLimit | None = None
    """The same for each address, where the service can tell them apart and there are no tickets."""
    tickets: bool | None = None
    """Take a device's report only with a ticket. Issue a ticket key first."""


class Rotation(RequestBody):
    overlap_days: float = Field(default=90, ge=0, le=3650)
    """How long, at most, earlier report keys keep working for the apps that have them."""


class RapporParameters(ResponseBody):
    """As in `RapporOptions`."""

    k: int
    h: int
    m: int
    p: float
    q: float
    f: float
    hash: HashDialect


class LocalGuarantee(ResponseBody):
    mechanism: Mechanism
    """How a device randomises its value."""
    epsilon: float
    """The privacy loss of one report."""
    lifetime_epsilon: float | None
    """The loss of any number of reports in one epoch. Null if it grows without bound."""
    rappor: RapporParameters | None
    """RAPPOR's parameters."""


class CollectionConfig(LocalGuarantee):
    """All that a device needs."""

    name: str
    """The collection's name."""
    values: list[str] | None
    """The dictionary of `rr` and `oue`."""
    other: str | None
    """The value that stands for anything else."""
    grid: GridParameters | None
    """The cells, if devices report locations."""
    steps: list[int] | None
    """How many of the nearest cells each step of `staircase` covers."""
    most_items: int | None = None
    """The size of the largest set, if devices report sets."""
    questions: list[QuestionParameters] | None = None
    """The two questions, if devices report pairs of answers."""
    bounds: list[float] | None = None
    """The lowest and the highest number, if devices report numbers."""
    width: int | None = None
    """How many positions `square_wave` favours."""
    window_seconds: int
    """A device reports once in each window. Windows count from 1970-01-01T00:00Z."""
    epoch_seconds: int = Field(default_factory=lambda config: config.get("window_seconds"))
    """A device draws one permanent response in each epoch. Epochs count from 1970 too."""
    max_delay_seconds: int = DEFAULT_DELAY_SECONDS
    """How long after its window has ended a report is still taken."""
    closed: bool
    """Whether reports are refused."""


class CollectionSummary(CollectionConfig):
    reports: int
    """Reports counted so far."""
    reports_per_minute: int
    """How many reports each report key may add in a minute."""
    address_reports_per_minute: int
    """The same for each address, where the service can tell them apart and there are no tickets."""
    tickets: bool
    """Whether a device's report needs a ticket."""
    old_keys_expire_at: datetime | None
    """When the last of the rotated report keys stops working."""
    created_at: datetime
    """When the collection was created."""


class CollectionWithKey(CollectionSummary):
    report_key: str
    """To ship inside the app. It is shown only now."""
    ticket_key: str | None = None
    """For the app's back end, if the collection was just created with `tickets`. Shown only now."""


class TicketKey(ResponseBody):
    ticket_key: str
    """For the app's back end, and never for the app. It is shown only now."""


class DroppedWindow(ResponseBody):
    start: datetime
    """The window's start."""
    end: datetime
    """The window's end."""
    reports: int
    """The reports that were dropped with it."""


class CollectionList(ResponseBody):
    collections: list[CollectionSummary]
    """In the order of their names."""


class ReportBatch(RequestBody):
    """`bits` for `oue` and `set_oue`, `cohorts` with `bits` for RAPPOR, and otherwise `values`."""

    values: Annotated[list[StrictInt], Field(fail_fast=True)] | None = None
    """Positions in the collection's values, from 0."""
    cohorts: Annotated[list[StrictInt], Field(fail_fast=True)] | None = None
    """Each report's cohort, from 0."""
    bits: Annotated[list[str], Field(fail_fast=True)] | None = None
    """Each report's bits in hexadecimal, the most significant (bit k - 1) first."""
    window: StrictInt | None = Field(default=None, ge=0, le=10**12)
    """A Unix time in the window that the reports are for. By default, that of their arrival."""
    windows_late: StrictInt | None = Field(default=None, ge=0, le=10**9)
    """How many windows ago that was by the sender's clock. It is used if that clock is far off."""
    ticket: str | None = Field(default=None, max_length=256)
    """From the app's back end, for one report. It is ignored unless the collection has tickets."""


class Accepted(ResponseBody):
    accepted: int
    """Reports that are now durably counted."""


class TimeRange(RequestBody):
    start: Time | None = None
    """Start with the window that holds this time. A time with no zone is in UTC."""
    end: Time | None = None
    """Leave out the windows that start at or after this time."""


class EstimateOptions(TimeRange):
    reports_per_device: int | None = Field(default=None, ge=1, le=10**6)
    """The most reports that a device sent in the range; by default, one in every window."""


class IntervalOptions(EstimateOptions):
    false_reports: int | None = Field(default=None, ge=0, le=10**12)
    """Also give intervals that hold if up to so many of the reports are false."""


class EstimateRequest(IntervalOptions):
    candidates: Candidates | None = None
    """The values to look for. RAPPOR only."""
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] | None = Field(default=None, max_length=99)
    """For numbers: the quantiles to estimate. By default 0.1, 0.25, 0.5, 0.75 and 0.9."""


class SeriesRequest(EstimateRequest):
    step: int = Field(default=1, ge=1, le=10**6)
    """Windows in each point."""


class MapRequest(RequestBody):
    candidates: Candidates
    """The values to hash."""


class ValueShare(ResponseBody):
    share: float
    """The estimated share of the population, from 0 to 1."""
    low: float
    """The low end of the 95% interval."""
    high: float
    """The high end of the 95% interval."""
    robust_low: float | None = None
    """What `low` falls to if `false_reports` of the reports are false."""
    robust_high: float | None = None
    """What `high` rises to if `false_reports` of the reports are false."""


class ShareEstimate(ResponseBody):
    value: str
    """A value of the dictionary, a candidate, or two questions' answers with " & " between."""
    share: float
    """The estimated share of the population, from 0 to 1."""
    low: float
    """The low end of the 95% interval."""
    high: float
    """The high end of the 95% interval."""
    detected: bool
    """Whether anybody has the value. On average at most 5% of detections are false."""
    robust_low: float | None = None
    """What `low` falls to if `false_reports` of the reports are false."""
    robust_high: float | None = None
    """What `high` rises to if `false_reports` of the reports are false."""


class QuestionEstimates(ResponseBody):
    name: str
    """The question's name."""
    estimates: list[ShareEstimate]
    """The shares of its answers, whatever the other question's answer was."""


class NumberEstimate(ResponseBody):
    value: float | None
    """The estimate, for numbers clamped to the bounds. Null if there are no reports."""
    low: float
    """The low end of the 95% interval."""
    high: float
    """The high end of the 95% interval."""
    robust_low: float | None = None
    """What `low` falls to if `false_reports` of the reports are false."""
    robust_high: float | None = None
    """What `high` rises to if `false_reports` of the reports are false."""


class QuantileEstimate(NumberEstimate):
    quantile: float
    """The share of the population at or below the value: 0.5 is the median."""


class Estimates(ResponseBody):
    reports: int
    """Reports in the range."""
    false_reports: int | None = None
    """How many false ones `robust_low` and `robust_high` allow for."""
    start: datetime | None
    """The start of the first window with reports."""
    end: datetime | None
    """The end of the last window with reports."""
    values_since: datetime | None
    """The start of the epoch that holds `start`. Devices took their values from then to `end`."""
    estimates: list[ShareEstimate]
    """In the order of the values, candidates or pairs. Empty for numbers."""
    questions: list[QuestionEstimates] | None = None
    """For two questions: each one's own shares."""
    mean: NumberEstimate | None = None
    """For numbers: their mean."""
    quantiles: list[QuantileEstimate] | None = None
    """For numbers: the quantiles that were asked for."""
    unexplained: ValueShare | None
    """RAPPOR: the share of devices whose value is none of the candidates."""
    indistinguishable: list[list[str]]
    """RAPPOR: groups of candidates that the filters cannot tell apart. Each splits one share."""


class EstimateSeries(ResponseBody):
    points: list[Estimates]
    """In the order of time. Steps with no reports are left out."""


class CollectionPlanRequest(CollectionDesign):
    margin: float = Field(ge=1e-6, lt=1)
    """The wanted half-width of a 95% interval: 0.01 is one percentage point."""
    size: int | None = Field(default=None, ge=2, le=MAX_VALUES)
    """The number of values, in place of listing them, or of RAPPOR's candidates."""
    share: Probability | None = None
    """The size of the share of interest. By default, the one that is hardest to measure."""


class CollectionPlan(LocalGuarantee):
    reports: int
    """The reports needed, each from a different device."""


class LocationsJob(RequestBody):
    config: CollectionConfig
    counts: list[list[int]]
    """The tally of the range."""
    repeats: float
    """How many of the reports one device may have sent."""


class LocationMap(ResponseBody):
    mechanism: Mechanism
    epsilon: float
    """The privacy loss of one report."""
    reports: int
    """Reports in the range. The map's values and `outside` sum to it."""
    outside: float
    """The estimated number of them that came from outside the box."""
    notes: list[str]

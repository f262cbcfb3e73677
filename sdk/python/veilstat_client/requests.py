"""The fields of each request. Generated from the service's models by `make openapi`: do not edit.

They type the client's keyword arguments, and the command line makes its options from them.
"""

# ruff: noqa: E501, E741
# fmt: off
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple, Required, TypedDict


class About(NamedTuple):
    description: str
    default: object = None


class ReadOptions(TypedDict, total=False):
    types: Annotated[Mapping[str, Literal["integer", "number", "text", "boolean", "date", "timestamp"]], About("Types by column name. Other columns get the narrowest type that holds all their cells.")]
    missing: Annotated[Sequence[str] | Mapping[str, Sequence[str]], About("Codes that mean missing, such as `[\"N\", \"-99\"]`: for all columns, or by column name.")]
    names: Annotated[Sequence[str] | None, About("Column names, for a file with no header.")]
    sheet: Annotated[str | None, About("The name of the sheet, in a workbook that has several.")]
    encoding: Annotated[str | None, About("The encoding of text that is not UTF-8 or UTF-16, such as `windows-1250`.")]
    separator: Annotated[str | None, About("The character between cells.")]
    decimal: Annotated[Literal[".", ","] | None, About("The decimal mark, which says whether `1.234` is about one or about a thousand.")]
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, About("The order of day, month and year in a date such as `03/04/21`.")]
    skip_rows: Annotated[int | None, About("How many rows, empty ones included, stand above the header.")]
    skip_footer: Annotated[int | None, About("How many rows, empty ones not counted, stand below the table.")]
    value_labels: Annotated[bool | None, About("Whether to read the labels of an SPSS or Stata file in place of its codes.")]
    timestamps: Annotated[Mapping[str, Sequence[str]], About("Columns to add, each from a date and a time of day: `{\"at\": [\"date\", \"time\"]}`.")]


class ReportBatch(TypedDict, total=False):
    values: Annotated[Sequence[int] | None, About("Positions in the collection's values, from 0.")]
    cohorts: Annotated[Sequence[int] | None, About("Each report's cohort, from 0.")]
    bits: Annotated[Sequence[str] | None, About("Each report's bits in hexadecimal, the most significant (bit k - 1) first.")]
    window: Annotated[int | None, About("A Unix time in the window that the reports are for. By default, that of their arrival.")]
    windows_late: Annotated[int | None, About("How many windows ago that was by the sender's clock. It is used if that clock is far off.")]
    ticket: Annotated[str | None, About("From the app's back end, for one report. It is ignored unless the collection has tickets.")]


class RapporOptions(TypedDict, total=False):
    k: Annotated[int, About("Bits in the Bloom filter.", 128)]
    h: Annotated[int, About("Hash functions: up to 16 in the `python` dialect, and 8 in `java`.", 1)]
    m: Annotated[int, About("Cohorts, each with hash functions of its own.", 64)]
    p: Annotated[float, About("The probability of sending 1 where the permanent response has 0.", 0)]
    q: Annotated[float, About("The probability of sending 1 where the permanent response has 1.", 1)]
    f: Annotated[float | None, About("The probability that the permanent response replaces a bit by a fair coin.")]
    hash: Annotated[Literal["python", "java"], About("Which of Google's clients the hashing follows. Its C++ client is `python` up to k = 256.", 'python')]
    client: Annotated[Literal["veilstat", "google_python", "google_cpp", "google_java"], About("The library that reports. Google's round `f` to 1/128, and then so does the collection.", 'veilstat')]


class GridOptions(TypedDict, total=False):
    bbox: Required[Annotated[Sequence[float], About("`[west, south, east, north]`. With west > east it crosses the antimeridian.")]]
    columns: Required[Annotated[int, About("")]]
    rows: Required[Annotated[int, About("")]]


class NewCollection(TypedDict, total=False):
    mechanism: Annotated[Literal["rr", "oue", "rappor", "staircase", "square_wave", "set_rr", "set_oue", "auto"], About("`auto` is whichever of `rr` and `oue` has less error, or RAPPOR if its options are given.", 'auto')]
    epsilon: Annotated[float | None, About("The privacy loss of one report.")]
    values: Annotated[Sequence[str] | None, About("The dictionary of `rr` and `oue`.")]
    other: Annotated[str | None, About("The one of the `values` that stands for anything else.")]
    rappor: Annotated[RapporOptions | None, About("RAPPOR's parameters.")]
    most_items: Annotated[int | None, About("Devices report sets of up to so many of the `values`. A larger set is cut at random.")]
    name: Annotated[str, About("The collection's name.")]
    grid: Annotated[GridOptions | None, About("In place of `values`: devices report locations. `auto` is then `staircase` or `rr`.")]
    steps: Annotated[Sequence[int] | None, About("How many of the nearest cells each step of `staircase` covers. By default, from epsilon.")]
    bounds: Annotated[Sequence[float] | None, About("In place of `values`: devices report numbers, clamped to this lowest and highest.")]
    questions: Annotated[Sequence[Mapping[str, Any]] | None, About("In place of `values`: devices answer two questions in one report.")]
    window_seconds: Annotated[int, About("Reports are summed by windows of this length, and a device reports once in each.", 86400)]
    epoch_seconds: Annotated[int | None, About("A device keeps its first value for this long, and pays once. By default, one window.")]
    max_delay_seconds: Annotated[int, About("How long after its window has ended a report is still taken.", 604800)]
    reports_per_minute: Annotated[int, About("How many reports each report key may add in a minute.", 6000000)]
    address_reports_per_minute: Annotated[int, About("The same for each address, where the service can tell them apart and there are no tickets.", 100)]
    tickets: Annotated[bool, About("Take a device's report only with a ticket from the app's back end.", False)]


class CollectionPlanRequest(TypedDict, total=False):
    mechanism: Annotated[Literal["rr", "oue", "rappor", "staircase", "square_wave", "set_rr", "set_oue", "auto"], About("`auto` is whichever of `rr` and `oue` has less error, or RAPPOR if its options are given.", 'auto')]
    epsilon: Annotated[float | None, About("The privacy loss of one report.")]
    values: Annotated[Sequence[str] | None, About("The dictionary of `rr` and `oue`.")]
    other: Annotated[str | None, About("The one of the `values` that stands for anything else.")]
    rappor: Annotated[RapporOptions | None, About("RAPPOR's parameters.")]
    most_items: Annotated[int | None, About("Devices report sets of up to so many of the `values`. A larger set is cut at random.")]
    margin: Required[Annotated[float, About("The wanted half-width of a 95% interval: 0.01 is one percentage point.")]]
    size: Annotated[int | None, About("The number of values, in place of listing them, or of RAPPOR's candidates.")]
    share: Annotated[float | None, About("The size of the share of interest. By default, the one that is hardest to measure.")]


class CollectionChange(TypedDict, total=False):
    closed: Annotated[bool | None, About("A closed collection takes no more reports, and can still be decoded.")]
    reports_per_minute: Annotated[int | None, About("How many reports each report key may add in a minute.")]
    address_reports_per_minute: Annotated[int | None, About("The same for each address, where the service can tell them apart and there are no tickets.")]
    tickets: Annotated[bool | None, About("Take a device's report only with a ticket. Issue a ticket key first.")]


class Rotation(TypedDict, total=False):
    overlap_days: Annotated[float, About("How long, at most, earlier report keys keep working for the apps that have them.", 90)]


class EstimateRequest(TypedDict, total=False):
    start: Annotated[str | date | None, About("Start with the window that holds this time. A time with no zone is in UTC.")]
    end: Annotated[str | date | None, About("Leave out the windows that start at or after this time.")]
    reports_per_device: Annotated[int | None, About("The most reports that a device sent in the range; by default, one in every window.")]
    false_reports: Annotated[int | None, About("Also give intervals that hold if up to so many of the reports are false.")]
    candidates: Annotated[Sequence[str] | None, About("The values to look for. RAPPOR only.")]
    quantiles: Annotated[Sequence[float] | None, About("For numbers: the quantiles to estimate. By default 0.1, 0.25, 0.5, 0.75 and 0.9.")]


class SeriesRequest(EstimateRequest, total=False):
    step: Annotated[int, About("Windows in each point.", 1)]


class ImportParamsForm(TypedDict, total=False):
    name: Annotated[str, About("")]
    client: Annotated[Literal["veilstat", "google_python", "google_cpp", "google_java"] | None, About("The library that made the reports. Needed unless 128 f is a whole number.")]
    hash: Annotated[Literal["python", "java"] | None, About("By default, that of the client.")]


class ImportReportsForm(TypedDict, total=False):
    kind: Annotated[Literal["reports", "counts"], About("")]
    client: Annotated[Literal["veilstat", "google_python", "google_cpp", "google_java"] | None, About("The library that made the reports. Needed unless 128 f is a whole number.")]
    at: Annotated[str | date | None, About("A time in their window; by default now.")]


class EstimateFromMapForm(TypedDict, total=False):
    spec: Annotated[str, About("JSON: `start`, `end`, `reports_per_device`, `false_reports`.", '{}')]


class MapRequest(TypedDict, total=False):
    candidates: Required[Annotated[Sequence[str], About("The values to hash.")]]


class QueryRequest(TypedDict, total=False):
    epsilon: Annotated[float | None, About("The cost of the whole release. Required, unless `rho` is given.")]
    delta: Annotated[float, About("If 0 and one is needed, the same share of your budget's delta as of its epsilon is taken.", 0)]
    rho: Annotated[float | None, About("In place of `epsilon`, for Gaussian noise on a `zcdp` dataset.")]
    mechanism: Annotated[Literal["laplace", "gaussian"], About("", 'laplace')]
    fresh: Annotated[bool, About("Pay for a new draw, even if there is a stored answer.", False)]
    version: Annotated[int | None, About("By default, the latest.")]
    sql: Annotated[str | None, About("")]
    parameters: Annotated[Sequence[bool | int | float | str | None] | Mapping[str, bool | int | float | str | None], About("The values of the SQL's placeholders: a list for `?`, or an object for `:name`.")]
    dataset: Annotated[str | None, About("")]
    aggregates: Annotated[Sequence[Mapping[str, Any]], About("")]
    group_by: Annotated[Sequence[str | Mapping[str, Any]], About("")]
    where: Annotated[Sequence[Mapping[str, Any]], About("All of these must hold.")]
    order_by: Annotated[Sequence[Mapping[str, Any]], About("")]
    limit: Annotated[int | None, About("")]
    bounds: Annotated[Mapping[str, Sequence[float]], About("By column, in place of the policy's. Values outside are clamped.")]
    max_rows_per_unit: Annotated[int | None, About("In place of the policy's cap. A unit with more matching rows counts as this many.")]
    max_groups_per_unit: Annotated[int | None, About("For COUNT(DISTINCT unit) by group. By default there is no cap.")]
    weighted: Annotated[bool, About("Whether to apply the policy's survey weights, if it has any.", True)]
    select_groups: Annotated[bool, About("Select groups privately, even where `proposed_values` or a range of dates gives them.", False)]


class PlanRequest(QueryRequest, total=False):
    width: Annotated[float | Mapping[str, float] | None, About("The wanted width of the 95% intervals: of all results, or by name.")]
    group_size: Annotated[int, About("The rows to assume in a group. Means, variances and quantiles sharpen as it grows.", 1000)]


class NewClient(TypedDict, total=False):
    name: Annotated[str, About("")]
    role: Required[Annotated[Literal["admin", "curator", "analyst", "auditor", "none"], About("")]]


class RoleChange(TypedDict, total=False):
    role: Required[Annotated[Literal["admin", "curator", "analyst", "auditor", "none"] | None, About("Null leaves the role to the person's groups.")]]


class CreateDatasetForm(TypedDict, total=False):
    name: Annotated[str, About("")]
    options: Annotated[str | None, About("How to read the file, as JSON: types, missing, names, sheet, encoding, separator, decimal, date_order, skip_rows, skip_footer, value_labels, timestamps.")]


class AddVersionForm(TypedDict, total=False):
    mode: Required[Annotated[Literal["append", "replace"], About("")]]
    options: Annotated[str | None, About("How to read the file, as JSON: types, missing, names, sheet, encoding, separator, decimal, date_order, skip_rows, skip_footer, value_labels, timestamps.")]
    reset_options: Annotated[bool, About("Whether to drop the options that earlier files were given.", False)]


class ErasureRequest(TypedDict, total=False):
    units: Required[Annotated[Sequence[bool | int | float | str], About("The ids of the people to erase.")]]
    column: Annotated[str | None, About("The column that holds those ids. By default, the policy's privacy unit.")]


class Registration(TypedDict, total=False):
    name: Annotated[str, About("")]
    table: Annotated[str | None, About("A table or view in Spark's catalogue, such as `census.persons`.")]
    folder: Annotated[str | None, About("Or a folder of Parquet files, as the cluster sees it.")]
    owner: Annotated[str | None, About("The curator who sets its policy and budgets. By default, you.")]


class Censoring(TypedDict, total=False):
    latitude: Required[Annotated[str, About("")]]
    longitude: Required[Annotated[str, About("")]]
    area: Required[Annotated[Mapping[str, Any], About("")]]


class Link(TypedDict, total=False):
    columns: Required[Annotated[Sequence[str], About("")]]
    to: Required[Annotated[str, About("A dataset of the same owner, which names a privacy unit or is linked itself.")]]
    keys: Required[Annotated[Sequence[str], About("Columns of `to` that tell its rows apart, in the order of `columns`.")]]


class TotalBudget(TypedDict, total=False):
    epsilon: Required[Annotated[float, About("The limit on all spending, past spending included.")]]
    delta: Annotated[float, About("Needed for Gaussian noise, and for groups that the policy does not declare.", 0)]
    accounting: Annotated[Literal["basic", "zcdp"], About("`basic` adds up epsilon and delta. `zcdp` fits in many more small queries.", 'basic')]


class PolicyBody(TypedDict, total=False):
    privacy_unit: Annotated[str | None, About("The column that says whose row it is. Null says that each row is a different person. It must be given, unless the table is linked or public.")]
    max_rows_per_unit: Annotated[int | None, About("A unit with more rows counts as this many. By default all of its rows count.")]
    proposed_max_rows_per_unit: Annotated[int | None, About("About how many rows the larger units have. Queries look there first, and cap nobody.")]
    weight: Annotated[str | None, About("A column of survey weights, with declared bounds. Queries are then weighted.")]
    columns: Annotated[Mapping[str, Mapping[str, Any]], About("By column name. Columns that are not listed can be queried too.")]
    censor: Annotated[Censoring | None, About("")]
    min_response_seconds: Annotated[float | None, About("The least time that a new noisy release takes for anybody but the owner.")]
    link: Annotated[Link | None, About("In place of a privacy unit and a budget: those of the table at the end of the links.")]
    public: Annotated[bool, About("Whether the table is about nobody. Analysts may then read it exactly, and join it.", False)]
    budget: Annotated[TotalBudget | None, About("The total over all clients. It must be given, unless the table is linked or public.")]


class BudgetBody(TypedDict, total=False):
    epsilon: Required[Annotated[float, About("The limit on all spending, past spending included.")]]
    delta: Annotated[float, About("Needed for Gaussian noise, and for groups that the policy does not declare.", 0)]


class Timeline(TypedDict, total=False):
    column: Required[Annotated[str, About("The column that says when a point was taken.")]]
    start: Annotated[str | date | None, About("Without an offset, it is read in `time_zone`.")]
    end: Annotated[str | date | None, About("The first instant that is left out.")]
    time_zone: Annotated[str, About("The IANA zone whose calendar and clock are meant.", 'UTC')]
    step: Annotated[str | None, About("A frame's length in ISO 8601, such as `PT1H`, `P7D` or `P1M`. It needs `start` and `end`.")]
    repeat: Annotated[Literal["hour_of_day", "day_of_week", "hour_of_week"] | None, About("In place of `step`, frames that recur.")]


class HeatmapRequest(TypedDict, total=False):
    epsilon: Annotated[float | None, About("The cost of the whole release. Required, unless `rho` is given.")]
    delta: Annotated[float, About("If 0 and one is needed, the same share of your budget's delta as of its epsilon is taken.", 0)]
    rho: Annotated[float | None, About("In place of `epsilon`, for Gaussian noise on a `zcdp` dataset.")]
    mechanism: Annotated[Literal["laplace", "gaussian"], About("", 'laplace')]
    fresh: Annotated[bool, About("Pay for a new draw, even if there is a stored answer.", False)]
    version: Annotated[int | None, About("By default, the latest.")]
    latitude: Required[Annotated[str, About("The column of latitudes, in degrees.")]]
    longitude: Required[Annotated[str, About("The column of longitudes, in degrees.")]]
    bbox: Required[Annotated[Sequence[float], About("`[west, south, east, north]`. With west > east it crosses the antimeridian.")]]
    censor: Annotated[Mapping[str, Any] | None, About("Areas to leave out, on top of the policy's.")]
    where: Annotated[Sequence[Mapping[str, Any]], About("Conditions that a row must all meet, as in a query.")]
    grid: Annotated[Sequence[int] | None, About("`[columns, rows]`. Required, unless `h3` is given.")]
    h3: Annotated[int | None, About("In place of `grid`, the resolution of H3 cells.")]
    time: Annotated[Timeline | None, About("By default there is one frame, of all rows.")]
    measure: Annotated[Literal["presence", "people", "time"], About("Each person's weight of 1 spread over their points, distinct people, or hours spent.", 'presence')]
    method: Annotated[Literal["adaptive", "plain"], About("`plain` adds noise to each cell and does no more: far noisier, but unbiased.", 'adaptive')]
    max_per_unit: Annotated[float | None, About("The most cells (`people`) or hours (`time`) of one person. By default nobody is cut off.")]
    max_gap_seconds: Annotated[int, About("For `time`: a point lasts until the person's next one, but no longer than this.", 300)]


class CheckRequest(HeatmapRequest, total=False):
    pass


class QualityRequest(HeatmapRequest, total=False):
    trials: Annotated[int, About("How many releases to simulate.", 5)]


class Group(TypedDict, total=False):
    where: Annotated[Sequence[Mapping[str, Any]], About("Conditions on top of the map's own.")]
    start: Annotated[str | date | None, About("In place of the map's `time.start`.")]
    end: Annotated[str | date | None, About("In place of the map's `time.end`.")]


class ComparisonRequest(HeatmapRequest, total=False):
    a: Required[Annotated[Group, About("")]]
    b: Required[Annotated[Group, About("")]]
    epsilons: Annotated[Sequence[float] | None, About("For each of the two maps. By default from a quarter of `epsilon` to four times it.")]
    zones: Annotated[int, About("At most this many zones lie along the map's longer side. Each gets a decision.", 8)]
    threshold: Annotated[float, About("A zone differs if its shares of the two maps differ by more than this.", 0.01)]
    trials: Annotated[int, About("How many pairs of releases to simulate at each epsilon.", 20)]


class CensoringAuditRequest(HeatmapRequest, total=False):
    people: Annotated[int, About("How many people to plant in the censored areas, beside those who were there.", 100)]
    trials: Annotated[int, About("How many releases to simulate with the areas occupied, and as many with them empty.", 50)]


class MapPeriod(TypedDict, total=False):
    column: Required[Annotated[str, About("The column that says when a point was taken.")]]
    start: Annotated[str | date | None, About("Without an offset, it is read in `time_zone`.")]
    end: Annotated[str | date | None, About("The first instant that is left out.")]
    time_zone: Annotated[str, About("The IANA zone whose calendar and clock are meant.", 'UTC')]


class TracksRequest(TypedDict, total=False):
    epsilon: Annotated[float | None, About("The cost of the whole release. Required, unless `rho` is given.")]
    delta: Annotated[float, About("If 0 and one is needed, the same share of your budget's delta as of its epsilon is taken.", 0)]
    rho: Annotated[float | None, About("In place of `epsilon`, for Gaussian noise on a `zcdp` dataset.")]
    mechanism: Annotated[Literal["laplace", "gaussian"], About("", 'laplace')]
    fresh: Annotated[bool, About("Pay for a new draw, even if there is a stored answer.", False)]
    version: Annotated[int | None, About("By default, the latest.")]
    latitude: Required[Annotated[str, About("The column of latitudes, in degrees.")]]
    longitude: Required[Annotated[str, About("The column of longitudes, in degrees.")]]
    bbox: Required[Annotated[Sequence[float], About("`[west, south, east, north]`. With west > east it crosses the antimeridian.")]]
    censor: Annotated[Mapping[str, Any] | None, About("Areas to leave out, on top of the policy's.")]
    where: Annotated[Sequence[Mapping[str, Any]], About("Conditions that a row must all meet, as in a query.")]
    time: Required[Annotated[MapPeriod, About("The column of timestamps and, if wanted, the period.")]]
    generator: Annotated[Literal["ngram", "graph"], About("A variable-order n-gram model, or a walk between neighbouring places with stay times.", 'ngram')]
    order: Annotated[int, About("For `ngram`: the most places on which the next one depends.", 3)]
    grid: Annotated[Sequence[int], About("Without anchors: the finest `[columns, rows]`, from which places are merged privately.", [128, 128])]
    anchors: Annotated[Sequence[Mapping[str, Any]] | None, About("Public points to snap to, in place of the grid. They must not be taken from the rows.")]
    edges: Annotated[Sequence[Sequence[int]] | None, About("Pairs of positions in `anchors`, from 0, such as roads. Every step follows one.")]
    directed: Annotated[bool, About("Whether an edge leads only from its first anchor to its second.", False)]
    max_gap_seconds: Annotated[int, About("A longer silence, or a longer rest in one spot, ends a trip.", 14400)]
    max_trips: Annotated[int | None, About("A person with more trips counts as if they had this many. By default all trips count.")]
    tracks: Annotated[int | None, About("How many to generate. By default `estimated_trips`, up to 20,000.")]


class TracksQualityRequest(TypedDict, total=False):
    job: Required[Annotated[str, About("The id of a finished job of yours that released tracks of this dataset.")]]


class EstimateOptions(TypedDict, total=False):
    start: Annotated[str | date | None, About("Start with the window that holds this time. A time with no zone is in UTC.")]
    end: Annotated[str | date | None, About("Leave out the windows that start at or after this time.")]
    reports_per_device: Annotated[int | None, About("The most reports that a device sent in the range; by default, one in every window.")]


class UploadTracksForm(TypedDict, total=False):
    name: Annotated[str, About("The dataset.")]
    unit: Annotated[Sequence[str] | None, About("Whose each file is: one for every file, in order, or one for all.")]
    unit_property: Annotated[str | None, About("In place of `unit`: the property that says whose a GeoJSON feature is.")]
    time_zone: Annotated[str | None, About("Of times without an offset. By default UTC.")]
    mode: Annotated[Literal["append", "replace"] | None, About("To add a version to a dataset that exists.")]


class RiskRequest(TypedDict, total=False):
    version: Annotated[int | None, About("The version of the dataset to read. By default, the latest.")]
    quasi_identifiers: Annotated[Sequence[str], About("The columns that an intruder could know about a person, such as age, sex and region. By default, those of the description.")]
    sensitive: Annotated[Sequence[str], About("The columns that an intruder must not learn. Each gets its l-diversity and t-closeness.")]
    weight: Annotated[str | None, About("The column of sampling weights: how many people each record stands for.")]
    household: Annotated[str | None, About("The column that tells who lives together.")]
    privacy_unit: Annotated[str | None, About("The column that tells whose each row is, so that classes count people and not rows. By default the one in the dataset's policy, if any.")]
    missing: Annotated[Literal["category", "wildcard"], About("Whether an empty cell is one more value, or matches any value as in sdcMicro.", 'category')]
    population_size: Annotated[int | None, About("The number of people that the table was drawn from. Turns on the population estimates.")]
    cluster: Annotated[str | None, About("The column of groups that were sampled whole, such as school classes.")]
    sampling_fraction: Annotated[float | None, About("For DIS. By default from `population_size`, else from the weights, else 1.")]
    max_msu_size: Annotated[int | None, About("The most columns in a set that is searched. By default as many as the limits allow.")]
    recursive_l: Annotated[int, About("The l of recursive (c, l)-diversity.", 2)]
    records: Annotated[Sequence[Mapping[str, bool | int | float | str | None]], About("People to score against the population, each with a value for every quasi-identifier.")]
    latitude: Annotated[str | None, About("With `longitude` and a privacy unit, turns on the risk of tracks. In degrees.")]
    longitude: Annotated[str | None, About("The column of each point's longitude.")]
    time: Annotated[str | None, About("The column of each point's date or timestamp.")]
    cell_metres: Annotated[Sequence[float], About("How precisely an intruder knows a point's place: the sides of square cells.", [100, 1000, 10000])]
    period_hours: Annotated[Sequence[float], About("How precisely an intruder knows a point's time.", [1, 24, 168])]


class AssessFileRiskForm(TypedDict, total=False):
    spec: Required[Annotated[str, About("The body of POST /v1/datasets/{name}/risk, as JSON.")]]
    options: Annotated[str | None, About("How to read the file, as JSON: types, missing, names, sheet, encoding, separator, decimal, date_order, skip_rows, skip_footer, value_labels, timestamps.")]


class Target(TypedDict, total=False):
    l: Annotated[float | None, About("The least diversity of each sensitive column in a class.")]
    l_kind: Annotated[Literal["distinct", "entropy"], About("Whether l counts values, or is exp(entropy).", 'distinct')]
    t: Annotated[float | None, About("The greatest earth mover's distance between a class and the whole file.")]
    k: Annotated[int | None, About("The fewest people who may share their quasi-identifiers.")]
    risk: Annotated[float | None, About("The greatest share re-identified by an intruder who knows who is in the file.")]


class AnonymizeRequest(TypedDict, total=False):
    version: Annotated[int | None, About("The version of the dataset to read. By default, the latest.")]
    keep: Annotated[Sequence[str], About("Columns to release unchanged. Those that neither this nor a step names are left out.")]
    quasi_identifiers: Annotated[Sequence[str] | None, About("The columns on which risk is measured. By default, those that the steps protect.")]
    sensitive: Annotated[Sequence[str], About("Columns to report l and t for, besides those that the steps name.")]
    weight: Annotated[str | None, About("The column of sampling weights, which is released. By default the description's.")]
    household: Annotated[str | None, About("The column of household ids, which is released with new numbers.")]
    target: Annotated[Target | None, About("The job fails, and yields no file, if the written file misses this.")]
    accept_miss: Annotated[bool, About("Make the file even if it misses the target. The miss is then its verdict.", False)]
    utility: Annotated[Literal["summary", "full"], About("`full` adds the whole utility report, with its plots and classifier.", 'summary')]
    formats: Annotated[Sequence[Literal["csv", "parquet", "excel", "spss", "stata"]], About("Formats to write besides CSV. They have types and labels, and missing values for `*`.")]
    steps: Annotated[Sequence[Mapping[str, Any]], About("The methods, which are applied in this order.")]
    recipe: Annotated[str | None, About("In place of `steps`: a saved recipe. Other fields that are given replace its own.")]


class SearchRequest(TypedDict, total=False):
    version: Annotated[int | None, About("The version of the dataset to read. By default, the latest.")]
    quasi_identifiers: Annotated[Sequence[str], About("The columns to protect. By default, those of the description.")]
    target: Required[Annotated[Target, About("The risk that is acceptable.")]]
    sensitive: Annotated[Sequence[str], About("The columns for l and t. They are released unchanged.")]
    keep: Annotated[Sequence[str], About("Other columns to release unchanged. Their relations count towards utility.")]
    weight: Annotated[str | None, About("The column of sampling weights, which is released. By default the description's.")]
    household: Annotated[str | None, About("The column of household ids, which is released with new numbers.")]
    hierarchies: Annotated[Mapping[str, Sequence[Sequence[str | None]] | Mapping[str, Any]], About("By column, as in `k_anonymize`.")]
    grid: Annotated[Sequence[Mapping[str, Any]] | None, About("Methods, each with lists of values to try. By default, all that suit the columns.")]
    loss: Annotated[Literal["two_way", "one_way", "entropy_lost", "information_loss"], About("The measure of lost usefulness by which candidates are ranked.", 'information_loss')]


class Decryption(TypedDict, total=False):
    key: Annotated[str, About("The name of one of the owner's keys. Encrypting makes it when it is first used.", 'default')]
    alphabet: Annotated[str | None, About("The characters to encrypt. By default digits stay digits, and A to Z keep their case.")]
    tweak: Annotated[str, About("Public text that changes the result, so that releases under one key cannot be joined.", '')]
    method: Required[Annotated[Literal["encrypt"], About("")]]
    values: Required[Annotated[Sequence[str | None], About("Values that an `encrypt` step with these options wrote.")]]


class TokenLookup(TypedDict, total=False):
    method: Required[Annotated[Literal["tokenize"], About("")]]
    job: Required[Annotated[str, About("The id of the job that made the tokens.")]]
    values: Required[Annotated[Sequence[str | None], About("The tokens.")]]


class Recipe(TypedDict, total=False):
    keep: Annotated[Sequence[str], About("Columns to release unchanged. Those that neither this nor a step names are left out.")]
    quasi_identifiers: Annotated[Sequence[str] | None, About("The columns on which risk is measured. By default, those that the steps protect.")]
    sensitive: Annotated[Sequence[str], About("Columns to report l and t for, besides those that the steps name.")]
    weight: Annotated[str | None, About("The column of sampling weights, which is released. By default the description's.")]
    household: Annotated[str | None, About("The column of household ids, which is released with new numbers.")]
    target: Annotated[Target | None, About("The job fails, and yields no file, if the written file misses this.")]
    accept_miss: Annotated[bool, About("Make the file even if it misses the target. The miss is then its verdict.", False)]
    utility: Annotated[Literal["summary", "full"], About("`full` adds the whole utility report, with its plots and classifier.", 'summary')]
    formats: Annotated[Sequence[Literal["csv", "parquet", "excel", "spss", "stata"]], About("Formats to write besides CSV. They have types and labels, and missing values for `*`.")]
    steps: Annotated[Sequence[Mapping[str, Any]], About("The methods, which are applied in this order.")]


class NewKey(TypedDict, total=False):
    name: Annotated[str, About("What steps will call it.")]
    secret: Annotated[str | None, About("16, 24 or 32 bytes in hexadecimal, to agree with another system. By default, random.")]


class SynthesisRequest(TypedDict, total=False):
    version: Annotated[int | None, About("The version of the dataset to read. By default, the latest.")]
    method: Annotated[Literal["xgboost", "forest", "logit", "compare", "dp"], About("A model of the rows, `compare` for the best of the three, or `dp`: differential privacy.", 'xgboost')]
    columns: Annotated[Sequence[str] | None, About("The columns to synthesise. By default all, except those that the policy hides.")]
    rows: Annotated[int | None, About("How many people to make. By default what the weights imply, or the data's size.")]
    rules: Annotated[Sequence[Mapping[str, Any]], About("What must hold in every row.")]
    report: Annotated[bool, About("Whether to measure utility and disclosure and write `report.html`.", True)]
    household: Annotated[str | None, About("The column that identifies households. By default the policy's privacy unit, if any.")]
    weight: Annotated[str | None, About("The column of sampling weights. It is not output: each synthetic row is one person.")]
    stratum: Annotated[str | None, About("The column, such as the region, within which household counts and totals are kept.")]
    age: Annotated[str | None, About("The column of ages. By default one with a name such as `age`.")]
    sex: Annotated[str | None, About("The column of sexes. By default one with such a name, or with values such as `female`.")]
    categorical: Annotated[Sequence[str], About("Columns of numbers that are codes. Those with `values` in the policy are known to be.")]
    amounts: Annotated[Literal["classes", "regression"], About("Draw a class and then a value within it, or use a two-step regression.", 'classes')]
    totals: Annotated[Sequence[Mapping[str, Any]], About("Columns that are the sums of others.")]
    relations: Annotated[bool, About("Whether to find and keep the relations that the real rows keep, such as orders and sums.", True)]
    ignore_relations: Annotated[Sequence[str], About("Relations not to keep: each by its name in the result, or a whole kind such as `order`.")]
    margins: Annotated[Sequence[Mapping[str, Any]], About("Known counts, to which the population is calibrated.")]
    margin_tables: Annotated[Mapping[str, Sequence[Sequence[str | None]]], About("Tables of known counts by name, as rows. The header ends in `people` or `households`.")]
    areas: Annotated[Sequence[Sequence[str | None]] | None, About("Small areas to assign households to, as rows: the name, the stratum and the size of each.")]
    margin_tolerance: Annotated[float, About("The share by which a known count may be off, besides 2 for rounding.", 0.01)]
    identifiers: Annotated[Literal["replace", "refuse"], About("Whether a column that looks like an identifier gets serial numbers, or stops the job.", 'replace')]
    formats: Annotated[Sequence[Literal["csv", "parquet", "excel", "spss", "stata"]], About("Formats to write besides CSV. They have types and labels.")]
    holdout: Annotated[float, About("The share of households kept from the models, to measure disclosure against. With 0, all are used, and each in turn is held out and compared with the rest.", 0)]
    epsilon: Annotated[float | None, About("For `dp`: what to spend.")]
    delta: Annotated[float, About("For `dp`. By default the same share of the budget's delta as of its epsilon.", 0)]
    rho: Annotated[float | None, About("For `dp` on a dataset with zCDP accounting, in place of `epsilon`.")]
    fresh: Annotated[bool, About("For `dp`: pay for a new release even if the same one is stored.", False)]
    orders: Annotated[Sequence[Sequence[str]], About("For `dp`: lists of columns, each of which is never below the one before it.")]
    hierarchies: Annotated[Mapping[str, Sequence[Sequence[str | None]]], About("For `dp`: by column, rows of a code and its ever coarser labels. A header names columns.")]


class SynthesisAuditRequest(TypedDict, total=False):
    job: Required[Annotated[str, About("The id of a finished job of yours that used the method `dp`.")]]


class UtilityRequest(TypedDict, total=False):
    version: Annotated[int | None, About("The version of the dataset to read. By default, the latest.")]
    columns: Annotated[Sequence[str] | None, About("The columns to compare. By default all that the tables share, but for a privacy unit.")]
    categorical: Annotated[Sequence[str], About("Columns whose numbers are codes, and must not be put in bands.")]
    weight: Annotated[str | None, About("The original's column of sampling weights.")]
    released_weight: Annotated[str | None, About("The released table's. By default the column that `weight` names, if it has one.")]
    hierarchies: Annotated[Mapping[str, Sequence[Sequence[str]]], About("By column, rows of a value and its labels. `*`, ranges and masks are read without one.")]
    released: Required[Annotated[str, About("The dataset whose latest version is the released table. You must own it too.")]]


class RehearsalRequest(QueryRequest, total=False):
    made_up_rows: Annotated[int | None, About("How many rows to make up. By default 10,000, or fewer for a very wide table.")]


class NewOwner(TypedDict, total=False):
    owner: Required[Annotated[str, About("The curator who may use the name from now on.")]]


class SupplyLedgerForm(TypedDict, total=False):
    keep_hold: Annotated[bool, About("For a file that may not be the last: add only its charges.", False)]


class StatedSpending(TypedDict, total=False):
    epsilon: Annotated[float | None, About("Under `basic` accounting.")]
    rho: Annotated[float | None, About("Under `zcdp` accounting.")]
    delta: Annotated[float | None, About("Required if the budget has a delta.")]
    clients: Annotated[Mapping[str, Any], About("A client that this ledger knows, and that is not named, is taken to have spent all that the total rises by. Name those whose first budget came after the backup, or they start from 0.")]


class TablesRequest(TypedDict, total=False):
    epsilon: Annotated[float | None, About("The cost of the whole release. Required, unless `rho` is given.")]
    delta: Annotated[float, About("If 0 and one is needed, the same share of your budget's delta as of its epsilon is taken.", 0)]
    rho: Annotated[float | None, About("In place of `epsilon`, for Gaussian noise on a `zcdp` dataset.")]
    mechanism: Annotated[Literal["laplace", "gaussian"], About("", 'laplace')]
    fresh: Annotated[bool, About("Pay for a new draw, even if there is a stored answer.", False)]
    version: Annotated[int | None, About("By default, the latest.")]
    tables: Required[Annotated[Sequence[Sequence[str]], About("The variables or columns of each table. An empty list is the total.")]]
    variables: Annotated[Mapping[str, Mapping[str, Any]], About("")]
    weights: Annotated[Literal["tables", "cells"] | Sequence[float], About("Whether all tables' errors matter equally, or all cells'. Or a weight for each table.", 'tables')]
    where: Annotated[Sequence[Mapping[str, Any]], About("All of these must hold.")]
    count: Annotated[Literal["rows", "units"], About("With `units`, each privacy unit counts once, shared evenly among its rows.", 'rows')]
    sum: Annotated[str | None, About("A column to add up, in place of counting.")]
    bounds: Annotated[Sequence[float] | None, About("For `sum`, in place of the policy's. Values outside are clamped.")]
    max_rows_per_unit: Annotated[int | None, About("In place of the policy's cap. A unit with more matching rows counts as this many.")]
    weighted: Annotated[bool, About("Whether to apply the policy's survey weights, if it has any.", True)]


class TablesPlanRequest(TablesRequest, total=False):
    standard_error: Annotated[float | None, About("The most that any table's may be.")]


class ProposalRequest(TypedDict, total=False):
    epsilon: Annotated[float | None, About("The cost of the whole release. Required, unless `rho` is given.")]
    delta: Annotated[float, About("If 0 and one is needed, the same share of your budget's delta as of its epsilon is taken.", 0)]
    rho: Annotated[float | None, About("In place of `epsilon`, for Gaussian noise on a `zcdp` dataset.")]
    mechanism: Annotated[Literal["laplace", "gaussian"], About("Gaussian noise is the sharper for more than a few columns.", 'gaussian')]
    fresh: Annotated[bool, About("Pay for a new draw, even if there is a stored answer.", False)]
    version: Annotated[int | None, About("By default, the latest.")]
    columns: Annotated[Sequence[str] | None, About("By default, all visible ones with no stated bounds or values. Fewer get more of the cost.")]
    values: Annotated[bool, About("Whether to propose group values, which needs a delta.", True)]


class StatedDescription(TypedDict, total=False):
    columns: Annotated[Mapping[str, Mapping[str, Any]], About("By column, what you state in place of the proposal.")]


class PreviewFileForm(TypedDict, total=False):
    options: Annotated[str | None, About("How to read the file, as JSON: types, missing, names, sheet, encoding, separator, decimal, date_order, skip_rows, skip_footer, value_labels, timestamps.")]
    rows: Annotated[int, About("How many of the first rows to show.", 10)]


class PreviewVersionForm(AddVersionForm, total=False):
    rows: Annotated[int, About("How many of the first rows to show.", 10)]


class QuotaChange(TypedDict, total=False):
    limit_bytes: Required[Annotated[int | None, About("Null puts the client back on the service's default.")]]


class TokenGrant(TypedDict, total=False):
    grant_type: Required[Annotated[Literal["authorization_code", "refresh_token"], About("")]]
    code: Annotated[str | None, About("")]
    code_verifier: Annotated[str | None, About("")]
    redirect_uri: Annotated[str | None, About("")]
    refresh_token: Annotated[str | None, About("")]

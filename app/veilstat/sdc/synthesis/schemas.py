"""What a caller asks of synthesis, its check against the columns, and what the job answers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from veilstat.core.columns import Column, find_column
from veilstat.core.conditions import ColumnCondition, Comparator, usual_spelling
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import DatasetRequest, RequestBody, ResponseBody
from veilstat.core.verdict import Judgement
from veilstat.sdc.files.schemas import ExportFormat
from veilstat.sdc.synthesis.count_rows import HOUSEHOLD_SIZE, CountRows, Unit, key_columns
from veilstat.sdc.utility.schemas import Utility

Value = bool | int | float | Annotated[str, Field(max_length=1_000)]
MAX_ROWS = 100_000_000
MAX_COLUMNS = 1_000

Model = Literal["xgboost", "forest", "logit"]
RelationKind = Literal["order", "dependency", "formula", "date", "ages"]
RequestT = TypeVar("RequestT", bound="ModelRequest")


class RuleCondition(ColumnCondition):
    """A test of one cell against a value, or against another cell of its row."""

    column: str
    """The column that is tested."""
    op: Annotated[Comparator, BeforeValidator(usual_spelling)] = "="
    """The comparison."""
    value: Value | Annotated[list[Value], Field(min_length=1, max_length=1_000)] | None = None
    """What to compare with: a list for `in` and `not in`, and nothing for tests of null."""
    other: str | None = None
    """In place of `value`: another column of numbers or times."""

    @model_validator(mode="after")
    def _has_its_operand(self) -> Self:
        operands = (self.value is not None) + (self.other is not None)
        if self.op.startswith("is"):
            if operands:
                raise ValueError(f"`{self.op}` takes neither `value` nor `other`")
        elif operands != 1:
            raise ValueError(f"`{self.op}` needs either `value` or `other`")
        elif isinstance(self.value, list) != self.op.endswith("in"):
            raise ValueError("`in` and `not in` take a list, and other comparisons a single value")
        return self

    def __str__(self) -> str:
        operand = self.other or ("" if self.value is None else repr(self.value))
        return f"{self.column} {self.op} {operand}".strip()


class Rule(RequestBody):
    """Every row that meets all of `if` meets all of `then`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    given: list[RuleCondition] = Field(default_factory=list, alias="if", max_length=20)
    """The rows that the rule is about. By default, all."""
    then: list[RuleCondition] = Field(min_length=1, max_length=20)
    """What must hold in them. An empty cell breaks only `=`, `in` and `is not null`."""

    @property
    def columns(self) -> set[str]:
        conditions = self.given + self.then
        return {c.column for c in conditions} | {c.other for c in conditions if c.other is not None}


class Total(RequestBody):
    """A column that is the sum of others, as income is of its sources."""

    total: str
    """The column that holds the sum."""
    components: list[str] = Field(min_length=2, max_length=50)
    """The columns that add up to it."""


class Margin(RequestBody):
    """A known number of people or households, from a census or a register."""

    where: dict[str, Value | tuple[Value, Value] | None] = Field(min_length=1, max_length=10)
    """By column: a value, or `[low, high]` with both ends included."""
    count: float = Field(ge=0, le=1e10)
    """How many in the population are like that."""
    unit: Unit = "people"
    """What is counted. A household is counted if any of its members is like that."""

    def conditions(self) -> list[RuleCondition]:
        conditions = []
        for column, value in self.where.items():
            if isinstance(value, tuple):
                conditions.append(RuleCondition(column=column, op=">=", value=value[0]))
                conditions.append(RuleCondition(column=column, op="<=", value=value[1]))
            else:
                op: Comparator = "is null" if value is None else "="
                conditions.append(RuleCondition(column=column, op=op, value=value))
        return conditions


class ModelRequest(DatasetRequest):
    """Synthesis from models of the rows, which is not differentially private."""

    method: Model | Literal["compare"] = "xgboost"
    """A model of the rows, or `compare` for the best of the three."""
    columns: list[str] | None = Field(default=None, min_length=1, max_length=MAX_COLUMNS)
    """The columns to synthesise. By default all, except those that the policy hides."""
    rows: int | None = Field(default=None, ge=1, le=MAX_ROWS)
    """How many people to make. By default what the weights imply, or the data's size."""
    rules: list[Rule] = Field(default_factory=list, max_length=200)
    """What must hold in every row."""
    report: bool = True
    """Whether to measure utility and disclosure and write `report.html`."""

    household: str | None = None
    """The column that identifies households. By default the policy's privacy unit, if any."""
    weight: str | None = None
    """The column of sampling weights. It is not output: each synthetic row is one person."""
    stratum: str | None = None
    """The column, such as the region, within which household counts and totals are kept."""
    age: str | None = None
    """The column of ages. By default one with a name such as `age`."""
    sex: str | None = None
    """The column of sexes. By default one with such a name, or with values such as `female`."""
    categorical: list[str] = Field(default_factory=list, max_length=MAX_COLUMNS)
    """Columns of numbers that are codes. Those with `values` in the policy are known to be."""
    amounts: Literal["classes", "regression"] = "classes"
    """Draw a class and then a value within it, or use a two-step regression."""
    totals: list[Total] = Field(default_factory=list, max_length=20)
    """Columns that are the sums of others."""
    relations: bool = True
    """Whether to find and keep the relations that the real rows keep, such as orders and sums."""
    ignore_relations: list[str] = Field(default_factory=list, max_length=MAX_COLUMNS)
    """Relations not to keep: each by its name in the result, or a whole kind such as `order`."""
    margins: list[Margin] = Field(default_factory=list, max_length=2_000)
    """Known counts, to which the population is calibrated."""
    margin_tables: dict[str, CountRows] = Field(default_factory=dict, max_length=50)
    """Tables of known counts by name, as rows. The header ends in `people` or `households`."""
    areas: CountRows | None = None
    """Small areas to assign households to, as rows: the name, the stratum and the size of each."""
    margin_tolerance: float = Field(default=0.01, ge=0, le=0.5)
    """The share by which a known count may be off, besides 2 for rounding."""
    identifiers: Literal["replace", "refuse"] = "replace"
    """Whether a column that looks like an identifier gets serial numbers, or stops the job."""
    formats: list[ExportFormat] = Field(default_factory=list, max_length=5)
    """Formats to write besides CSV. They have types and labels."""
    holdout: float = Field(default=0, ge=0, le=0.5)
    """The share of households kept from the models, to measure disclosure against.
    With 0, all are used, and each in turn is held out and compared with the rest."""

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if self.weight is not None and self.weight == self.household:
            raise ValueError("`weight` and `household` must be different columns")
        return self

    @model_validator(mode="after")
    def _check_areas(self) -> Self:
        if self.areas is None:
            return self
        if self.rows is not None:
            raise ValueError("`areas` sets the population's size. Leave `rows` out")
        if key_columns(self.areas)[1:] != [self.stratum] * (self.stratum is not None):
            raise ValueError(
                "The columns of `areas` must be the areas' names, then the `stratum` if the "
                "request names one, and `people`, `households` or both"
            )
        return self

    @property
    def area_column(self) -> str | None:
        return key_columns(self.areas)[0] if self.areas else None

    @property
    def has_known_counts(self) -> bool:
        return bool(self.margins or self.margin_tables or self.areas)


class Copies(ResponseBody):
    synthetic: float
    """The share of synthetic ones that match."""
    holdout: float
    """The share of held-out real ones that match: what chance alone gives."""
    excess: float
    """The first share less the second."""


class ClosestRecordDistances(ResponseBody):
    """Gower distances to the closest training record, from 0 (the same) to 1."""

    fifth_percentile: float
    """The distance that the closest 5% lie within."""
    median: float
    """The distance that half lie within."""


class NearestRecords(ResponseBody):
    synthetic: ClosestRecordDistances
    """From synthetic records."""
    holdout: ClosestRecordDistances
    """From held-out real records."""
    closer: float
    """How often a synthetic record is nearer than a held-out one. Chance gives 0.5."""


class Disclosure(ResponseBody):
    copied_records: Copies
    """Records that equal, in every column, a training record that is unique."""
    copied_households: Copies | None
    """Households that equal a training household in stratum and in each member's age and sex."""
    nearest_record: NearestRecords
    """The distance to closest record, from synthetic and from held-out records."""


class ModelScore(ResponseBody):
    method: Model
    """The model."""
    distance: float
    """The mean total-variation distance of its three-way tables from those of held-out rows."""
    excess_copies: float
    """Its share of copied records, less that of the held-out rows."""


class ColumnTreatment(ResponseBody):
    column: str
    """The column's name."""
    treatment: Literal["category", "count", "amount", "component", "computed", "replaced"]
    """How its values were made. `computed` means by a formula, and `replaced` serial numbers."""
    per_household: bool = False
    """Whether it is the same for all members of a household."""


class MarginFit(ResponseBody):
    margin: str
    """The people who are counted."""
    target: float
    """The declared count, scaled to `rows` if that was given."""
    achieved: int
    """The count in the synthetic population."""


class MarginTableFit(ResponseBody):
    table: str
    """Its name. Those of `margins` that name the same columns make one table."""
    unit: Unit
    """What it counts."""
    cells: int
    """How many counts it has."""
    missed: int
    """How many of them the population misses by more than `margin_tolerance`."""
    furthest: MarginFit
    """The one that is furthest off, for its size."""


class RuleBreaches(ResponseBody):
    rule: str
    """The rule."""
    real_rows: int
    """How many real rows break it. No synthetic row does."""


class FoundRelation(ResponseBody):
    name: str
    """What `ignore_relations` takes to switch it off, such as `order:admitted:discharged`."""
    kind: RelationKind
    """Its kind."""
    columns: list[str]
    """The columns that it ties together."""
    relation: str
    """What it says."""
    kept: bool
    """False if the request switched it off, or if keeping it would expose households."""
    real_rows: int | None
    """How many real rows break it. Null unless it is kept."""
    synthetic_rows: int | None
    """How many synthetic rows break it, of up to 100,000. Null unless it is kept."""


class SynthesisResult(Judgement):
    """Of a model-based method. All of it is exact, and for the dataset's owner alone."""

    method: Model
    """The model that made the file."""
    rows: int
    """People in the file."""
    households: int | None
    """Households in the file, if the data have them."""
    columns: list[ColumnTreatment]
    """How each column was made."""
    rules: list[RuleBreaches]
    """The declared rules."""
    relations: list[FoundRelation]
    """The relations that were found in the real rows."""
    margins: list[MarginFit]
    """The declared margins."""
    margin_tables: list[MarginTableFit]
    """How well each table of known counts is met."""
    ranking: list[ModelScore]
    """With `compare`, the three models, best first."""
    notes: list[str]
    """What was assumed or left out, and deserves a look."""
    utility: Utility | None
    """Of up to 100,000 synthetic people against the weighted real ones. Null without `report`."""
    disclosure: Disclosure | None
    """Of the same people. Null without `report`."""

    added_later = ("findings", "margin_tables", "relations", "tone", "verdict")


class SynthesisAuditResult(Judgement):
    """Of a private file against the real rows. It is exact, and for the owner alone."""

    utility: Utility
    """Of the file's first rows, about 100,000 at most."""
    disclosure: Disclosure
    """Of the same rows."""

    added_later = ("findings", "tone", "verdict")


def complete(request: RequestT, columns: Sequence[Column]) -> RequestT:
    """The request, checked and with its columns listed."""
    check_names(request, columns)
    for name in named_columns(request)["totals"]:
        if not find_column(columns, name).type.is_numeric:
            raise InvalidRequest(
                f"A total and its components must be numbers, and {name!r} is not. If it has a "
                "code for missing values, upload the file with that code in `missing`.",
                field="totals",
            )
    output = request.columns or [column.name for column in columns]
    request = request.model_copy(update={"columns": output})
    output_columns(request, output)
    _check_known_counts(request)
    return request


def _check_known_counts(request: ModelRequest) -> None:
    if request.area_column in [*(request.columns or []), *filter(None, [request.household])]:
        raise InvalidRequest(
            f"The first column of `areas` is added to the file, which has {request.area_column!r} "
            "already. Rename it, or leave that one out of `columns`.",
            field="areas",
        )
    headers = [rows[0] for rows in (*request.margin_tables.values(), request.areas) if rows]
    units = {margin.unit for margin in request.margins}.union(*headers)
    if "households" in units and request.household is None:
        raise InvalidRequest(
            "To count households, name the column that identifies them in `household`.",
            field="household",
        )


def with_codes(request: RequestT, names: Iterable[str]) -> RequestT:
    """The request, with those of `names` in `categorical` that play no other part."""
    uncoded = {*named_columns(request)["totals"], request.household, request.weight}
    coded = [name for name in names if name in (request.columns or [name]) and name not in uncoded]
    return request.model_copy(update={"categorical": request.categorical + coded})


def check_names(request: ModelRequest, columns: Sequence[Column]) -> None:
    named = named_columns(request) | {
        "columns": request.columns or [],
        "household": [] if request.household is None else [request.household],
        "weight": [] if request.weight is None else [request.weight],
    }
    for field, names in named.items():
        for name in names:
            find_column(columns, name, field=field)


def named_columns(request: ModelRequest) -> dict[str, list[str]]:
    """By field of the request, the columns that it names and that must be synthesised."""
    singles = {"stratum": request.stratum, "age": request.age, "sex": request.sex}
    return {field: [name] for field, name in singles.items() if name is not None} | {
        "categorical": request.categorical,
        "totals": [name for total in request.totals for name in (total.total, *total.components)],
        "rules": sorted({name for rule in request.rules for name in rule.columns}),
        "margins": sorted({name for m in request.margins for name in m.where} - {HOUSEHOLD_SIZE}),
        "margin_tables": sorted(
            {name for rows in request.margin_tables.values() for name in key_columns(rows)}
            - {HOUSEHOLD_SIZE, request.area_column}
        ),
    }


def output_columns(request: ModelRequest, available: list[str]) -> list[str]:
    """The file's columns, in order."""
    output = [name for name in request.columns or available if name != request.weight]
    if request.household is not None and request.household not in output:
        output.insert(0, request.household)
    named = named_columns(request)
    for field, names in (("columns", output), ("totals", named["totals"])):
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise InvalidRequest(
                f"`{field}` names {repeated[0]!r} twice. Name it once.", field=field
            )
    for field, names in named.items():
        for name in names:
            if name not in output or name == request.household:
                raise InvalidRequest(
                    f"`{field}` names {name!r}, which is not among the synthesised columns. Add it "
                    "to `columns`; the weight and the household's identifier cannot be used here.",
                    field=field,
                )
    if len(output) > MAX_COLUMNS:
        raise InvalidRequest(
            f"The table has {len(output):,} columns, and the limit is {MAX_COLUMNS}. "
            "Choose some in `columns`.",
            field="columns",
        )
    return output

"""The bodies that ask for a set of tables or for its price, and the replies."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, model_validator

from veilstat.core.models import RequestBody, ResponseBody
from veilstat.core.values import JsonValue
from veilstat.dp.pricing import Quote
from veilstat.dp.queries.answers import BudgetShare
from veilstat.dp.requests import ReleaseRequest
from veilstat.privacy.budgets import Charged, ChargedRho
from veilstat.privacy.noise import Mechanism
from veilstat.privacy.plan.json_filters import Conditions
from veilstat.privacy.plan.operations import MAX_LIST_LENGTH
from veilstat.privacy.policy import Bounds, Cap

MAX_TABLES = 200
MAX_VARIABLES = 50
MAX_EDGES = 200

Label = Annotated[str, Field(min_length=1, max_length=200)]
Merged = Annotated[list[JsonValue | None], Field(min_length=1, max_length=MAX_LIST_LENGTH)]


class NumberRange(RequestBody):
    at_least: int | float | None = None
    below: int | float | None = None

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.at_least is not None and self.below is not None and self.at_least >= self.below:
            raise ValueError("at_least must be less than below")
        return self


class VariableSpec(RequestBody):
    """A column, with at most one of `edges`, `ranges` and `groups`."""

    column: str
    edges: list[int | float] | None = Field(None, min_length=1, max_length=MAX_EDGES)
    """Bands of numbers, each including its lower edge."""
    ranges: dict[Label, NumberRange] | None = Field(None, min_length=1, max_length=50)
    """Named ranges of numbers. They may overlap, and leave gaps."""
    groups: dict[Label, Merged] | None = Field(None, min_length=1, max_length=MAX_LIST_LENGTH)
    """Named lists of values: merged categories, or a level of a geography."""

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if sum(part is not None for part in (self.edges, self.ranges, self.groups)) > 1:
            raise ValueError("Give only one of edges, ranges and groups")
        if any(low >= high for low, high in pairwise(self.edges or ())):
            raise ValueError("The edges must rise")
        return self


class TablesRequest(ReleaseRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "tables": [[], ["sex"], ["sex", "band"]],
                    "variables": {"band": {"column": "age", "edges": [18, 65]}},
                    "epsilon": 1,
                }
            ]
        }
    )

    tables: list[Annotated[list[str], Field(max_length=8)]] = Field(
        min_length=1, max_length=MAX_TABLES
    )
    """The variables or columns of each table. An empty list is the total."""
    variables: dict[Label, VariableSpec] = Field(default_factory=dict, max_length=MAX_VARIABLES)
    weights: Literal["tables", "cells"] | list[Annotated[float, Field(ge=1e-3, le=1e3)]] = "tables"
    """Whether all tables' errors matter equally, or all cells'. Or a weight for each table."""
    where: Conditions = Field(default_factory=list)
    """All of these must hold."""
    count: Literal["rows", "units"] = "rows"
    """With `units`, each privacy unit counts once, shared evenly among its rows."""
    sum: str | None = None
    """A column to add up, in place of counting."""
    bounds: Bounds | None = None
    """For `sum`, in place of the policy's. Values outside are clamped."""
    max_rows_per_unit: Cap | None = None
    """In place of the policy's cap. A unit with more matching rows counts as this many."""
    weighted: bool = True
    """Whether to apply the policy's survey weights, if it has any."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if isinstance(self.weights, list) and len(self.weights) != len(self.tables):
            raise ValueError("Give as many weights as tables")
        if self.bounds and self.sum is None:
            raise ValueError("bounds goes with sum")
        if self.count == "units" and self.max_rows_per_unit:
            raise ValueError("A count of units takes no max_rows_per_unit")
        return self


class TablesPlanRequest(TablesRequest):
    """A set's body. With `standard_error`, leave out `epsilon` to learn which one buys it."""

    standard_error: PositiveFloat | None = None
    """The most that any table's may be."""

    def _needs_cost(self) -> bool:
        return not self.standard_error


class PlannedTable(ResponseBody):
    variables: list[str]
    cells: int | None
    """Null if values must be selected first."""
    standard_error: float | None
    """The root mean square over its cells. Null if it depends on the data."""


class TablesPlan(Quote):
    tables: list[PlannedTable]
    notes: list[str]


class PublishedTable(ResponseBody):
    variables: list[str]
    file: str
    cells: int
    standard_error: float
    """The root mean square over its cells, of the noise that the intervals allow for."""


class TablesResult(ResponseBody):
    tables: list[PublishedTable]
    total: int | float | None
    """Null if the noise hides it."""
    total_interval: list[int | float | None]
    """`[low, high]` at 95%. An end is null if the noise hides it."""
    max_rows_per_unit: int | None
    """The cap that was stated or chosen. Null where each row is a unit."""
    charged: ChargedRho | Charged
    version: int
    mechanism: Mechanism
    split: list[BudgetShare]
    """What the cost was spent on."""
    notes: list[str]

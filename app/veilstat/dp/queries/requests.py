"""The bodies that ask for an answer, or for its price."""

import json
from typing import Annotated, Literal, Self

from pydantic import (
    AllowInfNan,
    ConfigDict,
    Field,
    PositiveFloat,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)

from veilstat.core.models import Name, RequestBody
from veilstat.dp.requests import ReleaseRequest
from veilstat.privacy.plan.expressions import Period
from veilstat.privacy.plan.json_filters import Conditions
from veilstat.privacy.policy import Bounds, Cap

MAX_SQL_LENGTH = 200_000
MAX_LISTED = 200

FunctionName = Literal[
    "count", "count_distinct", "sum", "avg", "variance", "stddev", "var_pop", "stddev_pop",
    "median", "quantile", "min", "max", "covar_pop", "covar_samp", "corr", "regr_slope",
]  # fmt: skip
Parameter = StrictBool | StrictInt | Annotated[StrictFloat, AllowInfNan(False)] | StrictStr | None
ResultName = Annotated[str | None, Field(alias="as", min_length=1, max_length=200)]


class AggregateSpec(RequestBody):
    function: FunctionName
    """`min` and `max` are refused, with a pointer to `quantile`."""
    column: str | None = None
    """Leave it out to count rows."""
    other_column: str | None = Field(None, exclude_if=lambda value: value is None)
    """For a covariance, a correlation, or the slope of `column` on this one."""
    quantile: float | None = None
    where: Conditions = Field(default_factory=list)
    """A filter for this aggregate alone."""
    name: ResultName = None


class GroupSpec(RequestBody):
    column: str
    edges: list[int | float] | None = Field(None, min_length=1, max_length=200)
    """Groups numbers into the bins between these edges, each including its lower one."""
    part: Period | None = None
    """Groups dates or times by this part, in UTC."""
    name: ResultName = None


class SortSpec(RequestBody):
    column: str
    """The name of a result."""
    descending: bool = False


class QueryRequest(ReleaseRequest):
    """Give `sql`, or else `dataset` and `aggregates`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"sql": "SELECT sex, COUNT(*), AVG(age) FROM census GROUP BY sex", "epsilon": 0.5}
            ]
        }
    )

    sql: str | None = Field(None, max_length=MAX_SQL_LENGTH)
    parameters: list[Parameter] | dict[str, Parameter] = Field(
        default_factory=list, exclude_if=lambda value: not value
    )
    """The values of the SQL's placeholders: a list for `?`, or an object for `:name`."""
    dataset: Name | None = None
    aggregates: list[AggregateSpec] = Field(default_factory=list, max_length=MAX_LISTED)
    group_by: list[str | GroupSpec] = Field(default_factory=list, max_length=MAX_LISTED)
    where: Conditions = Field(default_factory=list)
    """All of these must hold."""
    order_by: list[SortSpec] = Field(default_factory=list, max_length=MAX_LISTED)
    limit: int | None = Field(None, ge=0, lt=2**31)

    bounds: dict[str, Bounds] = Field(default_factory=dict)
    """By column, in place of the policy's. Values outside are clamped."""
    max_rows_per_unit: Cap | None = None
    """In place of the policy's cap. A unit with more matching rows counts as this many."""
    max_groups_per_unit: Cap | None = None
    """For COUNT(DISTINCT unit) by group. By default there is no cap."""
    weighted: bool = True
    """Whether to apply the policy's survey weights, if it has any."""
    select_groups: bool = Field(False, exclude_if=lambda value: not value)
    """Select groups privately, even where `proposed_values` or a range of dates gives them."""

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        fields = (self.dataset, self.aggregates, self.group_by, self.where, self.order_by)
        if self.sql is not None and (any(fields) or self.limit is not None):
            raise ValueError("Give sql, or dataset and aggregates, but do not mix the two forms")
        if self.sql is None and not (self.dataset and self.aggregates):
            raise ValueError("Give sql, or dataset and aggregates")
        if self.sql is None and self.parameters:
            raise ValueError("parameters go with sql")
        return self

    def _may_be_free(self) -> bool:
        return self.sql is not None

    def summary(self) -> str:
        """For the ledger."""
        if self.sql is None:
            return self.model_dump_json(exclude_defaults=True, by_alias=True)
        return self.sql + (f"\n-- with {json.dumps(self.parameters)}" if self.parameters else "")


class PlanRequest(QueryRequest):
    """A query's body. With `width`, leave out `epsilon` to learn which one buys it."""

    width: PositiveFloat | dict[str, PositiveFloat] | None = None
    """The wanted width of the 95% intervals: of all results, or by name."""
    group_size: int = Field(1000, ge=1, le=10**9)
    """The rows to assume in a group. Means, variances and quantiles sharpen as it grows."""

    def _needs_cost(self) -> bool:
        return not self.width

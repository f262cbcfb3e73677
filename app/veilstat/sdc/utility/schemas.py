"""The measures of utility, and the request for them."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field

from veilstat.core.columns import Column, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import DatasetRequest, Name, RequestBody, ResponseBody


class Distances(ResponseBody):
    """Between two tables of counts, once the released one is scaled to the original's total."""

    total_variation: float
    """The share of records that would have to change cell: 0 for equal tables, at most 1."""
    hellinger: float
    """From 0 to 1. It weighs small cells more than total variation does."""
    mean_absolute_deviation: float
    """The mean difference in count, over the cells that either table fills."""
    summed_relative_deviation: float
    """The sum of each difference divided by the original count, over the original's cells."""


class TableDistances(Distances):
    columns: list[str]
    """The columns that are cross-tabulated."""


class TableSummary(Distances):
    """Mean distances over tables of one size."""

    tables: int
    """How many were measured: a fixed random choice, if fewer than are possible."""
    possible_tables: int
    """How many the columns make."""
    worst: list[TableDistances]
    """The five with the largest total variation."""


class ColumnUtility(Distances):
    name: str
    """The column, whose one-way table the distances are of."""
    entropy: float
    """Of the original column, in bits per record."""
    entropy_lost: float
    """In bits per record."""
    generalised: float
    """The share of released cells that stand for several values, suppressed ones included."""


class Discrimination(ResponseBody):
    """How well gradient-boosted trees tell released records from original ones."""

    auc: float
    """On held-out records: 0.5 if they cannot tell, 1 if they always can."""
    pmse: float
    """Propensity mean squared error: from 0 if they cannot tell to 0.25."""
    telling_columns: dict[str, float]
    """The columns that give records away, with their shares of the trees' gain."""


class UtilityScore(ResponseBody):
    """The few measures that are cheap enough for a search."""

    one_way: float
    """Mean total variation over one-way tables."""
    two_way: float
    """The same over two-way tables, or `one_way` for a single column."""
    entropy_lost: float
    """The share of the columns' summed entropy that is lost."""


class Utility(ResponseBody):
    original_rows: int
    """Records in the original table."""
    released_rows: int
    """Records in the released table."""
    columns: list[ColumnUtility]
    """The columns that were compared."""
    left_out: dict[str, str]
    """Each other column, with the reason."""
    one_way: TableSummary
    """Over single columns."""
    two_way: TableSummary | None
    """Over pairs of columns, if there are any."""
    three_way: TableSummary | None
    """Over triples of columns, if there are any."""
    entropy_lost: float
    """The share of the columns' summed entropy that is lost."""
    classifier: Discrimination | None
    """Null if a table has too few records to learn from."""


class UtilityOptions(RequestBody):
    columns: Annotated[list[str], Field(min_length=1)] | None = None
    """The columns to compare. By default all that the tables share, but for a privacy unit."""
    categorical: list[str] = Field(default_factory=list)
    """Columns whose numbers are codes, and must not be put in bands."""
    weight: str | None = None
    """The original's column of sampling weights."""
    released_weight: str | None = None
    """The released table's. By default the column that `weight` names, if it has one."""
    hierarchies: dict[str, list[Annotated[list[str], Field(min_length=1)]]] = Field(
        default_factory=dict
    )
    """By column, rows of a value and its labels. `*`, ranges and masks are read without one."""

    def complete(self, original: Sequence[Column], released: Sequence[Column]) -> Self:
        """Checked against both tables' columns, and with `released_weight` filled in."""
        named = {
            "columns": self.columns or [],
            "categorical": self.categorical,
            "hierarchies": list(self.hierarchies),
            "weight": [] if self.weight is None else [self.weight],
        }
        for field, names in named.items():
            for name in names:
                find_column(original, name, field=field)
        offered = {column.name for column in released}
        if offered.isdisjoint(self.columns or [column.name for column in original]):
            raise InvalidRequest(
                "The released table has none of the columns to compare. They are matched by name.",
                field="released",
            )
        if self.released_weight is not None:
            find_column(released, self.released_weight, field="released_weight")
        elif self.weight in offered:
            return self.model_copy(update={"released_weight": self.weight})
        return self


class UtilityRequest(UtilityOptions, DatasetRequest):
    released: Name
    """The dataset whose latest version is the released table. You must own it too."""

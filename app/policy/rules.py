"""What a curator declares about a table."""

from typing import Annotated

from pydantic import AfterValidator, Field

from app.api.schemas import RequestBody
from app.policy.values import JsonValue
from app.spatial.areas import Area

MAX_GROUPS = 100_000
MAX_CAP = 2**20


def _check_bounds(bounds: list[float]) -> list[float]:
    low, high = bounds
    if high - low < 1e-100:
        raise ValueError("Give [low, high], with low below high")
    if max(-low, high) > 1e100:
        raise ValueError("Bounds must lie between -1e100 and 1e100")
    return bounds


Bounds = Annotated[
    list[Annotated[float, Field(strict=True)]],
    Field(min_length=2, max_length=2),
    AfterValidator(_check_bounds),
]
Cap = Annotated[int, Field(ge=1, le=MAX_CAP, strict=True)]


class ColumnRules(RequestBody):
    """Analysts see all of this, so it must be public knowledge and not read off the data."""

    bounds: Bounds | None = None
    """`[low, high]`, to which numbers are clamped. By default each query estimates them."""
    values: list[JsonValue | None] | None = Field(None, min_length=1, max_length=MAX_GROUPS)
    """The groups of this column, null included if wanted. By default each query selects them."""
    hidden: bool = False
    """Whether to leave the column out of every noisy release."""


class Censoring(RequestBody):
    """Rows inside `area` are absent from every noisy release."""

    latitude: str
    longitude: str
    area: Area


class Rules(RequestBody):
    privacy_unit: str | None
    """The column that says whose row it is. Null says that each row is a different person."""
    max_rows_per_unit: Cap | None = None
    """A unit with more rows counts as this many. By default each query chooses privately."""
    weight: str | None = None
    """A column of survey weights, with declared bounds. Queries are then weighted."""
    columns: dict[str, ColumnRules] = Field(default_factory=dict)
    """By column name. Columns that are not listed can be queried too."""
    censor: Censoring | None = None

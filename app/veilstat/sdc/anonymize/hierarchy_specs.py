"""How a request describes a generalisation hierarchy."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Discriminator, Field, PositiveFloat, Tag

from veilstat.core.models import RequestBody

MAX_LEVELS = 16

_Length = Annotated[int, Field(ge=1, le=10_000)]
Period = Literal["hour", "day", "month", "quarter", "year", "5_years", "decade"]


class IntervalHierarchy(RequestBody):
    """Numbers in ever wider intervals, such as `[15, 20)`."""

    kind: Literal["intervals"]
    widths: list[PositiveFloat] | None = Field(None, min_length=1, max_length=MAX_LEVELS)
    """A width for each level. By default, round widths that double."""


class CoordinateHierarchy(RequestBody):
    """Latitudes or longitudes in ever larger grid cells."""

    kind: Literal["coordinates"]
    widths: list[PositiveFloat] = Field(
        [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5], min_length=1, max_length=MAX_LEVELS
    )
    """The side of a cell at each level, in degrees."""


class DateHierarchy(RequestBody):
    """Dates and times in ever longer periods."""

    kind: Literal["dates"]
    periods: list[Period] | None = Field(None, min_length=1)
    """A period for each level. By default, every one that is coarser than the column."""


class CodeHierarchy(RequestBody):
    """Codes, such as postcodes, with ever more of their end masked: `1234*`, `123**`."""

    kind: Literal["codes"]
    lengths: list[_Length] | None = Field(None, min_length=1, max_length=MAX_LEVELS)
    """The characters that each level keeps. By default, one fewer at every level."""


class CategoryHierarchy(RequestBody):
    """Categories, of which ever more of the rarest are pooled."""

    kind: Literal["categories"]


AutomaticHierarchy = Annotated[
    IntervalHierarchy | CoordinateHierarchy | DateHierarchy | CodeHierarchy | CategoryHierarchy,
    Field(discriminator="kind"),
]


def _spelt_out(cell: object) -> object:
    return str(cell).lower() if isinstance(cell, bool | int | float) else cell


WrittenValue = Annotated[str | None, BeforeValidator(_spelt_out)]
HierarchyRows = list[Annotated[list[WrittenValue], Field(min_length=1, max_length=MAX_LEVELS + 1)]]
HierarchySpec = Annotated[
    Annotated[HierarchyRows, Tag("rows")] | Annotated[AutomaticHierarchy, Tag("automatic")],
    Discriminator(lambda spec: "rows" if isinstance(spec, list) else "automatic"),
]

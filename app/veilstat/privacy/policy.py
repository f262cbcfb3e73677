"""What a curator declares about a table: all that a release may know for free."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from veilstat.core.columns import Column, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import Name, RequestBody
from veilstat.core.spatial.areas import Area
from veilstat.core.values import JsonValue, Value, typed_value
from veilstat.privacy.timing import MAX_FLOOR_SECONDS

MAX_GROUPS = 100_000
MAX_PROPOSED_GROUPS = 1_000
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


def is_absent(proposed: object) -> bool:
    """A policy with nothing proposed is written without those fields."""
    return proposed is None


class ColumnRules(RequestBody):
    """Analysts see all of this, so it must be public knowledge or come from a proposal."""

    bounds: Bounds | None = None
    """`[low, high]`, to which numbers are clamped. By default nothing is clamped."""
    values: list[JsonValue | None] | None = Field(None, min_length=1, max_length=MAX_GROUPS)
    """The groups of this column, null included if wanted. By default each query selects them."""
    hidden: bool = False
    """Whether to leave the column out of every noisy release."""
    proposed_bounds: Bounds | None = Field(None, exclude_if=is_absent)
    """Where most values lie. Queries look there first, and clamp nothing to them."""
    proposed_values: list[JsonValue | None] | None = Field(
        None, min_length=1, max_length=MAX_PROPOSED_GROUPS, exclude_if=is_absent
    )
    """Groups for queries to use in place of selecting them. Each answer measures what they miss."""


class Censoring(RequestBody):
    """Rows inside `area` are absent from every noisy release."""

    latitude: str
    longitude: str
    area: Area


class Link(RequestBody):
    """Each row belongs to the unit of the row of `to` whose `keys` equal its `columns`."""

    columns: list[str] = Field(min_length=1, max_length=8)
    to: Name
    """A dataset of the same owner, which names a privacy unit or is linked itself."""
    keys: list[str] = Field(min_length=1, max_length=8)
    """Columns of `to` that tell its rows apart, in the order of `columns`."""


class Rules(RequestBody):
    privacy_unit: str | None
    """The column that says whose row it is. Null says that each row is a different person."""
    max_rows_per_unit: Cap | None = None
    """A unit with more rows counts as this many. By default all of its rows count."""
    proposed_max_rows_per_unit: Cap | None = Field(None, exclude_if=is_absent)
    """About how many rows the larger units have. Queries look there first, and cap nobody."""
    weight: str | None = None
    """A column of survey weights, with declared bounds. Queries are then weighted."""
    columns: dict[str, ColumnRules] = Field(default_factory=dict)
    """By column name. Columns that are not listed can be queried too."""
    censor: Censoring | None = None
    min_response_seconds: float | None = Field(None, ge=0, le=MAX_FLOOR_SECONDS, strict=True)
    """The least time that a new noisy release takes for anybody but the owner."""
    link: Link | None = Field(None, exclude_if=is_absent)
    """In place of a privacy unit and a budget: those of the table at the end of the links."""
    public: bool = Field(False, strict=True, exclude_if=operator.not_)
    """Whether the table is about nobody. Analysts may then read it exactly, and join it."""


@dataclass(frozen=True)
class Policy:
    rules: Rules
    columns: tuple[Column, ...]
    """All columns, the hidden ones too, in the order in which they are stored."""
    visible: tuple[Column, ...]
    unit: Column | None
    weight: Column | None
    bounds: dict[Column, tuple[float, float]]
    values: dict[Column, tuple[Value | None, ...]]
    proposed_bounds: dict[Column, tuple[float, float]]
    """Hints, to which nothing may be clamped."""
    proposed_values: dict[Column, tuple[Value | None, ...]]
    """They may be incomplete. A release that uses them must measure what they leave out."""

    def column(self, name: str, *, field: str | None = None) -> Column:
        """A column that a release may use. A hidden one is refused just as an unknown one is."""
        return find_column(self.visible, name, field=field)


def bind_policy(rules: Rules, columns: tuple[Column, ...]) -> Policy:
    """Refuses rules that do not fit the columns."""
    by_column = {
        find_column(columns, name, field=f"columns.{name}"): declared
        for name, declared in rules.columns.items()
    }
    bounds, values = _bounds(by_column, "bounds"), _values(by_column, "values")
    proposed = _bounds(by_column, "proposed_bounds"), _values(by_column, "proposed_values")
    hidden = {column for column, declared in by_column.items() if declared.hidden}

    _check_kind(rules, columns)
    unit = weight = None
    if rules.privacy_unit is not None:
        unit = find_column(columns, rules.privacy_unit, field="privacy_unit")
    elif rules.max_rows_per_unit not in (None, 1) and rules.link is None:
        raise InvalidRequest(
            "With no privacy unit each row is one person. Name the column that says whose row "
            "it is, or leave out max_rows_per_unit.",
            field="max_rows_per_unit",
        )
    if rules.weight is not None:
        weight = _numeric(columns, rules.weight, "weight")
        if weight not in bounds or bounds[weight][0] < 0:
            raise InvalidRequest(
                f"Declare bounds for the weight column {weight.name!r}, starting at 0 or above.",
                field="weight",
            )
    if rules.censor is not None:
        _numeric(columns, rules.censor.latitude, "censor.latitude")
        _numeric(columns, rules.censor.longitude, "censor.longitude")

    visible = tuple(column for column in columns if column not in hidden)
    return Policy(rules, columns, visible, unit, weight, bounds, values, *proposed)


def _check_kind(rules: Rules, columns: tuple[Column, ...]) -> None:
    """A table has a privacy unit of its own, or a link, or is public."""
    if rules.public:
        for name in ("privacy_unit", "link", "weight", "censor", "max_rows_per_unit"):
            if getattr(rules, name) is not None:
                raise InvalidRequest(
                    f"A public table is about nobody, and has no {name}.", field=name
                )
    if link := rules.link:
        for name in ("privacy_unit", "weight"):
            if getattr(rules, name) is not None:
                raise InvalidRequest(f"A linked table has no {name} of its own.", field=name)
        if not len(set(link.columns)) == len(link.columns) == len(set(link.keys)) == len(link.keys):
            raise InvalidRequest("Give as many columns as keys, and each once.", field="link")
        for name in link.columns:
            find_column(columns, name, field="link.columns")


def _bounds(
    by_column: dict[Column, ColumnRules], rule: Literal["bounds", "proposed_bounds"]
) -> dict[Column, tuple[float, float]]:
    return {
        _numeric((column,), column.name, f"columns.{column.name}.{rule}"): (ends[0], ends[1])
        for column, declared in by_column.items()
        if (ends := getattr(declared, rule))
    }


def _values(
    by_column: dict[Column, ColumnRules], rule: Literal["values", "proposed_values"]
) -> dict[Column, tuple[Value | None, ...]]:
    return {
        column: _typed_values(column, listed, f"columns.{column.name}.{rule}")
        for column, declared in by_column.items()
        if (listed := getattr(declared, rule))
    }


def _numeric(columns: tuple[Column, ...], name: str, field: str) -> Column:
    column = find_column(columns, name, field=field)
    if not column.type.is_numeric:
        raise InvalidRequest(
            f"{field} needs a column of numbers, and {name!r} is of type {column.type}.",
            field=field,
        )
    return column


def _typed_values(
    column: Column, listed: Sequence[JsonValue | None], field: str
) -> tuple[Value | None, ...]:
    of = repr(column.name)
    values: dict[Value | None, None] = {}
    for given in listed:
        value = None if given is None else typed_value(given, column.type, of=of, field=field)
        if value in values:
            raise InvalidRequest(f"{given!r} is listed twice. List each value once.", field=field)
        values[value] = None
    return tuple(values)

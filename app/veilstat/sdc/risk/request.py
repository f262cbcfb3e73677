"""What a caller asks of a risk assessment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from veilstat.core.columns import Column, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import DatasetRequest

MAX_KEYS = 60  # a set of keys is a 64-bit mask

_Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_Text = Annotated[str, Field(max_length=10_000)]
Cell = bool | _Integer | float | _Text | None


class RiskRequest(DatasetRequest):
    quasi_identifiers: list[str] = Field(min_length=1, max_length=MAX_KEYS)
    """The columns that an intruder could know about a person, such as age, sex and region."""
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
        if self.population_size is None and (self.cluster or self.records):
            raise ValueError("cluster and records concern the population; give population_size")
        for position, record in enumerate(self.records):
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
        for field in ("weight", "household", "privacy_unit", "cluster"):
            if (name := getattr(self, field)) is not None:
                yield field, name

    def fields_that_need_rows(self) -> list[str]:
        """What was asked for beyond the measures that come from counts of classes."""
        from_counts = {"quasi_identifiers", "sensitive", "privacy_unit", "recursive_l", "version"}
        return list(self.model_dump(exclude_defaults=True, exclude=from_counts))

    def check(self, columns: Sequence[Column], rows: int | None) -> None:
        """Refuse what can be seen to be wrong without reading the rows."""
        for field, name in self.named_columns():
            column = find_column(columns, name, field=field)
            if field == "weight" and not column.type.is_numeric:
                raise InvalidRequest(
                    f"The weight {name!r} is of type {column.type}. Name a column of numbers.",
                    field=field,
                )
        if rows == 0:
            raise InvalidRequest("The table has no rows, so there is nobody to assess. Add some.")

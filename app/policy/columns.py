"""A table's public shape."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum

from app.errors import InvalidRequest


class ColumnType(StrEnum):
    INTEGER = "integer"
    NUMBER = "number"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"

    @property
    def is_numeric(self) -> bool:
        return self in (ColumnType.INTEGER, ColumnType.NUMBER)


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType


def find_column(columns: Iterable[Column], name: str, *, field: str | None = None) -> Column:
    """The column called `name`, or a refusal that suggests the nearest one."""
    by_name = {column.name: column for column in columns}
    if name in by_name:
        return by_name[name]
    nearest = get_close_matches(name[:200], by_name, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else "The dataset lists its columns."
    raise InvalidRequest(f"There is no column {name!r}. {advice}", field=field)

"""Column names and types, and looking a column up by name."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from itertools import islice

from veilstat.core.errors import InvalidRequest

MAX_COLUMNS = 4096
PADDING = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff"
"""What is trimmed from both ends of a cell."""

_MOST_NAMED = 8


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


WIDER_TYPES = {
    ColumnType.INTEGER: (ColumnType.NUMBER, ColumnType.TEXT),
    ColumnType.DATE: (ColumnType.TIMESTAMP,),
}
"""What a stored column may become. Other values have too many spellings to become text."""


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType


def find_column(columns: Iterable[Column], name: str, *, field: str | None = None) -> Column:
    """The column called `name`, or a refusal that suggests the nearest one."""
    by_name = {column.name: column for column in columns}
    if name in by_name:
        return by_name[name]
    if nearest := nearest_name(by_name, name):
        advice = f"Did you mean {nearest!r}?"
    else:
        named = ", ".join(f"{other!r:.60}" for other in islice(by_name, _MOST_NAMED))
        more = f" and {len(by_name) - _MOST_NAMED:,} more" * (len(by_name) > _MOST_NAMED)
        advice = f"The columns are {named or 'all hidden'}{more}."
    raise InvalidRequest(f"There is no column {name!r}. {advice}", field=field)


def nearest_name(names: Iterable[str], name: str) -> str | None:
    folded = {other.casefold(): other for other in names}
    matches = get_close_matches(name[:200].casefold(), folded, n=1)
    return folded[matches[0]] if matches else None

"""Finds an id that two files wrote alike and that was read differently, as `1.002` and 1002."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal

from veilstat.core.values import Value
from veilstat.ingest.cells import tidy

_GROUPING = re.compile("[ \u00a0\u202f\u2009'\u2019]")
# For each decimal mark: the thousands mark that goes with it, and a number written with the two.
_CONVENTIONS = [
    (mark, thousands, re.compile(rf"[-+]?(\d+|\d{{1,3}}(\{thousands}\d{{3}})+)(\{mark}\d+)?"))
    for mark, thousands in (".,", ",.")
]
_CODE_PAGES = (
    *(f"cp{number}" for number in (437, 850, 852, 866, 874, 932, 949, 950, *range(1250, 1259))),
    *(f"iso8859-{number}" for number in (1, 2, 5, 7, 15)),
    *("utf-8", "mac-roman", "koi8-r", "gb18030", "euc-jp"),
)


def misreadings(value: Value) -> set[Value]:
    """Values of its own type that another encoding, decimal mark or date order makes of it."""
    found: set[Value] = set()
    match value:
        case str() if not value.isascii():
            for written in {value.encode(page, "ignore") for page in _pages_holding(value)}:
                for page in _CODE_PAGES:
                    with suppress(UnicodeError):
                        found.add(tidy(written.decode(page)))
        case float():
            exact = Decimal(repr(value))
            if abs(value) < 1000:
                found.add(float(exact * 1000))
            if value.is_integer() and 1000 <= abs(value) < 10**6:
                found.add(float(exact / 1000))
        case date() if value.day <= 12:
            found.add(value.replace(month=value.day, day=value.month))
    return found - {value}


def _pages_holding(text: str) -> list[str]:
    return [page for page in _CODE_PAGES if text.encode(page, "ignore").decode(page) == text]


def has_lookalike(cells: Iterable[object], ids: Iterable[object]) -> bool:
    """Whether any of `cells` could stand for the same number as one of `ids`."""
    numbers = {number for one in ids for number in _as_numbers(one)}
    return bool(numbers) and any(not numbers.isdisjoint(_as_numbers(cell)) for cell in cells)


def _as_numbers(value: object) -> set[Decimal]:
    match value:
        case str():
            text = _GROUPING.sub("", value)
            return {
                Decimal(text.replace(thousands, "").replace(mark, "."))
                for mark, thousands, pattern in _CONVENTIONS
                if pattern.fullmatch(text)
            }
        case float() if abs(value) < 1000:  # its point may have been a thousands mark
            return {Decimal(repr(value)), Decimal(repr(value)) * 1000}
        case int() | float():
            return {Decimal(repr(value))}
    return set()

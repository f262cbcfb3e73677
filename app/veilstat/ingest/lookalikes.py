"""Finds an id that two files wrote alike and that was read differently, as `1.002` and 1002."""

import re
from collections.abc import Iterable
from decimal import Decimal

_GROUPING = re.compile("[ \u00a0\u202f\u2009'\u2019]")
# For each decimal mark: the thousands mark that goes with it, and a number written with the two.
_CONVENTIONS = [
    (mark, thousands, re.compile(rf"[-+]?(\d+|\d{{1,3}}(\{thousands}\d{{3}})+)(\{mark}\d+)?"))
    for mark, thousands in (".,", ",.")
]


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

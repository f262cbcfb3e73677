"""Finds dates that are written as numbers, such as 20190829, which are then drawn as dates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_values
from veilstat.core.equivalence import count_people
from veilstat.sdc.synthesis.amounts import COMMON
from veilstat.sdc.synthesis.relations.evidence import SLIPS
from veilstat.sdc.synthesis.variables import from_amounts, to_amounts

_ISO_PATTERN = "YYYYMMDD"

_PLACES = {
    _ISO_PATTERN: (10_000, 100, 1),
    "DDMMYYYY": (1, 10_000, 1_000_000),
    "MMDDYYYY": (1, 1_000_000, 10_000),
    "YYYYMM": (100, 1, 0),
}
"""The place value of the year, the month and the day."""
_YEARS = 1800, 2200
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_MID_MONTH = 15
_MOST_CODES = 3
_LEAST_DATES = 12


@dataclass(frozen=True)
class DateDigits:
    pattern: str
    kind: pa.DataType
    codes: dict[int, float]
    """Numbers such as 0 or 99999999 that stand for no date, by the far-off day that each takes."""

    @classmethod
    def find(cls, column: pa.ChunkedArray, households: Coded) -> Self | None:
        if pa.types.is_temporal(column.type):
            return None
        coded, values = code_values(column)
        numbers, counts = to_amounts(values), coded.counts()
        filled = values.is_valid().to_numpy(zero_copy_only=False)
        for pattern in _PLACES:
            is_date = ~np.isnan(_days(numbers, pattern))
            if is_date.sum() < _LEAST_DATES:
                continue
            is_common = count_people(coded, households) >= COMMON
            codes = numbers[~is_date & is_common & ~np.isnan(numbers)]
            slips = counts[filled & ~is_date & ~np.isin(numbers, codes)].sum()
            if len(codes) <= _MOST_CODES and slips <= SLIPS * counts[is_date].sum():
                # Each stays on its side of the dates, so that orders hold for it as well.
                early = numbers[is_date].min()
                days = {
                    _FIRST_DAY + rank if code < early else _LAST_DAY - _MOST_CODES + rank: code
                    for rank, code in enumerate(np.sort(codes))
                }
                return cls(pattern, column.type, days)
        return None

    def reads(self, values: Sequence[object]) -> bool:
        """Whether a rule's or a margin's values mean the same when they are taken as ISO dates."""
        days = _days(to_amounts(pa.array([str(value) for value in values])), _ISO_PATTERN)
        return self.pattern == _ISO_PATTERN and not np.isnan(days).any()

    def read(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        numbers = to_amounts(column)
        days = _days(numbers, self.pattern)
        for day, code in self.codes.items():
            days[numbers == code] = day
        return pa.chunked_array([from_amounts(days, pa.date32())])

    def write(self, dates: pa.Array) -> pa.Array:
        days = to_amounts(dates)
        numbers = np.dot(_PLACES[self.pattern], calendar_parts(days))
        for day, code in self.codes.items():
            numbers[days == day] = code
        return from_amounts(numbers, self.kind)


def calendar_parts(days: Floats) -> Floats:
    """The year, the month and the day of the month, in three rows."""
    dates = np.nan_to_num(np.floor(days)).astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    count = months.astype(np.int64)
    parts = [count // 12 + 1970, count % 12 + 1, (dates - months).astype(np.int64) + 1]
    return np.where(np.isnan(days), np.nan, parts)


def _days(numbers: Floats, pattern: str) -> Floats:
    """Days since 1970, or NaN for a number that is no date in this pattern."""
    places = _PLACES[pattern]
    digits: Integers = np.nan_to_num(numbers).clip(0, 1e9).astype(np.int64)
    year, month = digits // places[0] % 10_000, digits // places[1] % 100
    day = digits // places[2] % 100 if places[2] else _MID_MONTH
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]").astype("datetime64[D]")
    days = (first.astype(np.int64) + day - 1).astype(np.float64)
    is_date: Flags = np.dot(places, calendar_parts(days)) == numbers
    return np.where(is_date & (year >= _YEARS[0]) & (year <= _YEARS[1]), days, np.nan)

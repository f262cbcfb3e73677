"""A column of the original table, which defines the categories of both tables.

Every cell becomes a *point*: a number, a time in seconds, or a category's rank by frequency.
A missing cell is NaN, and a released value that the original cannot place is `NEW`.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, distinct_values
from veilstat.core.conversion import ArrowColumn, is_number, is_time, to_numbers, to_text
from veilstat.core.reports import formats

NEW = np.inf
MOST_CATEGORIES = 50

_MOST_UNBANDED_VALUES = 24
_BANDS = 10
_LARGEST = 1e30  # keeps sums finite, and fits the classifier's single precision


class Level(Enum):
    CATEGORY = "category"
    NUMBER = "number"
    TIME = "time"


@dataclass(frozen=True)
class Categories:
    """The cells of a one-way table. The last two hold new values and missing cells."""

    labels: list[str]
    cuts: Floats

    def __len__(self) -> int:
        return len(self.labels)

    def of(self, points: Floats) -> Coded:
        # NaN sorts after infinity, so one search also finds the last two.
        edges = np.append(self.cuts, [NEW, np.nan])
        return Coded(np.searchsorted(edges, points, side="right").astype(np.int32), len(self))


class ComparedVariable:
    def __init__(self, name: str, column: pa.ChunkedArray, weights: Floats, *, nominal: bool):
        self.name = name
        value_of_row, values = comparable_values(column)
        self.level, self._missing_label = _level(values, nominal=nominal)
        totals = np.bincount(value_of_row, weights, len(values))
        if self.level is Level.CATEGORY:
            points = _frequency_ranks(values, totals)
        else:
            points = as_points(values)
        order = np.argsort(points, kind="stable")
        self.values: pa.Array = values.take(order)
        """The distinct values in the order of their points, a missing one last."""
        self.points: Floats = points[order]
        self.totals = np.asarray(totals[order], dtype=np.float64)
        self.row_points: Floats = points[value_of_row]
        self.present = int(np.count_nonzero(~np.isnan(points)))

    @cached_property
    def texts(self) -> pa.Array:
        return to_text(self.values)

    @property
    def is_identifier(self) -> bool:
        """Names and the like make no table, and must not be quoted in a report."""
        most = max(MOST_CATEGORIES, np.count_nonzero(~np.isnan(self.row_points)) / 2)
        return self.level is Level.CATEGORY and bool(self.present > most)

    def categories(self, most: int = MOST_CATEGORIES) -> Categories:
        """The commonest categories and the rest, or bands of about equal weight."""
        if self.level is Level.CATEGORY:
            starts = list(range(min(self.present, most)))
        elif self.present <= min(most, _MOST_UNBANDED_VALUES):
            starts = list(range(self.present))
        else:
            starts = _band_starts(self.totals[: self.present], min(most, _BANDS))
        ends = [*starts[1:], self.present]
        labels = [self._label(start, end - 1) for start, end in zip(starts, ends, strict=False)]
        # Cutting midway puts a slightly perturbed value with the original value nearest to it.
        cuts = [(self.points[start - 1] + self.points[start]) / 2 for start in starts[1:]]
        labels = [*(labels or ["(any value)"]), "(new values)", self._missing_label]
        return Categories(labels, np.array(cuts, dtype=np.float64))

    def _label(self, first: int, last: int) -> str:
        if self.level is Level.CATEGORY and last > first:
            return f"({last - first + 1:,} others)"
        ends = to_text(self.values.take([first, last])).to_pylist()
        if self.level is Level.NUMBER and max(map(len, ends)) > 9:
            rounded = [formats.number(self.points[end]) for end in (first, last)]
            ends = rounded if rounded[0] != rounded[1] else ends
        return str(ends[0]) if first == last else " to ".join(ends)


def comparable_values(column: ArrowColumn) -> tuple[Integers, pa.Array]:
    """`distinct_values`, as numbers, times without a zone, or text."""
    places, values = distinct_values(column)
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    return places, values if is_number(values) or is_time(values) else to_text(values)


def as_points(values: pa.Array) -> Floats:
    return to_numbers(values).clip(-_LARGEST, _LARGEST)


def _level(values: pa.Array, *, nominal: bool) -> tuple[Level, str]:
    """The level of measurement, and what the column's missing cells are called."""
    if not nominal:
        if is_time(values):
            return Level.TIME, "(missing)"
        if is_number(values):
            return Level.NUMBER, "(missing)"
        if len(values) > MOST_CATEGORIES:  # perhaps amounts, with a code such as N for "none"
            words = values.filter(np.isnan(as_points(values))).drop_null()
            if len(words) <= 1:
                return Level.NUMBER, words[0].as_py() if len(words) else "(missing)"
    return Level.CATEGORY, "(missing)"


def _frequency_ranks(values: pa.Array, totals: NDArray[Any]) -> Floats:
    """Ties go by value, so that the order of rows does not matter."""
    table = pa.table({"missing": values.is_null(), "total": totals, "value": values})
    by = [("missing", "ascending"), ("total", "descending"), ("value", "ascending")]
    order = pc.sort_indices(table, by).to_numpy()[: len(values) - values.null_count]
    ranks = np.full(len(values), np.nan)
    ranks[order] = np.arange(len(order))
    return ranks


def _band_starts(totals: Floats, bands: int) -> list[int]:
    """Each band takes its share of what is left, so a very common value costs only one band."""
    below = np.append(0, np.cumsum(totals))
    starts = [0]
    for left in range(bands, 1, -1):
        target = below[starts[-1]] + (below[-1] - below[starts[-1]]) / left
        start = min(int(np.searchsorted(below, target)), len(totals))
        if start and target - below[start - 1] < below[start] - target:
            start -= 1
        start = max(start, starts[-1] + 1)
        if start >= len(totals):
            break
        starts.append(start)
    return starts

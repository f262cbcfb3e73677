"""A released column in terms of the original's values.

A generalised or suppressed cell could be any of the values under its label, and an analyst cannot
tell which. So the cells with one label are spread evenly over those values.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import run_starts, sort_keys
from veilstat.core.conversion import NUMBER_PATTERN, is_number, is_time, to_text
from veilstat.sdc.utility.variables import (
    NEW,
    ComparedVariable,
    Level,
    as_points,
    comparable_values,
)
from veilstat.sdc.written_values import locate

Hierarchy = Sequence[Sequence[str | None]]
"""Rows of a value and then any labels that may replace it."""

_TIME_PATTERN = r"\d{4}(?:-Q[1-4]|-\d\d(?:-\d\d(?:[ T]\d\d(?::\d\d){0,2}(?:\.\d+)?Z?)?)?)?"
_NOTHING = np.zeros(0, dtype=np.intp)

# The lowest and highest point that one end of a range can mean: a month has many, a number one.
_Span = tuple[float, float]


@dataclass(frozen=True)
class ReleasedColumn:
    row_points: Floats
    generalised: float
    """The share of cells that stand for several values."""
    entropy_lost: float
    """In bits per record."""


def entropy(totals: Floats) -> float:
    shares = totals[totals > 0] / totals.sum()
    return float(-(shares @ np.log2(shares))) + 0.0


class Labels:
    def __init__(self, variable: ComparedVariable, hierarchy: Hierarchy) -> None:
        self._variable = variable
        self._is_time = variable.level is Level.TIME
        self._listed: dict[str | None, list[int]] = defaultdict(list)
        places = (
            locate(variable.name, variable.values, [row[0] for row in hierarchy])
            if hierarchy
            else []
        )
        for place, (_, *labels) in zip(places, hierarchy, strict=True):
            if place is not None:
                for label in labels:
                    self._listed[label].append(place)

    @property
    def listed(self) -> pa.Array:
        return pa.array(list(self._listed), pa.string())

    def cover(self, label: str) -> Integers:
        """The places in `variable.values` of the values under a label; none if it is not one."""
        if label and not label.strip("*"):
            return np.arange(len(self._variable.values))
        if label in self._listed:
            return np.unique(self._listed[label])
        label = label.removeprefix("'")  # as a formula-safe CSV file has it
        if label.endswith("*"):
            begins = pc.starts_with(self._variable.texts, label.rstrip("*")).fill_null(False)
            return np.flatnonzero(begins)
        if "|" in label:
            places = [self._place_of_text.get(text.strip()) for text in label.split("|")]
            return np.unique([place for place in places if place is not None]).astype(np.intp)
        try:
            return self._range(label.strip())
        except ValueError:  # looks like a date, but is none
            return _NOTHING

    @cached_property
    def _place_of_text(self) -> dict[str | None, int]:
        return {text: place for place, text in enumerate(self._variable.texts.to_pylist())}

    @cached_property
    def _ordered(self) -> tuple[Integers, np.ndarray]:
        """Places and their numbers, in order. Categories may be numbers too, such as codes."""
        variable = self._variable
        numbers = as_points(variable.texts) if variable.level is Level.CATEGORY else variable.points
        order = np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]
        return order, numbers[order]

    def _range(self, label: str) -> Integers:
        end = f"({_TIME_PATTERN if self._is_time else NUMBER_PATTERN})"
        span: Callable[[str], _Span] = _period if self._is_time else _number
        low, high, open_low, open_high = None, None, False, False
        if match := re.fullmatch(
            rf"([\[(]?){end}\s*(?:[-\u2013,;/]|\.\.|to)\s*{end}([\])\[]?)", label
        ):
            low, high = match[2], match[3]
            open_low, open_high = match[1] == "(", match[4] in (")", "[")
        elif match := re.fullmatch(rf"(>=?|\u2265)\s*{end}", label):
            low, open_low = match[2], match[1] == ">"
        elif match := re.fullmatch(rf"(<=?|\u2264)\s*{end}", label):
            high, open_high = match[2], match[1] == "<"
        elif match := re.fullmatch(rf"{end}\+", label):
            low = match[1]
        elif self._is_time and re.fullmatch(end, label):
            low = high = label
        else:
            return _NOTHING
        places, numbers = self._ordered
        first, last = 0, len(places)
        if low is not None:
            first = int(numbers.searchsorted(span(low)[open_low], "right" if open_low else "left"))
        if high is not None:
            limit = span(high)[not open_high]
            last = int(numbers.searchsorted(limit, "left" if open_high else "right"))
        return places[first:last]


def read(
    variable: ComparedVariable,
    column: pa.ChunkedArray,
    weights: Floats,
    hierarchy: Hierarchy,
    random: np.random.Generator,
) -> ReleasedColumn:
    value_of_row, values = comparable_values(column)
    labels = Labels(variable, hierarchy)
    points = _exact_points(variable, values, labels)
    row_points = points[value_of_row]
    shares = np.bincount(value_of_row, weights, len(values)) / weights.sum()

    rows = random.permutation(np.flatnonzero(row_points == NEW))
    order, ordered = sort_keys(value_of_row[rows], len(values))
    rows, starts = rows[order], run_starts(ordered)
    unplaced = ordered[starts]
    texts = to_text(values.take(unplaced)).to_pylist()
    generalised = hidden_bits = 0.0
    for value, text, its_rows in zip(unplaced, texts, np.split(rows, starts)[1:], strict=True):
        if len(cover := labels.cover(text)):
            even = (np.arange(len(its_rows)) + random.random()) / len(its_rows)
            row_points[its_rows] = variable.points[cover[(even * len(cover)).astype(np.intp)]]
            generalised += shares[value] * (len(cover) > 1)
            hidden_bits += shares[value] * entropy(variable.totals[cover])

    # The two agree when a whole column is generalised. Only the first sees rounding, and only the
    # second sees suppression, which adds a value and so can raise a column's own entropy.
    lost = max(entropy(variable.totals) - entropy(shares), hidden_bits)
    return ReleasedColumn(row_points, min(1.0, float(generalised)), round(float(lost), 12) + 0.0)


def _exact_points(variable: ComparedVariable, values: pa.Array, labels: Labels) -> Floats:
    """The point of each released value, or `NEW` where it may be a label."""
    same_level = is_time if variable.level is Level.TIME else is_number
    if variable.level is not Level.CATEGORY and same_level(values) and not len(labels.listed):
        return as_points(values)
    texts = to_text(values)
    points = np.full(len(values), NEW)
    if variable.level is Level.NUMBER or (variable.level is Level.TIME and is_time(values)):
        numbers = as_points(values)
        is_exact = ~np.isnan(numbers) & ~np.array(pc.is_in(texts, labels.listed))
        points[is_exact] = numbers[is_exact]
    # Backwards, so that a value as it stands wins over one with a CSV file's apostrophe removed.
    for spelling in (pc.replace_substring_regex(texts, "^'", ""), texts):
        places = pc.index_in(spelling, value_set=variable.texts)
        points[np.array(places.is_valid())] = variable.points[places.drop_null().to_numpy()]
    points[np.array(values.is_null())] = np.nan
    return points


def _number(text: str) -> _Span:
    return float(text), float(text)


def _period(text: str) -> _Span:
    """A year, quarter, month, day or time, from its first instant to its last."""
    year, _, quarter = text.removesuffix("Z").partition("-Q")
    start = np.datetime64(f"{year}-{3 * int(quarter) - 2:02}" if quarter else year)
    unit, _ = np.datetime_data(start.dtype)
    steps = np.array([0, 3 if quarter else 1], f"timedelta64[{unit}]")
    bounds = (start + steps).astype("datetime64[us]").astype(np.int64)
    return bounds[0] / 1e6, float(np.nextafter(bounds[1] / 1e6, -np.inf))

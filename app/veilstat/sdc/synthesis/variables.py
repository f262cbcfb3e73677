"""A column coded for synthesis: a short list of levels, each a label or a range of numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.conversion import (
    SECONDS_PER_DAY,
    TEXT_TYPES,
    ArrowColumn,
    to_numbers,
    value_type,
)

_AMOUNT_PATTERN = r"-?(0|[1-9]\d{0,17})(\.\d{1,12})?"
"""Text that is a number. A leading zero marks a code."""


class Ranges(Protocol):
    """Consecutive ranges of numbers, and a way to draw a number from each."""

    @property
    def lows(self) -> Floats: ...

    @property
    def highs(self) -> Floats: ...

    def draw(self, ranges: Integers, rng: np.random.Generator) -> Floats: ...


@dataclass(frozen=True)
class EvenScale:
    """A `Ranges` on which all numbers of a range are equally likely."""

    lows: Floats
    highs: Floats
    whole: bool

    def draw(self, ranges: Integers, rng: np.random.Generator) -> Floats:
        lows, highs = self.lows[ranges], self.highs[ranges]
        shares = rng.random(len(ranges))
        numbers = lows * (1 - shares) + (highs + self.whole) * shares
        # Three digits of the range's width are all that the draw can mean.
        power = 10.0 ** np.clip(
            3 - np.floor(np.log10(np.maximum(highs / 2 - lows / 2, 1e-9))), 0, 12
        )
        rounded = np.floor(numbers) if self.whole else np.rint(numbers * power) / power
        return np.clip(rounded, lows, highs)


@dataclass(frozen=True)
class CodedCells:
    """Each row's level and, where the cell is a number or a time, that number (else NaN)."""

    levels: Integers
    numbers: Floats

    @classmethod
    def blank(cls, rows: int) -> Self:
        return cls(np.zeros(rows, dtype=np.int32), np.full(rows, np.nan))

    def take(self, rows: Integers | Flags) -> Self:
        return type(self)(self.levels[rows], self.numbers[rows])

    def put(self, rows: Integers | Flags, cells: Self) -> None:
        self.levels[rows] = cells.levels
        self.numbers[rows] = cells.numbers


Frame = dict[str, CodedCells]


@dataclass(frozen=True, eq=False)
class Variable:
    """The first levels are the `labels`; the ranges of the `scale` follow them."""

    name: str
    labels: pa.Array
    classes: Integers
    """The class of each level. Models predict classes, which are fewer."""
    ordered: bool
    scale: Ranges | None = None
    spelling: Callable[[pa.Array], pa.Array] | None = None
    """Writes the values as the file has them, where a date is a number such as 20190829."""

    @property
    def size(self) -> int:
        return len(self.classes)

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1

    @cached_property
    def lows(self) -> Floats:
        """The least number of each level."""
        return np.append(to_amounts(self.labels), self.scale.lows if self.scale else [])

    @cached_property
    def highs(self) -> Floats:
        return np.append(to_amounts(self.labels), self.scale.highs if self.scale else [])

    @cached_property
    def is_empty(self) -> Flags:
        empty = np.zeros(self.size, dtype=np.bool_)
        empty[: len(self.labels)] = self.labels.is_null().to_numpy(zero_copy_only=False)
        return empty

    @cached_property
    def inapplicable(self) -> Flags:
        """The levels that hold no value: an empty cell, or a marker such as `N` among numbers."""
        markers: Flags = np.isnan(self.lows)
        if markers.sum() <= (~markers).sum() or self.scale:
            return markers
        return self.is_empty

    def draw(self, levels: Integers, rng: np.random.Generator) -> CodedCells:
        numbers = self.lows[levels]
        if self.scale:
            ranged = levels >= len(self.labels)
            numbers[ranged] = self.scale.draw(levels[ranged] - len(self.labels), rng)
        return CodedCells(levels, numbers)

    def locate(self, numbers: Floats, withheld: Flags | bool = False) -> CodedCells:
        """Each number in its nearest level. Without a scale, it becomes that level's number."""
        ranked = np.flatnonzero(~(np.isnan(self.lows) | withheld))
        limits = self.highs[ranked[:-1]] / 2 + self.lows[ranked[1:]] / 2
        levels = ranked[np.searchsorted(limits, numbers)].astype(np.int32)
        return CodedCells(levels, numbers if self.scale else self.lows[levels])

    def decode(self, cells: CodedCells) -> pa.Array:
        values = self._values(cells)
        return self.spelling(values) if self.spelling else values

    def _values(self, cells: CodedCells) -> pa.Array:
        if not self.scale:
            return self.labels.take(cells.levels)
        labelled = cells.levels < len(self.labels)
        labels = self.labels.take(pa.array(cells.levels, mask=~labelled))
        return pc.if_else(labelled, labels, from_amounts(cells.numbers, self.labels.type))


def whole_limits(kind: pa.DataType) -> tuple[float, float] | None:
    """For a type whose numbers are whole, the least and the greatest that it can hold."""
    if pa.types.is_date(kind):
        return -719_162, 2_932_896  # the years 1 to 9999
    if pa.types.is_timestamp(kind):
        return -62_135_596_800, 253_402_300_799
    return (-(2.0**62), 2.0**62) if pa.types.is_integer(kind) else None


def to_amounts(values: ArrowColumn) -> Floats:
    """The numbers that synthesis draws: whole days or seconds for times, and NaN for infinity."""
    kind = value_type(values)
    if pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp("s", kind.tz), safe=False)
    numbers = to_numbers(values, _AMOUNT_PATTERN)
    numbers = numbers / SECONDS_PER_DAY if pa.types.is_date(kind) else numbers
    return np.where(np.isfinite(numbers), numbers, np.nan)


def from_amounts(numbers: Floats, kind: pa.DataType) -> pa.Array:
    """The inverse of `to_amounts`."""
    if kind in TEXT_TYPES:
        known = numbers[~np.isnan(numbers)]
        if np.all((known % 1 == 0) & (np.abs(known) < 2**62)):
            return from_amounts(numbers, pa.int64()).cast(kind)
        distinct, positions = np.unique(numbers, return_inverse=True)
        # Arrow would write large numbers with an exponent.
        texts = [np.format_float_positional(number, trim="-") for number in distinct]
        return pa.array(texts, kind).take(pa.array(positions, mask=np.isnan(numbers)))
    values = pa.array(
        numbers.clip(*(whole_limits(kind) or (-np.inf, np.inf))) + 0.0, from_pandas=True
    )
    if pa.types.is_date(kind):
        values = values.cast(pa.int32()).cast(pa.date32())
    elif pa.types.is_timestamp(kind):
        values = values.cast(pa.int64()).cast(pa.timestamp("s", kind.tz))
    return values.cast(kind, safe=False)


def group_neighbours(totals: Floats | Integers, groups: int) -> Integers:
    """Join neighbours into about `groups` runs with similar totals. A heavy entry stands alone."""
    if len(totals) <= groups:
        return np.arange(len(totals))
    target = totals.sum() / groups
    heavy = totals >= target
    before = np.cumsum(np.where(heavy, 0, totals)) - np.where(heavy, 0, totals / 2)
    starts = (np.diff(before // target) > 0) | heavy[1:] | heavy[:-1]
    return np.append(0, np.cumsum(starts))

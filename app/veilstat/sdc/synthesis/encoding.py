"""Decides whether a real column holds categories or amounts, and codes it in levels."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_values, sum_by
from veilstat.core.conversion import is_ordered, is_text
from veilstat.core.equivalence import count_people
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.amounts import COMMON, Precision, Reserved, fit_amounts
from veilstat.sdc.synthesis.variables import (
    CodedCells,
    Variable,
    group_neighbours,
    to_amounts,
    whole_limits,
)

MAX_CATEGORIES = 2_000

_MAX_COUNT = 150  # whole numbers up to here are ages, counts or codes, and not amounts
_MAX_MARKERS = 10
_LEAST_CODES = 10
_ORDERED_CLASSES = 20
_CATEGORY_CLASSES = 40
_LARGEST = 1e150  # leaves room to add and square amounts


@dataclass(frozen=True)
class Encoded:
    variable: Variable
    cells: CodedCells
    withheld: Flags
    """Levels that are never drawn: labels that one household alone has."""
    reserved: Reserved = field(default_factory=lambda: Reserved(Precision(0), np.zeros(0)))


@dataclass(frozen=True)
class Encoder:
    households: Coded
    weights: Floats
    rng: np.random.Generator

    def encode(
        self,
        name: str,
        column: pa.ChunkedArray,
        *,
        categorical: bool,
        parts: pa.Table | None = None,
    ) -> Encoded:
        """`parts` are the components of a total, whose rare amounts it must avoid as well."""
        coded, values = code_values(column)
        numbers = np.clip(to_amounts(values), -_LARGEST, _LARGEST)
        holders = count_people(coded, self.households)
        numeric = is_ordered(column) or _is_numeric_text(values, numbers)
        if parts is not None and np.isnan(numbers).all():
            raise InvalidRequest(f"The total {name!r} is empty in every row.", field="totals")
        if parts is not None or (numeric and not categorical and not _are_counts(numbers)):
            return self._amounts(name, coded, values, numbers, holders, parts)
        if coded.size > MAX_CATEGORIES:
            raise InvalidRequest(
                f"Column {name!r} has {coded.size:,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Recode it more coarsely, or leave it out of `columns`.",
                field="columns",
            )
        ordered = numeric and (not categorical or _are_counts(numbers))
        order = np.argsort(np.nan_to_num(numbers, nan=-np.inf), kind="stable")
        levels = np.argsort(order).astype(np.int32)[coded.codes]
        counts = coded.counts()[order]
        markers = int(np.isnan(numbers).sum())
        classes = _ordered_classes(counts, markers) if ordered else _category_classes(counts)
        withheld = (holders == 1) & np.isnan(numbers) & (holders.max() > 1) & (not categorical)
        variable = Variable(name, values.take(order), classes, ordered)
        return Encoded(variable, CodedCells(levels, numbers[coded.codes]), withheld[order])

    def reserve(self, columns: list[pa.ChunkedArray]) -> Reserved:
        """What may not be written to the first column: any amount that is rare in all of them."""
        rare, common = [], []
        for column in columns:
            coded, values = code_values(column)
            numbers = np.clip(to_amounts(values), -_LARGEST, _LARGEST)
            is_common = count_people(coded, self.households) >= COMMON
            rare.append(numbers[~is_common & ~np.isnan(numbers)])
            common.append(numbers[is_common & ~np.isnan(numbers)])
        grid = Precision.of(np.concatenate(rare + common))
        if whole_limits(columns[0].type):
            grid = Precision(max(grid.exponent, 0))
        return Reserved.around(np.concatenate(rare), np.concatenate(common), grid, self.rng)

    def _amounts(
        self,
        name: str,
        coded: Coded,
        values: pa.Array,
        numbers: Floats,
        holders: Integers,
        parts: pa.Table | None,
    ) -> Encoded:
        is_label = np.isnan(numbers)
        labels = values.filter(is_label)
        numbers = _snap_rare_codes(numbers, holders) if parts is None else numbers
        distinct, position = np.unique(numbers[~is_label], return_inverse=True)
        held = np.bincount(position, holders[~is_label]).astype(np.int64)
        totals = sum_by(coded.codes, self.weights, coded.size)
        totals = sum_by(position, totals[~is_label], len(distinct))
        reserved = self.reserve([values.take(coded.codes), *(parts.columns if parts else [])])
        scale, ranges = fit_amounts(distinct, held, totals, reserved)
        level_of = np.empty(coded.size, dtype=np.int32)
        level_of[is_label] = np.arange(len(labels))
        level_of[~is_label] = len(labels) + ranges[position]
        levels = level_of[coded.codes]
        classes = _ordered_classes(np.bincount(levels), len(labels))
        withheld = np.zeros(len(classes), dtype=np.bool_)
        withheld[: len(labels)] = holders[is_label] == 1
        variable = Variable(name, labels, classes, ordered=True, scale=scale)
        return Encoded(variable, CodedCells(levels, numbers[coded.codes]), withheld, reserved)


def _is_numeric_text(values: pa.Array, numbers: Floats) -> bool:
    """Numbers with a few markers among them, such as `N` for not applicable."""
    markers = int(np.isnan(numbers).sum())
    return is_text(values) and markers <= min(_MAX_MARKERS, len(values) - markers)


def _are_counts(numbers: Floats) -> bool:
    known = numbers[~np.isnan(numbers)]
    return bool(np.all((known == np.rint(known)) & (np.abs(known) <= _MAX_COUNT)))


def _snap_rare_codes(numbers: Floats, holders: Integers) -> Floats:
    """Whole numbers that mostly repeat may be codes, between which none must be invented.

    So a rare one counts as its nearest common one, unless it is in a long tail.
    """
    known = ~np.isnan(numbers)
    common = np.sort(numbers[known & (holders >= COMMON)])
    if len(common) < max(_LEAST_CODES, known.sum() / 2) or (numbers[known] % 1).any():
        return numbers
    nearest = common[np.searchsorted(common[1:] / 2 + common[:-1] / 2, numbers)]
    for tail in (numbers < common[0], numbers > common[-1]):
        known &= ~tail | (holders[tail].sum() < 2 * COMMON)
    return np.where(known, nearest, numbers)


def _ordered_classes(counts: Integers, markers: int) -> Integers:
    """A class for each marker, then for each run of neighbours. Runs shorten towards the ends."""
    ranked = counts[markers:]
    middle = (np.cumsum(ranked) - ranked / 2) / max(1, ranked.sum())
    emphasis = (middle * (1 - middle)) ** -0.3
    return np.append(
        np.arange(markers), markers + group_neighbours(ranked * emphasis, _ORDERED_CLASSES)
    )


def _category_classes(counts: Integers) -> Integers:
    """The commonest half of the classes are one category each; the others share the rest."""
    if len(counts) <= _CATEGORY_CLASSES:
        return np.arange(len(counts))
    alone = _CATEGORY_CLASSES // 2
    order = np.argsort(-counts, kind="stable")
    # Neighbouring codes of a classification tend to be alike.
    rest = np.sort(order[alone:])
    classes = np.empty(len(counts), dtype=np.intp)
    classes[order[:alone]] = np.arange(alone)
    classes[rest] = alone + group_neighbours(counts[rest], alone)
    return classes

"""Codes a real column in levels: as categories, as amounts, or as a component of a total."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_values, combine, sum_by
from veilstat.core.conversion import is_ordered, is_text
from veilstat.core.equivalence import count_people
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.amounts import COMMON, Precision, Reserved, fit_amounts
from veilstat.sdc.synthesis.schemas import Total
from veilstat.sdc.synthesis.variables import (
    CodedCells,
    EvenScale,
    Variable,
    group_neighbours,
    to_amounts,
    whole_limits,
)

MAX_CATEGORIES = 2_000
"""Of more codes than this, a model draws only the class."""

_MAX_COUNT = 150  # whole numbers up to here are ages, counts or codes, and not amounts
_MAX_MARKERS = 10
_LEAST_CODES = 10
_ORDERED_CLASSES = 20
_CATEGORY_CLASSES = 40
_LARGEST = 1e150  # leaves room to add and square amounts
_MAX_PATTERNS = 200
_NEIGHBOURS = 10
_BLUR = 0.05
_TRIES = 20
_ADDING_UP = 0.9


@dataclass(frozen=True)
class Encoded:
    variable: Variable
    cells: CodedCells
    withheld: Flags
    """Levels that are never drawn: labels that one household alone has."""
    reserved: Reserved = field(default_factory=lambda: Reserved(Precision(0), np.zeros(0)))

    @property
    def has_many_codes(self) -> bool:
        return self.variable.size > MAX_CATEGORIES

    def by_class(self) -> "Encoded":
        """A column that holds only the class of each of this one's levels."""
        variable, classes = self.variable, np.arange(self.variable.class_count)
        levels = variable.classes[self.cells.levels].astype(np.int32)
        return Encoded(
            Variable(f"{variable.name}\0class", pa.array(classes), classes, variable.ordered),
            CodedCells(levels, levels.astype(np.float64)),
            np.zeros(len(classes), dtype=np.bool_),
        )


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
        ordered = numeric and (not categorical or _are_counts(numbers))
        withheld = (holders == 1) & np.isnan(numbers) & (holders.max() > 1) & (not categorical)
        return _categories(name, coded, values, withheld, ordered=ordered)

    def amounts(self, name: str, column: pa.ChunkedArray) -> Encoded:
        """As amounts however small they are, so that a computed number can always be written."""
        coded, values = code_values(column)
        numbers = np.clip(to_amounts(values), -_LARGEST, _LARGEST)
        holders = count_people(coded, self.households)
        return self._amounts(name, coded, values, numbers, holders, None)

    def codes(self, encoded: Encoded, column: pa.ChunkedArray, rare: Flags) -> Encoded:
        """With a level for each value, and without the values of the `rare` rows.

        There is a level for empty cells, for a row that only a withheld value would suit.
        """
        variable = encoded.variable
        if not variable.scale and not rare.any():
            return encoded
        coded, values = code_values(column)
        withheld = np.zeros(coded.size, dtype=np.bool_)
        withheld[coded.codes[rare | encoded.withheld[encoded.cells.levels]]] = True
        if withheld.any() and not values.null_count:
            values = pa.concat_arrays([values, pa.nulls(1, values.type)])
            coded, withheld = Coded(coded.codes, coded.size + 1), np.append(withheld, False)
        codes = _categories(variable.name, coded, values, withheld, ordered=variable.ordered)
        return replace(codes, reserved=encoded.reserved)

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
        if pa.types.is_timestamp(columns[0].type):
            grid = Precision.of_seconds(np.concatenate(rare + common))
        elif whole_limits(columns[0].type):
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
        snapped = _snap_rare_codes(numbers, holders) if parts is None else numbers
        distinct, position = np.unique(snapped[~is_label], return_inverse=True)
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


def _categories(
    name: str, coded: Coded, values: pa.Array, withheld: Flags, *, ordered: bool
) -> Encoded:
    numbers = np.clip(to_amounts(values), -_LARGEST, _LARGEST)
    order = np.argsort(np.nan_to_num(numbers, nan=-np.inf), kind="stable")
    levels = np.argsort(order).astype(np.int32)[coded.codes]
    counts = coded.counts()[order]
    markers = int(np.isnan(numbers).sum())
    classes = _ordered_classes(counts, markers) if ordered else _category_classes(counts)
    variable = Variable(name, values.take(order), classes, ordered)
    return Encoded(variable, CodedCells(levels, numbers[coded.codes]), withheld[order])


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


@dataclass(frozen=True)
class Splitter:
    """Takes the shares, blurred, of a real row with a like total and the same sources.

    Which sources a person has is a category, and is drawn from a model like any other.
    """

    total: Total
    reserved: Reserved
    patterns: Integers
    """Of each real row: a code for which components are empty, zero, positive or negative."""
    keys: Floats
    """Of each donor, in order: its group (sign and pattern), plus its total's rank in [0, 1)."""
    shares: Floats
    ranked_totals: Floats

    @classmethod
    def fit(cls, table: pa.Table, total: Total, reserved: Reserved) -> Self:
        totals = to_amounts(table[total.total])
        parts = np.column_stack([to_amounts(table[name]) for name in total.components])
        sums = np.nansum(parts, axis=1)
        slack = 0.01 * np.abs(totals) + parts.shape[1] * reserved.grid.step
        adds_up = (np.abs(sums - totals) <= slack) & (np.sign(sums) == np.sign(totals))
        if (share := adds_up[~np.isnan(totals)].mean()) < _ADDING_UP:
            raise InvalidRequest(
                f"The components add up to {total.total!r} in only {share:.0%} of the rows. List "
                "all of them, with deductions as negative amounts.",
                field="totals",
            )
        combined = combine(Coded(_signs(part), 4) for part in parts.T)
        by_count = np.argsort(np.argsort(-combined.counts(), kind="stable"))
        patterns = np.minimum(by_count, _MAX_PATTERNS)[combined.codes]
        donors = adds_up | np.isnan(totals)
        # Where there is no total to split, a component stays empty or becomes zero.
        shares = parts / np.where((sums == 0) | np.isnan(totals), np.inf, sums)[:, None]
        ranked = np.sort(totals[~np.isnan(totals)])
        keys = _keys(totals, patterns, ranked)[donors]
        order = np.argsort(keys)
        return cls(total, reserved, patterns, keys[order], shares[donors][order], ranked)

    @property
    def pattern_name(self) -> str:
        return f"{self.total.total}\0sources"  # no column can be called that

    def split(
        self, totals: Floats, patterns: Integers, rng: np.random.Generator
    ) -> list[CodedCells]:
        keys = _keys(totals, patterns, self.ranked_totals)
        parts = np.empty((len(totals), len(self.total.components)))
        rows = np.arange(len(totals))
        for _ in range(_TRIES):
            shares = self.shares[self._donors(keys[rows], rng)]
            parts[rows] = self._apportion(totals[rows], shares, rng)
            rows = rows[self.reserved.holds(parts[rows]).any(axis=1)]
            if not len(rows):
                break
        # The total is not reserved, so as a last resort it all goes to the largest source.
        largest = np.nan_to_num(parts[rows]).argmax(axis=1)
        parts[rows] *= 0
        parts[rows, largest] = totals[rows]
        return [_cells(part) for part in parts.T]

    def _donors(self, keys: Floats, rng: np.random.Generator) -> Integers:
        groups, span = np.floor(keys), _MAX_PATTERNS + 1
        first, end = np.searchsorted(self.keys, [groups, groups + 1])
        for low, width in ((groups // span * span, span), (groups * 0, 4 * span)):
            wider = np.searchsorted(self.keys, [low, low + width])
            first, end = np.where(first == end, wider, [first, end])
        nearest = np.searchsorted(self.keys, keys).clip(first, end - 1)
        donors: Integers = rng.integers(
            np.maximum(first, nearest - _NEIGHBOURS), np.minimum(end, nearest + _NEIGHBOURS)
        )
        return donors

    def _apportion(self, totals: Floats, shares: Floats, rng: np.random.Generator) -> Floats:
        grid = self.reserved.grid
        units = grid.index(np.nan_to_num(totals))
        blurred = shares * np.exp(rng.normal(0, _BLUR, shares.shape))
        # Gains take up the blur, so that each component keeps its sign.
        gains = np.nansum(np.maximum(blurred, 0), axis=1, keepdims=True)
        losses = np.nansum(np.minimum(blurred, 0), axis=1, keepdims=True)
        blurred *= np.where(blurred > 0, (1 - losses) / np.where(gains > 0, gains, 1), 1)
        parts = np.rint(blurred * units[:, None])
        rows, largest = np.arange(len(parts)), np.nan_to_num(blurred).argmax(axis=1)
        left = units - np.nansum(parts, axis=1)
        held = parts[rows, largest]
        parts[rows, largest] = np.where(left == 0, held, np.nan_to_num(held) + left)
        return grid.number(parts)


def encode_component(name: str, components: pa.Table) -> Encoded:
    whole = all(pa.types.is_integer(column.type) for column in components.columns)
    labels = pa.nulls(1, pa.int64() if whole else pa.float64())
    anything = EvenScale(np.array([-1e300]), np.array([1e300]), whole)
    variable = Variable(name, labels, np.arange(2), ordered=True, scale=anything)
    return Encoded(variable, _cells(to_amounts(components[name])), np.zeros(2, dtype=np.bool_))


def _cells(numbers: Floats) -> CodedCells:
    """Level 0 is an empty cell, and level 1 any amount."""
    return CodedCells((~np.isnan(numbers)).astype(np.int32), numbers)


def _signs(numbers: Floats) -> Integers:
    return np.where(np.isnan(numbers), 3, np.sign(numbers) + 1).astype(np.int32)


def _keys(totals: Floats, patterns: Integers, ranked: Floats) -> Floats:
    ranks = np.searchsorted(ranked, totals) / (len(ranked) + 1)
    return _signs(totals) * (_MAX_PATTERNS + 1) + patterns + ranks

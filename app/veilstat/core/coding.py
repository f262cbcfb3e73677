"""Columns as dense integers, so that every measure treats text, numbers and dates alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.conversion import ArrowColumn, value_type

# Up to this many possible keys per row, a look-up table is quicker than sorting.
_TABLE_SLOTS_PER_ROW = 4


@dataclass(frozen=True)
class Coded:
    """A code in `range(size)` for each row. `missing` is the code of empty cells, if any."""

    codes: Integers
    size: int
    missing: int | None = None

    @classmethod
    def alike(cls, rows: int) -> Self:
        """All rows share one code."""
        return cls(np.zeros(rows, dtype=np.int32), 1)

    @classmethod
    def apart(cls, rows: int) -> Self:
        """Each row has a code of its own."""
        return cls(np.arange(rows), rows)

    def counts(self) -> Integers:
        return np.bincount(self.codes, minlength=self.size)

    def take(self, rows: Integers | Flags) -> Self:
        """The same coding for some of the rows; a code may then be unused."""
        return type(self)(self.codes[rows], self.size, self.missing)

    def is_missing(self) -> Flags:
        flags: Flags = self.codes == (-1 if self.missing is None else self.missing)
        return flags

    def representatives(self) -> Integers:
        """One row for each code."""
        rows = np.zeros(self.size, dtype=np.intp)
        rows[self.codes] = np.arange(len(self.codes))
        return rows

    def members(self) -> list[Integers]:
        """The rows of each code that is in use."""
        order, ordered = sort_keys(self.codes, self.size)
        return np.split(order, run_starts(ordered)[1:])


def distinct_values(column: ArrowColumn) -> tuple[Integers, pa.Array]:
    """Each row's place among the distinct values, and those values, unsorted. NaN is null."""
    kind = value_type(column)
    column = column.cast(pa.bool_() if pa.types.is_null(kind) else kind)
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, pc.add(column, 0.0))  # -0.0 + 0.0 is 0.0
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def code_values(column: ArrowColumn) -> tuple[Coded, pa.Array]:
    """Codes in the order of the values, and the value of each code.

    Missing cells (null or NaN) share the last code, whose value is null.
    """
    if found := _code_whole_numbers(column):
        return found
    places, values = distinct_values(column)
    order, size = pc.sort_indices(values).to_numpy(), len(values)
    rank = np.empty(size, dtype=np.int32)
    rank[order] = np.arange(size)
    return Coded(rank[places], size, size - 1 if values.null_count else None), values.take(order)


def _code_whole_numbers(column: ArrowColumn) -> tuple[Coded, pa.Array] | None:
    """By a look-up table, where one fits: hashing slows down as the distinct values grow many."""
    if not pa.types.is_signed_integer(column.type) or column.null_count or not len(column):
        return None
    numbers = np.asarray(column, dtype=np.int64)
    least, most = int(numbers.min()), int(numbers.max())
    if most - least >= _TABLE_SLOTS_PER_ROW * len(numbers):
        return None
    coded = densify(numbers - least, most - least + 1)
    return coded, pa.array(numbers[coded.representatives()], column.type)


def code_column(column: ArrowColumn) -> Coded:
    return code_values(column)[0]


def code_columns(table: pa.Table, names: Iterable[str]) -> list[Coded]:
    return [code_column(table[name]) for name in names]


def combine(columns: Iterable[Coded]) -> Coded:
    """One code for each combination that occurs, in lexicographic order. Needs one column."""
    first, *others = columns
    keys, size = first.codes.astype(np.int64), first.size
    room = 2 ** (63 - len(keys).bit_length())
    for column in others:
        if size * column.size > room:
            dense = densify(keys, size)
            keys, size = dense.codes.astype(np.int64), dense.size
        keys *= column.size
        keys += column.codes
        size *= column.size
    return densify(keys, size)


def densify(keys: Integers, size: int) -> Coded:
    """Number the distinct `keys`, which lie in `range(size)`, in their order."""
    rows = len(keys)
    if rows == 0:
        return Coded(np.zeros(0, dtype=np.int32), 0)
    if size <= _TABLE_SLOTS_PER_ROW * rows:
        present = np.zeros(size, dtype=np.bool_)
        present[keys] = True
        used = np.flatnonzero(present)
        rank = np.empty(size, dtype=np.int32)
        rank[used] = np.arange(len(used), dtype=np.int32)
        return Coded(rank[keys], len(used))
    order, ordered = sort_keys(keys, size)
    ranks = np.zeros(rows, dtype=np.int32)
    np.cumsum(ordered[1:] != ordered[:-1], out=ranks[1:])
    codes = np.empty(rows, dtype=np.int32)
    codes[order] = ranks
    return Coded(codes, int(ranks[-1]) + 1)


def sort_keys(keys: Integers, size: int) -> tuple[Integers, Integers]:
    """The stable order of `keys`, which lie in `range(size)`, and the keys in that order."""
    bits = len(keys).bit_length()
    if size > 2 ** (63 - bits):
        order = np.argsort(keys, kind="stable")
        return order, keys[order]
    # Sorting each key with its row number in the low bits is several times quicker than argsort.
    packed = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    return packed & (2**bits - 1), packed >> bits


def run_edges(values: Integers) -> Flags:
    """Where each run of equal values starts, and where the last one ends."""
    edges = np.ones(len(values) + 1, dtype=np.bool_)
    np.not_equal(values[1:], values[:-1], out=edges[1:-1])
    return edges


def run_starts(values: Integers) -> Integers:
    return np.flatnonzero(run_edges(values)[:-1])


def table_cells(columns: Sequence[Coded], out: Integers | None = None) -> Coded:
    """Each row's cell in the full table of `columns`, row-major. `out` is memory to reuse."""
    first, *others = columns
    cells, size = first.codes, first.size
    for column in others:
        cells = out = np.multiply(cells, column.size, out=out, dtype=np.intp)
        cells += column.codes
        size *= column.size
    return Coded(cells, size)


def cross_tabulate(
    columns: Sequence[Coded], weights: Floats | None = None, out: Integers | None = None
) -> Floats:
    """The rows, or their summed weights, in every cell of a table with an axis for each column."""
    cells = table_cells(columns, out)
    counts = np.bincount(cells.codes, weights, cells.size).astype(np.float64, copy=False)
    return counts.reshape([column.size for column in columns])


def sum_by(codes: Integers, amounts: Floats | Integers | Flags, size: int) -> Floats:
    """The sum of `amounts` for each code in `range(size)`."""
    return np.bincount(codes, weights=amounts, minlength=size).astype(np.float64, copy=False)


def greatest_by(groups: Coded, amounts: Floats) -> Floats:
    """The greatest of each group's `amounts`, which are not negative."""
    greatest = np.zeros(groups.size)
    np.maximum.at(greatest, groups.codes, amounts)
    return greatest


def concentration(column: Coded) -> float:
    """The sum of n log n over the codes' counts: the greater, the lower the entropy."""
    counts = column.counts()
    return float(np.sum(counts * np.log(np.maximum(counts, 1))))

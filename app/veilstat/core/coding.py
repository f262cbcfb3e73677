"""Columns as dense integers, so that every measure treats text, numbers and dates alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Flags, Floats, Integers

# Up to this many possible keys per row, a look-up table is quicker than sorting.
_TABLE_SLOTS_PER_ROW = 4


@dataclass(frozen=True)
class Coded:
    """A code in `range(size)` for each row. `missing` is the code of empty cells, if any."""

    codes: Integers
    size: int
    missing: int | None = None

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


def code_values(column: pa.Array | pa.ChunkedArray) -> tuple[Coded, pa.Array]:
    """Codes in the order of the values, and the value of each code.

    Missing cells (null or NaN) share the last code, whose value is null.
    """
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type):
        column = column.cast(pa.bool_())
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, pc.add(column, 0.0))  # -0.0 + 0.0 is 0.0
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    size = len(order)
    rank = np.empty(size, dtype=np.int32)
    rank[order] = np.arange(size)
    missing = size - 1 if encoded.dictionary.null_count else None
    return Coded(rank[encoded.indices.to_numpy()], size, missing), encoded.dictionary.take(order)


def code_column(column: pa.Array | pa.ChunkedArray) -> Coded:
    return code_values(column)[0]


def code_columns(table: pa.Table, names: Iterable[str]) -> list[Coded]:
    return [code_column(table[name]) for name in names]


def is_ordered(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether neighbouring values are alike, as numbers and dates are and labels are not."""
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal)
    return any(is_kind(column.type) for is_kind in kinds)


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

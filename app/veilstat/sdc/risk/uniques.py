"""Which records are unique on which subsets of the quasi-identifiers, and minimally so."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded
from veilstat.core.equivalence import EquivalenceClasses
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk.search import Search, run_edges

MAX_SUBSETS = 2**16
_MAX_BITS = 2**32

Bits = NDArray[np.uint8]


@dataclass(frozen=True)
class Uniques:
    max_size: int
    subsets: Integers
    """Every set of 1 to `max_size` keys, smallest first, as masks in which bit j is key j."""
    people: Integers
    """For each subset, the people who are unique on it."""
    msu_classes: Integers
    """For each minimal sample unique, its equivalence class."""
    msu_subsets: Integers
    """For each minimal sample unique, its position in `subsets`."""

    @property
    def sizes(self) -> Integers:
        return np.bitwise_count(self.subsets).astype(np.intp)


def members(subset: int) -> list[int]:
    """The keys in a subset's mask."""
    return [key for key in range(subset.bit_length()) if subset >> key & 1]


def find_uniques(
    keys: Sequence[Coded],
    classes: EquivalenceClasses,
    *,
    skip_missing: bool = False,
    max_size: int | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Uniques:
    """Search subsets of up to `max_size` keys; by default, as many as the limits allow.

    With `skip_missing`, a missing cell joins no set and matches nothing.
    """
    # One record stands for each class. Only those of one person can be unique on a subset.
    order = np.argsort(classes.sizes > 1, kind="stable")
    candidates = int(np.count_nonzero(classes.sizes == 1))
    rows = classes.of_row.representatives()[order]
    max_size = _affordable_size(len(keys), candidates, max_size)
    bits = [1 << key for key in range(len(keys))]
    by_size = (combinations(bits, size) for size in range(1, max_size + 1))
    subsets = np.fromiter(map(sum, chain.from_iterable(by_size)), dtype=np.int64)
    owners = classes.units.codes[rows] if classes.units else None

    table, done = _UniquenessTable(subsets, candidates), 0.0
    if candidates:
        records = [key.take(rows) for key in keys]
        search = Search(records, owners, max_size, skip_missing=skip_missing)
        for finds in search.run(np.arange(len(rows)) < candidates):
            table.mark(finds.masks, finds.records)
            done += finds.share_of_work
            progress(done)
    msu_subsets, msu_records = (np.concatenate(part) for part in zip(*table.close(), strict=True))
    return Uniques(max_size, subsets, table.count_people(owners), order[msu_records], msu_subsets)


def _affordable_size(keys: int, candidates: int, wanted: int | None) -> int:
    room = min(MAX_SUBSETS, _MAX_BITS // max(candidates, 1))
    largest = 1
    while largest < keys and sum(comb(keys, size + 1) for size in range(largest + 1)) <= room:
        largest += 1
    if wanted is not None and min(wanted, keys) > largest:
        raise InvalidRequest(
            f"Sets of up to {wanted} of these {keys} columns are too many to search in this table. "
            f"Set max_msu_size to {largest} or less, or name fewer quasi-identifiers.",
            field="max_msu_size",
        )
    return min(largest, wanted or largest)


class _UniquenessTable:
    """A bit for each subset and candidate record."""

    def __init__(self, subsets: Integers, candidates: int) -> None:
        self._subsets = subsets
        self._by_mask = np.argsort(subsets)
        self._sorted = subsets[self._by_mask]
        self._bits: Bits = np.zeros((len(subsets), candidates // 8 + 1), dtype=np.uint8)

    def positions(self, masks: Integers) -> Integers:
        return self._by_mask[np.searchsorted(self._sorted, masks)]

    def mark(self, masks: Integers, records: Integers) -> None:
        """Each pair is marked once at most, so adding a bit sets it."""
        bounds = np.flatnonzero(run_edges(masks))  # masks come in long runs
        subsets = np.repeat(self.positions(masks[bounds[:-1]]), np.diff(bounds))
        cells = subsets * self._bits.shape[1] + (records >> 3)
        np.add.at(self._bits.reshape(-1), cells, (1 << (records & 7)).astype(np.uint8))

    def close(self) -> Iterator[tuple[Integers, Integers]]:
        """Pass uniqueness on to supersets, and yield the marks that no smaller set explains."""
        sizes = np.bitwise_count(self._subsets)
        step = max(1, 2**20 // self._bits.shape[1])
        for size in range(1, int(sizes[-1]) + 1):
            first, last = np.searchsorted(sizes, [size, size + 1])
            for start in range(first, last, step):
                block = slice(start, min(start + step, last))
                masks, marked = self._subsets[block], self._bits[block]
                inherited, rest = np.zeros_like(marked), masks.copy()
                for _ in range(size if size > 1 else 0):
                    lowest = rest & -rest
                    inherited |= self._bits[self.positions(masks ^ lowest)]
                    rest ^= lowest
                subsets, records = _set_bits(marked & ~inherited)
                marked |= inherited
                yield (subsets + start).astype(np.int32), records.astype(np.int32)

    def count_people(self, owners: Integers | None) -> Integers:
        if owners is None:
            return np.array([np.bitwise_count(row).sum() for row in self._bits], dtype=np.int64)
        people = (owners[_set_bits(row[None])[1]] for row in self._bits)
        return np.array([np.count_nonzero(np.bincount(unique)) for unique in people])


def _set_bits(bits: Bits) -> tuple[Integers, Integers]:
    """The row and the bit number of each 1."""
    cells = np.flatnonzero(bits != 0)
    ones = np.flatnonzero(np.unpackbits(bits.reshape(-1)[cells], bitorder="little").view(np.bool_))
    return np.divmod(cells[ones >> 3] * 8 + (ones & 7), 8 * bits.shape[1])

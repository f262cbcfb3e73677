"""Minimal sample uniques: which records are unique on which subsets of the quasi-identifiers.

The search takes the columns in turn, and either adds each to the set or passes it over. Adding one
splits the groups of records that agree so far, and a record that is left alone is reported. Passing
one over merges the records that agree on all later columns, since no set can part them any more. So
only records that may still be unique are carried along. Many sets share each array operation.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from math import comb, factorial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine, concentration, run_edges, sort_keys
from veilstat.core.equivalence import EquivalenceClasses
from veilstat.core.errors import InvalidRequest

MAX_SUBSETS = 2**16
_MAX_BITS = 2**32

Bits = NDArray[np.uint8]
_BATCH_ENTRIES = 2**15  # small enough to stay in the processor's cache
_MAX_KEYS_FOR_INTEGERS = 20  # a score is at most p!, and 21! overflows 64 bits
_LEAST_DIS_EXPONENT = 0.05  # its value at 27 keys; beyond, the formula would reverse the ranking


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


@dataclass(frozen=True)
class Finds:
    """`records[i]` is unique on the set `masks[i]`, in which bit j is key j."""

    masks: Integers
    records: Integers
    share_of_work: float


@dataclass(frozen=True)
class _Groups:
    """Entries that agree on a set of columns, sorted by group and then by the columns to come."""

    records: Integers
    open: Flags
    """Whether the record may yet be unique. The others only prevent that in their group."""
    group: Integers
    masks: Integers
    """Each group's set."""

    def __len__(self) -> int:
        return len(self.records)

    def __add__(self, other: "_Groups") -> "_Groups":
        return _Groups(
            np.concatenate([self.records, other.records]),
            np.concatenate([self.open, other.open]),
            np.concatenate([self.group, other.group + len(self.masks)]),
            np.concatenate([self.masks, other.masks]),
        )

    def keep(self, groups: Flags, entries: Flags | None = None) -> "_Groups":
        """Those of `groups` that have an open record."""
        wanted = np.zeros(len(self.masks), dtype=np.bool_)
        wanted[self.group.compress(self.open)] = True
        wanted &= groups
        kept = wanted.take(self.group)
        at = np.flatnonzero(kept if entries is None else kept & entries)
        group = (wanted.cumsum() - 1).take(self.group.take(at))
        return _Groups(
            self.records.take(at), self.open.take(at), group, self.masks.compress(wanted)
        )


class Search:
    """Yields every minimal set of each record once, along with some sets that are not minimal.

    No two records agree on all `keys`. `owners` tells whose they are, if a person may have several.
    """

    def __init__(
        self, keys: Sequence[Coded], owners: Integers | None, max_size: int, *, skip_missing: bool
    ) -> None:
        self._keys, self._owners = keys, owners
        self._max_size, self._skip_missing = max_size, skip_missing
        # The columns that split most come first, so that records drop out early.
        self._order = sorted(range(len(keys)), key=lambda key: concentration(keys[key]))
        self._tails = [keys[self._order[-1]]]
        for key in reversed(self._order[:-1]):
            self._tails.insert(0, combine([keys[key], self._tails[0]]))

    def run(self, candidates: Flags) -> Iterator[Finds]:
        records = np.argsort(self._tails[0].codes)
        zeros = np.zeros_like(records)
        return self._descend(_Groups(records, candidates[records], zeros, zeros[:1]), 0, 1.0)

    def _descend(self, groups: _Groups, first_level: int, share: float) -> Iterator[Finds]:
        for level in range(first_level, len(self._order)):
            masks, records, added = self._add(groups, self._order[level])
            if level + 1 == len(self._order):
                yield Finds(masks, records, share)
                return
            yield Finds(masks, records, 0)
            groups = self._pass_over(groups, self._tails[level + 1])
            if len(groups) + len(added) <= _BATCH_ENTRIES:
                groups += added
            elif len(added):
                share /= 2
                yield from self._descend(added, level + 1, share)

    def _add(self, groups: _Groups, key: int) -> tuple[Integers, Integers, _Groups]:
        """The sets and records that `key` makes unique, and the groups that remain."""
        column = self._keys[key]
        values, group_edges = column.codes.take(groups.records), run_edges(groups.group)
        edges = group_edges | run_edges(values)
        bounds, cell = np.flatnonzero(edges), edges[:-1].cumsum() - 1
        masks = groups.masks.take(groups.group.take(bounds[:-1])) | 1 << key
        alone = self._alone(groups.records, groups.open, edges)
        # A column that leaves a group whole is in none of its minimal sets.
        whole = group_edges.take(bounds)
        useful = ~(whole[:-1] & whole[1:]) & (np.bitwise_count(masks) < self._max_size)
        still_open = groups.open & ~alone
        if self._skip_missing and column.missing is not None:
            filled = values != column.missing
            alone, still_open = alone & filled, still_open & filled
        found = np.flatnonzero(alone)
        finer = _Groups(groups.records, still_open, cell, masks).keep(useful)
        return masks.take(cell.take(found)), groups.records.take(found), finer

    def _pass_over(self, groups: _Groups, tail: Coded) -> _Groups:
        keys = groups.group * tail.size + tail.codes.take(groups.records)
        order, keys = sort_keys(keys, len(groups.masks) * tail.size)
        records, edges = groups.records.take(order), run_edges(keys)
        alone = self._alone(records, groups.open.take(order), edges)
        merged = _Groups(records, alone, groups.group, groups.masks)
        return merged.keep(np.ones(len(groups.masks), dtype=np.bool_), alone | edges[:-1])

    def _alone(self, records: Integers, is_open: Flags, edges: Flags) -> Flags:
        """The open entries that share their run with nobody else."""
        if self._owners is None:
            return is_open & edges[:-1] & edges[1:]
        run = edges[:-1].cumsum()
        shared = np.zeros(len(edges), dtype=np.bool_)
        shared[run[~is_open | (run_edges(self._owners.take(records)) & ~edges)[:-1]]] = True
        return ~shared.take(run)


@dataclass(frozen=True)
class SudaScores:
    """SUDA2 scores (Elliot, Manning and Ford), with one entry for each equivalence class."""

    suda: Integers | Floats
    mu_suda: Floats
    dis_suda: Floats
    msus: Integers
    smallest_msu: Integers
    """0 for a class with no minimal sample unique."""
    msus_by_size: Integers
    contributions: Floats
    """For each key, the share of all scores that comes from sets which hold it."""


def suda_scores(
    uniques: Uniques, keys: int, class_sizes: Integers, sampling_fraction: float
) -> SudaScores:
    kind: type[Any] = np.int64 if keys <= _MAX_KEYS_FOR_INTEGERS else np.float64
    suda, mu_suda = np.zeros(len(class_sizes), dtype=kind), np.zeros(len(class_sizes))
    msus, smallest = np.zeros((2, len(class_sizes)), dtype=np.int64)
    msu_sizes = uniques.sizes.astype(np.uint8)[uniques.msu_subsets]
    for size in range(uniques.max_size, 0, -1):
        counts = np.bincount(uniques.msu_classes[msu_sizes == size], minlength=len(class_sizes))
        suda += counts * kind(factorial(keys - size))
        mu_suda += counts * ((2 ** (keys - size) - 1) / comb(keys, size))
        msus += counts
        smallest[counts > 0] = size
    pairs = int(np.count_nonzero(class_sizes == 2))
    return SudaScores(
        suda=suda,
        mu_suda=mu_suda,
        dis_suda=_dis(suda.astype(np.float64), keys, 2 * pairs, sampling_fraction),
        msus=msus,
        smallest_msu=smallest,
        msus_by_size=np.bincount(msu_sizes, minlength=uniques.max_size + 1)[1:],
        contributions=_contributions(uniques, keys),
    )


def _dis(scores: Floats, keys: int, people_in_pairs: int, fraction: float) -> Floats:
    """DIS-SUDA: the table's probability of a correct unique match, shared out by score."""
    scored = scores > 0
    raised = scores[scored] ** max(1 + (8 - keys) / 20, _LEAST_DIS_EXPONENT)
    odds_against = people_in_pairs * (1 - fraction) / (fraction * raised * np.sum(1 / raised))
    dis = np.zeros(len(scores))
    dis[scored] = 1 / (1 + odds_against)
    return dis


def _contributions(uniques: Uniques, keys: int) -> Floats:
    worth = np.array([float(factorial(keys - size)) for size in range(keys + 1)])
    scores = np.bincount(uniques.msu_subsets, minlength=len(uniques.subsets)) * worth[uniques.sizes]
    by_key = np.array([scores[uniques.subsets >> key & 1 == 1].sum() for key in range(keys)])
    shares: Floats = by_key / max(scores.sum(), 1)
    return shares

"""The search behind SUDA: find, for each record, sets of columns on which it is unique.

Columns are taken in turn, and each is either added to the set or passed over. Adding one splits
the groups of records that agree so far, and a record that is left alone is reported. Passing one
over merges the records that agree on all later columns, since no set can part them any more. So
only records whose fate is still open are carried along. Many sets share each array operation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Integers
from veilstat.core.coding import Coded, combine, concentration, sort_keys

_BATCH_ENTRIES = 2**15  # small enough to stay in the processor's cache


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
    """Whether the record may yet be unique. The others only keep their neighbours company."""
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
        # The columns that split most come first, so that fates are settled early.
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


def run_edges(values: Integers) -> Flags:
    """Where each run of equal values starts, and where the last one ends."""
    edges = np.ones(len(values) + 1, dtype=np.bool_)
    np.not_equal(values[1:], values[:-1], out=edges[1:-1])
    return edges

"""Equivalence class sizes when a missing cell matches anything, which is sdcMicro's rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine, sum_by
from veilstat.core.equivalence import EquivalenceClasses
from veilstat.core.errors import InvalidRequest

_BATCH_ENTRIES = 2**20
_MAX_PAIRS = 50_000_000


@dataclass(frozen=True)
class _Blocks:
    """Within a block, every seeker matches every target on the columns seen so far."""

    seekers: Integers
    seeker_block: Integers
    targets: Integers
    target_block: Integers
    size: int

    def __add__(self, other: "_Blocks") -> "_Blocks":
        return _Blocks(
            np.concatenate([self.seekers, other.seekers]),
            np.concatenate([self.seeker_block, other.seeker_block + self.size]),
            np.concatenate([self.targets, other.targets]),
            np.concatenate([self.target_block, other.target_block + self.size]),
            self.size + other.size,
        )

    def __len__(self) -> int:
        return len(self.seekers) + len(self.targets)

    def narrow(self, seekers: Flags, targets: Flags, column: Coded | None = None) -> "_Blocks":
        """Keep the flagged entries, split blocks by `column`, and drop those that lack a side."""
        entries = np.concatenate([self.seekers[seekers], self.targets[targets]])
        block = np.concatenate([self.seeker_block[seekers], self.target_block[targets]])
        blocks = combine([Coded(block, self.size), *([column.take(entries)] if column else [])])
        seeks = np.arange(len(entries)) < np.count_nonzero(seekers)
        seeking = sum_by(blocks.codes, seeks, blocks.size)
        live = ((seeking > 0) & (seeking < blocks.counts()))[blocks.codes]
        left, right = live & seeks, live & ~seeks
        return _Blocks(
            entries[left], blocks.codes[left], entries[right], blocks.codes[right], blocks.size
        )


def wildcard_sizes(
    keys: Sequence[Coded], classes: EquivalenceClasses, weights: Floats | None
) -> tuple[Integers, Floats]:
    """fk and Fk for each class: the number and weight of the people who match its filled cells."""
    size = classes.of_row.size
    if weights is None:
        weights = np.ones(len(classes.of_row.codes))
    rows = classes.of_row.representatives()
    columns = sorted((key.take(rows) for key in keys), key=lambda key: key.missing is not None)
    everyone, zeros = np.arange(size), np.zeros(size, dtype=np.intp)
    own = classes.sizes.astype(np.float64), classes.weighted_sizes(weights)
    matched = np.zeros((2, size))
    repeats = _Repeats(classes, weights)
    for blocks in _match(_Blocks(everyone, zeros, everyone, zeros, 1), columns):
        for total, amounts in zip(matched, own, strict=True):
            offered = sum_by(blocks.target_block, amounts[blocks.targets], blocks.size)
            total += sum_by(blocks.seekers, offered[blocks.seeker_block], size)
        repeats.add(blocks)
    sizes, weighted_sizes = matched - repeats.excess()
    return sizes.round().astype(np.int64), weighted_sizes


def _match(blocks: _Blocks, columns: Sequence[Coded]) -> Iterator[_Blocks]:
    """Yield blocks that hold each matching pair of classes exactly once."""
    if not columns or len(blocks) == 0:
        yield blocks
        return
    column, *rest = columns
    missing = column.is_missing()
    blank_seekers, blank_targets = missing[blocks.seekers], missing[blocks.targets]
    batch = blocks.narrow(~blank_seekers, ~blank_targets, column)
    if column.missing is not None:
        anyone = np.ones_like(blank_targets)
        for seekers, targets in (~blank_seekers, blank_targets), (blank_seekers, anyone):
            part = blocks.narrow(seekers, targets)
            if len(batch) + len(part) <= _BATCH_ENTRIES:
                batch += part
            else:
                yield from _match(part, rest)
    yield from _match(batch, rest)


class _Repeats:
    """A person with rows in several classes is counted once for each that a seeker matches."""

    def __init__(self, classes: EquivalenceClasses, weights: Floats) -> None:
        self._size = classes.of_row.size
        self._seekers: list[Integers] = []
        self._matches: list[Integers] = []
        self._class: Integers = np.zeros(0, dtype=np.intp)
        if classes.units is not None:
            members = combine([classes.of_row, classes.units])
            rows = members.representatives()
            people = classes.units.take(rows)
            spread = people.counts()[people.codes] > 1
            self._class, self._people = classes.of_row.codes[rows[spread]], people.take(spread)
            self._weights = (sum_by(members.codes, weights, 0) / members.counts())[spread]

    def add(self, blocks: _Blocks) -> None:
        if len(self._class):
            targets, members = _join(blocks.targets, self._class)
            seekers, offers = _join(
                blocks.seeker_block, blocks.target_block[targets], sum(map(len, self._seekers))
            )
            self._seekers.append(blocks.seekers[seekers])
            self._matches.append(members[offers])

    def excess(self) -> Floats:
        """What to take off each class's count and weight."""
        if not self._seekers:
            return np.zeros((2, self._size))
        seekers, matches = np.concatenate(self._seekers), np.concatenate(self._matches)
        pairs = combine([Coded(seekers, self._size), self._people.take(matches)])
        surplus = 1 - 1 / pairs.counts()[pairs.codes]
        amounts = surplus, surplus * self._weights[matches]
        return np.array([sum_by(seekers, amount, self._size) for amount in amounts])


def _join(left: Integers, right: Integers, spent: int = 0) -> tuple[Integers, Integers]:
    """The positions of every pair of equal values."""
    order = np.argsort(right, kind="stable")
    first, last = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = last - first
    if spent + counts.sum() > _MAX_PAIRS:
        raise InvalidRequest(
            "Too many people have differing rows to count them with missing cells as wildcards. "
            'Use "missing": "category", or keep one row for each person.',
            field="missing",
        )
    positions = np.repeat(np.arange(len(left)), counts)
    return positions, order[np.arange(len(positions)) + (last - np.cumsum(counts))[positions]]

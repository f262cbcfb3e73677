"""Whether the released record nearest to a person's true values is that person's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, combine
from veilstat.core.equivalence import count_people
from veilstat.sdc.anonymize.cells import run_starts

_CELLS_PER_BATCH = 200_000
_FIRST_LOOK = 1_000
_MOST_TREE_AXES = 8  # A category counts twice, since its axis rules out few records.
# Comparing a pair that a tree found costs as much as so many in a matrix product.
_TREE_PAIR_COST = 20


@dataclass(frozen=True)
class Space:
    """True rows first, and then released rows."""

    points: Floats
    categories: Sequence[tuple[Integers, float | Floats]]
    """Codes, with what a mismatch adds to the squared distance, or what each pair of codes does."""


@dataclass(frozen=True)
class File:
    """The different released records, in random order."""

    rows: Integers
    """Where each is in a space."""
    copies: Floats
    """How many people each stands for."""
    own: tuple[Integers, Integers]
    """Pairs of a target's position and a record of that person's."""

    @classmethod
    def of(
        cls, distinct: Coded, units: Coded | None, targets: Integers, rng: np.random.Generator
    ) -> Self:
        place = rng.permutation(distinct.size)
        order, records = np.argsort(place), place[distinct.codes]
        if units is None:
            own = np.arange(len(targets)), records[targets]
        else:
            held = combine([units, distinct]).representatives()
            owners = units.codes[held]
            starts, ends = (owners.searchsorted(units.codes[targets] + step) for step in (0, 1))
            theirs = [records[held[start:end]] for start, end in zip(starts, ends, strict=True)]
            own = np.arange(len(targets)).repeat(ends - starts), np.concatenate(theirs)
        copies = count_people(distinct, units)[order].astype(np.float64)
        return cls(len(records) + distinct.representatives()[order], copies, own)


def success(space: Space, targets: Integers, file: File) -> float:
    """The mean chance that the nearest record is the target's."""
    search, records = _Search(space, targets, file), len(file.rows)
    # Most targets soon meet a stranger who is nearer than their own record, and drop out.
    search.compare_with_all(0, min(_FIRST_LOOK, records))
    if records > _FIRST_LOOK and not search.compare_with_near(_FIRST_LOOK):
        search.compare_with_all(_FIRST_LOOK, records)
    right, ties = search.right[search.seekers], search.ties[search.seekers]
    return float((right / np.maximum(ties, right)).sum()) / len(targets)


class _Search:
    """`seekers` are the targets that no stranger has beaten yet.

    |p - q|^2 is taken as |q|^2 - 2 p.q, without the term that is the same for every q.
    """

    def __init__(self, space: Space, targets: Integers, file: File) -> None:
        self._known = np.column_stack([space.points[targets], np.ones(len(targets))])
        self._points = points = space.points[file.rows]
        self._offers = np.column_stack([-2 * points, np.einsum("ij,ij->i", points, points)])
        self._categories = [(c[targets], c[file.rows], cost) for c, cost in space.categories]
        self._copies = file.copies

        whose, own = file.own[0], self._distances(*file.own)
        nearest = np.minimum.reduceat(own, run_starts(whose))
        rounding = 1e-12 * (np.square(self._known).sum(axis=1) + np.abs(nearest))
        self._beaten_below, self._tied_up_to = nearest - rounding, nearest + rounding
        self.right = np.bincount(whose, own <= self._tied_up_to[whose])
        self.seekers, self.ties = np.arange(len(targets)), np.zeros(len(targets))

    def compare_with_all(self, start: int, end: int) -> None:
        while start < end and len(seekers := self.seekers):
            batch = slice(start, start := min(start + _CELLS_PER_BATCH // len(seekers) + 1, end))
            found = self._known[seekers] @ self._offers[batch].T
            for theirs, offered, cost in self._categories:
                found += _each_apart(theirs[seekers], offered[batch], cost)
            least, limits = found.min(axis=1), self._tied_up_to[seekers]
            going_on = least >= self._beaten_below[seekers]
            tied = going_on & (least <= limits)
            self.ties[seekers[tied]] += (found[tied] <= limits[tied, None]) @ self._copies[batch]
            self.seekers = seekers[going_on]

    def compare_with_near(self, start: int) -> bool:
        """Skips records that cannot be near enough. False, with nothing done, if too few are."""
        seekers = self.seekers
        if not 0 < self._points.shape[1] + 2 * len(self._categories) <= _MOST_TREE_AXES:
            return False
        known, offered, radii = self._shadows(start)
        tree = KDTree(offered, balanced_tree=False, compact_nodes=False)
        counts = tree.query_ball_point(known, radii, return_length=True)
        if counts.sum() * _TREE_PAIR_COST > len(seekers) * len(offered):
            return False
        beaten = np.zeros(len(self.ties), dtype=np.bool_)
        batches = np.cumsum(counts) // _CELLS_PER_BATCH
        for batch in np.split(np.arange(len(seekers)), run_starts(batches)[1:]):
            near = tree.query_ball_point(known[batch], radii[batch])
            whose = seekers[batch].repeat(counts[batch])
            records = start + np.fromiter(chain.from_iterable(near), np.intp, len(whose))
            found = self._distances(whose, records)
            beaten[whose[found < self._beaten_below[whose]]] = True
            np.add.at(self.ties, whose, self._copies[records] * (found <= self._tied_up_to[whose]))
        self.seekers = seekers[~beaten[seekers]]
        return True

    def _shadows(self, start: int) -> tuple[Floats, Floats, Floats]:
        """Points for seekers and records, never further apart than those are, and the radii."""
        seekers = self.seekers
        known, offered = [self._known[seekers, :-1]], [self._points[start:]]
        lengths = np.square(known[0]).sum(axis=1)
        reach = self._tied_up_to[seekers] + lengths
        for theirs, others, cost in self._categories:
            step = 0.0
            if isinstance(cost, np.ndarray):
                reach -= cost.min(axis=1)[theirs[seekers]]
            else:
                step = cost**0.5 / max(int(theirs.max()), int(others.max()), 1)
            known.append(step * theirs[seekers, None].astype(np.float64))
            offered.append(step * others[start:, None].astype(np.float64))
        slack = 1e-11 * (1 + lengths + np.abs(reach))
        return np.hstack(known), np.hstack(offered), np.sqrt(np.maximum(reach, 0) + slack)

    def _distances(self, whose: Integers, records: Integers) -> Floats:
        found: Floats = np.einsum("ij,ij->i", self._known[whose], self._offers[records])
        for theirs, offered, cost in self._categories:
            found += _apart(theirs[whose], offered[records], cost)
        return found


def _apart(known: Integers, offered: Integers, cost: float | Floats) -> Floats:
    added: Floats = (
        cost[known, offered] if isinstance(cost, np.ndarray) else cost * (known != offered)
    )
    return added


def _each_apart(known: Integers, offered: Integers, cost: float | Floats) -> Floats:
    """For every pair, from one row for each different known code."""
    distinct, which = np.unique(known, return_inverse=True)
    return _apart(distinct[:, None], offered, cost).take(which, axis=0)

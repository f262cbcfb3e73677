"""Distance-based record linkage: the risk of perturbed values, of which k says nothing.

The intruder knows a person's true quasi-identifiers and that the person is in the file, and picks
the closest released record, or one of several equally near. No one distance suits every method, so
several are tried and the most successful counts. One uses the matrices of randomised columns, under
which the likeliest record need not be a near one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, code_column, combine, run_starts
from veilstat.core.conversion import is_ordered, to_numbers
from veilstat.core.equivalence import count_people
from veilstat.sdc.anonymize.methods.numeric import standardise
from veilstat.sdc.anonymize.methods.randomization import Transitions
from veilstat.sdc.anonymize.schemas import Linkage

_COMPARISONS = 100_000_000
_FEWEST_TRIED, _MOST_TRIED = 2_000, 5_000
_MOST_OWN_ROWS = 10_000_000
# The mean squared distance between two standardised values drawn at random.
_MISMATCH = 2.0
_MOST_WEIGHT = 1e6
_Z = 1.96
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


def link_records(
    truth: pa.Table,
    released: pa.Table,
    units: Coded | None = None,
    transitions: Mapping[str, Transitions] | None = None,
) -> Linkage:
    """Row i of `released` came from row i of `truth`; they have the same columns."""
    rows = truth.num_rows
    both = pa.concat_tables([truth, released], promote_options="permissive")
    coded = [code_column(column) for column in both.columns]
    ordered = [at for at, column in enumerate(both.columns) if is_ordered(column)]
    categorical = {
        at: one.is_missing().astype(np.int8) if at in ordered else one.codes
        for at, one in enumerate(coded)
        if at not in ordered or one.missing is not None
    }
    nominal = list(categorical.values())
    values, ranks = np.zeros((2, len(ordered), 2 * rows)).transpose(0, 2, 1)
    for position, at in enumerate(ordered):
        values[:, position] = to_numbers(both.column(at)).clip(-1e100, 1e100)
        ranks[:, position] = _ranks(coded[at], rows)
    values, ranks = (
        np.nan_to_num(standardise(each, each[:rows]), copy=False) for each in (values, ranks)
    )
    spaces = [Space(values, [(codes, _MISMATCH) for codes in nominal]), _informed(values, nominal)]
    if ordered:
        spaces.append(_informed(ranks, nominal))
    shown = [one.take(np.arange(rows, 2 * rows)) for one in coded]
    if transitions:
        plain = [at for at, name in enumerate(both.column_names) if name not in transitions]
        others = _informed(
            values[:, np.isin(ordered, plain)],
            [codes for at, codes in categorical.items() if at in plain],
        )
        randomised = map(_likelihoods, transitions.values())
        spaces.append(Space(others.points, [*others.categories, *randomised]))
        shown += [Coded(one.after, one.matrix.shape[1]) for one in transitions.values()]

    distinct = combine(shown)
    tried = min(rows, int(np.clip(_COMPARISONS // distinct.size, _FEWEST_TRIED, _MOST_TRIED)))
    if units is not None:  # A target is compared with all of that person's rows.
        tried = min(tried, max(_MOST_OWN_ROWS * rows // int(np.square(units.counts()).sum()), 1))
    rng = np.random.default_rng(0)  # so that a search ranks alike each time
    targets = rng.choice(rows, tried, replace=False)
    file = File.of(distinct, units, targets, rng)
    rate = max(linkage_rate(space, targets, file) for space in spaces)
    return Linkage(rate=rate, high=_upper_bound(rate, tried, rows), tried=tried)


def _ranks(coded: Coded, rows: int) -> Floats:
    """Each value's mid-rank among the true values."""
    counts = np.bincount(coded.codes[:rows], minlength=coded.size)
    return np.where(coded.is_missing(), np.nan, (np.cumsum(counts) - counts / 2)[coded.codes])


def _informed(points: Floats, nominal: Sequence[Integers]) -> Space:
    """Minus the log-likelihood, for an intruder who knows how much each column was changed."""
    rows = len(points) // 2
    error = np.square(points[:rows] - points[rows:]).mean(axis=0)
    categories = []
    for codes in nominal:
        changed = float(np.mean(codes[:rows] != codes[rows:]))
        odds = (1 - changed) * max(int(codes.max()), 1) / changed if changed else math.inf
        categories.append((codes, min(math.log(max(odds, 1)), _MOST_WEIGHT)))
    return Space(points / np.sqrt(np.maximum(2 * error, 1 / _MOST_WEIGHT)), categories)


def _likelihoods(column: Transitions) -> tuple[Integers, Floats]:
    """Minus the log of how much likelier an outcome is for one category than for a stranger."""
    usual = np.bincount(column.before, minlength=len(column.matrix)) @ column.matrix
    ratios = column.matrix * len(column.before) / np.where(usual > 0, usual, 1)
    with np.errstate(divide="ignore"):
        costs = np.minimum(-np.log(ratios), _MOST_WEIGHT)
    return np.concatenate([column.before, column.after]), costs


def _upper_bound(rate: float, tried: int, rows: int) -> float:
    """The upper end of Wilson's interval, with a finite population correction."""
    ratio = _Z**2 * (1 - tried / rows) / tried
    half_width = math.sqrt(max(0.0, ratio * rate * (1 - rate)) + ratio**2 / 4)
    return min(1.0, (rate + ratio / 2 + half_width) / (1 + ratio))


def linkage_rate(space: Space, targets: Integers, file: File) -> float:
    """The mean probability that the closest record is the target's."""
    search, records = _Search(space, targets, file), len(file.rows)
    # Most targets soon meet a stranger who is nearer than their own record, and drop out.
    search.compare_with_all(0, min(_FIRST_LOOK, records))
    if records > _FIRST_LOOK and not search.compare_with_near(_FIRST_LOOK):
        search.compare_with_all(_FIRST_LOOK, records)
    right, ties = search.right[search.seekers], search.ties[search.seekers]
    return float((right / np.maximum(ties, right)).sum()) / len(targets)


class _Search:
    """`seekers` are the targets whose own record is still the closest that was found.

    |p - q|^2 is taken as |q|^2 - 2 p.q, without the term that is the same for every q.
    """

    def __init__(self, space: Space, targets: Integers, file: File) -> None:
        self._known = np.column_stack([space.points[targets], np.ones(len(targets))])
        self._points = points = space.points[file.rows]
        self._offers = np.column_stack([-2 * points, np.einsum("ij,ij->i", points, points)])
        self._categories = [(c[targets], c[file.rows], cost) for c, cost in space.categories]
        self._copies = file.copies

        whose, own = file.own[0], self._distances(*file.own)
        closest = np.minimum.reduceat(own, run_starts(whose))
        rounding = 1e-12 * (np.square(self._known).sum(axis=1) + np.abs(closest))
        self._beaten_below, self._tied_up_to = closest - rounding, closest + rounding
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
        known, offered, radii = self._projections(start)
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

    def _projections(self, start: int) -> tuple[Floats, Floats, Floats]:
        """Points for seekers and records whose distances are lower bounds, and the radii."""
        seekers = self.seekers
        known, offered = [self._known[seekers, :-1]], [self._points[start:]]
        lengths = np.square(known[0]).sum(axis=1)
        squared_radii = self._tied_up_to[seekers] + lengths
        for theirs, others, cost in self._categories:
            step = 0.0
            if isinstance(cost, np.ndarray):
                squared_radii -= cost.min(axis=1)[theirs[seekers]]
            else:
                step = cost**0.5 / max(int(theirs.max()), int(others.max()), 1)
            known.append(step * theirs[seekers, None].astype(np.float64))
            offered.append(step * others[start:, None].astype(np.float64))
        slack = 1e-11 * (1 + lengths + np.abs(squared_radii))
        return np.hstack(known), np.hstack(offered), np.sqrt(np.maximum(squared_radii, 0) + slack)

    def _distances(self, whose: Integers, records: Integers) -> Floats:
        found: Floats = np.einsum("ij,ij->i", self._known[whose], self._offers[records])
        for theirs, offered, cost in self._categories:
            found += _apart(theirs[whose], offered[records], cost)
        return found


def _apart(known: Integers, offered: Integers, cost: float | Floats) -> Floats:
    return cost[known, offered] if isinstance(cost, np.ndarray) else cost * (known != offered)


def _each_apart(known: Integers, offered: Integers, cost: float | Floats) -> Floats:
    """For every pair, from one row for each different known code."""
    distinct, which = np.unique(known, return_inverse=True)
    return _apart(distinct[:, None], offered, cost).take(which, axis=0)

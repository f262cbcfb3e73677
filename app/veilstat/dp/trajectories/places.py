"""Sites merged into places and zones by their noisy density, and the steps between places."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from veilstat.core.arrays import Floats, Integers
from veilstat.dp.trajectories.sites import Sites
from veilstat.dp.trajectories.trips import Positions

_MOST_STEPS = 2**16


class Choices:
    """Weighted lists to draw from. `rows` is ascending and says which list each entry is in."""

    def __init__(self, rows: Integers, weights: Floats) -> None:
        self.shares = weights / np.bincount(rows, weights)[rows]
        self._rows = rows
        self._cumulative = np.cumsum(self.shares)
        self._bounds = np.searchsorted(rows, np.arange(rows.max(initial=0) + 2))

    def draw(self, rows: Integers, random: np.random.Generator) -> Integers:
        """An entry of each of these lists, which must not be empty."""
        first, last = self._bounds[rows], self._bounds[rows + 1] - 1
        drawn = self._cumulative[last] - random.random(rows.shape)
        return np.asarray(np.searchsorted(self._cumulative, drawn).clip(first, last))


@dataclass(frozen=True)
class Places:
    sites: Sites
    density: Floats
    """Each site's share; never 0."""
    of_site: Integers

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(np.bincount(self.of_site, self.density), float)

    @cached_property
    def centres(self) -> Positions:
        totals = np.zeros(len(self), np.complex128)
        np.add.at(totals, self.of_site, self.density * self.sites.centres)
        return totals / self.shares

    @cached_property
    def _members(self) -> tuple[Integers, Choices]:
        order = np.argsort(self.of_site, kind="stable")
        return order, Choices(self.of_site[order], self.density[order])

    def draw_sites(self, places: Integers, random: np.random.Generator) -> Integers:
        order, choices = self._members
        return order[choices.draw(places, random)]

    def neighbours(self) -> Integers:
        pairs = self.of_site[self.sites.neighbours()]
        return np.concatenate([pairs, pairs[:, ::-1]])

    def within_reach(self) -> Integers:
        """Every pair of places or, if that is too many to measure, the nearest ones."""
        count = min(_MOST_STEPS // len(self), len(self))
        points = np.column_stack([self.centres.real, self.centres.imag])
        nearest = KDTree(points).query(points, count)[1].ravel()
        pairs = np.column_stack([np.repeat(np.arange(len(self)), count), nearest])
        return np.concatenate([pairs, self.neighbours()])


def merged(sites: Sites, density: Floats, count: int) -> Places:
    """Halves the box again and again, each time where most people are spread most widely."""
    labels = np.zeros(len(sites), np.int64)
    queue = [(0.0, 0, np.arange(len(sites)))]
    for label in range(1, min(count, len(sites))):
        _, old_label, members = heapq.heappop(queue)
        centres = sites.centres[members]
        along = max(centres.real, centres.imag, key=np.ptp)
        beyond = along > (along.min() + along.max()) / 2
        labels[members[beyond]] = label
        for name, half in ((old_label, members[~beyond]), (label, members[beyond])):
            if len(half) > 1:
                width = np.ptp(sites.centres[half].real) + np.ptp(sites.centres[half].imag)
                heapq.heappush(queue, (-density[half].sum() * width, name, half))
    return Places(sites, density, labels)


class Network:
    """The steps that a track may take, sorted, and the shortest ways along them."""

    def __init__(self, centres: Positions, pairs: Integers) -> None:
        self.size = len(centres)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        self._keys = np.unique(pairs[:, 0] * self.size + pairs[:, 1])
        self.sources, self.targets = np.divmod(self._keys, self.size)
        self.metres = np.abs(centres[self.sources] - centres[self.targets])
        self.starts = np.searchsorted(self.sources, np.arange(self.size + 1))
        self.degrees = np.diff(self.starts)

    def find(self, sources: Integers, targets: Integers) -> Integers:
        """The number of each step, or -1."""
        return find_sorted(self._keys, sources * self.size + targets)

    @cached_property
    def ways(self) -> tuple[Floats, Integers]:
        """By destination and then place: how far it still is, and the next place on the way."""
        # A millimetre for each step, so that of two ways along one line the simpler wins.
        backwards = csr_array((self.metres + 1e-3, (self.targets, self.sources)), (self.size,) * 2)
        distances, following = dijkstra(backwards, return_predecessors=True)
        np.fill_diagonal(following, np.arange(self.size))
        return distances, following


def find_sorted(keys: Integers, wanted: Integers) -> Integers:
    """The position of each in `keys`, or -1. Keys are not negative."""
    positions = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[positions] == wanted, positions, -1)

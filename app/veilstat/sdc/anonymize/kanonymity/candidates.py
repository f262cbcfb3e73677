"""Candidate equivalence classes: those of k rows whose labels are as fine as they can be."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import run_starts
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice, Tree

# A cell is one record at one node. Wide tables would otherwise visit hundreds of millions.
_CELLS_PER_BATCH = 200_000
_CELLS_PER_WALK, _CELLS_IN_ALL, _CELLS_IN_HASTE = 40_000_000, 120_000_000, 4_000_000
_CELL_BITS, _HASH_BITS = 19, 45
_NEVER = 1e6
_COST_SLACK = 0.08
_MAX_MEMBERS = 2_000_000


@dataclass(frozen=True)
class Candidates:
    """Classes with their members, one class after the other."""

    costs: Floats
    """What each class costs a row."""
    sizes: Integers
    members: Integers

    @cached_property
    def starts(self) -> Integers:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> Integers:
        """The class of each entry of `members`."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def only(self, classes: Flags) -> Self:
        members = self.members[classes.repeat(self.sizes)]
        return type(self)(self.costs[classes], self.sizes[classes], members)

    def with_copies(self, copies: Integers) -> Self:
        """With each member listed `copies[member]` times."""
        times = copies[self.members]
        sizes = np.add.reduceat(times, self.starts)
        return type(self)(self.costs, sizes, self.members.repeat(times))

    def cheapest(self, records: int) -> Floats:
        """The cost of each record's cheapest class."""
        least = np.full(records, np.inf)
        np.minimum.at(least, self.members, self.costs.repeat(self.sizes))
        return least


class CandidateFinder:
    """Walks up the lattice, many nodes at a time, grouping the records at each.

    A cell's cost and its class's key are sums over the columns. With a node written as a 1 for each
    level that it chooses, both are matrix products, which is the quickest way to them.
    """

    def __init__(self, lattice: Lattice, k: int) -> None:
        self._k = k
        labels = [lattice.trees[at].paths[:, values] for at, values in enumerate(lattice.values)]
        # A label with one child is never the finest that fits a class.
        costs = [
            np.where(_merging_labels(tree), tree.costs, _NEVER)[own]
            for tree, own in zip(lattice.trees, labels, strict=True)
        ]
        typical = [_typical_costs(own, lattice.weights) for own in costs]
        self._nodes, self._node_costs = lattice.nodes(by_column=typical)
        self._choices = np.hstack(
            [np.eye(len(own))[at] for own, at in zip(labels, self._nodes.T, strict=True)]
        )
        self._costs = np.vstack(costs).T.astype(np.float32, order="C")
        # A collision of keys can only add a little loss, since the labels that are released come
        # from the members themselves.
        rng = np.random.default_rng(0)
        hashes = [
            rng.integers(2**_HASH_BITS, size=len(tree.costs))[own]
            for tree, own in zip(lattice.trees, labels, strict=True)
        ]
        self._hashes = np.vstack(hashes).T.astype(np.float64, order="C")
        self._signatures, self._branch_masks = _signatures(lattice)
        self._visited = 0

    def find(self, weights: Integers, max_costs: Floats, slack: float = 1) -> Candidates:
        """Classes among the records that have weight, of which there must be k in all.

        A record is followed up to nodes that cost `max_costs`, or `slack` times its cheapest class.
        """
        active, cheapest = np.flatnonzero(weights), np.full(len(weights), np.inf)
        found: list[Candidates] = []
        ahead, members, limits = np.arange(len(self._nodes)), 0, cheapest[active]
        allowance = self._visited + _CELLS_PER_WALK * (self._visited < _CELLS_IN_ALL)
        while len(ahead) and weights[active].sum() >= self._k:
            if self._visited >= allowance:  # Skip evenly from here to the top.
                stride = len(ahead) * len(active) // _CELLS_IN_HASTE + 1
                ahead, allowance = ahead[::-stride][::-1], 2**62
            count = min(_CELLS_PER_BATCH // len(active), ahead[0] // 2) + 1
            batch, ahead = ahead[:count], ahead[count:]
            found.append(classes := self._classes(batch, active, limits, weights))
            np.minimum.at(cheapest, classes.members, classes.costs.repeat(classes.sizes))
            self._visited += len(batch) * len(active)
            members += len(classes.members)
            limits = cheapest[active]
            if members < _MAX_MEMBERS:
                limits = np.maximum(max_costs[active], slack * limits)
            going_on = limits >= self._node_costs[ahead[0] if len(ahead) else -1]
            active, limits = active[going_on], limits[going_on]
        return Candidates(
            np.concatenate([part.costs for part in found]),
            np.concatenate([part.sizes for part in found]),
            np.concatenate([part.members for part in found]),
        )

    def _classes(
        self, batch: Integers, records: Integers, limits: Floats, weights: Integers
    ) -> Candidates:
        """The classes of at least k rows that any lower level would split."""
        choices = self._choices[batch].T
        cell_costs = self._costs.take(records, axis=0) @ choices.astype(np.float32)
        bearable = np.minimum(limits + _COST_SLACK, _NEVER).astype(np.float32)
        cells = np.flatnonzero(cell_costs < bearable[:, None])
        hashes = (self._hashes.take(records, axis=0) @ choices).take(cells)
        keys = hashes.astype(np.int64) << _CELL_BITS | cells
        keys.sort()
        cells = keys & (2**_CELL_BITS - 1)
        members = records[cells // len(batch)]
        bounds = np.append(run_starts(keys >> _CELL_BITS), len(members))
        rows = np.append(0, np.cumsum(weights[members]))[bounds]
        large = np.flatnonzero(np.diff(rows) >= self._k)
        starts, sizes = bounds[large], bounds[large + 1] - bounds[large]
        levels = self._nodes.T[:, batch[cells[starts] % len(batch)]]

        # The bits in which any member differs from the one before it.
        signatures = self._signatures.take(members, axis=1)
        changes = np.zeros((len(signatures), len(members) + 1), dtype=np.int64)
        np.bitwise_xor(signatures[:, 1:], signatures[:, :-1], out=changes[:, 1:-1])
        changes[:, starts] = 0
        spans = np.column_stack([starts, starts + sizes]).ravel()
        varied = np.bitwise_or.reduceat(changes, spans, axis=1)[:, ::2]
        tight = np.ones(len(starts), dtype=np.bool_)
        for masks, level in zip(self._branch_masks, levels, strict=True):
            tight &= (varied & masks.take(level, axis=1)).any(axis=0) | (level == 0)

        starts, sizes = starts[tight], sizes[tight]
        entries = np.arange(sizes.sum()) + (starts - np.cumsum(sizes) + sizes).repeat(sizes)
        costs = cell_costs.ravel()[cells[starts]].astype(np.float64)
        return Candidates(costs, sizes, members[entries])


def _typical_costs(costs: Floats, weights: Integers) -> Floats:
    """The mean loss at each level of a column, among the rows that it merges with others."""
    rows = weights * (costs < _NEVER)
    return np.maximum.accumulate((costs * rows).sum(axis=1) / np.maximum(rows.sum(axis=1), 1))


def _merging_labels(tree: Tree) -> Flags:
    merging = np.zeros(len(tree.costs), dtype=np.bool_)
    merging[tree.paths[0]] = True
    for level in range(1, tree.height):
        merging[tree.paths[level, tree.branches(level) > 0]] = True
    return merging


def _signatures(lattice: Lattice) -> tuple[Integers, list[Integers]]:
    """Each record's branch below every label on its paths, packed into words of bits.

    The masks pick out, for each column and level, the branch taken below that level.
    """
    fields, word, used = [], 0, 0
    for column, tree in enumerate(lattice.trees):
        for level in range(1, tree.height):
            branches = tree.branches(level)
            bits = int(branches.max()).bit_length()
            if used + bits > 63:
                word, used = word + 1, 0
            fields.append((column, level, word, branches << used, (2**bits - 1) << used))
            used += bits
    signatures = np.zeros((word + 1, len(lattice)), dtype=np.int64)
    masks: list[Integers] = [np.zeros((word + 1, tree.height), np.int64) for tree in lattice.trees]
    for column, level, word, branches, mask in fields:
        signatures[word] |= branches[lattice.values[column]]
        masks[column][word, level] = mask
    return signatures, masks

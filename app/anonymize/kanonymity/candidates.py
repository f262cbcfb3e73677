"""The classes worth considering: those of k rows whose labels are as fine as they can be."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.anonymize.cells import run_starts
from app.anonymize.kanonymity.lattice import Lattice
from app.risk.coding import Flags, Floats, Integers

_CELLS_PER_BATCH = 60_000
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
    """Walks up the lattice, many nodes at a time, grouping the records at each."""

    def __init__(self, lattice: Lattice, k: int) -> None:
        self._lattice, self._k = lattice, k
        self._nodes, self._node_costs = lattice.nodes()
        self._record_bits = len(lattice).bit_length()
        # A class's key is the sum of its labels' hashes. A collision can only add a little loss,
        # since the labels that are released come from the members themselves.
        hashing = np.random.default_rng(0)
        self._hashes = [
            hashing.integers(2**63, size=len(tree.costs))[tree.paths] << self._record_bits
            for tree in lattice.trees
        ]
        self._signatures, self._branch_masks = _signatures(lattice)

    def find(self, weights: Integers, reach: Floats, slack: float = 1) -> Candidates:
        """Classes among the records that have weight, of which there must be k in all.

        A record is followed up to nodes that cost `reach`, or `slack` times its cheapest class.
        """
        active, cheapest = np.flatnonzero(weights), np.full(len(weights), np.inf)
        found: list[Candidates] = []
        done = members = 0
        while done < len(self._nodes) and weights[active].sum() >= self._k:
            count = min(_CELLS_PER_BATCH // len(active), done // 2) + 1
            found.append(self._classes(self._nodes[done : done + count], active, weights))
            np.minimum(cheapest, found[-1].cheapest(len(weights)), out=cheapest)
            done, members = done + count, members + len(found[-1].members)
            limit = np.maximum(reach[active], slack * cheapest[active])
            if members > _MAX_MEMBERS:
                limit = cheapest[active]
            active = active[limit >= self._node_costs[min(done, len(self._nodes) - 1)]]
        return Candidates(
            np.concatenate([part.costs for part in found]),
            np.concatenate([part.sizes for part in found]),
            np.concatenate([part.members for part in found]),
        )

    def _classes(self, nodes: Integers, records: Integers, weights: Integers) -> Candidates:
        """The classes of at least k rows that any lower level would split."""
        keys = np.tile(records, (len(nodes), 1))
        for hashes, values, levels in zip(self._hashes, self._lattice.values, nodes.T, strict=True):
            keys += hashes.take(values[records], axis=1)[levels]
        keys.sort(axis=1)
        members = keys.ravel() & (2**self._record_bits - 1)
        bounds = np.append(run_starts(keys.ravel() >> self._record_bits), len(members))
        rows = np.append(0, np.cumsum(weights[members]))[bounds]
        large = np.flatnonzero(np.diff(rows) >= self._k)
        starts, sizes = bounds[large], bounds[large + 1] - bounds[large]
        levels = nodes.T[:, starts // len(records)]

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
        costs = self._lattice.take(members[starts]).costs(levels[:, tight])
        return Candidates(costs, sizes, members[entries])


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

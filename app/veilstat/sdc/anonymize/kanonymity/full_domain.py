"""Full-domain generalisation: one level for each column, and some rows may be dropped."""

from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Integers
from veilstat.core.coding import combine, densify
from veilstat.sdc.anonymize.kanonymity.criteria import Criteria
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice

_MAX_NODES = 200_000
_MAX_TRIALS = 4_000


@dataclass(frozen=True)
class Generalisation:
    node: Integers
    kept: Flags
    optimal: bool
    """Whether every other node was tried or ruled out."""


def generalise_columns(rows: Lattice, criteria: Criteria, max_dropped: int) -> Generalisation:
    """The node of least loss, where a dropped row loses all of its cells.

    The rows must pass as one class.
    """
    records = combine([rows.equal_rows(), *criteria.distinctions()])
    first, counts = records.representatives(), records.counts()
    search = _Search(rows.take(first, counts), criteria.take(first, counts), max_dropped)
    search.descend()
    optimal = rows.node_count <= _MAX_NODES and search.exhaust()
    return Generalisation(search.node, search.kept[records.codes], optimal)


class _Search:
    """Holds the best node so far, which is at first the top."""

    def __init__(self, lattice: Lattice, criteria: Criteria, max_dropped: int) -> None:
        self._lattice, self._criteria, self._max_dropped = lattice, criteria, max_dropped
        self._top = np.array([tree.height - 1 for tree in lattice.trees])
        self._trials = 0
        self.node, self.kept = self._top, np.ones(len(lattice), dtype=np.bool_)
        self._loss = np.inf
        self._try(self._top)

    def descend(self) -> None:
        """Lower a column, or failing that lower one and raise another, for as long as it helps."""
        level_costs = self._lattice.level_costs()
        steps = np.eye(len(self._top), dtype=np.intp)
        trades = (steps[:, None] - steps).reshape(-1, len(steps))
        while self._trials < _MAX_TRIALS:
            start = self.node
            for moves in (-steps, trades):
                nodes = start + moves
                for node in nodes[((nodes >= 0) & (nodes <= self._top)).all(axis=1)]:
                    if (
                        sum(costs[at] for costs, at in zip(level_costs, node, strict=True))
                        < self._loss
                    ):
                        self._try(node)
                if self.node is not start:
                    break
            else:
                return

    def exhaust(self) -> bool:
        """Branch and bound. Whether every node was tried or ruled out.

        A node's loss is at least that of its labels, and below a node that leaves too many rows in
        small classes, every node does.
        """
        nodes, bounds = self._lattice.nodes(_MAX_NODES)
        nodes = nodes.astype(np.int8)
        while left := int(bounds.searchsorted(self._loss)):
            if self._trials >= _MAX_TRIALS:
                return False
            node, nodes, bounds = nodes[left - 1], nodes[: left - 1], bounds[: left - 1]
            if not self._try(node.astype(np.intp)):
                possible = (nodes > node).any(axis=1)
                nodes, bounds = nodes[possible], bounds[possible]
        return True

    def _try(self, node: Integers) -> bool:
        """Take the node if it is the best so far. False if its classes are too small."""
        self._trials += 1
        lattice, criteria, classes = self._lattice, self._criteria, self._lattice.classes(node)
        if lattice.weights @ ~criteria.large_enough(classes)[classes.codes] > self._max_dropped:
            return False
        kept = np.ones(len(lattice), dtype=np.bool_)
        # Dropping rows moves the distribution against which t is measured, so look again.
        while kept.any() and lattice.weights @ ~kept <= self._max_dropped:
            remaining = densify(classes.codes[kept], classes.size)
            passed = criteria.take(kept).passes(remaining)[remaining.codes]
            if passed.all():
                losses = np.where(kept, lattice.costs(node), len(node))
                if (loss := float(np.average(losses, weights=lattice.weights))) < self._loss:
                    self.node, self.kept, self._loss = node, kept, loss
                break
            kept[kept] = passed
        return True

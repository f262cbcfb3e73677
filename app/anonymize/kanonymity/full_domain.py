"""Full-domain generalisation: one level for each column, and some rows may be dropped."""

from dataclasses import dataclass

import numpy as np

from app.anonymize.kanonymity.criteria import Criteria
from app.anonymize.kanonymity.lattice import Lattice
from app.risk.coding import Flags, Integers, combine, densify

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

    The rows must pass as one class. A node's loss is at least that of its labels, and below a node
    that leaves too many rows in small classes, every node does: most are never tried.
    """
    bottom = np.zeros(len(rows.trees), dtype=np.intp)
    records = combine([rows.classes(bottom), *criteria.distinctions()])
    lattice = rows.take(records.representatives(), records.counts())
    criteria = criteria.take(records.representatives(), records.counts())
    nodes, bounds = lattice.nodes(_MAX_NODES)
    shares = lattice.weights / len(rows)
    untried = np.arange(len(nodes))
    best_node, best_kept, best_loss = nodes[-1], np.ones(len(lattice), dtype=np.bool_), bounds[-1]
    for trial in range(_MAX_TRIALS):
        untried = untried[bounds[untried] < best_loss]
        if not len(untried):
            break
        # Trying the middle finds good nodes quickly; trying the dearest rules out the most.
        position = len(untried) // 2 if trial % 4 == 0 else -1
        node, untried = nodes[untried[position]], np.delete(untried, position)
        classes = lattice.classes(node)
        if lattice.weights @ ~criteria.large_enough(classes)[classes.codes] > max_dropped:
            untried = untried[(nodes[untried] > node).any(axis=1)]
            continue
        kept = np.ones(len(lattice), dtype=np.bool_)
        # Dropping rows moves the distribution against which t is measured, so look again.
        while kept.any() and lattice.weights @ ~kept <= max_dropped:
            remaining = densify(classes.codes[kept], classes.size)
            passed = criteria.take(kept).passes(remaining)[remaining.codes]
            if passed.all():
                loss = shares @ np.where(kept, lattice.costs(node), len(node))
                if loss < best_loss:
                    best_node, best_kept, best_loss = node, kept, loss
                break
            kept[kept] = passed
    optimal = not len(untried) and lattice.node_count <= _MAX_NODES
    return Generalisation(best_node, best_kept[records.codes], optimal)

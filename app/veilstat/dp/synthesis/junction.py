"""Exact inference and sampling in a graphical model, on a junction tree. No real data here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, table_cells
from veilstat.sdc.synthesis.draws import draw_balanced, draw_evenly

Clique = tuple[int, ...]
"""Positions of columns, ascending. An array over a clique has an axis for each, in that order."""


def cell_count(clique: Iterable[int], sizes: Sequence[int]) -> int:
    return math.prod(map(sizes.__getitem__, clique))


def triangulate(cliques: Iterable[Clique], sizes: Sequence[int]) -> list[Clique]:
    """The maximal cliques that come of always eliminating the column with the smallest table."""
    around = {column: {column} for column in range(len(sizes))}
    for clique in cliques:
        for column in clique:
            around[column].update(clique)
    costs = {column: cell_count(near, sizes) for column, near in around.items()}
    found: list[set[int]] = []
    while costs:
        column = min(costs, key=costs.__getitem__)
        del costs[column]
        near = around[column]
        if not any(near <= earlier for earlier in found):
            found.append(near)
        for other in near - {column}:
            around[other] = (around[other] | near) - {column}
            costs[other] = cell_count(around[other], sizes)
    return [tuple(sorted(near)) for near in found]


@dataclass(frozen=True)
class Projection:
    """Between an array over a clique and one over some of its columns."""

    cells: Integers
    """For each cell of the clique, flattened, the cell of the part that it falls in."""
    size: int

    @classmethod
    def between(cls, clique: Clique, part: Clique, sizes: Sequence[int]) -> Self:
        size = cell_count(part, sizes)
        cells = np.arange(size).reshape([sizes[c] if c in part else 1 for c in clique])
        return cls(np.broadcast_to(cells, [sizes[c] for c in clique]).ravel(), size)

    def down(self, values: Floats) -> Floats:
        return np.bincount(self.cells, values, self.size).astype(np.float64, copy=False)

    def up(self, values: Floats) -> Floats:
        return values.take(self.cells)


class JunctionTree:
    """Its nodes are listed parents first. All tables are flat arrays."""

    def __init__(self, cliques: list[Clique], sizes: Sequence[int]) -> None:
        self.sizes = sizes
        waiting = triangulate(cliques, sizes)
        self.nodes = [waiting.pop()]
        self._links: list[tuple[int, Projection, Projection]] = []
        overlap = {node: (len(set(node) & set(self.nodes[0])), 0) for node in waiting}
        while overlap:  # Prim's algorithm for the spanning tree with the largest overlaps
            node = max(overlap, key=overlap.__getitem__)
            _, parent = overlap.pop(node)
            shared = tuple(column for column in node if column in self.nodes[parent])
            ends = (Projection.between(end, shared, sizes) for end in (node, self.nodes[parent]))
            self._links.append((parent, next(ends), next(ends)))
            for other in overlap:
                overlap[other] = max(overlap[other], (len(set(other) & set(node)), len(self.nodes)))
            self.nodes.append(node)
        self._homes = [self._home(clique) for clique in cliques]

    def infer(self, potentials: list[Floats]) -> tuple[list[Floats], float]:
        """From a log-potential for each clique: each node's shares, and the log-partition."""
        logs = [np.zeros(cell_count(node, self.sizes)) for node in self.nodes]
        for (node, projection), potential in zip(self._homes, potentials, strict=True):
            logs[node] += projection.up(potential)
        log_partition = sum(float(table.max()) for table in logs)
        beliefs = [np.exp(np.maximum(table - table.max(), -200)) for table in logs]
        messages = {}
        for node, (parent, own, theirs) in reversed(list(enumerate(self._links, 1))):
            messages[node] = own.down(beliefs[node]) + 1e-300
            beliefs[parent] *= theirs.up(messages[node])
            log_partition += math.log(largest := beliefs[parent].max())
            beliefs[parent] /= largest
        log_partition += math.log(total := beliefs[0].sum())
        beliefs[0] /= total
        for node, (parent, own, theirs) in enumerate(self._links, 1):
            beliefs[node] *= own.up(theirs.down(beliefs[parent]) / messages[node])
        return beliefs, log_partition

    def marginals(self, beliefs: list[Floats]) -> list[Floats]:
        """The shares of each of the cliques that the tree was built for."""
        return [projection.down(beliefs[node]) for node, projection in self._homes]

    def log_shares(self, beliefs: list[Floats], rows: list[Coded]) -> Floats:
        """The log of each row's probability."""
        conditional = [beliefs[0]]
        for belief, (_, own, _) in zip(beliefs[1:], self._links, strict=True):
            conditional.append(belief / own.up(own.down(belief) + 1e-300))
        logs = np.zeros(len(rows[0].codes))
        for node, table in zip(self.nodes, conditional, strict=True):
            logs += np.log(table.take(table_cells([rows[c] for c in node]).codes) + 1e-300)
        return logs

    def sample(
        self, beliefs: list[Floats], rows: int, rng: np.random.Generator, *, balanced: bool = False
    ) -> list[Integers]:
        """A column at a time, given the columns of its node that are already drawn.

        `balanced` takes longer, and leaves less sampling noise in the two-way tables.
        """
        drawn: dict[int, Integers] = {}
        for node, belief in zip(self.nodes, beliefs, strict=True):
            table = belief.reshape([self.sizes[column] for column in node])
            for column in (column for column in node if column not in drawn):
                given = [other for other in node if other in drawn]
                kept = [node.index(other) for other in (*given, column)]
                in_front = np.moveaxis(table, kept, range(len(kept)))
                joint = in_front.sum(axis=tuple(range(len(kept), len(node)))) + 1e-300
                probabilities = (joint / joint.sum(axis=-1, keepdims=True)).astype(np.float32)
                by_row = probabilities[tuple(drawn[other] for other in given)]
                by_row = np.broadcast_to(by_row, (rows, self.sizes[column]))
                groups = [Coded(drawn[c], self.sizes[c]) for c in dict.fromkeys([*given, *drawn])]
                if balanced and groups:
                    drawn[column] = draw_balanced(by_row, np.arange(by_row.shape[1]), groups, rng)
                else:
                    drawn[column] = draw_evenly(by_row, groups, rng)
        return [drawn[column] for column in range(len(self.sizes))]

    def _home(self, clique: Clique) -> tuple[int, Projection]:
        holders = (index for index, node in enumerate(self.nodes) if set(clique) <= set(node))
        index = min(holders, key=lambda index: cell_count(self.nodes[index], self.sizes))
        return index, Projection.between(self.nodes[index], clique, self.sizes)

"""The ways to generalise a set of records: a level for each column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine, densify, sum_by

MAX_NODES = 8192


@dataclass(frozen=True)
class Tree:
    """A column's hierarchy in numbers. Its last level is the root."""

    paths: Integers
    """The label of each value (across) at each level (down). Siblings have adjacent numbers."""
    costs: Floats
    """The loss of a cell that shows each label."""

    @property
    def height(self) -> int:
        return len(self.paths)

    def meeting_levels(self, values: Integers, groups: Coded) -> Integers:
        """The lowest level at which each group's values agree: where its first and last do."""
        leaves = self.paths[0].take(values)
        first, last = np.full((2, groups.size), [[self.paths[0].max()], [0]], dtype=leaves.dtype)
        np.minimum.at(first, groups.codes, leaves)
        np.maximum.at(last, groups.codes, leaves)
        value_of = np.zeros(len(self.costs), dtype=np.intp)
        value_of[self.paths[0]] = np.arange(self.paths.shape[1])
        ends = (self.paths.take(value_of[end], axis=1) for end in (first, last))
        levels: Integers = np.not_equal(*ends).sum(axis=0)
        return levels

    def branches(self, level: int) -> Integers:
        """For each value, the number among its siblings of its label one level down."""
        parents = Coded(self.paths[level], len(self.costs))
        children = combine([parents, Coded(self.paths[level - 1], len(self.costs))]).codes
        eldest = np.full(parents.size, len(children))
        np.minimum.at(eldest, parents.codes, children)
        branches: Integers = children - eldest[parents.codes]
        return branches


@dataclass(frozen=True)
class Lattice:
    """Records, each of which stands for `weights` rows with the same values."""

    trees: Sequence[Tree]
    values: Integers
    """The value of each record (across) in each column (down)."""
    weights: Integers

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, records: Integers | Flags, weights: Integers | None = None) -> Self:
        positions = np.flatnonzero(records) if records.dtype == np.bool_ else records
        chosen = self.weights[positions] if weights is None else weights
        return type(self)(self.trees, self.values.take(positions, axis=1), chosen)

    def within(self, strata: Coded) -> Self:
        """With a last column that is never generalised, so that no class spans two strata."""
        fixed = Tree(np.arange(strata.size)[None], np.zeros(strata.size))
        return type(self)(
            [*self.trees, fixed], np.vstack([self.values, strata.codes]), self.weights
        )

    def strata(self) -> Coded:
        """The classes at the top of the lattice: just one, unless it was made by `within`."""
        if self.trees[-1].height > 1:
            return Coded.alike(len(self))
        return densify(self.values[-1], len(self.trees[-1].costs))

    def labels(self, column: int, levels: Integers | int) -> Integers:
        paths = self.trees[column].paths
        # Quicker than indexing by two arrays.
        labels: Integers = paths.take(levels * paths.shape[1] + self.values[column])
        return labels

    def classes(self, node: Integers) -> Coded:
        """Each record's class, at one node or at levels of its own."""
        return combine(
            Coded(self.labels(column, level), len(self.trees[column].costs))
            for column, level in enumerate(node)
        )

    def equal_rows(self) -> Coded:
        return self.classes(np.zeros(len(self.trees), dtype=np.intp))

    def common_levels(self, groups: Coded) -> Integers:
        """For each column and record, the lowest level at which the record's group agrees."""
        levels = [
            tree.meeting_levels(values, groups)
            for tree, values in zip(self.trees, self.values, strict=True)
        ]
        return np.array(levels).take(groups.codes, axis=1)

    def costs(self, levels: Integers) -> Floats:
        """The loss of one row of each record, at one node or at levels of its own."""
        total = np.zeros(len(self))
        for column, tree in enumerate(self.trees):
            total += tree.costs[self.labels(column, levels[column])]
        return total

    def level_costs(self) -> list[Floats]:
        """The mean loss of a cell at each level of each column."""
        shares = self.weights / self.weights.sum()
        return [
            tree.costs[tree.paths] @ sum_by(values, shares, tree.paths.shape[1])
            for tree, values in zip(self.trees, self.values, strict=True)
        ]

    @property
    def node_count(self) -> int:
        return math.prod(tree.height for tree in self.trees)

    def nodes(
        self, limit: int = MAX_NODES, by_column: list[Floats] | None = None
    ) -> tuple[Integers, Floats]:
        """Nodes from the bottom to the top in order of their mean loss, and that loss.

        Where there are more than `limit`, half are the cheapest and half are spread over the rest.
        """
        nodes, costs = np.zeros((1, 0), dtype=np.intp), np.zeros(1)
        spread = np.random.default_rng(0)
        for level_costs in by_column or self.level_costs():
            height = len(level_costs)
            levels = np.tile(np.arange(height), len(nodes))
            nodes = np.column_stack([nodes.repeat(height, axis=0), levels])
            costs = costs.repeat(height) + level_costs[levels]
            order = np.lexsort((nodes.sum(axis=1), costs))
            if len(order) > limit:
                dearer = np.sort(
                    spread.permutation(np.arange(limit // 2, len(order) - 1))[: limit // 2]
                )
                order = order[np.r_[: limit // 2, dearer, -1]]
            nodes, costs = nodes[order], costs[order]
        return nodes, costs

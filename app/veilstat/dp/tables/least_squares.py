"""Combines noisy margins into unbiased tables that agree, and gives each cell's variance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array

from veilstat.core.arrays import Floats
from veilstat.dp.tables.margins import (
    JointAxis,
    Levels,
    Margins,
    WantedTable,
    finer_sums,
    margin_weights,
)


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Within a margin, a cell weighs inversely to the joint cells that it has.

    That keeps residuals apart where blocks differ in size. It is the best linear estimate where
    they do not, and the variances are exact either way.
    """

    margins: Margins
    noise: Mapping[Levels, float]
    """The standard deviation in a cell of each margin that is measured."""

    @cached_property
    def precisions(self) -> Floats:
        """By levels, of that residual. It is 0 where no measured margin shows it."""
        return finer_sums(self._weights, self._weights.ndim)

    def joint(self, noisy: Mapping[Levels, Floats]) -> Floats:
        margins = self.margins
        weighted = np.zeros(margins.block_sizes.shape)
        for levels, cells in noisy.items():
            weighted[margins.place(levels)] = self._weights[levels] * cells
        summed = margins.spread(weighted / margins.block_sizes)
        return margins.spread(margins.kernel(self._inverse) * margins.of(summed))

    def variances(self, table: WantedTable) -> Floats:
        return self._variances(table, pooled=False)

    def standard_error(self, table: WantedTable) -> float:
        """The root of the mean variance of its cells."""
        return float(np.sqrt(self._variances(table, pooled=True).item()))

    @cached_property
    def _weights(self) -> Floats:
        weights = np.zeros(self.margins.level_counts)
        for levels, standard_deviation in self.noise.items():
            weights[levels] = self.margins.mean_block_sizes[levels] / standard_deviation**2
        return weights

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(1 / np.where(self.precisions > 0, self.precisions, np.inf))

    def _variances(self, table: WantedTable, *, pooled: bool) -> Floats:
        """A cell's estimate is a weighted sum of draws. This adds up the squares of the weights."""

        axes = self.margins.axes
        used = [i for i, axis in enumerate(axes) if table.members[i] is not axis.sums[0]]
        unused = [i for i in range(len(axes)) if i not in used]

        @cache
        def products(position: int, measured: int) -> Floats:
            axis, members = axes[position], table.members[position]
            found = _inner_products(axis, members, measured, table.levels[position])
            return found.mean(axis=-1, keepdims=True) if pooled else found

        total = np.zeros(())
        for measured, standard_deviation in self.noise.items():
            shared = [min(pair) + 1 for pair in zip(measured, table.levels, strict=True)]
            inverse = self._inverse[tuple(map(slice, shared))].reshape([shared[i] for i in used])
            weights = margin_weights(inverse) * (standard_deviation * self._weights[measured])
            squares = np.multiply.outer(weights, weights)
            for done, position in enumerate(used):
                pair, own = (0, len(used) - done), products(position, measured[position])
                squares = np.tensordot(squares, own, (pair, (0, 1)))
            # An axis that the table sums over only repeats the weights, once for each block.
            total = total + squares * math.prod(axes[i].block_counts[measured[i]] for i in unused)
        return np.expand_dims(np.maximum(total, 0), unused)


def _inner_products(axis: JointAxis, members: csr_array, measured: int, wanted: int) -> Floats:
    """By two levels and a category: of its means at those levels, over the measured blocks."""
    count = min(measured, wanted) + 1
    means = axis.means(members)
    lies_in = [(axis.sums[measured] @ sums.T).sign() for sums in axis.sums[:count]]
    products = np.empty((count, count, members.shape[0]))
    for fine in range(count):
        for coarse in range(fine + 1):
            summed = means[fine] @ (lies_in[fine].T @ lies_in[coarse])
            products[fine, coarse] = products[coarse, fine] = (summed * means[coarse]).sum(axis=1)
    return products

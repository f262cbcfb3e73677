"""The joint table behind a set, and the algebra of its margins.

Each axis has a chain of ever finer partitions of its cells: its levels. A margin picks a level on
every axis. The residual at those levels is what that margin shows and no coarser one does (Xiao
and others 2023). Residuals are orthogonal, so least squares only scales each by a number.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, vstack

from veilstat.core.arrays import Floats, Integers

Levels = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class JointAxis:
    blocks: Sequence[Integers]
    """For each level, the block of each cell. The first has one block, and the last a cell each."""

    @property
    def size(self) -> int:
        return len(self.blocks[0])

    @cached_property
    def sums(self) -> list[csr_array]:
        """For each level, the matrix that adds up its blocks."""
        return [indicator(blocks) for blocks in self.blocks]

    @cached_property
    def all_sums(self) -> csr_array:
        return vstack(self.sums, format="csr")

    @cached_property
    def block_counts(self) -> Integers:
        return np.array([blocks.max() + 1 for blocks in self.blocks])

    def means(self, members: csr_array) -> list[csr_array]:
        """For each level, the share of each block's cells that each row of `members` has."""
        return [members @ sums.T @ diags_array(1 / sums.sum(axis=1)) for sums in self.sums]


@dataclass(frozen=True, eq=False)
class WantedTable:
    """A table that is wanted. On an axis that it does not use, it has one category."""

    members: Sequence[csr_array]
    """For each axis, which cells each category has. Categories may overlap."""
    levels: Levels
    """Those of the coarsest margin from which it can be added up."""
    weight: float = 1

    def of(self, joint: NDArray[Any]) -> NDArray[Any]:
        return _along_axes(self.members, joint)


@dataclass(frozen=True, eq=False)
class Margins:
    """All margins lie in one array, each where `place` says. The last is the joint table."""

    axes: Sequence[JointAxis]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def level_counts(self) -> tuple[int, ...]:
        return tuple(len(axis.blocks) for axis in self.axes)

    @property
    def cell_count(self) -> int:
        """Of all margins together."""
        return math.prod(int(axis.block_counts.sum()) for axis in self.axes)

    @cached_property
    def mean_block_sizes(self) -> Floats:
        """By levels, how many joint cells a cell of that margin has on average."""
        return outer([axis.size / axis.block_counts for axis in self.axes])

    @cached_property
    def block_sizes(self) -> Floats:
        return outer([axis.all_sums.sum(axis=1) for axis in self.axes])

    def place(self, levels: Levels) -> tuple[slice, ...]:
        counts = (axis.block_counts for axis in self.axes)
        return tuple(
            slice(own[:level].sum(), own[: level + 1].sum())
            for own, level in zip(counts, levels, strict=True)
        )

    def of(self, joint: NDArray[Any]) -> NDArray[Any]:
        """Integers stay integers, and are added up exactly."""
        return _along_axes([axis.all_sums for axis in self.axes], joint)

    def spread(self, margins: Floats) -> Floats:
        """For each joint cell, the sum of the margins' cells that it lies in."""
        return _along_axes(self._transposed, margins)

    def kernel(self, factors: Floats) -> Floats:
        """`spread(kernel * of(joint))` multiplies each residual of `joint` by its factor."""
        weights = margin_weights(factors)
        for position, axis in enumerate(self.axes):
            weights = weights.repeat(axis.block_counts, position)
        return weights / self.block_sizes

    @cached_property
    def _transposed(self) -> list[csr_array]:
        return [axis.all_sums.T.tocsr() for axis in self.axes]


def margin_weights(factors: Floats) -> Floats:
    """A weighted sum of residuals, as one of the margins' means: Moebius inversion."""
    for position in range(factors.ndim):
        factors = -np.diff(factors, axis=position, append=0)
    return factors


def finer_sums(values: Floats, axes: int) -> Floats:
    """By levels, on the last `axes` axes, the sum over all margins that are at least as fine."""
    for position in range(-axes, 0):
        values = np.flip(np.flip(values, position).cumsum(position), position)
    return values


def indicator(blocks: Integers) -> csr_array:
    """A row for each block, with a 1 for each of its cells."""
    cells = np.arange(len(blocks))
    return csr_array((np.ones_like(cells), (blocks, cells)))


def outer(factors: Sequence[NDArray[Any]]) -> Floats:
    return reduce(np.multiply.outer, factors, np.ones(()))


def _along_axes(matrices: Sequence[csr_array], values: NDArray[Any]) -> NDArray[Any]:
    """Each product moves its axis to the end, so the axes end in their first order."""
    for matrix in matrices:
        values = (matrix @ values.reshape(matrix.shape[1], -1)).T
    return values.reshape([matrix.shape[0] for matrix in matrices])

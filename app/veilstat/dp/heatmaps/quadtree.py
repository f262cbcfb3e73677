"""Partitions of each frame's open cells into square blocks, small where people are many."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.spatial.rasters import enlarged, pooled, ratio


@dataclass(frozen=True)
class Partition:
    """Every open cell of every frame lies in exactly one leaf, and a withheld cell in none."""

    leaf_of_cell: Integers
    """Frames by rows by columns. Withheld cells hold the number of leaves."""
    leaves_by_level: list[Flags]
    """Which blocks of side `2 ** level` are leaves. Leaves are numbered in this order."""
    size: int

    def sums(self, raster: NDArray[Any]) -> NDArray[Any]:
        """Each leaf's total. Integers are summed as integers."""
        totals = np.zeros(self.size + 1, raster.dtype)
        cells = np.broadcast_to(raster, self.leaf_of_cell.shape)
        np.add.at(totals, self.leaf_of_cell.ravel(), cells.ravel())
        return totals[:-1]

    def on_cells(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each leaf's value on every one of its cells."""
        return np.append(values, np.zeros(1, values.dtype))[self.leaf_of_cell]

    def spread(self, totals: Floats, weights: Floats) -> Floats:
        """Shares each leaf's total among its cells, in proportion to `weights`."""
        return np.asarray(self.on_cells(ratio(totals, self.sums(weights))) * weights)

    def around(self, raster: Floats, bandwidths: tuple[float, ...]) -> Floats:
        """Gaussian-weighted sums over each leaf's surroundings, without the leaf itself.

        There is a row for each bandwidth, which is in sides of the leaf.
        """
        sums = []
        for level, leaves in enumerate(self.leaves_by_level):
            raster = pooled(raster, 2) if level else raster
            if leaves.any():
                rings = [np.broadcast_to(_ring(raster, each), leaves.shape) for each in bandwidths]
                sums.append(np.stack([ring[leaves] for ring in rings]))
        return np.maximum(np.concatenate(sums, axis=1), 0)


def refined(open_cells: Flags, expected: Floats, enough: float, finest: int = 0) -> Partition:
    """Splits every block in which `expected` sums to `enough`, down to the level `finest`."""
    counts, occupied = [expected], [open_cells]
    for _ in range(top_level(open_cells)):
        counts.append(pooled(counts[-1], 2))
        occupied.append(pooled(occupied[-1], 2) > 0)

    leaves_by_level: list[Flags] = []
    reached = np.ones(counts[-1].shape, bool)
    for level in reversed(range(len(counts))):
        split = reached & (counts[level] >= enough) & (level > finest)
        leaves_by_level.insert(0, reached & ~split & occupied[level])
        reached = enlarged(split, 2, counts[level - 1].shape)

    size = end = sum(int(leaves.sum()) for leaves in leaves_by_level)
    labels = np.zeros(counts[-1].shape, np.int64)
    for leaves in reversed(leaves_by_level):
        labels = enlarged(labels, 2, leaves.shape)
        start = end - int(leaves.sum())
        labels[leaves], end = np.arange(start, end), start
    return Partition(np.where(open_cells, labels, size), leaves_by_level, size)


def top_level(open_cells: Flags) -> int:
    """The level at which one block holds the whole raster."""
    return int(max(open_cells.shape) - 1).bit_length()


def _ring(raster: Floats, bandwidth: float) -> Floats:
    radius = int(2 * bandwidth + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2)
    blurred = ndimage.correlate1d(raster, kernel, axis=-1, mode="constant")
    return np.asarray(ndimage.correlate1d(blurred, kernel, axis=-2, mode="constant") - raster)

"""Where a synthetic point may lie: in the open cells of a grid, or on anchors. All of it public."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import fft
from scipy.spatial import Delaunay, KDTree

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.trajectories.trips import Positions

# Points keep off a cell's outline, so that rounding cannot carry one into a withheld cell.
_SPREAD = 0.49
# Standard deviations of the logarithm of a site's density.
_SPREAD_OF_CELLS, _SPREAD_OF_ANCHORS = 5, 3
_SMOOTHNESS = 1.3


class Sites(ABC):
    centres: Positions
    size: complex
    """A site's width and height."""

    def __len__(self) -> int:
        return len(self.centres)

    @abstractmethod
    def locate(self, positions: Positions) -> Integers:
        """The site of each position, or -1."""

    @abstractmethod
    def neighbours(self) -> Integers:
        """Pairs of sites that are next to each other, in one direction."""

    def vary(self, white: Floats) -> Floats:
        """White noise, made like the logarithm of a density. Anchors have no surroundings."""
        return _SPREAD_OF_ANCHORS * white

    def scatter(self, sites: Integers, random: np.random.Generator) -> Positions:
        east, north = random.uniform(-_SPREAD, _SPREAD, (2, *sites.shape))
        return np.asarray(self.centres[sites] + east * self.size.real + north * self.size.imag * 1j)

    def inside(self, sites: Integers, positions: Positions) -> Positions:
        """The nearest positions that `scatter` could give."""
        offsets, half_width = positions - self.centres[sites], self.size * _SPREAD
        east = offsets.real.clip(-half_width.real, half_width.real)
        north = offsets.imag.clip(-half_width.imag, half_width.imag)
        return np.asarray(self.centres[sites] + east + north * 1j)


class CellSites(Sites):
    def __init__(self, grid: Grid, open_cells: Flags) -> None:
        self.open_cells = open_cells
        self.size = complex(*grid.spacing_metres)
        rows, columns = np.nonzero(open_cells)
        self.centres = (columns + 0.5) * self.size.real + (rows + 0.5) * self.size.imag * 1j
        self._numbers = np.full(open_cells.shape, -1)
        self._numbers[open_cells] = np.arange(len(rows))
        self._bordered = np.pad(self._numbers, 1, constant_values=-1)

    def locate(self, positions: Positions) -> Integers:
        rows = np.floor(positions.imag / self.size.imag).astype(np.int64) + 1
        columns = np.floor(positions.real / self.size.real).astype(np.int64) + 1
        cells = np.ravel_multi_index((rows, columns), self._bordered.shape, mode="clip")
        return np.asarray(self._bordered.ravel()[cells])

    def vary(self, white: Floats) -> Floats:
        raster = np.zeros(self.open_cells.shape)
        raster[self.open_cells] = white
        return np.asarray(fft.idctn(fft.dctn(raster) * self._spectrum)[self.open_cells])

    @cached_property
    def _spectrum(self) -> Floats:
        """A power law, since people cluster at every scale."""
        rows, columns = self.open_cells.shape
        tallness = rows * self.size.imag / (columns * self.size.real)
        north, east = np.ogrid[:rows, :columns]
        spectrum = (north**2 / tallness + east**2 * tallness + 4) ** (-_SMOOTHNESS / 2)
        return np.asarray(spectrum * _SPREAD_OF_CELLS / np.sqrt(np.mean(spectrum**2)))

    def neighbours(self) -> Integers:
        here, around = self._numbers, self._bordered
        others = (around[1:-1, 2:], around[2:, 1:-1], around[2:, 2:], around[2:, :-2])
        pairs = np.concatenate([np.column_stack([here.ravel(), o.ravel()]) for o in others])
        return np.asarray(pairs[pairs.min(axis=1) >= 0])


class Anchors(Sites):
    size = 0j

    def __init__(self, centres: Positions) -> None:
        self.centres = centres
        self._tree = KDTree(_pairs(centres))

    def locate(self, positions: Positions) -> Integers:
        return np.asarray(self._tree.query(_pairs(positions))[1], np.int64)

    def neighbours(self) -> Integers:
        if len(self) < 4:
            return np.column_stack(np.triu_indices(len(self), 1))
        # Joggled, since stations may well lie on one line.
        triangles = Delaunay(_pairs(self.centres), qhull_options="QJ").simplices
        sides = np.column_stack([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()])
        return sides.astype(np.int64)


def _pairs(positions: Positions) -> np.ndarray:
    return np.stack([positions.real, positions.imag], axis=-1)

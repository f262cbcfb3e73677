"""The cells of a map. Whatever their shape, each has a place of its own in a raster.

A cell is known by its flat index in that raster, so one set of algorithms serves all tilings.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.spatial.areas import Area, outlines
from veilstat.core.spatial.boxes import Box

Polygons = NDArray[np.object_]


class Tiling(ABC):
    box: Box
    present: Flags
    """Which places in the raster hold a cell."""
    spacing_metres: tuple[float, float]
    """From one column of the raster to the next, and from one row to the next."""

    @abstractmethod
    def locate(self, longitudes: Floats, latitudes: Floats) -> Integers:
        """The cell of each point in the box, or -1. Longitudes are wrapped as the box's are."""

    @abstractmethod
    def polygons(self, cells: Integers) -> Polygons: ...

    @abstractmethod
    def centres(self, cells: Integers) -> tuple[Floats, Floats]:
        """Longitudes and latitudes."""

    @abstractmethod
    def names(self, cells: Integers) -> dict[str, NDArray[Any]]:
        """The columns that identify these cells in a result file."""

    def touching(self, areas: Sequence[Area]) -> Flags:
        """The cells that share any point with an area, if only a corner."""
        touched = np.zeros(self.present.size, bool)
        if areas:
            cells = np.flatnonzero(self.present)
            tree = shapely.STRtree(self.polygons(cells))
            hits = tree.query(shapes_around_the_globe(areas), predicate="intersects")[1]
            touched[cells[hits]] = True
        return touched.reshape(self.present.shape)


class Grid(Tiling):
    """Equal steps of longitude and latitude, with row 0 southernmost."""

    def __init__(self, box: Box, columns: int, rows: int) -> None:
        self.box, self.columns, self.rows = box, columns, rows
        self.present = np.ones((rows, columns), bool)
        self.spacing_metres = (box.width_metres / columns, box.height_metres / rows)

    def locate(self, longitudes: Floats, latitudes: Floats) -> Integers:
        rows = (latitudes - self.box.south) * (self.rows / self.box.height)
        columns = (longitudes - self.box.west) * (self.columns / self.box.width)
        index = (rows.astype(np.int64), columns.astype(np.int64))
        return np.asarray(np.ravel_multi_index(index, self.present.shape, mode="clip"))

    def polygons(self, cells: Integers) -> Polygons:
        return np.asarray(shapely.box(*self._position(cells, 0), *self._position(cells, 1)))

    def centres(self, cells: Integers) -> tuple[Floats, Floats]:
        return self._position(cells, 0.5)

    def names(self, cells: Integers) -> dict[str, NDArray[Any]]:
        return {"row": cells // self.columns, "column": cells % self.columns}

    def touching(self, areas: Sequence[Area]) -> Flags:
        """Row by row, since a polygon for each of two million cells would take a gigabyte."""
        box, shapes = self.box, np.array(shapes_around_the_globe(areas), object)
        edges = np.linspace(box.south, box.north, self.rows + 1)
        strips = shapely.box(box.west, edges[:-1], box.east, edges[1:])
        shape, row = shapely.STRtree(strips).query(shapes, predicate="intersects")
        overlaps = shapely.intersection(shapes[shape], strips[row])
        pieces, overlap = shapely.get_parts(overlaps, return_index=True)
        solid = ~shapely.is_empty(pieces)
        spans = (shapely.bounds(pieces[solid])[:, ::2] - box.west) * (self.columns / box.width)
        touched = np.zeros(self.present.shape, bool)
        for index, (first, last) in zip(row[overlap[solid]], spans.astype(np.int64), strict=True):
            touched[index, min(first, self.columns - 1) : last + 1] = True
        return touched

    def _position(self, cells: Integers, across: float) -> tuple[Floats, Floats]:
        rows, columns = np.divmod(cells, self.columns)
        return (
            self.box.west + (columns + across) * (self.box.width / self.columns),
            self.box.south + (rows + across) * (self.box.height / self.rows),
        )


def shapes_around_the_globe(areas: Sequence[Area]) -> list[Any]:
    """Each censored polygon at every longitude that a box can call it by."""
    return [
        shapely.transform(polygon, lambda corners, turn=turn: corners + np.array([360 * turn, 0]))
        for polygon in outlines(areas)
        for turn in range(-2, 4)
    ]

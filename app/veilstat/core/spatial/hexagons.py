"""The H3 cells that overlap a box."""

import math
from typing import Any

import numpy as np
import shapely
from h3.api import basic_int as h3
from numpy.typing import NDArray

from veilstat.core.arrays import Floats, Integers
from veilstat.core.spatial.boxes import METRES_PER_DEGREE, Box
from veilstat.core.spatial.tilings import Polygons, Tiling


class Hexagons(Tiling):
    """The box must keep clear of the poles, where a cell is no polygon in degrees."""

    def __init__(self, box: Box, resolution: int) -> None:
        self.box, self.resolution = box, resolution
        polygon_of = _overlapping(box, resolution)
        self._ids = np.array(sorted(polygon_of), np.int64)
        self._polygons = np.array([polygon_of[cell] for cell in self._ids.tolist()])
        self._centres = shapely.get_coordinates(shapely.centroid(self._polygons))

        smallest = min(h3.cell_area(cell, "m^2") for cell in self._ids[::16].tolist())
        spacing = 0.9 * math.sqrt(smallest)
        rows, columns = _raster_places(box, self._centres, spacing)
        self.spacing_metres = (spacing, spacing)
        self.present = np.zeros((rows.max() + 1, columns.max() + 1), bool)
        self.present[rows, columns] = True
        self._cells = rows * self.present.shape[1] + columns
        self._position_of_cell = np.zeros(self.present.size, np.int64)
        self._position_of_cell[self._cells] = np.arange(len(self._ids))

    def locate(self, longitudes: Floats, latitudes: Floats) -> Integers:
        resolutions = [self.resolution] * len(latitudes)
        found = map(h3.latlng_to_cell, latitudes.tolist(), longitudes.tolist(), resolutions)
        ids = np.fromiter(found, np.int64, len(latitudes))
        positions = np.searchsorted(self._ids, ids).clip(max=len(self._ids) - 1)
        return np.where(self._ids[positions] == ids, self._cells[positions], -1)

    def polygons(self, cells: Integers) -> Polygons:
        return np.asarray(self._polygons[self._position_of_cell[cells]])

    def centres(self, cells: Integers) -> tuple[Floats, Floats]:
        longitudes, latitudes = self._centres[self._position_of_cell[cells]].T
        return longitudes, latitudes

    def names(self, cells: Integers) -> dict[str, NDArray[Any]]:
        texts = np.array([h3.int_to_str(cell) for cell in self._ids.tolist()], object)
        return {"cell": texts[self._position_of_cell[cells]]}


def estimated_count(box: Box, resolution: int) -> int:
    """About how many cells overlap the box, without listing them."""
    rim = 2 * float(h3.average_hexagon_edge_length(resolution, "m"))
    area = (box.width_metres + rim) * (box.height_metres + rim)
    return math.ceil(area / float(h3.average_hexagon_area(resolution, "m^2")))


def _overlapping(box: Box, resolution: int) -> dict[int, Any]:
    """A flood fill from the middle, which neither the antimeridian nor a pentagon upsets."""
    extent = shapely.box(box.west, box.south, box.east, box.north)
    shapely.prepare(extent)
    middle = h3.latlng_to_cell(extent.centroid.y, extent.centroid.x, resolution)
    polygon_of: dict[int, Any] = {}
    frontier = set(h3.grid_disk(middle, 1))
    seen = set(frontier)
    while frontier:
        cells = list(frontier)
        polygons = _outlines(cells, box.seam)
        inside = np.flatnonzero(shapely.intersects(extent, polygons))
        polygon_of |= {cells[index]: polygons[index] for index in inside}
        frontier = {near for index in inside for near in h3.grid_disk(cells[index], 1)} - seen
        seen |= frontier
    return polygon_of


def _outlines(cells: list[int], seam: float) -> Polygons:
    """Each is drawn in one piece, on the side of the seam where its first corner lies."""
    boundaries = [h3.cell_to_boundary(cell) for cell in cells]
    owner = np.repeat(np.arange(len(cells)), [len(boundary) for boundary in boundaries])
    latitudes, longitudes = np.array([corner for corners in boundaries for corner in corners]).T
    first = ((np.array([boundary[0][1] for boundary in boundaries]) - seam) % 360 + seam)[owner]
    longitudes += 360 * np.round((first - longitudes) / 360)
    return np.asarray(shapely.polygons(shapely.linearrings(longitudes, latitudes, indices=owner)))


def _raster_places(box: Box, centres: Floats, spacing: float) -> tuple[Integers, Integers]:
    """Each centre's nearest place on an equal-area raster, or the next free one to the east."""
    longitudes, latitudes = centres.T
    east = (longitudes - box.seam - 180) * np.cos(np.radians(latitudes))
    rows, columns = (
        ((degrees - degrees.min()) * METRES_PER_DEGREE / spacing + 0.5).astype(np.int64)
        for degrees in (latitudes, east)
    )
    for row in np.unique(rows):
        members = np.flatnonzero(rows == row)
        members = members[np.argsort(east[members])]
        rank = np.arange(len(members))
        columns[members] = np.maximum.accumulate(columns[members] - rank) + rank
    return rows, columns

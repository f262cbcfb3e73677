"""Tests points against a request's censored area, with the same work for every point.

`censoring.outside` tests edges only for the points near them. An analyst could draw a jagged area
round one person's home, and time it. Here the edges are sorted into bands of latitude, each padded
to the same number, and every point is tested against all those of its band.
"""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import shapely
from sqlglot import exp

from veilstat.core.arrays import Floats
from veilstat.core.spatial.areas import Area
from veilstat.core.spatial.tilings import shapes_around_the_globe
from veilstat.engines.censoring import double
from veilstat.engines.expressions import Sql, binary, integer
from veilstat.engines.terms import product

MAX_BAND_EDGES = 200
SEAM = -180
"""Longitudes must be wrapped to the 360 degrees east of this one."""

_FIELDS = ("south", "north", "longitude", "slope", "direction")


class AreaBands:
    def __init__(self, areas: Sequence[Area]) -> None:
        edges = _edges(areas)
        south, north = edges[:, :2].T
        ranks = np.linspace(0, 1, math.isqrt(len(edges)) + 2)[1:-1]
        self._cuts = np.unique(np.quantile((south + north) / 2, ranks))
        lows, highs = np.append(-np.inf, self._cuts), np.append(self._cuts, np.inf)
        self._bands = [
            edges[(north > low) & (south < high)] for low, high in zip(lows, highs, strict=True)
        ]
        self.edges_a_point = max(map(len, self._bands))

    def table(self) -> pa.Table:
        """To be joined on `band`. Padding edges have no height, so no ray meets them."""
        padded = np.zeros((len(self._bands), self.edges_a_point, len(_FIELDS)))
        for row, edges in zip(padded, self._bands, strict=True):
            row[: len(edges)] = edges
        columns = {
            f"{name}_{edge}": padded[:, edge, field].copy()
            for edge in range(self.edges_a_point)
            for field, name in enumerate(_FIELDS)
        }
        return pa.table({"band": np.arange(len(padded), dtype=np.int32)} | columns)

    def band(self, latitude: Sql) -> Sql:
        return _sum([_flag(latitude >= double(cut)) for cut in self._cuts])

    def outside(self, latitude: Sql, longitude: Sql) -> Sql:
        """For a point beside its band's row: whether the outlines' winding number is 0."""

        def crossing(edge: int) -> Sql:
            south, north, start, slope, direction = (exp.column(f"{f}_{edge}") for f in _FIELDS)
            is_west = longitude < start + (latitude - south) * slope
            return product(direction, *map(_flag, (latitude >= south, latitude < north, is_west)))

        return binary(exp.EQ, _sum([*map(crossing, range(self.edges_a_point))]), integer(0))


def _edges(areas: Sequence[Area]) -> Floats:
    """A row of `_FIELDS` for each. Rings are oriented, so that polygons may overlap."""
    shapes = [
        shapely.geometry.polygon.orient(shape)
        for shape in shapes_around_the_globe(areas)
        if shape.bounds[0] <= SEAM + 360 and shape.bounds[2] >= SEAM
    ]
    rings = map(shapely.get_coordinates, shapely.get_rings(shapes))
    x0, y0, x1, y1 = np.concatenate([np.hstack([ring[:-1], ring[1:]]) for ring in rings]).T
    x0, y0, x1, y1 = (values[y0 != y1] for values in (x0, y0, x1, y1))
    start, slope = np.where(y0 < y1, x0, x1), (x1 - x0) / (y1 - y0)
    return np.column_stack([np.minimum(y0, y1), np.maximum(y0, y1), start, slope, np.sign(y1 - y0)])


def _flag(condition: Sql) -> Sql:
    return exp.cast(exp.paren(condition), "INT")


def _sum(terms: Sequence[Sql]) -> Sql:
    """A balanced tree, since the engine limits the depth of expressions."""
    half = len(terms) // 2
    return binary(exp.Add, _sum(terms[:half]), _sum(terms[half:])) if half else terms[0]

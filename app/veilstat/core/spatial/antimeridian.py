"""Cuts shapes at the antimeridian, as RFC 7946 asks, so that no viewer draws round the globe."""

from itertools import pairwise

import numpy as np
import shapely
from shapely.affinity import translate

from veilstat.core.arrays import Floats

_GLOBE = shapely.box(-180, -90, 180, 90)


def cut_polygon(polygon: shapely.Polygon) -> shapely.MultiPolygon:
    """Of one whose longitudes run on past 180 or -180."""
    whole = shapely.make_valid(polygon)
    sides = shapely.intersection([translate(whole, turn) for turn in (0, -360, 360)], _GLOBE)
    parts = [part for part in shapely.get_parts(sides) if part.area]
    return shapely.MultiPolygon([shapely.geometry.polygon.orient(part) for part in parts])


def cut_line(points: Floats) -> list[Floats]:
    """Each row is a longitude within 180 of zero, and any other numbers, which are interpolated."""
    parts = [[points[0]]]
    for before, after in pairwise(points):
        if abs(after[0] - before[0]) > 180:
            edge = np.copysign(180, before[0])
            span = after[0] + 2 * edge - before[0]
            between = (before + (after - before) * ((edge - before[0]) / span if span else 0))[1:]
            parts[-1].append(np.append(edge, between))
            parts.append([np.append(-edge, between)])
        parts[-1].append(after)
    return list(map(np.array, parts))

"""The SQL predicate that keeps censored points out of a release.

It is ray casting in plain floating-point arithmetic: nothing in it can fail on a row, and it
needs no spatial extension. A search over latitudes leaves each row only a few edges to test.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from sqlglot import exp

from veilstat.core.spatial.areas import Area, outlines

if TYPE_CHECKING:
    from shapely import Polygon

_EDGES_PER_BAND = 32


class _Edge(NamedTuple):
    south: float
    north: float
    southern_longitude: float
    slope: float


def outside(latitude: exp.Expr, longitude: exp.Expr, areas: Iterable[Area]) -> exp.Expr:
    """False for a point in or on any of `areas`, else true; never NULL and never an error.

    The operands are numeric, and longitudes count modulo 360. A row that lacks a coordinate
    lies in no area.
    """
    hits = [_inside(latitude, longitude, polygon) for polygon in outlines(areas)]
    if not hits:
        return exp.true()
    return exp.Not(this=exp.Paren(this=_any(hits)))


def double(value: float) -> exp.Expr:
    """With an exponent, engines read a literal as the same double and not as a decimal."""
    digits = repr(float(value))
    return exp.Literal(this=digits + "e0" * ("e" not in digits), is_string=False)


def wrapped(longitude: exp.Expr, west: float) -> exp.Expr:
    """The same meridian within 360 degrees east of `west`; unchanged if it is there already."""
    turns = exp.Floor(
        this=exp.Div(this=exp.paren(longitude - double(west)), expression=double(360))
    )
    return exp.Paren(this=longitude - double(360) * turns)


def _inside(latitude: exp.Expr, longitude: exp.Expr, polygon: "Polygon") -> exp.Expr:
    west, south, east, north = polygon.bounds
    # The seam lies opposite the polygon, where rounding cannot move a point in or out.
    meridian = wrapped(longitude, (west + east) / 2 - 180)
    edges = [
        _Edge(y0, y1, x0, (x1 - x0) / (y1 - y0))
        for ring in (polygon.exterior, *polygon.interiors)
        for ends in pairwise(ring.coords)
        for (x0, y0), (x1, y1) in [sorted(ends, key=lambda position: position[1])]
        if y0 != y1
    ]
    in_bounds = exp.and_(
        latitude.between(double(south), double(north)),
        meridian.between(double(west), double(east)),
        copy=False,
    )
    odd = exp.EQ(
        this=exp.Mod(this=_crossings(latitude, meridian, edges), expression=exp.convert(2)),
        expression=exp.convert(1),
    )
    return _choose(in_bounds, odd, exp.false())


def _crossings(latitude: exp.Expr, longitude: exp.Expr, edges: Sequence[_Edge]) -> exp.Expr:
    """How many edges a ray from the point due east meets."""
    if not edges:
        return exp.convert(0)
    middle = median(end for edge in edges for end in (edge.south, edge.north))
    below = [edge for edge in edges if edge.south < middle]
    above = [edge for edge in edges if edge.north > middle]
    # An edge across the cut is written on both sides, so cut only where few are.
    few_cut = len(below) + len(above) <= 1.15 * len(edges) + 2
    if few_cut and len(edges) > max(_EDGES_PER_BAND, len(below), len(above)):
        return _choose(
            latitude < double(middle),
            _crossings(latitude, longitude, below),
            _crossings(latitude, longitude, above),
        )
    return _count_crossings(latitude, longitude, edges)


def _count_crossings(latitude: exp.Expr, longitude: exp.Expr, edges: Sequence[_Edge]) -> exp.Expr:
    """The edges go in as data: an expression for each makes planning take seconds."""
    edge = exp.to_identifier("edge")
    south, north, southern_longitude, slope = (
        exp.Bracket(this=edge.copy(), expressions=[exp.convert(position)], offset=1)
        for position in (1, 2, 3, 4)
    )
    meets = exp.and_(
        latitude >= south,
        latitude < north,
        longitude < southern_longitude + (latitude - south) * slope,
    )
    table = exp.Array(expressions=[exp.Array(expressions=list(map(double, row))) for row in edges])
    met = exp.ArrayFilter(this=table, expression=exp.Lambda(this=meets, expressions=[edge]))
    return exp.ArraySize(this=met)


def _choose(condition: exp.Expr, then: exp.Expr, otherwise: exp.Expr) -> exp.Expr:
    return exp.Case(ifs=[exp.If(this=condition, true=then)], default=otherwise)


def _any(conditions: Sequence[exp.Expr]) -> exp.Expr:
    """A balanced tree: a long chain would pass the engine's limit on the depth of expressions."""
    if len(conditions) == 1:
        return conditions[0]
    half = len(conditions) // 2
    return exp.Paren(this=exp.Or(this=_any(conditions[:half]), expression=_any(conditions[half:])))

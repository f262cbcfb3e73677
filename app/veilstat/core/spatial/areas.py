"""Censored areas, given as GeoJSON and kept as one validated MultiPolygon."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from veilstat.core.models import RequestBody

if TYPE_CHECKING:
    from shapely import Polygon

MAX_VERTICES = 2000

# Web maps write longitudes past 180 when panned across the antimeridian.
MAX_LONGITUDE = 540

# About a millimetre, in degrees. Areas are grown by it, so that no rounding error can carry a
# point on the outline to the outside.
MARGIN = 1e-8

Position = tuple[Annotated[float, Field(strict=True)], Annotated[float, Field(strict=True)]]
Ring = tuple[Position, ...]


class Area(RequestBody):
    """A GeoJSON Polygon or MultiPolygon, or a Feature or collection of them.

    Positions are longitude, then latitude, in degrees. At most 2,000 vertices in all.
    """

    type: Literal["MultiPolygon"]
    coordinates: tuple[tuple[Ring, ...], ...]

    @model_validator(mode="before")
    @classmethod
    def _gather_polygons(cls, geojson: Any) -> Any:
        if isinstance(geojson, Area):
            return geojson
        polygons = [[_ring(ring) for ring in _items(rings)] for rings in _polygons(geojson)]
        vertices = sum(len(ring) - 1 for rings in polygons for ring in rings)
        if vertices > MAX_VERTICES:
            raise ValueError(
                f"The area has {vertices:,} vertices and the limit is {MAX_VERTICES:,}. "
                "Buffer and simplify its outline."
            )
        return {"type": "MultiPolygon", "coordinates": polygons}

    @model_validator(mode="after")
    def _check_outlines(self) -> Self:
        for rings in self.coordinates:
            for ring in rings:
                _check_ring(ring)
            _grown(rings)
        return self

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        """Publishes what is accepted, which is wider than the form that is kept."""
        reference = handler(core_schema)
        schema = handler.resolve_ref_schema(reference)
        kinds = ["Polygon", "MultiPolygon", "Feature", "FeatureCollection", "GeometryCollection"]
        schema["properties"] = {"type": {"type": "string", "enum": kinds}}
        schema["required"] = ["type"]
        schema["additionalProperties"] = True
        return reference


def outlines(areas: Iterable[Area]) -> list["Polygon"]:
    """What is censored: every polygon with its margin. They may overlap, and reach past 180."""
    return [_grown(rings) for area in areas for rings in area.coordinates]


def _polygons(geojson: Any, depth: int = 0) -> Iterator[Any]:
    kind = geojson.get("type") if isinstance(geojson, dict) and depth < 8 else None
    if kind == "Polygon":
        yield geojson.get("coordinates")
    elif kind == "MultiPolygon":
        yield from _items(geojson.get("coordinates"))
    elif kind == "Feature":
        yield from _polygons(geojson.get("geometry"), depth + 1)
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for member in _items(geojson.get("features", geojson.get("geometries"))):
            yield from _polygons(member, depth + 1)
    else:
        raise ValueError(
            "An area must be a GeoJSON Polygon or MultiPolygon, or a Feature or collection that "
            "holds only those. Buffer points and lines into polygons."
        )


def _items(array: Any) -> list[Any] | tuple[Any, ...]:
    if not isinstance(array, list | tuple) or not array:
        raise ValueError(
            "The area is empty or wrongly nested. A polygon's coordinates are a list of rings, "
            "and a ring is a list of [longitude, latitude] positions."
        )
    return array


def _ring(positions: Any) -> list[tuple[Any, ...]]:
    """Closed, and without altitudes."""
    ring = [tuple(_items(position)[:2]) for position in _items(positions)]
    return ring if ring[0] == ring[-1] else [*ring, ring[0]]


def _check_ring(ring: Ring) -> None:
    if len(set(ring)) < 3:
        raise ValueError("A ring of the area has fewer than three distinct corners.")
    for longitude, latitude in ring:
        if abs(latitude) > 90 or abs(longitude) > MAX_LONGITUDE:
            raise ValueError(
                f"The area's position [{longitude}, {latitude}] is not on the globe. Give "
                "longitude, then latitude, in degrees (WGS 84)."
            )
    for (start, _), (end, _) in pairwise(ring):
        if abs(end - start) > 180 and abs(end - start) != 360:
            raise ValueError(
                f"The area's edge from longitude {start} to {end} could go either way round the "
                "globe. To cross the antimeridian, count on past 180 (181 for -179) or split the "
                "polygon; to go the long way, add a vertex between."
            )


def _grown(rings: tuple[Ring, ...]) -> "Polygon":
    import shapely

    polygon = shapely.Polygon(rings[0], rings[1:])
    if not polygon.is_valid:
        raise ValueError(
            f"A polygon of the area has no clear inside: {shapely.is_valid_reason(polygon)}. "
            "Redraw it, or repair it with Fix Geometries in QGIS."
        )
    west, _, east, _ = polygon.bounds
    if east - west > 360:
        raise ValueError("A polygon of the area goes more than once round the globe. Split it.")
    grown = polygon.buffer(MARGIN, join_style="mitre")
    if grown.geom_type != "Polygon" or not grown.contains_properly(polygon):
        raise ValueError("A polygon of the area has detail finer than a millimetre. Simplify it.")
    return grown

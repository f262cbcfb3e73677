"""The points of a GPX, GeoJSON or Geolife file, as the file spells them."""

import json
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from veilstat.ingest.cells import shown
from veilstat.ingest.geolife import NAMES, PREAMBLE_LINES

_TIME_PROPERTIES = ("coordtimes", "times", "timestamps", "time", "timestamp", "datetime")
_NESTING = {"Point": 0, "MultiPoint": 1, "LineString": 1, "MultiLineString": 2}


class Unreadable(Exception):
    """The message completes a sentence that starts with the file's name."""


class RawPoint(NamedTuple):
    latitude: Any
    longitude: Any
    time: Any
    unit: str | None = None


def gpx_points(path: Path, skipped: Counter[str]) -> Iterator[RawPoint]:
    """Elements are known by local name, so every version and namespace prefix reads alike."""
    content = BytesIO(path.read_bytes().lstrip())
    try:
        # Expat fetches no external entity and limits the growth of internal ones.
        for _, element in ElementTree.iterparse(content):  # noqa: S314
            name = element.tag.rpartition("}")[2]
            if name == "trkpt":
                yield RawPoint(element.get("lat"), element.get("lon"), element.findtext("{*}time"))
            elif name in ("wpt", "rtept"):
                skipped["waypoint" if name == "wpt" else "route point"] += 1
            else:
                continue
            element.clear()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise Unreadable(f"is not well-formed XML ({error}). Export it again.") from None


def geolife_points(path: Path) -> Iterator[RawPoint]:
    with path.open(encoding="utf-8", errors="replace") as file:
        for number, line in islice(enumerate(file, start=1), PREAMBLE_LINES, None):
            cells = line.split(",")
            if len(cells) == len(NAMES) and len(time := cells[-1].strip()) == len("12:00:00"):
                yield RawPoint(cells[0], cells[1], f"{cells[-2].strip()}T{time}Z")
            elif line.strip(", \t\n"):
                raise Unreadable(
                    f"has {shown(line.strip())} in line {number:,}, which is not a point as "
                    "Geolife writes it. See whether the file was cut short."
                )


def geojson_points(
    path: Path, unit_property: str | None, skipped: Counter[str]
) -> Iterator[RawPoint]:
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Unreadable(
            f"is not GPX, Geolife or JSON ({error}). Export it again, or upload a table as a "
            "dataset."
        ) from None
    try:
        yield from _walk(document, {}, unit_property, skipped)
    except (AttributeError, IndexError, KeyError, TypeError, RecursionError):
        raise Unreadable("is JSON, but not valid GeoJSON. Export it again.") from None


def _walk(
    item: Any, properties: dict[str, Any], unit_property: str | None, skipped: Counter[str]
) -> Iterator[RawPoint]:
    kind = item["type"] if item else None
    if kind in ("FeatureCollection", "GeometryCollection"):
        for member in item["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _walk(member, properties, unit_property, skipped)
    elif kind == "Feature":
        yield from _walk(item["geometry"], item.get("properties") or {}, unit_property, skipped)
    elif kind in _NESTING:
        positions = _flattened([item["coordinates"]], _NESTING[kind])
        unit = _unit(properties, unit_property) if unit_property else None
        for position, time in zip(positions, _times(properties, positions), strict=True):
            yield RawPoint(position[1], position[0], time, unit)
    elif kind in ("Polygon", "MultiPolygon", None):
        skipped["polygon" if kind else "feature with no geometry"] += 1
    else:
        raise Unreadable(f"has the type {shown(str(kind))}, which GeoJSON lacks. Export it again.")


def _flattened(items: list[Any], depth: int) -> list[Any]:
    for _ in range(depth):
        items = [part for item in items for part in item]
    return items


def _times(properties: dict[str, Any], positions: list[Any]) -> list[Any]:
    """From a property with a time for each position or, as kepler.gl has it, a fourth number."""
    by_name = properties | (properties.get("coordinateProperties") or {})
    by_name = {name.lower(): value for name, value in by_name.items()}
    for name in _TIME_PROPERTIES:
        times = by_name.get(name)
        if isinstance(times, list):
            times = _flattened(times, int(bool(times) and isinstance(times[0], list)))
            if len(times) != len(positions):
                raise Unreadable(
                    f"has a feature with {len(positions):,} positions and {len(times):,} times. "
                    "Give a time for each position."
                )
            return times
        if times is not None and len(positions) == 1:
            return [times]
    return [position[3] if len(position) > 3 else None for position in positions]


def _unit(properties: dict[str, Any], name: str) -> str:
    unit = properties.get(name)
    if isinstance(unit, float) and unit.is_integer():
        unit = int(unit)
    text = str(unit).strip() if isinstance(unit, str | int) else ""
    if not text or not text.isprintable():
        raise Unreadable(
            f"has a feature with no name or number in {shown(name)} to say whose it is."
        )
    return text

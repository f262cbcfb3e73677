"""The options that choose the points of a heat map or of synthetic tracks."""

from pathlib import Path
from typing import Any

from veilstat_client.transport import Json
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.parsing import (
    FILE,
    parse_box,
    parse_condition,
    parse_grid,
    read_json,
    read_object,
)

_FORMS: Json = {
    "latitude": Form(str, metavar="COLUMN", show_default="latitude"),
    "longitude": Form(str, metavar="COLUMN", show_default="longitude"),
    "bbox": Form(str, parse=parse_box, metavar="WEST,SOUTH,EAST,NORTH", help="In degrees."),
    "grid": Form(str, parse=parse_grid, metavar="COLUMNSxROWS", help="Such as 64x64."),
    "censor": Form(Path, parse=read_json, help="GeoJSON areas to leave out.", **FILE),
    "where": Form(list[str], metavar="CONDITION", help="Such as 'speed < 5'. May be repeated."),
}


def point_options(request: type, **forms: Any) -> Options:
    return Options(request, partial=True, **_FORMS | forms)


def time_options(period: type) -> Options:
    return Options(period, partial=True, panel="Time", column=Form(str, "--time", metavar="COLUMN"))


def points_request(spec: Path | None, options: Json, period: Json, types: dict[str, str]) -> Json:
    """The request in --spec with the options added. Its censored areas and conditions all stay."""
    stated = read_object(spec)
    body: Json = {"latitude": "latitude", "longitude": "longitude", **stated, **options}
    if period:
        body["time"] = (stated.get("time") or {}) | period
    if "censor" in options:
        areas = [area for area in (stated.get("censor"), options["censor"]) if area is not None]
        body["censor"] = {"type": "GeometryCollection", "geometries": areas}
    conditions = [parse_condition(text, types) for text in options.get("where", ())]
    return body | {"where": [*stated.get("where", []), *conditions]}

"""What the commands for heat maps, tracks and locations share."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from veilstat_client.transport import Json, given
from veilstat_server.cli.common import read_json, read_object

CONDITION = re.compile(r"(.+?)\s*([<>!=]+)\s*(.*)")
_OPERATORS = {"==": "=", "<>": "!="} | {sign: sign for sign in ("=", "!=", "<", "<=", ">", ">=")}
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_SECOND_CONDITION = re.compile(r"\s(and|or)\s.*[<>=]", re.IGNORECASE)

FILE: Json = {"exists": True, "dir_okay": False}


def option(panel: str, text: str, metavar: str | None = None, **options: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, **options)


Latitude = Annotated[str | None, option("Points", "By default, latitude.", "COLUMN")]
Longitude = Annotated[str | None, option("Points", "By default, longitude.", "COLUMN")]
Box = Annotated[str | None, option("Points", "In degrees.", "WEST,SOUTH,EAST,NORTH")]
Censor = Annotated[Path | None, option("Points", "GeoJSON areas to leave out.", **FILE)]
Where = Annotated[list[str] | None, option("Points", "Such as 'speed < 5'. May be repeated.")]
Start = Annotated[str | None, option("Time", "Such as 2024-01-01.")]
End = Annotated[str | None, option("Time", "The first instant that is left out.")]
TimeZone = Annotated[str | None, option("Time", "By default, UTC.")]
Epsilon = Annotated[
    float | None,
    typer.Option("--epsilon", "-e", help="For the whole release.", rich_help_panel="Cost"),
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Pay for a new draw.", rich_help_panel="Cost")]


def points_request(options: Json, types: dict[str, str], *fields: str) -> Json:
    """The request in --spec with the options above added, and those that are named as `fields`."""
    body: Json = {"latitude": "latitude", "longitude": "longitude", **read_object(options["spec"])}
    body |= given(
        **{name: options[name] for name in ("latitude", "longitude", "epsilon", *fields)},
        bbox=options["bbox"] and parse_box(options["bbox"]),
        fresh=options["fresh"] or None,
    )
    timeline = {name: options.get(name) for name in ("start", "end", "step", "repeat", "time_zone")}
    if timeline := given(column=options["time"], **timeline):
        body["time"] = (body.get("time") or {}) | timeline
    if options["censor"]:
        areas = [a for a in (body.get("censor"), read_json(options["censor"])) if a is not None]
        body["censor"] = {"type": "GeometryCollection", "geometries": areas}
    conditions = [parse_condition(text, types) for text in options["where"] or ()]
    return body | {"where": [*body.get("where", []), *conditions]}


def parse_box(text: str) -> list[float]:
    try:
        west, south, east, north = map(float, text.split(","))
    except ValueError:
        raise typer.BadParameter(f"Write --bbox WEST,SOUTH,EAST,NORTH, not {text!r}.") from None
    return [west, south, east, north]


def parse_grid(text: str) -> tuple[int, int]:
    try:
        columns, rows = map(int, text.lower().split("x"))
    except ValueError:
        raise typer.BadParameter(f"Write --grid COLUMNSxROWS, not {text!r}.") from None
    return columns, rows


def parse_condition(text: str, types: dict[str, str]) -> Json:
    """Strict, since a misread condition would still be a valid one, and be paid for."""
    match = CONDITION.fullmatch(text.strip())
    if not match or match[2] not in _OPERATORS:
        raise typer.BadParameter(f"Write a condition as in 'speed < 5', not {text!r}.")
    column, operator, value = match.groups()
    if _QUOTED.fullmatch(column):
        column = column[1:-1]
    if _QUOTED.fullmatch(value):
        value = value[1:-1]
    elif _SECOND_CONDITION.search(value):
        raise typer.BadParameter(
            f"{text!r} is more than one condition. Repeat the option for AND, or use --spec for OR."
        )
    elif types.get(column) in ("integer", "number", "boolean"):
        with suppress(ValueError):  # the service names the fault
            value = json.loads(value.lower())
    return {"column": column, "op": _OPERATORS[operator], "value": value}

"""What the commands for heat maps, tracks and locations share."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from app.cli.common import cell, errors, read_json
from veilstat_client.transport import Json

CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|=|<|>)\s*(.*)")


def option(panel: str, text: str, metavar: str | None = None, **options: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, **options)


FILE: Json = {"exists": True, "dir_okay": False}


def request_body(spec: Path | None, time: Json, censor: Path | None, where: list[Json]) -> Json:
    """The saved request, with these options added to what it says."""
    saved = read_json(spec) if spec else {}
    if not isinstance(saved, dict):
        raise typer.BadParameter(f"{spec} must hold a JSON object.")
    body: Json = {"latitude": "latitude", "longitude": "longitude", **saved}
    if time:
        body["time"] = (body.get("time") or {}) | time
    if censor:
        areas = [area for area in (body.get("censor"), read_json(censor)) if area is not None]
        body["censor"] = {"type": "GeometryCollection", "geometries": areas}
    return body | {"where": [*body.get("where", []), *where]}


def column_types(dataset: Json) -> dict[str, str]:
    return {column["name"]: column["type"] for column in dataset["columns"]}


def parse_numbers(text: str, separator: str, form: str) -> list[float]:
    try:
        return [
            int(part) if part.strip().isdigit() else float(part) for part in text.split(separator)
        ]
    except ValueError:
        raise typer.BadParameter(f"Write {form}, not {text!r}.") from None


def parse_condition(text: str, types: dict[str, str]) -> Json:
    if not (match := CONDITION.fullmatch(text.strip())):
        raise typer.BadParameter(f"Write a condition as in 'speed < 5', not {text!r}.")
    column, operator, value = match.groups()
    if types.get(column) in ("integer", "number", "boolean"):
        with suppress(ValueError):  # the service names the fault
            value = json.loads(value.lower())
    elif len(value) > 1 and value[0] == value[-1] in "'\"":
        value = value[1:-1]
    return {"column": column, "op": operator, "value": value}


def warn(notes: list[str]) -> None:
    for note in notes:
        errors.print(cell(note), style="yellow")

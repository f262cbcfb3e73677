"""`veilstat heatmap` and `veilstat tracks`"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from app.cli.common import (
    AsJson,
    DatasetName,
    cell,
    connect,
    errors,
    print_fields,
    print_json,
    print_table,
    read_json,
)
from app.cli.jobs import OutDir, follow
from veilstat_client import Client
from veilstat_client.transport import Json, given

commands = typer.Typer()

_CONDITION = re.compile(r"(.+?)\s*(<=|>=|!=|=|<|>)\s*(.*)")


def _option(panel: str, text: str, metavar: str | None = None, **options: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, **options)


_FILE: Json = {"exists": True, "dir_okay": False}


@commands.command(no_args_is_help=True)
def heatmap(
    context: typer.Context,
    action: Annotated[
        Literal["release", "check", "quality", "compare", "audit"],
        typer.Argument(help="Only release is charged. The others are exact, for the owner."),
    ],
    dataset: DatasetName,
    spec: Annotated[
        Path | None, typer.Option(help="The request as JSON; options add to it.", **_FILE)
    ] = None,
    latitude: Annotated[str | None, _option("Space", "By default, latitude.", "COLUMN")] = None,
    longitude: Annotated[str | None, _option("Space", "By default, longitude.", "COLUMN")] = None,
    bbox: Annotated[str | None, _option("Space", "In degrees.", "WEST,SOUTH,EAST,NORTH")] = None,
    grid: Annotated[str | None, _option("Space", "Such as 64x64.", "COLUMNSxROWS")] = None,
    h3: Annotated[int | None, _option("Space", "An H3 resolution, in place of a grid.")] = None,
    censor: Annotated[Path | None, _option("Space", "GeoJSON areas to leave out.", **_FILE)] = None,
    time: Annotated[str | None, _option("Time", "Timestamps or dates.", "COLUMN")] = None,
    start: Annotated[str | None, _option("Time", "Such as 2024-01-01.")] = None,
    end: Annotated[str | None, _option("Time", "The first instant that is left out.")] = None,
    step: Annotated[str | None, _option("Time", "Such as PT1H, P7D or P1M.")] = None,
    repeat: Annotated[
        Literal["hour_of_day", "day_of_week", "hour_of_week"] | None,
        _option("Time", "Frames that recur, in place of a step."),
    ] = None,
    time_zone: Annotated[str | None, _option("Time", "By default, UTC.")] = None,
    where: Annotated[list[str] | None, _option("Values", "Such as 'speed < 5'.")] = None,
    measure: Annotated[
        Literal["presence", "people", "time"] | None, _option("Values", "By default, presence.")
    ] = None,
    method: Annotated[
        Literal["adaptive", "plain"] | None, _option("Values", "Plain is noisier, but unbiased.")
    ] = None,
    max_per_unit: Annotated[float | None, _option("Values", "One person's cells or hours.")] = None,
    max_gap_seconds: Annotated[int | None, _option("Values", "The longest a point lasts.")] = None,
    epsilon: Annotated[float | None, _option("Cost", "For all frames together.")] = None,
    delta: Annotated[float | None, _option("Cost", "For Gaussian noise.")] = None,
    rho: Annotated[float | None, _option("Cost", "In place of epsilon, under zcdp.")] = None,
    mechanism: Annotated[
        Literal["laplace", "gaussian"] | None, _option("Cost", "By default, laplace.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Pay for a new draw.", rich_help_panel="Cost")
    ] = False,
    a: Annotated[
        list[str] | None, _option("Checks", "To compare: a condition or START/END.")
    ] = None,
    b: Annotated[list[str] | None, _option("Checks", "The other group or period.")] = None,
    trials: Annotated[int | None, _option("Checks", "How many releases to simulate.")] = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Release heat maps of tracks or, as the dataset's owner, check them first."""
    client = connect(context)
    saved = read_json(spec) if spec else {}
    if not isinstance(saved, dict):
        raise typer.BadParameter(f"{spec} must hold a JSON object.")
    body: Json = {"latitude": "latitude", "longitude": "longitude", **saved}
    body |= given(
        latitude=latitude,
        longitude=longitude,
        bbox=bbox and _numbers(bbox, ",", "--bbox WEST,SOUTH,EAST,NORTH"),
        grid=grid and _numbers(grid.lower(), "x", "--grid COLUMNSxROWS"),
        h3=h3,
        measure=measure,
        method=method,
        max_per_unit=max_per_unit,
        max_gap_seconds=max_gap_seconds,
        epsilon=epsilon,
        delta=delta,
        rho=rho,
        mechanism=mechanism,
        fresh=fresh or None,
        trials=trials,
    )
    if timeline := given(
        column=time, start=start, end=end, step=step, repeat=repeat, time_zone=time_zone
    ):
        body["time"] = (body.get("time") or {}) | timeline
    if censor:
        areas = [area for area in (body.get("censor"), read_json(censor)) if area is not None]
        body["censor"] = {"type": "GeometryCollection", "geometries": areas}

    described = client.datasets.get(dataset)
    types = {column["name"]: column["type"] for column in described["columns"]}
    body["where"] = [*body.get("where", []), *(_condition(text, types) for text in where or ())]
    body |= given(a=a and _group(a, types), b=b and _group(b, types))

    if action == "release" and described["rows"] is not None:
        _warn_owner(client, dataset, body)
    method_name = "heatmap" if action == "release" else action
    follow(getattr(client.geo, method_name)(dataset, **body), out, as_json, _PRINTERS[action])


@commands.command(no_args_is_help=True)
def tracks(
    context: typer.Context,
    name: DatasetName,
    files: Annotated[
        list[str],
        typer.Argument(metavar="UNIT=FILE...", help="Whose each file is, as in ana=monday.gpx."),
    ],
    unit_property: Annotated[
        str | None, typer.Option(help="The GeoJSON property that says so. Then give bare files.")
    ] = None,
    time_zone: Annotated[str | None, typer.Option(help="Of times without an offset.")] = None,
    mode: Annotated[
        Literal["append", "replace"] | None, typer.Option(help="For a dataset that exists.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a dataset from GPX or GeoJSON files."""
    if not unit_property and not all("=" in file for file in files):
        raise typer.BadParameter("Say whose each file is, as in ana=monday.gpx.")
    owned = files if unit_property else {f.partition("=")[2]: f.partition("=")[0] for f in files}
    if len(owned) < len(files):
        raise typer.BadParameter("A file is given twice.")
    if absent := [file for file in owned if not Path(file).is_file()]:
        raise typer.BadParameter(f"There is no file {absent[0]}.")
    reply = connect(context).geo.upload_tracks(
        name, owned, unit_property=unit_property, time_zone=time_zone, mode=mode
    )
    if as_json:
        print_json(reply)
    else:
        print_fields({field: reply[field] for field in ("name", "version", "rows")})
        _warn(reply["reading"]["notes"])


def _numbers(text: str, separator: str, form: str) -> list[float]:
    try:
        return [
            int(part) if part.strip().isdigit() else float(part) for part in text.split(separator)
        ]
    except ValueError:
        raise typer.BadParameter(f"Write {form}, not {text!r}.") from None


def _condition(text: str, types: dict[str, str]) -> Json:
    if not (match := _CONDITION.fullmatch(text.strip())):
        raise typer.BadParameter(f"Write a condition as in 'speed < 5', not {text!r}.")
    column, operator, value = match.groups()
    if types.get(column) in ("integer", "number", "boolean"):
        with suppress(ValueError):  # the service names the fault
            value = json.loads(value.lower())
    elif len(value) > 1 and value[0] == value[-1] in "'\"":
        value = value[1:-1]
    return {"column": column, "op": operator, "value": value}


def _group(texts: list[str], types: dict[str, str]) -> Json:
    group: Json = {"where": []}
    for text in texts:
        if "/" in text and not _CONDITION.fullmatch(text):
            group["start"], _, group["end"] = text.partition("/")
        else:
            group["where"].append(_condition(text, types))
    return group


def _warn_owner(client: Client, dataset: str, body: Json) -> None:
    """Before any budget is spent on a map of nobody."""
    points = client.geo.check(dataset, **body).result
    _warn(points["warnings"])
    if not points["used"]:
        errors.print("Nothing was charged.")
        raise typer.Exit(1)


def _warn(notes: list[str]) -> None:
    for note in notes:
        errors.print(cell(note), style="yellow")


def _print_release(result: Json) -> None:
    if len(result["frames"]) > 1:
        print_table(result["frames"], ["frame", "label", "total"])
    fields = ("legend", "total", "max_per_unit", "withheld_cells")
    print_fields({field: result[field] for field in fields} | result["charged"])
    _warn(result["notes"])


def _print_check(result: Json) -> None:
    print_fields({reason: rows for reason, rows in result.items() if reason != "warnings"})
    _warn(result["warnings"])


def _print_quality(result: Json) -> None:
    print_table({"method": method} | result[method] for method in ("adaptive", "plain"))
    _warn(result["points"]["warnings"])


def _print_comparison(result: Json) -> None:
    print_fields({field: result[field] for field in ("zones", "zones_that_differ")})
    print_table(result["by_epsilon"])


def _print_audit(result: Json) -> None:
    print_fields({field: result[field] for field in ("leaks", "values_unchanged")})
    attacked = {"this release": result, "leaky control": result["control"]}
    print_table({"on": name} | row for name, found in attacked.items() for row in found["attacks"])


_PRINTERS = {
    "release": _print_release,
    "check": _print_check,
    "quality": _print_quality,
    "compare": _print_comparison,
    "audit": _print_audit,
}

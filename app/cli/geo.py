"""`veilstat heatmap` and `veilstat tracks`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli import synthetic_tracks
from app.cli.common import (
    AsJson,
    DatasetName,
    connect,
    errors,
    print_fields,
    print_json,
    print_table,
)
from app.cli.geo_options import (
    CONDITION,
    FILE,
    column_types,
    option,
    parse_condition,
    parse_numbers,
    request_body,
    warn,
)
from app.cli.jobs import OutDir, follow
from veilstat_client import Client
from veilstat_client.transport import Json, given

commands = typer.Typer()
commands.add_typer(synthetic_tracks.commands)


@commands.command(no_args_is_help=True)
def heatmap(
    context: typer.Context,
    action: Annotated[
        Literal["release", "check", "quality", "compare", "audit"],
        typer.Argument(help="Only release is charged. The others are exact, for the owner."),
    ],
    dataset: DatasetName,
    spec: Annotated[
        Path | None, typer.Option(help="The request as JSON; options add to it.", **FILE)
    ] = None,
    latitude: Annotated[str | None, option("Space", "By default, latitude.", "COLUMN")] = None,
    longitude: Annotated[str | None, option("Space", "By default, longitude.", "COLUMN")] = None,
    bbox: Annotated[str | None, option("Space", "In degrees.", "WEST,SOUTH,EAST,NORTH")] = None,
    grid: Annotated[str | None, option("Space", "Such as 64x64.", "COLUMNSxROWS")] = None,
    h3: Annotated[int | None, option("Space", "An H3 resolution, in place of a grid.")] = None,
    censor: Annotated[Path | None, option("Space", "GeoJSON areas to leave out.", **FILE)] = None,
    time: Annotated[str | None, option("Time", "Timestamps or dates.", "COLUMN")] = None,
    start: Annotated[str | None, option("Time", "Such as 2024-01-01.")] = None,
    end: Annotated[str | None, option("Time", "The first instant that is left out.")] = None,
    step: Annotated[str | None, option("Time", "Such as PT1H, P7D or P1M.")] = None,
    repeat: Annotated[
        Literal["hour_of_day", "day_of_week", "hour_of_week"] | None,
        option("Time", "Frames that recur, in place of a step."),
    ] = None,
    time_zone: Annotated[str | None, option("Time", "By default, UTC.")] = None,
    where: Annotated[list[str] | None, option("Values", "Such as 'speed < 5'.")] = None,
    measure: Annotated[
        Literal["presence", "people", "time"] | None, option("Values", "By default, presence.")
    ] = None,
    method: Annotated[
        Literal["adaptive", "plain"] | None, option("Values", "Plain is noisier, but unbiased.")
    ] = None,
    max_per_unit: Annotated[float | None, option("Values", "One person's cells or hours.")] = None,
    max_gap_seconds: Annotated[int | None, option("Values", "The longest a point lasts.")] = None,
    epsilon: Annotated[float | None, option("Cost", "For all frames together.")] = None,
    delta: Annotated[float | None, option("Cost", "For Gaussian noise.")] = None,
    rho: Annotated[float | None, option("Cost", "In place of epsilon, under zcdp.")] = None,
    mechanism: Annotated[
        Literal["laplace", "gaussian"] | None, option("Cost", "By default, laplace.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Pay for a new draw.", rich_help_panel="Cost")
    ] = False,
    a: Annotated[
        list[str] | None, option("Checks", "To compare: a condition or START/END.")
    ] = None,
    b: Annotated[list[str] | None, option("Checks", "The other group or period.")] = None,
    trials: Annotated[int | None, option("Checks", "How many releases to simulate.")] = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Release heat maps of tracks or, as the dataset's owner, check them first."""
    client = connect(context)
    described = client.datasets.get(dataset)
    types = column_types(described)
    timeline = given(
        column=time, start=start, end=end, step=step, repeat=repeat, time_zone=time_zone
    )
    body = request_body(
        spec, timeline, censor, [parse_condition(text, types) for text in where or ()]
    )
    body |= given(
        latitude=latitude,
        longitude=longitude,
        bbox=bbox and parse_numbers(bbox, ",", "--bbox WEST,SOUTH,EAST,NORTH"),
        grid=grid and parse_numbers(grid.lower(), "x", "--grid COLUMNSxROWS"),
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
        warn(reply["reading"]["notes"])


def _group(texts: list[str], types: dict[str, str]) -> Json:
    group: Json = {"where": []}
    for text in texts:
        if "/" in text and not CONDITION.fullmatch(text):
            group["start"], _, group["end"] = text.partition("/")
        else:
            group["where"].append(parse_condition(text, types))
    return group


def _warn_owner(client: Client, dataset: str, body: Json) -> None:
    """Before any budget is spent on a map of nobody."""
    points = client.geo.check(dataset, **body).result
    warn(points["warnings"])
    if not points["used"]:
        errors.print("Nothing was charged.")
        raise typer.Exit(1)


def _print_release(result: Json) -> None:
    if len(result["frames"]) > 1:
        print_table(result["frames"], ["frame", "label", "total"])
    fields = ("legend", "total", "max_per_unit", "withheld_cells")
    print_fields({field: result[field] for field in fields} | result["charged"])
    warn(result["notes"])


def _print_check(result: Json) -> None:
    print_fields({reason: rows for reason, rows in result.items() if reason != "warnings"})
    warn(result["warnings"])


def _print_quality(result: Json) -> None:
    print_table({"method": method} | result[method] for method in ("adaptive", "plain"))
    warn(result["points"]["warnings"])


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

"""`veilstat heatmap`"""

from typing import Annotated, Literal

import typer

from veilstat_client import Client
from veilstat_client.transport import Json, given
from veilstat_server.cli.columns import column_types
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    Spec,
    connect,
    errors,
    print_fields,
    print_table,
    warn,
)
from veilstat_server.cli.geo_options import (
    CONDITION,
    Box,
    Censor,
    End,
    Epsilon,
    Fresh,
    Latitude,
    Longitude,
    Start,
    TimeZone,
    Where,
    option,
    parse_condition,
    parse_grid,
    points_request,
)
from veilstat_server.cli.jobs import OutDir, follow

commands = typer.Typer()


@commands.command(no_args_is_help=True)
def heatmap(
    context: typer.Context,
    action: Annotated[
        Literal["release", "check", "quality", "compare", "audit"],
        typer.Argument(help="Only release is charged. The others are exact, for the owner."),
    ],
    dataset: DatasetName,
    spec: Spec = None,
    latitude: Latitude = None,
    longitude: Longitude = None,
    bbox: Box = None,
    censor: Censor = None,
    where: Where = None,
    grid: Annotated[str | None, option("Cells", "Such as 64x64.", "COLUMNSxROWS")] = None,
    h3: Annotated[int | None, option("Cells", "An H3 resolution, in place of a grid.")] = None,
    time: Annotated[str | None, option("Time", "Timestamps or dates.", "COLUMN")] = None,
    start: Start = None,
    end: End = None,
    step: Annotated[str | None, option("Time", "Such as PT1H, P7D or P1M.")] = None,
    repeat: Annotated[
        Literal["hour_of_day", "day_of_week", "hour_of_week"] | None,
        option("Time", "Frames that recur, in place of a step."),
    ] = None,
    time_zone: TimeZone = None,
    measure: Annotated[
        Literal["presence", "people", "time"] | None, option("Values", "By default, presence.")
    ] = None,
    method: Annotated[
        Literal["adaptive", "plain"] | None, option("Values", "Plain is noisier, but unbiased.")
    ] = None,
    max_per_unit: Annotated[float | None, option("Values", "One person's cells or hours.")] = None,
    max_gap_seconds: Annotated[int | None, option("Values", "The longest a point lasts.")] = None,
    epsilon: Epsilon = None,
    delta: Annotated[float | None, option("Cost", "For Gaussian noise.")] = None,
    rho: Annotated[float | None, option("Cost", "In place of epsilon, under zcdp.")] = None,
    mechanism: Annotated[
        Literal["laplace", "gaussian"] | None, option("Cost", "By default, laplace.")
    ] = None,
    fresh: Fresh = False,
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
    values = "h3", "measure", "method", "max_per_unit", "max_gap_seconds"
    body = points_request(context.params, types, *values, "delta", "rho", "mechanism", "trials")
    body |= given(
        grid=grid and parse_grid(grid), a=a and _group(a, types), b=b and _group(b, types)
    )

    if action == "release" and described["rows"] is not None:
        _warn_owner(client, dataset, body)
    method_name = "heatmap" if action == "release" else action
    follow(getattr(client.geo, method_name)(dataset, **body), out, as_json, _PRINTERS[action])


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
    print_fields({field: result[field] for field in fields})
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

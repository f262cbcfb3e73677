"""`veilstat collections`: setting collections up. `local_results` has the other commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from veilstat_server.cli import local_results
from veilstat_server.cli.common import AsJson, Yes, connect, print_fields, show, warn
from veilstat_server.cli.geo_options import parse_box, parse_grid
from veilstat_server.cli.jobs import OutDir, follow
from veilstat_server.cli.local_results import CollectionName, ValuesFile, read_values

commands = typer.Typer(
    name="collections", help="Local DP: reports from devices.", no_args_is_help=True
)

Mechanism = Annotated[
    Literal["auto", "rr", "oue", "rappor", "staircase"],
    typer.Option(help="auto picks the one with less error."),
]
Epsilon = Annotated[
    float | None, typer.Option("--epsilon", "-e", help="The privacy loss of one report.")
]
RapporOptions = Annotated[
    str | None, typer.Option(help="RAPPOR's parameters, as in k=128,h=2,m=16,p=0.5,q=0.75,f=0.5.")
]
RateLimit = Annotated[int | None, typer.Option(help="The limit for each report key.")]
RapporClient = Annotated[
    Literal["veilstat", "google_python", "google_cpp", "google_java"] | None,
    typer.Option(help="The library that made the reports."),
]


@commands.command()
def create(
    context: typer.Context,
    name: CollectionName,
    epsilon: Epsilon = None,
    value: Annotated[list[str] | None, typer.Option(help="A value; repeat for each.")] = None,
    values: ValuesFile = None,
    other: Annotated[str | None, typer.Option(help="The value for anything else.")] = None,
    mechanism: Mechanism = "auto",
    rappor: RapporOptions = None,
    bbox: Annotated[str | None, typer.Option(help="For locations: WEST,SOUTH,EAST,NORTH.")] = None,
    grid: Annotated[str | None, typer.Option(help="For locations: COLUMNSxROWS.")] = None,
    window_seconds: Annotated[int | None, typer.Option(help="By default, a day.")] = None,
    reports_per_minute: RateLimit = None,
    as_json: AsJson = False,
) -> None:
    """Create a collection. Its report key is shown this once."""
    created = connect(context).collections.create(
        name,
        mechanism=mechanism,
        epsilon=epsilon,
        values=[*(value or ()), *(read_values(values) or ())] or None,
        other=other,
        rappor=_parse_rappor(rappor),
        grid=_parse_grid(bbox, grid),
        window_seconds=window_seconds,
        reports_per_minute=reports_per_minute,
    )
    _show(created, as_json)


@commands.command()
def plan(
    context: typer.Context,
    margin: Annotated[float, typer.Option(help="Half the 95% interval: 0.01 is one point.")],
    epsilon: Epsilon = None,
    size: Annotated[int, typer.Option(help="The number of values or candidates.")] = 2,
    share: Annotated[float | None, typer.Option(help="By default, the hardest to measure.")] = None,
    mechanism: Mechanism = "auto",
    rappor: RapporOptions = None,
    as_json: AsJson = False,
) -> None:
    """Work out how many reports a precision needs."""
    planned = connect(context).collections.plan(
        margin=margin,
        size=size,
        share=share,
        mechanism=mechanism,
        epsilon=epsilon,
        rappor=_parse_rappor(rappor),
    )
    _show(planned, as_json)


@commands.command("list")
def list_all(context: typer.Context, as_json: AsJson = False) -> None:
    """List your collections."""
    collections = connect(context).collections.list()
    brief = ("name", "mechanism", "epsilon", "reports", "closed")
    show(collections if as_json else [{f: one[f] for f in brief} for one in collections], as_json)


@commands.command("show")
def show_one(context: typer.Context, name: CollectionName, as_json: AsJson = False) -> None:
    """Show a collection's parameters and its number of reports."""
    _show(connect(context).collections.get(name), as_json)


@commands.command()
def close(context: typer.Context, name: CollectionName, as_json: AsJson = False) -> None:
    """Take no more reports. The collection can still be decoded."""
    _show(connect(context).collections.update(name, closed=True), as_json)


@commands.command()
def reopen(context: typer.Context, name: CollectionName, as_json: AsJson = False) -> None:
    """Take reports again."""
    _show(connect(context).collections.update(name, closed=False), as_json)


@commands.command()
def limit(
    context: typer.Context, name: CollectionName, reports_per_minute: int, as_json: AsJson = False
) -> None:
    """Set how many reports each report key may add in a minute."""
    _show(connect(context).collections.update(name, reports_per_minute=reports_per_minute), as_json)


@commands.command()
def rotate(
    context: typer.Context,
    name: CollectionName,
    overlap_days: Annotated[
        float | None, typer.Option(help="How long earlier keys keep working; 90 by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Issue a new report key."""
    _show(connect(context).collections.rotate_key(name, overlap_days=overlap_days), as_json)


@commands.command()
def delete(
    context: typer.Context, name: CollectionName, yes: Yes = False, as_json: AsJson = False
) -> None:
    """Delete a collection and all that was reported to it."""
    if not yes:
        typer.confirm(f"Delete the collection {name} and its tallies?", abort=True)
    _show(connect(context).collections.delete(name), as_json)


@commands.command()
def heatmap(
    context: typer.Context,
    name: CollectionName,
    start: Annotated[str | None, typer.Option(help="Start with this time's window.")] = None,
    end: Annotated[str | None, typer.Option(help="Leave out windows from this time on.")] = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Map the locations of a collection with a grid."""

    def print_result(result: dict[str, Any]) -> None:
        print_fields({field: result[field] for field in ("reports", "outside")})
        warn(result["notes"])

    job = connect(context).collections.heatmap(name, start=start, end=end)
    follow(job, out, as_json, print_result)


@commands.command("import")
def import_file(
    context: typer.Context,
    name: CollectionName,
    kind: Literal["params", "reports", "counts"],
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    client: RapporClient = None,
    dialect: Annotated[Literal["python", "java"] | None, typer.Option("--hash")] = None,
    at: Annotated[str | None, typer.Option(help="A time in the reports' window.")] = None,
    as_json: AsJson = False,
) -> None:
    """Read a file of Google's RAPPOR. Params create the collection; the others add to it."""
    collections = connect(context).collections
    if kind == "params":
        _show(collections.import_params(name, file, client=client, hash=dialect), as_json)
    else:
        accepted = collections.import_reports(name, file, kind=kind, client=client, at=at)
        show({"accepted": accepted}, as_json)


commands.add_typer(local_results.commands)


def _parse_rappor(text: str | None) -> dict[str, str] | None:
    """The service reads the numbers and checks them."""
    if text is None:
        return None
    pairs = (pair.partition("=") for pair in text.split(","))
    return {name.strip(): value.strip() for name, _, value in pairs}


def _parse_grid(bbox: str | None, grid: str | None) -> dict[str, Any] | None:
    if not (bbox or grid):
        return None
    if not (bbox and grid):
        raise typer.BadParameter("Give both --bbox WEST,SOUTH,EAST,NORTH and --grid COLUMNSxROWS.")
    columns, rows = parse_grid(grid)
    return {"bbox": parse_box(bbox), "columns": columns, "rows": rows}


def _show(reply: dict[str, Any], as_json: bool) -> None:
    if not as_json:
        if len(values := reply.get("values") or ()) > 10:
            reply["values"] = f"{', '.join(values[:10])} and {len(values) - 10:,} more"
        reply["lifetime_epsilon"] = reply["lifetime_epsilon"] or "unbounded"
        reply = {field: value for field, value in reply.items() if value is not None}
    show(reply, as_json)

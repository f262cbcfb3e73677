"""`veilstat collections`: local differential privacy."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from veilstat_client import Client, Job
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import Rappor, from_config
from veilstat_client.requests import (
    CollectionPlanRequest,
    EstimateOptions,
    EstimateRequest,
    ImportParamsForm,
    ImportReportsForm,
    NewCollection,
    Rotation,
    SeriesRequest,
)
from veilstat_client.transport import Json, given
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import (
    cell,
    console,
    errors,
    print_fields,
    print_json,
    print_table,
    show,
    warn,
)
from veilstat_server.cli.parsing import FILE, listed, pairs, parse_bounds, parse_box, parse_grid
from veilstat_server.cli.remote import AsJson, Commands, Yes, ask

commands = Commands("collections", "Local DP: reports from devices.")

CollectionName = Annotated[str, typer.Argument(help="The collection's name.")]
_ENDS = ("low", "high", "robust_low", "robust_high")
_VALUES = "A UTF-8 file, a value a line."
ValuesFile = Annotated[Path | None, typer.Option(help=_VALUES, **FILE)]
Time = Annotated[str | None, typer.Option(help="As in 2027-01-31 or 2027-01-31T12:00Z.")]
Top = Annotated[int, typer.Option(min=1, help="How many of the largest shares to print.")]


def _read_values(file: Path | None) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n") if file else []
    except UnicodeDecodeError:
        # A guess at the encoding could change the bytes that are hashed, and so lose the value.
        raise typer.BadParameter(f"{file} is not UTF-8. Save it as UTF-8.") from None
    return [line.strip() for line in lines if line.strip()]


def _required_values(file: Path | None) -> list[str]:
    if not (values := _read_values(file)):
        raise typer.BadParameter("Name a file with a value a line.", param_hint="--candidates")
    return values


def _web_page(file: Path | None) -> Path | None:
    if file and file.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("The plot is a web page: name it .html.")
    return file


def _parse_rappor(text: str) -> dict[str, str]:
    """The service reads the numbers and checks them."""
    parts = (pair.partition("=") for pair in text.split(","))
    return {name.strip(): value.strip() for name, _, value in parts}


Plot = Annotated[Path | None, typer.Option(callback=_web_page, help="Write a plot to this file.")]
_CANDIDATES = Form(Path, parse=_read_values, help=_VALUES, **FILE)
_RAPPOR = Form(str, parse=_parse_rappor, metavar="k=128,h=2,m=16,p=0.5,q=0.75,f=0.5")
_BOUNDS = Form(str, parse=parse_bounds, metavar="LOW,HIGH")


def _print_collection(reply: Json) -> None:
    if len(values := reply.get("values") or ()) > 10:
        reply["values"] = f"{', '.join(values[:10])} and {len(values) - 10:,} more"
    if questions := reply.get("questions"):
        reply["questions"] = " and ".join(question["name"] for question in questions)
    reply["lifetime_epsilon"] = reply["lifetime_epsilon"] or "unbounded"
    print_fields(given(**reply))


@commands.remote(prints=_print_collection)
def create(
    client: Client,
    name: CollectionName,
    request: Annotated[Json, Options(NewCollection, rappor=_RAPPOR, bounds=_BOUNDS)],
    value: Annotated[list[str] | None, typer.Option(help="A value; repeat for each.")] = None,
    values: ValuesFile = None,
    bbox: Annotated[str | None, typer.Option(help="For locations: WEST,SOUTH,EAST,NORTH.")] = None,
    grid: Annotated[str | None, typer.Option(help="For locations: COLUMNSxROWS.")] = None,
    question: Annotated[
        list[str] | None, typer.Option(help="NAME=VALUE,VALUE,...; give it twice, for a pair.")
    ] = None,
) -> Json:
    """Create a collection. Its report key is shown this once."""
    request["values"] = [*(value or ()), *_read_values(values)] or None
    if question:
        request["questions"] = _questions(question, request.pop("other", None))
    if bbox and grid:
        columns, rows = parse_grid(grid)
        request["grid"] = {"bbox": parse_box(bbox), "columns": columns, "rows": rows}
    elif bbox or grid:
        raise typer.BadParameter("Give both --bbox WEST,SOUTH,EAST,NORTH and --grid COLUMNSxROWS.")
    return client.collections.create(name, **request)


def _questions(options: list[str], other: str | None) -> list[Json]:
    """`other` goes to each question that lists it."""
    answers = [(name, listed([text]) or []) for name, text in pairs(options, "NAME=VALUE,VALUE")]
    if other is not None and not any(other in values for _, values in answers):
        raise typer.BadParameter("Neither question lists that value.", param_hint="--other")
    return [
        {"name": name, "values": values, "other": other if other in values else None}
        for name, values in answers
    ]


_PLAN = Options(CollectionPlanRequest, rappor=_RAPPOR, values=None, other=None)


@commands.remote(prints=_print_collection)
def plan(client: Client, request: Annotated[Json, _PLAN]) -> Json:
    """Work out how many reports a precision needs, by default with two values."""
    request.setdefault("size", 2)
    return client.collections.plan(**request)


@commands.remote(
    "list",
    prints=partial(print_table, columns=["name", "mechanism", "epsilon", "reports", "closed"]),
)
def list_all(client: Client) -> list[Json]:
    """List your collections."""
    return client.collections.list()


@commands.remote("show", prints=_print_collection)
def show_one(client: Client, name: CollectionName) -> Json:
    """Show a collection's parameters and its number of reports."""
    return client.collections.get(name)


@commands.remote(prints=_print_collection)
def close(client: Client, name: CollectionName) -> Json:
    """Take no more reports. The collection can still be decoded."""
    return client.collections.update(name, closed=True)


@commands.remote(prints=_print_collection)
def reopen(client: Client, name: CollectionName) -> Json:
    """Take reports again."""
    return client.collections.update(name, closed=False)


@commands.remote(prints=_print_collection)
def limit(
    client: Client,
    name: CollectionName,
    reports_per_minute: int,
    per_address: Annotated[
        bool, typer.Option("--per-address", help="Set each address's limit instead.")
    ] = False,
) -> Json:
    """Set how many reports each report key may add in a minute."""
    if per_address:
        return client.collections.update(name, address_reports_per_minute=reports_per_minute)
    return client.collections.update(name, reports_per_minute=reports_per_minute)


@commands.remote(prints=_print_collection)
def tickets(client: Client, name: CollectionName, state: Literal["on", "off"]) -> Json:
    """Demand a ticket with each device's report, or stop demanding one."""
    return client.collections.update(name, tickets=state == "on")


@commands.remote("ticket-key", prints=print_fields)
def ticket_key(client: Client, name: CollectionName) -> Json:
    """Issue a key for the app's back end to sign tickets with. An earlier one ends at once."""
    return {"ticket_key": client.collections.rotate_ticket_key(name)}


@commands.remote(
    "drop-window",
    prints=print_fields,
    confirm="Delete the reports of {name} in the window of {at}?",
)
def drop_window(
    client: Client,
    name: CollectionName,
    at: Annotated[str, typer.Argument(help="A time in it: 2027-01-31 or 2027-01-31T12:00Z.")],
) -> Json:
    """Delete the reports of one window."""
    return client.collections.drop_window(name, at)


@commands.remote(prints=_print_collection)
def rotate(
    client: Client, name: CollectionName, request: Annotated[Json, Options(Rotation)]
) -> Json:
    """Issue a new report key."""
    return client.collections.rotate_key(name, **request)


@commands.remote(prints=_print_collection, confirm="Delete the collection {name} and its tallies?")
def delete(client: Client, name: CollectionName) -> Json:
    """Delete a collection and all that was reported to it."""
    return client.collections.delete(name)


def _print_heatmap(result: Json) -> None:
    print_fields(result, "reports", "outside")
    warn(result["notes"])


@commands.remote(prints=_print_heatmap)
def heatmap(
    client: Client, name: CollectionName, request: Annotated[Json, Options(EstimateOptions)]
) -> Job:
    """Map the locations of a collection with a grid."""
    return client.collections.heatmap(name, **request)


@commands.remote("import")
def import_file(
    client: Client,
    name: CollectionName,
    kind: Literal["params", "reports", "counts"],
    file: Annotated[Path, typer.Argument(**FILE)],
    params: Annotated[Json, Options(ImportParamsForm)],
    reports: Annotated[Json, Options(ImportReportsForm, client=None)],
    as_json: AsJson = False,
) -> None:
    """Read a file of Google's RAPPOR. Params create the collection; the others add to it."""
    if kind == "params":
        show(client.collections.import_params(name, file, **params), as_json, _print_collection)
    else:
        reports |= {"kind": kind, "client": params.get("client")}
        accepted = client.collections.import_reports(name, file, **reports)
        show({"accepted": accepted}, as_json)


@commands.remote()
def estimate(
    client: Client,
    name: CollectionName,
    request: Annotated[Json, Options(EstimateRequest, candidates=_CANDIDATES)],
    map_file: Annotated[
        Path | None, typer.Option("--map", help="Candidates as Google's map file.", **FILE)
    ] = None,
    top: Top = 30,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Estimate shares, or a mean and quantiles. RAPPOR needs --candidates or --map."""
    result = client.collections.estimates(name, map_file=map_file, **request)
    show(result, as_json, partial(_print_estimates, top=top))
    if plot:
        from veilstat.dp.ldp.report import estimates_page
        from veilstat.dp.ldp.schemas import Estimates

        estimates_page(name, Estimates(**result)).write(plot)
        errors.print(f"Wrote {plot}")


@commands.remote()
def series(
    client: Client,
    name: CollectionName,
    request: Annotated[Json, Options(SeriesRequest, candidates=_CANDIDATES)],
    top: Top = 5,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Estimate window by window."""
    result = client.collections.series(name, **request)
    if as_json:
        print_json(result)
    else:
        print_table(
            {"start": point["start"], "reports": point["reports"], **row}
            for point in result["points"]
            for row in (_statistics(point) if point["mean"] else _largest(point, top))
        )
    if plot:
        from veilstat.dp.ldp.report import series_page
        from veilstat.dp.ldp.schemas import EstimateSeries

        series_page(name, EstimateSeries(**result)).write(plot)
        errors.print(f"Wrote {plot}")


@commands.remote()
def export(
    client: Client,
    name: CollectionName,
    kind: Literal["params", "counts", "map"],
    candidates: ValuesFile = None,
    start: Time = None,
    end: Time = None,
) -> None:
    """Print a file in the format of Google's RAPPOR. A map needs --candidates."""
    collections = client.collections
    if kind == "map":
        text = collections.export_map(name, _required_values(candidates))
    else:
        read = collections.export_params if kind == "params" else collections.export_counts
        text = read(name, start=start, end=end)
    typer.echo(text.encode(), nl=False)


@commands.remote()
def simulate(
    client: Client,
    name: CollectionName,
    devices: Annotated[int, typer.Option(min=1, help="Each sends one report.")] = 100_000,
    candidates: ValuesFile = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    save: Annotated[
        Path | None,
        typer.Option(help="Write a new reports file for Google's RAPPOR, and send nothing."),
    ] = None,
    top: Top = 10,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Send reports from made-up devices, with shares that fall off by Zipf's law."""
    from veilstat.dp.ldp.simulation import SimulatedDevices, usual_values

    collections = client.collections
    collection = collections.get(name)
    randomizer = from_config(collection)
    values = None if isinstance(randomizer, Rappor) else usual_values(randomizer)
    grid = CellGrid.from_config(collection)
    simulated = SimulatedDevices(
        randomizer, values or (grid and grid.values) or _required_values(candidates), seed
    )
    if save:
        if values:
            raise typer.BadParameter("Reports files are for RAPPOR only.", param_hint="--save")
        with save.open("x", encoding="utf-8") as file:
            file.writelines(simulated.reports_file(devices))
    else:
        if collection["reports"]:
            ask(f"Mix made-up reports into those of {name} for good?", yes)
        for batch in simulated.batches(devices):
            collections.add_reports(name, batch)
    truth = [
        {"value": v, "true_share": s}
        for v, s in zip(simulated.values, simulated.shares, strict=True)
    ]
    if as_json:
        print_json({"reports": devices, "truth": truth})
    else:
        console.print(f"{devices:,} devices reported{f' to {save}' if save else ''}.")
        print_table(truth[:top])


def _largest(result: Json, top: int) -> list[Json]:
    ranked = sorted(result["estimates"], key=lambda row: -row["share"])
    return [
        {
            name: round(part, 5) if isinstance(part, float) else part
            for name, part in given(**row).items()
        }
        for row in ranked[:top]
    ]


def _statistics(result: Json) -> list[Json]:
    named = [("mean", result["mean"])]
    named += [(f"quantile {one['quantile']:g}", one) for one in result["quantiles"]]
    return [
        {"statistic": name, "value": one["value"]} | given(**{end: one[end] for end in _ENDS})
        for name, one in named
    ]


def _print_estimates(result: Json, top: int) -> None:
    if result["mean"]:
        print_table(_statistics(result))
        console.print(f"\n{result['reports']:,} reports.")
    else:
        _print_shares(result, top)
    if result["false_reports"] is not None:
        console.print(f"The robust intervals allow for {result['false_reports']:,} false reports.")
    if result["values_since"] != result["start"]:
        console.print(f"Devices took these values from {result['values_since']} on.")


def _print_shares(result: Json, top: int) -> None:
    for question in result["questions"] or ():
        console.print(cell(question["name"]))
        print_table(_largest(question, top))
        console.print()
    rows = result["estimates"]
    print_table(_largest(result, top))
    detected = sum(row["detected"] for row in rows)
    console.print(
        f"\n{result['reports']:,} reports; {detected:,} of {len(rows):,} values detected."
    )
    if len(rows) > top:
        console.print(f"These are the largest {top}. --top or --json gives more.")
    if unexplained := result["unexplained"]:
        console.print("Other values: {share:.1%} ({low:.1%} to {high:.1%}).".format(**unexplained))
    for group in result["indistinguishable"]:
        console.print("Cannot be told apart:", cell(group))

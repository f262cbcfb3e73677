"""`veilstat collections`: decoding, exporting and simulating."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import Rappor, from_config
from veilstat_server.cli.common import (
    AsJson,
    Yes,
    cell,
    connect,
    console,
    errors,
    print_json,
    print_table,
)

commands = typer.Typer()

CollectionName = Annotated[str, typer.Argument(help="The collection's name.")]
ValuesFile = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="A UTF-8 file, a value a line.")
]
Time = Annotated[str | None, typer.Option(help="As in 2027-01-31 or 2027-01-31T12:00Z.")]
Repeats = Annotated[
    int | None, typer.Option(help="The most from one device; by default, one in every window.")
]
Plot = Annotated[Path | None, typer.Option(dir_okay=False, help="Write a plot to this HTML file.")]
Top = Annotated[int, typer.Option(min=1, help="How many of the largest shares to print.")]


@commands.command()
def estimate(
    context: typer.Context,
    name: CollectionName,
    candidates: ValuesFile = None,
    map_file: Annotated[
        Path | None,
        typer.Option("--map", exists=True, dir_okay=False, help="Candidates as Google's map file."),
    ] = None,
    start: Time = None,
    end: Time = None,
    reports_per_device: Repeats = None,
    top: Top = 30,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the population's shares. RAPPOR needs --candidates or --map."""
    _check_plot(plot)
    result = connect(context).collections.estimates(
        name,
        candidates=read_values(candidates),
        map_file=map_file,
        start=start,
        end=end,
        reports_per_device=reports_per_device,
    )
    if as_json:
        print_json(result)
    else:
        _print_estimates(result, top)
    if plot:
        from veilstat.dp.ldp.report import estimates_page
        from veilstat.dp.ldp.schemas import Estimates

        estimates_page(name, Estimates(**result)).write(plot)
        errors.print(f"Wrote {plot}")


@commands.command()
def series(
    context: typer.Context,
    name: CollectionName,
    candidates: ValuesFile = None,
    start: Time = None,
    end: Time = None,
    step: Annotated[int, typer.Option(help="Windows in each point.")] = 1,
    reports_per_device: Repeats = None,
    top: Top = 5,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the shares window by window."""
    _check_plot(plot)
    result = connect(context).collections.series(
        name,
        candidates=read_values(candidates),
        start=start,
        end=end,
        step=step,
        reports_per_device=reports_per_device,
    )
    if as_json:
        print_json(result)
    else:
        print_table(
            {"start": point["start"], "reports": point["reports"], **row}
            for point in result["points"]
            for row in _largest(point, top)
        )
    if plot:
        from veilstat.dp.ldp.report import series_page
        from veilstat.dp.ldp.schemas import EstimateSeries

        series_page(name, EstimateSeries(**result)).write(plot)
        errors.print(f"Wrote {plot}")


@commands.command()
def export(
    context: typer.Context,
    name: CollectionName,
    kind: Literal["params", "counts", "map"],
    candidates: ValuesFile = None,
    start: Time = None,
    end: Time = None,
) -> None:
    """Print a file in the format of Google's RAPPOR. A map needs --candidates."""
    collections = connect(context).collections
    if kind == "map":
        text = collections.export_map(name, _required_values(candidates))
    else:
        read = collections.export_params if kind == "params" else collections.export_counts
        text = read(name, start=start, end=end)
    typer.echo(text.encode(), nl=False)


@commands.command()
def simulate(
    context: typer.Context,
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
    from veilstat.dp.ldp.simulation import SimulatedDevices

    collections = connect(context).collections
    collection = collections.get(name)
    randomizer = from_config(collection)
    values = None if isinstance(randomizer, Rappor) else randomizer.values
    grid = CellGrid.from_config(collection)
    crowd = SimulatedDevices(
        randomizer, values or (grid and grid.values) or _required_values(candidates), seed
    )
    if save:
        if values:
            raise typer.BadParameter("Reports files are for RAPPOR only.", param_hint="--save")
        with save.open("x", encoding="utf-8") as file:
            file.writelines(crowd.reports_file(devices))
    else:
        if collection["reports"] and not yes:
            typer.confirm(f"Mix made-up reports into those of {name} for good?", abort=True)
        for batch in crowd.batches(devices):
            collections.add_reports(name, batch)
    truth = [{"value": v, "true_share": s} for v, s in zip(crowd.values, crowd.shares, strict=True)]
    if as_json:
        print_json({"reports": devices, "truth": truth})
    else:
        console.print(f"{devices:,} devices reported{f' to {save}' if save else ''}.")
        print_table(truth[:top])


def read_values(file: Path | None) -> list[str] | None:
    if file is None:
        return None
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        # A guess at the encoding could change the bytes that are hashed, and so lose the value.
        raise typer.BadParameter(f"{file} is not UTF-8. Save it as UTF-8.") from None
    return [line.strip() for line in lines if line.strip()]


def _required_values(file: Path | None) -> list[str]:
    if not (values := read_values(file)):
        raise typer.BadParameter("Name a file with a value a line.", param_hint="--candidates")
    return values


def _check_plot(file: Path | None) -> None:
    if file and file.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("The plot is a web page: name it .html.", param_hint="--plot")


def _largest(result: dict[str, Any], top: int) -> list[dict[str, Any]]:
    ranked = sorted(result["estimates"], key=lambda row: -row["share"])
    return [
        row | {end: round(row[end], 5) for end in ("share", "low", "high")} for row in ranked[:top]
    ]


def _print_estimates(result: dict[str, Any], top: int) -> None:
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

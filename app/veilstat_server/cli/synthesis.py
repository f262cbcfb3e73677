"""`veilstat synthesize` and `veilstat audit-synthesis`"""

from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import Client, Job
from veilstat_client.requests import SynthesisRequest
from veilstat_client.row_files import census_fields
from veilstat_client.transport import Json, given
from veilstat_server.cli.hierarchies import Hierarchies, read_hierarchies
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import cell, console, print_fields, print_table, print_verdict
from veilstat_server.cli.parsing import FILE, column_types, listed, pairs, read_object, read_text
from veilstat_server.cli.remote import Commands, DatasetName, Spec

commands = Commands()


def _parse_totals(texts: list[str]) -> list[Json]:
    return [
        {"total": name.strip(), "components": [part.strip() for part in components.split("+")]}
        for name, components in pairs(texts, "TOTAL=A+B")
    ]


_TOTALS = Form(list[str], "--total", parse=_parse_totals, metavar="TOTAL=A+B")
_ORDERS = Form(
    list[str],
    "--order",
    parse=lambda texts: [listed([text]) for text in texts],
    metavar="FIRST,SECOND",
)
_Margins = Annotated[
    list[Path] | None,
    typer.Option(exists=True, help="A CSV file of known counts, or a folder of them. Repeatable."),
]
_Areas = Annotated[
    Path | None, typer.Option(**FILE, help="A CSV file of small areas and their sizes.")
]


def _print_result(result: Json) -> None:
    if "verdict" in result:  # a private file is judged by its audit
        print_verdict(result)
    fields = {name.capitalize(): result.get(name) for name in ("method", "rows", "households")}
    if utility := result.get("utility"):
        for order in ("one", "two", "three"):
            if tables := utility[f"{order}_way"]:
                fields[f"Distance of {order}-way tables"] = f"{tables['total_variation']:.1%}"
    if disclosure := result.get("disclosure"):
        for kind in ("records", "households"):
            if copies := disclosure[f"copied_{kind}"]:
                shares = f"{copies['synthetic']:.1%}, against {copies['holdout']:.1%} by chance"
                fields[f"Copied {kind}"] = shares
    print_fields(given(**fields))
    kept = [
        {"kept": each["relation"], "name": each["name"]}
        for each in result.get("relations", [])
        if each["kept"]
    ]
    fits = [
        {name: fit[name] for name in ("table", "unit", "cells", "missed")}
        for fit in result.get("margin_tables", [])
    ]
    for rows in filter(None, [kept, result.get("ranking"), fits]):
        print_table(rows)
    for note in result.get("notes", []):
        console.print(cell(note))


@commands.remote(prints=_print_result)
def synthesize(
    client: Client,
    dataset: DatasetName,
    request: Annotated[Json, Options(SynthesisRequest, totals=_TOTALS, orders=_ORDERS)],
    margins: _Margins = None,
    areas: _Areas = None,
    hierarchies: Hierarchies = None,
    spec: Spec = None,
) -> Job:
    """Make a synthetic population that behaves like a dataset."""
    request = read_object(spec) | request
    if hierarchies:
        columns = request.get("columns") or column_types(client.datasets.get(dataset))
        if not (found := read_hierarchies(hierarchies, columns)):
            raise typer.BadParameter(f"{hierarchies} has no COLUMN.csv for any of the columns.")
        request["hierarchies"] = found
    try:
        request |= census_fields(margins or [], areas, request.get("margin_tables"), read_text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return client.synthesis.run(dataset, **request)


@commands.remote(prints=_print_result)
def audit_synthesis(
    client: Client,
    dataset: DatasetName,
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="The id of a finished dp job.")],
) -> Job:
    """Measure a private synthetic file against the real rows. For the owner."""
    return client.synthesis.audit(dataset, job_id)

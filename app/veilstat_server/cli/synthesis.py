"""`veilstat synthesize` and `veilstat audit-synthesis`"""

from typing import Annotated

import typer

from veilstat_client import Client, Job
from veilstat_client.requests import SynthesisRequest
from veilstat_client.transport import Json, given
from veilstat_server.cli.options import Form, Options
from veilstat_server.cli.output import cell, console, print_fields, print_table, print_verdict
from veilstat_server.cli.parsing import pairs, read_object
from veilstat_server.cli.remote import Commands, DatasetName, Spec

commands = Commands()


def _parse_totals(texts: list[str]) -> list[Json]:
    return [
        {"total": name.strip(), "components": [part.strip() for part in components.split("+")]}
        for name, components in pairs(texts, "TOTAL=A+B")
    ]


_TOTALS = Form(list[str], "--total", parse=_parse_totals, metavar="TOTAL=A+B")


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
    if result.get("ranking"):
        print_table(result["ranking"])
    for note in result.get("notes", []):
        console.print(cell(note))


@commands.remote(prints=_print_result)
def synthesize(
    client: Client,
    dataset: DatasetName,
    request: Annotated[Json, Options(SynthesisRequest, totals=_TOTALS)],
    spec: Spec = None,
) -> Job:
    """Make a synthetic population that behaves like a dataset."""
    return client.synthesis.run(dataset, **read_object(spec) | request)


@commands.remote(prints=_print_result)
def audit_synthesis(
    client: Client,
    dataset: DatasetName,
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="The id of a finished dp job.")],
) -> Job:
    """Measure a private synthetic file against the real rows. For the owner."""
    return client.synthesis.audit(dataset, job_id)

"""`veilstat risk`"""

import json
from typing import Annotated, Any

import typer

from veilstat.core.reports.formats import count, number, percent
from veilstat_client import Client, Job
from veilstat_client.requests import RiskRequest
from veilstat_client.transport import Json, given
from veilstat_server.cli.options import Options
from veilstat_server.cli.output import (
    cell,
    console,
    errors,
    print_fields,
    print_table,
    print_verdict,
)
from veilstat_server.cli.parsing import read_object
from veilstat_server.cli.remote import Commands, Spec
from veilstat_server.cli.sources import SourceFile, file_table

commands = Commands()


def _print_result(result: Json) -> None:
    print_verdict(result)
    fields = {
        "k": result["k"],
        "classes": result["classes"],
        "expected re-identifications": number(result["expected_reidentifications"]),
    }
    if household := result["household"]:
        fields["counting households"] = number(household["expected_reidentifications"])
    if population := result["population_uniqueness"]:
        fields["unique in the population"] = _interval(population)
        fields["a match is right"] = percent(population["correct_match"])
        for place, record in enumerate(population["records"]):
            unique, right = percent(record["p_unique"]), percent(record["p_correct_match"])
            fields[f"record {place}"] = f"unique {unique}, a match is right {right}"
    for name, found in result["sensitive"].items():
        fields[f"sensitive: {name}"] = (
            f"distinct l {found['distinct_l']}, entropy l {number(found['entropy_l'])}, "
            f"t {number(found['t'])}"
        )
    for found in result["direct_identifiers"]:
        fields[f"identifier: {found['column']}"] = found["kind"].replace("_", " ")
    print_fields(fields)
    if tracks := result.get("tracks"):
        _print_tracks(tracks)
    if result["sample_uniques"]:
        console.print()
        print_table(
            given(
                size=len(subset["columns"]),
                worst_set=", ".join(subset["columns"]),
                unique=percent(subset["sample_uniqueness"]),
                in_population=_interval(subset["population_uniqueness"]) if population else None,
            )
            for subset in result["worst_subsets"]
        )
    for note in result["notes"]:
        errors.print("Note:", cell(note))


def _print_tracks(tracks: Json) -> None:
    console.print()
    print_table(
        {
            "metres": number(one["cell_metres"]),
            "hours": number(one["period_hours"]) if one["period_hours"] else "any",
        }
        | {
            count(known, "point"): percent(share)
            for known, share in enumerate(one["singled_out"], 1)
        }
        for one in tracks["points"]
    )
    console.print()
    print_table(
        {"metres": number(one["cell_metres"]), "home and work": percent(one["singled_out"])}
        for one in tracks["home_and_work"]
    )


def _interval(found: Json) -> str:
    return f"{percent(found['estimate'])} ({percent(found['low'])} to {percent(found['high'])})"


@commands.remote(prints=_print_result)
def risk(
    client: Client,
    request: Annotated[Json, Options(RiskRequest)],
    file: SourceFile = None,
    dataset: Annotated[str | None, typer.Option(help="A dataset, in place of a file.")] = None,
    spec: Spec = None,
    read: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION=VALUE", help="How to read the file, such as date_order=dmy."),
    ] = None,
) -> Job:
    """Find who in a table can be re-identified, and through which columns. A file is not kept."""
    request = read_object(spec) | request
    if file and dataset is None and "version" not in request:
        request["read_options"] = dict(map(_read_option, read or ()))
        return client.risk.assess_file(file_table(file), **request)
    if dataset and not (file or read):
        return client.risk.assess(dataset, **request)
    raise typer.BadParameter(
        "Give a file or --dataset. --read is for a file, and --version for a dataset."
    )


def _read_option(text: str) -> tuple[str, Any]:
    option, _, value = text.partition("=")
    option = option.replace("-", "_")
    try:
        return option, json.loads(value) if value.startswith(("[", "{")) else value
    except ValueError as error:
        raise typer.BadParameter(f"{value} is not JSON: {error}", param_hint="--read") from None

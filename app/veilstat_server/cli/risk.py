"""`veilstat risk`"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from veilstat.core.reports.formats import number, percent
from veilstat_client.transport import Json, given
from veilstat_server.cli.columns import LISTED, listed
from veilstat_server.cli.common import (
    AsJson,
    Spec,
    Version,
    cell,
    connect,
    console,
    errors,
    print_fields,
    print_table,
    read_object,
)
from veilstat_server.cli.jobs import OutDir, follow

commands = typer.Typer()


@commands.command()
def risk(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(
            exists=True, dir_okay=False, help="A table, which the service does not keep."
        ),
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="A dataset, in place of a file.")] = None,
    version: Version = None,
    keys: Annotated[
        list[str] | None,
        typer.Option(
            "--keys", "--quasi-identifiers", "-q", help=f"What an outsider could know. {LISTED}"
        ),
    ] = None,
    sensitive: Annotated[
        list[str] | None, typer.Option(help=f"What they must not learn. {LISTED}")
    ] = None,
    weight: Annotated[str | None, typer.Option(help="The column of sampling weights.")] = None,
    household: Annotated[str | None, typer.Option(help="The column of households.")] = None,
    privacy_unit: Annotated[
        str | None, typer.Option(help="The column of people, if they have several rows.")
    ] = None,
    missing: Annotated[
        Literal["category", "wildcard"] | None,
        typer.Option(help="An empty cell is one more value (the default), or matches any."),
    ] = None,
    population_size: Annotated[
        int | None, typer.Option(help="How many people the table was drawn from.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(help="The column of groups that were sampled whole.")
    ] = None,
    sampling_fraction: Annotated[float | None, typer.Option(help="For DIS scores.")] = None,
    max_msu_size: Annotated[
        int | None, typer.Option(help="The most columns in a set that is searched.")
    ] = None,
    recursive_l: Annotated[int | None, typer.Option(help="The l of (c, l)-diversity.")] = None,
    spec: Spec = None,
    read: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION=VALUE", help="How to read the file, such as date_order=dmy."),
    ] = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Find who in a table can be re-identified, and through which columns."""
    request = read_object(spec) | given(
        quasi_identifiers=listed(keys),
        sensitive=listed(sensitive),
        weight=weight,
        household=household,
        privacy_unit=privacy_unit,
        missing=missing,
        population_size=population_size,
        cluster=cluster,
        sampling_fraction=sampling_fraction,
        max_msu_size=max_msu_size,
        recursive_l=recursive_l,
    )
    if not (names := request.pop("quasi_identifiers", None)):
        raise typer.BadParameter(
            "Name the columns that an outsider could know.", param_hint="--keys"
        )
    if file and dataset is None and version is None:
        options = dict(map(_read_option, read or ()))
        job = connect(context).risk.assess_file(file, names, **request | {"read_options": options})
    elif dataset and not (file or read):
        job = connect(context).risk.assess(dataset, names, **request | {"version": version})
    else:
        raise typer.BadParameter(
            "Give a file or --dataset. --read is for a file, and --version for a dataset."
        )
    follow(job, out, as_json, _print_result)


def _read_option(text: str) -> tuple[str, Any]:
    option, _, value = text.partition("=")
    option = option.replace("-", "_")
    try:
        return option, json.loads(value) if value.startswith(("[", "{")) else value
    except ValueError as error:
        raise typer.BadParameter(f"{value} is not JSON: {error}", param_hint="--read") from None


def _print_result(result: Json) -> None:
    console.print(cell(result["verdict"]), style="bold")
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


def _interval(found: Json) -> str:
    return f"{percent(found['estimate'])} ({percent(found['low'])} to {percent(found['high'])})"

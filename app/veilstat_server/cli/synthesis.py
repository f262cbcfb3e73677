"""`veilstat synthesize` and `veilstat audit-synthesis`"""

from typing import Annotated, Literal

import typer

from veilstat_client.transport import Json, given
from veilstat_server.cli.columns import LISTED, listed, pairs
from veilstat_server.cli.common import (
    AsJson,
    DatasetName,
    Spec,
    cell,
    connect,
    console,
    print_fields,
    print_table,
    read_object,
)
from veilstat_server.cli.jobs import OutDir, follow

commands = typer.Typer()

Method = Literal["xgboost", "forest", "logit", "compare", "dp"]


@commands.command()
def synthesize(
    context: typer.Context,
    dataset: DatasetName,
    method: Annotated[
        Method | None,
        typer.Option(help="xgboost by default. compare picks the best model; dp is private."),
    ] = None,
    columns: Annotated[list[str] | None, typer.Option(help=f"By default all. {LISTED}")] = None,
    rows: Annotated[
        int | None, typer.Option(help="By default what the weights imply, or the data's size.")
    ] = None,
    household: Annotated[str | None, typer.Option(help="The households' identifier.")] = None,
    weight: Annotated[str | None, typer.Option(help="The column of sampling weights.")] = None,
    stratum: Annotated[str | None, typer.Option(help="The column of strata.")] = None,
    age: Annotated[str | None, typer.Option(help="The column of ages.")] = None,
    sex: Annotated[str | None, typer.Option(help="The column of sexes.")] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(help=f"Columns of numbers that are codes. {LISTED}")
    ] = None,
    amounts: Annotated[
        Literal["classes", "regression"] | None, typer.Option(help="How amounts are drawn.")
    ] = None,
    total: Annotated[
        list[str] | None,
        typer.Option(metavar="TOTAL=A+B", help="A column that is a sum of others. Repeatable."),
    ] = None,
    holdout: Annotated[
        float | None, typer.Option(help="A share of households to keep from the models.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option("--epsilon", "-e", help="What dp spends.")
    ] = None,
    delta: Annotated[float | None, typer.Option(help="The delta that dp spends.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Pay again for a stored release.")] = False,
    report: Annotated[bool, typer.Option(help="Whether to write report.html.")] = True,
    spec: Spec = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Make a synthetic population that behaves like a dataset."""
    totals = [
        {"total": name.strip(), "components": [part.strip() for part in components.split("+")]}
        for name, components in pairs(total, "TOTAL=A+B")
    ]
    request = read_object(spec) | given(
        method=method,
        columns=listed(columns),
        rows=rows,
        household=household,
        weight=weight,
        stratum=stratum,
        age=age,
        sex=sex,
        categorical=listed(categorical),
        amounts=amounts,
        totals=totals or None,
        holdout=holdout,
        epsilon=epsilon,
        delta=delta,
        fresh=fresh or None,
        report=None if report else False,
    )
    follow(connect(context).synthesis.run(dataset, **request), out, as_json, _print_result)


@commands.command()
def audit_synthesis(
    context: typer.Context,
    dataset: DatasetName,
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="The id of a finished dp job.")],
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Measure a private synthetic file against the real rows. For the owner."""
    follow(connect(context).synthesis.audit(dataset, job_id), out, as_json, _print_result)


def _print_result(result: Json) -> None:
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

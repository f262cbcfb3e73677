"""`veilstat utility`"""

from typing import Annotated

import typer

from veilstat.core.reports.formats import percent
from veilstat_client.transport import Json
from veilstat_server.cli.columns import column_types, listed
from veilstat_server.cli.common import AsJson, connect, console, print_fields, print_table
from veilstat_server.cli.hierarchies import Hierarchies, read_hierarchies
from veilstat_server.cli.jobs import OutDir, follow

commands = typer.Typer()


@commands.command()
def utility(
    context: typer.Context,
    original: Annotated[str, typer.Argument(help="The dataset with the original table.")],
    released: Annotated[str, typer.Argument(help="The dataset with the released table.")],
    columns: Annotated[
        list[str] | None, typer.Option(help="What to compare. By default, all shared columns.")
    ] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(help="Columns whose numbers are codes.")
    ] = None,
    weight: Annotated[str | None, typer.Option(help="The original's sampling weights.")] = None,
    released_weight: Annotated[
        str | None, typer.Option(help="The released table's, if named otherwise.")
    ] = None,
    hierarchies: Hierarchies = None,
    out: OutDir = None,
    as_json: AsJson = False,
) -> None:
    """Measure how far a released dataset is from its original."""
    client = connect(context)
    names = column_types(client.datasets.get(original))
    job = client.utility.compare(
        original,
        released=released,
        columns=listed(columns),
        categorical=listed(categorical),
        weight=weight,
        released_weight=released_weight,
        hierarchies=read_hierarchies(hierarchies, names),
    )
    follow(job, out, as_json, _print_utility)


def _print_utility(result: Json) -> None:
    print_table(
        {
            "column": column["name"],
            "distance": percent(column["total_variation"]),
            "generalised": percent(column["generalised"]),
            "bits lost": round(column["entropy_lost"], 2),
        }
        for column in result["columns"]
    )
    console.print()
    summary = {
        f"Mean distance of {order}-way tables": percent(tables["total_variation"])
        for order in ("one", "two", "three")
        if (tables := result[f"{order}_way"])
    }
    summary["Entropy lost"] = percent(result["entropy_lost"])
    if result["classifier"]:
        summary["Classifier's AUC (0.5 is best)"] = f"{result['classifier']['auc']:.2f}"
    if result["left_out"]:
        summary["Left out"] = ", ".join(result["left_out"])
    print_fields(summary)

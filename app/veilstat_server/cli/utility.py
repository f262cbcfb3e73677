"""`veilstat utility`"""

from typing import Annotated

import typer

from veilstat.core.reports.formats import percent
from veilstat_client import Client, Job
from veilstat_client.requests import UtilityRequest
from veilstat_client.transport import Json
from veilstat_server.cli.hierarchies import Hierarchies, read_hierarchies
from veilstat_server.cli.options import Options
from veilstat_server.cli.output import console, print_fields, print_table
from veilstat_server.cli.parsing import column_types
from veilstat_server.cli.remote import Commands

commands = Commands()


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


@commands.remote(prints=_print_utility)
def utility(
    client: Client,
    original: Annotated[str, typer.Argument(help="The dataset with the original table.")],
    released: Annotated[str, typer.Argument(help="The dataset with the released table.")],
    request: Annotated[Json, Options(UtilityRequest)],
    hierarchies: Hierarchies = None,
) -> Job:
    """Measure how far a released dataset is from its original."""
    found = read_hierarchies(hierarchies, column_types(client.datasets.get(original)))
    return client.utility.compare(original, released=released, hierarchies=found, **request)

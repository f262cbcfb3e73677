"""`veilstat describe`"""

from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import Client
from veilstat_client.transport import Json
from veilstat_server.cli.output import print_table
from veilstat_server.cli.parsing import FILE, listed, read_object
from veilstat_server.cli.remote import Commands, DatasetName

commands = Commands()

Names = Annotated[list[str] | None, typer.Option(metavar="NAMES", rich_help_panel="State columns")]
_SPEC = "Statements as JSON, by column, with labels if you like. Options add to it."


def _print_description(description: Json) -> None:
    print_table(
        {
            "column": column["name"],
            "role": column["role"].replace("_", "-"),
            "scale": column["scale"],
            "of the": "household" if column["household_level"] else "",
            "label": column["label"],
            "why": "stated" if "role" in column["stated"] else column["reason"],
        }
        for column in description["columns"]
    )


@commands.remote(prints=_print_description)
def describe(
    client: Client,
    dataset: DatasetName,
    identifier: Names = None,
    quasi_identifier: Names = None,
    sensitive: Names = None,
    weight: Names = None,
    household: Names = None,
    other: Names = None,
    category: Names = None,
    quantity: Names = None,
    household_level: Names = None,
    person_level: Names = None,
    spec: Annotated[Path | None, typer.Option(help=_SPEC, **FILE)] = None,
) -> Json:
    """Show what a dataset's columns are taken to be, or correct that."""
    options = [
        (identifier, "role", "identifier"),
        (quasi_identifier, "role", "quasi_identifier"),
        (sensitive, "role", "sensitive"),
        (weight, "role", "weight"),
        (household, "role", "household"),
        (other, "role", "other"),
        (category, "scale", "category"),
        (quantity, "scale", "quantity"),
        (household_level, "household_level", True),
        (person_level, "household_level", False),
    ]
    stated: dict[str, Json] = {}
    for names, field, value in options:
        for name in listed(names) or ():
            if stated.setdefault(name, {}).setdefault(field, value) != value:
                raise typer.BadParameter(f"Two options state the {field} of {name!r}.")
    for name, fields in read_object(spec).items():
        if not isinstance(fields, dict):
            raise typer.BadParameter(f"{spec} must hold an object for each column.")
        stated[name] = fields | stated.get(name, {})
    return client.datasets.describe(dataset, stated or None)

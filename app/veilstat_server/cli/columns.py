"""Options that name columns."""

import csv
from collections.abc import Iterable

import typer

from veilstat_client.transport import Json

LISTED = "Repeat the option, or separate names by commas."


def listed(options: Iterable[str] | None) -> list[str] | None:
    """Names from a repeated option. One that holds a comma goes in double quotes, as in CSV."""
    rows = (next(csv.reader([text], skipinitialspace=True)) for text in options or ())
    return [name.strip() for row in rows for name in row] or None


def pairs(options: Iterable[str] | None, form: str) -> list[tuple[str, str]]:
    """Repeated options of the form NAME=TEXT. A name may recur."""
    found = []
    for option in options or ():
        name, sign, text = option.partition("=")
        if not sign:
            raise typer.BadParameter(f"Write {form}, not {option!r}.")
        found.append((name, text))
    return found


def named_bounds(options: Iterable[str] | None) -> dict[str, list[float]]:
    bounds = {}
    for name, text in pairs(options, "COLUMN=LOW:HIGH"):
        try:
            low, high = map(float, text.split(":"))
        except ValueError:
            raise typer.BadParameter("Write COLUMN=LOW:HIGH, such as age=0:100.") from None
        bounds[name] = [low, high]
    return bounds


def column_types(dataset: Json) -> dict[str, str]:
    return {column["name"]: column["type"] for column in dataset["columns"]}

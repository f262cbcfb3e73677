"""What all commands share: the connection, the output and a few options."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from veilstat_client import Client

AsJson = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
DatasetName = Annotated[str, typer.Argument(help="The dataset's name.")]

# Markup is off so that users' text stays text, and a pipe gets whole lines.
_WIDTH = None if sys.stdout.isatty() else 10_000
console = Console(markup=False, highlight=False, emoji=False, width=_WIDTH)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def connect(context: typer.Context) -> Client:
    """A client for the address and key that the command line or the environment gives."""
    options = context.find_root().params
    return context.with_resource(Client(options["url"], options["key"]))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise typer.BadParameter(f"{path} is not JSON: {error}") from None


def print_json(reply: object) -> None:
    typer.echo(json.dumps(reply, indent=2))


def print_table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    rows = list(rows)
    if not rows:
        console.print("Nothing to show.")
        return
    columns = columns or list(rows[0])
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        is_numeric = any(type(row.get(column)) in (int, float) for row in rows)
        table.add_column(cell(column), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell(row.get(column)) for column in columns))
    console.print(table)


def print_fields(fields: Mapping[str, Any]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, value in fields.items():
        table.add_row(cell(name), cell(value))
    console.print(table)


def show(reply: Mapping[str, Any] | Sequence[Mapping[str, Any]], as_json: bool) -> None:
    """An object as labelled lines, a list as a table, or either as JSON."""
    if as_json:
        print_json(reply)
    elif isinstance(reply, Mapping):
        print_fields(reply)
    else:
        print_table(reply)


def cell(value: object) -> Text:
    """A value for a person to read, with control characters shown and not obeyed."""
    if value is None:
        text = ""
    elif isinstance(value, bool):
        text = "yes" if value else "no"
    elif isinstance(value, float):
        text = f"{value:.6g}" if abs(value) < 1e6 or abs(value) > 1e15 else f"{value:.0f}"
    elif isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False)
    else:
        text = str(value)
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text))


def named_text(options: Iterable[str] | None, form: str) -> dict[str, str]:
    """Repeated options of the form NAME=TEXT."""
    named = {}
    for option in options or ():
        name, sign, text = option.partition("=")
        if not sign:
            raise typer.BadParameter(f"Write {form}, not {option!r}.")
        named[name] = text
    return named


def named_bounds(options: Iterable[str] | None) -> dict[str, list[float]]:
    form = "COLUMN=LOW:HIGH"
    try:
        return {
            name: [float(end) for end in text.split(":")]
            for name, text in named_text(options, form).items()
        }
    except ValueError:
        raise typer.BadParameter(f"Write {form}, such as age=0:100.") from None

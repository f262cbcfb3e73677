"""What all commands share: the connection, the output and a few options."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from veilstat_client import Client, InvalidRequest
from veilstat_client.transport import Json

AsJson = Annotated[bool, typer.Option("--json", help="Print the reply as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
DatasetName = Annotated[str, typer.Argument(help="The dataset's name.")]
Limit = Annotated[int, typer.Option(min=1, help="How many of the newest to show.")]
Version = Annotated[int | None, typer.Option(help="The dataset's; by default, the latest.")]
Spec = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The request as JSON. Options add to it."),
]

# Markup is off so that users' text stays text, and a pipe gets whole lines.
_WIDTH = None if sys.stdout.isatty() else 10_000
console = Console(markup=False, highlight=False, emoji=False, width=_WIDTH)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def connect(context: typer.Context) -> Client:
    """A client for the address and key that the command line or the environment gives."""
    options = context.find_root().params
    context.with_resource(_naming_options(context))
    return context.with_resource(Client(options["url"], options["key"]))


@contextmanager
def _naming_options(context: typer.Context) -> Iterator[None]:
    """A refusal names a field of the request, such as budget.epsilon. This adds its option."""
    try:
        yield
    except InvalidRequest as refusal:
        flags = {option.name: option.opts[0] for option in context.command.params}
        for part in reversed((refusal.field or "").split(".")):
            if flags.get(part, "").startswith("--"):
                refusal.add_note(f"See {flags[part]} in `{context.command_path} --help`.")
                break
        raise


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise typer.BadParameter(f"{path} is not JSON: {error}") from None


def read_object(path: Path | None) -> Json:
    """Empty if there is no path."""
    content = read_json(path) if path else {}
    if not isinstance(content, dict):
        raise typer.BadParameter(f"{path} must hold a JSON object.")
    return content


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


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        errors.print(cell(note), style="yellow")


def describe_amount(cost: Json) -> str:
    """As in "epsilon 1, delta 1e-07"."""
    return ", ".join(
        f"{name} {value:g}" for name, value in cost.items() if value or name == "epsilon"
    )


def describe_charge(cost: Json, replayed: bool) -> str:
    return "A stored answer: free." if replayed else f"Charged {describe_amount(cost)}."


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

"""Printing replies for a person to read, or as JSON."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from veilstat_client.transport import Json

Printer = Callable[[Any], None]

# Markup is off so that users' text stays text, and a pipe gets whole lines.
_WIDTH = None if sys.stdout.isatty() else 10_000
console = Console(markup=False, highlight=False, emoji=False, width=_WIDTH)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
_TONES = {"good": ("Green", "green"), "caution": ("Amber", "yellow"), "danger": ("Red", "red")}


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


def print_fields(fields: Mapping[str, Any], *names: str) -> None:
    """Those that are named, or else all."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name in names or fields:
        table.add_row(cell(name), cell(fields.get(name)))
    console.print(table)


def print_reply(reply: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
    """An object as labelled lines, and a list as a table."""
    if isinstance(reply, Mapping):
        print_fields(reply)
    else:
        print_table(reply)


def show(reply: object, as_json: bool, prints: Printer = print_reply) -> None:
    (print_json if as_json else prints)(reply)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yields a function that takes the stage and the share done. The bar pulses at a share of 0."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    stage = TextColumn("{task.description}", markup=False)
    columns = stage, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda text, done: bar.update(
            task, description=cell(text).plain, completed=done, total=1 if done else None
        )


def print_verdict(result: Json) -> None:
    """The colour is named too, since a pipe or a log shows none."""
    name, colour = _TONES.get(result.get("tone", ""), ("Verdict", "default"))
    console.print(cell(f"{name}: {result['verdict']}"), style=f"bold {colour}")
    for finding in result.get("findings", ()):
        console.print(cell(f"  {finding}"))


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

"""The arguments that say where a table comes from."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from veilstat_client import DatabaseQuery
from veilstat_client.sources import OnProgress, Table
from veilstat_server.cli.output import progress_bar

SourceFile = Annotated[
    Path | None,
    typer.Argument(
        exists=True,
        allow_dash=True,
        help="A table's file, a folder of such files, or - for standard input.",
    ),
]
SourceUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL", envvar="VEILSTAT_SOURCE_URL", help="A SQLAlchemy URL, for --query."
    ),
]
SourceSql = Annotated[
    str | None,
    typer.Option(metavar="SQL", help="In place of a file: a query to run here, on --database."),
]


def file_table(file: Path) -> Table:
    return sys.stdin.buffer if str(file) == "-" else file


def chosen_table(file: Path | None, database: str | None, query: str | None) -> Table:
    if file and query is None:
        return file_table(file)
    if database and query and not file:
        return DatabaseQuery(database, query)
    raise typer.BadParameter("Give either a file, or --database and --query.")


@contextmanager
def sending(table: Table) -> Iterator[OnProgress]:
    """Draws an upload's progress. The bar pulses while the size is not known."""
    size = table.stat().st_size if isinstance(table, Path) and table.is_file() else 0
    before = -1

    def on_progress(sent: int) -> None:
        nonlocal before
        # One byte more than there is keeps the clock running while the service reads.
        draw("Reading" if sent == before else "Sending", sent / (size + 1) if size else 0)
        before = sent

    with progress_bar() as draw:
        draw("Collecting", 0)
        yield on_progress

"""Hierarchies from a folder of CSV files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from veilstat_client.row_files import SUFFIXES, split_rows
from veilstat_server.cli.output import cell, errors
from veilstat_server.cli.parsing import read_text

Hierarchies = Annotated[
    Path | None,
    typer.Option(exists=True, file_okay=False, help="A folder with COLUMN.csv for some columns."),
]


def step_hierarchies(folder: Path | None, columns: list[str]) -> dict[str, list[list[str]]]:
    found = read_hierarchies(folder, columns)
    if folder and (automatic := [name for name in columns if name not in found]):
        errors.print(cell(f"Not in {folder}, so made automatically: {', '.join(automatic)}"))
    return found


def read_hierarchies(folder: Path | None, columns: Iterable[str]) -> dict[str, list[list[str]]]:
    """The hierarchies of those `columns` that have a file in the folder."""
    found = folder.iterdir() if folder else ()
    files = {file.stem: file for file in found if file.suffix.lower() in SUFFIXES}
    return {name: _read_hierarchy(files[name]) for name in columns if name in files}


def _read_hierarchy(file: Path) -> list[list[str]]:
    """A header or a title does no harm: it is a row for a value that nobody has."""
    return [row for row in split_rows(read_text(file)) if any(row[1:])]

"""Hierarchies from a folder of CSV files."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from veilstat.core.errors import InvalidRequest
from veilstat_server.cli.output import cell, errors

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
    files = {file.stem: file for file in found if file.suffix.lower() in (".csv", ".tsv")}
    return {name: _read_hierarchy(files[name]) for name in columns if name in files}


def _read_hierarchy(file: Path) -> list[list[str]]:
    """A header or a title does no harm: it is a row for a value that nobody has."""
    from veilstat.ingest.encoding import as_utf8

    with TemporaryDirectory() as folder:
        try:
            text = as_utf8(file, Path(folder), None).path.read_text(encoding="utf-8-sig")
        except (InvalidRequest, UnicodeError):
            raise typer.BadParameter(f"{file} cannot be read. Save it as CSV in UTF-8.") from None
    readings = (
        csv.reader(io.StringIO(text, newline=None), delimiter=d, skipinitialspace=True)
        for d in "\t;,"
    )
    tables = [
        [[label.strip() for label in row] for row in rows if "".join(row[1:]).strip()]
        for rows in readings
    ]
    rows = max(tables, key=len)
    while rows and not any(row[-1] for row in rows):  # a spreadsheet's empty last columns
        rows = [row[:-1] for row in rows]
    return rows

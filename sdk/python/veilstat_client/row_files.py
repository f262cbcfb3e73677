"""Small CSV files that a request holds as rows of text: hierarchies, margins and areas."""

import csv
import io
import os
from collections.abc import Callable, Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any

File = str | os.PathLike[str]
Rows = list[list[str]]
SUFFIXES = (".csv", ".tsv")


def split_rows(text: str) -> Rows:
    """The rows that are not blank, separated by tabs, semicolons or commas."""
    readings = (
        csv.reader(io.StringIO(text, newline=None), delimiter=d, skipinitialspace=True)
        for d in "\t;,"
    )
    tables = [[[cell.strip() for cell in row] for row in rows] for rows in readings]
    fullest = max(tables, key=lambda rows: sum(any(row[1:]) for row in rows))
    rows = [row for row in fullest if any(row)]
    # A spreadsheet may have empty last columns.
    width = max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)
    return [row[:width] for row in rows]


def read_utf8(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{file} cannot be read. Save it as CSV in UTF-8.") from None


def census_fields(
    margin_files: File | Sequence[File],
    area_file: File | None,
    margin_tables: Any = None,
    read: Callable[[Path], str] = read_utf8,
) -> dict[str, Any]:
    """A request's `areas`, and its `margin_tables` with those of some files or folders added."""

    def table(file: Path) -> Rows:
        return [*dropwhile(lambda title: not any(title[1:]), split_rows(read(file)))]

    tables = dict(margin_tables or {})
    for given in [margin_files] if isinstance(margin_files, str | os.PathLike) else margin_files:
        files = [Path(given)]
        if Path(given).is_dir():
            files = sorted(f for f in Path(given).iterdir() if f.suffix.lower() in SUFFIXES)
            files = [file for file in files if not (area_file and file.samefile(area_file))]
            if not files:
                raise ValueError(f"{given} has no CSV file of margins.")
        for file in files:
            if file.stem in tables:
                raise ValueError(f"Two tables of margins are called {file.stem!r}. Rename one.")
            tables[file.stem] = table(file)
    fields: dict[str, Any] = {"margin_tables": tables} if tables else {}
    return fields | ({"areas": table(Path(area_file))} if area_file else {})

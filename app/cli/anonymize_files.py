"""The recipe and hierarchy files that `veilstat anonymize` reads."""

import csv
import io
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer

from app.cli.common import cell, errors, read_json
from app.errors import InvalidRequest
from veilstat_client.transport import Json


def read_recipe(file: Path, hierarchies: Path | None) -> Json:
    if not file.is_file():
        raise typer.BadParameter(f"There is no file {file}.")
    recipe = read_json(file)
    if not isinstance(recipe, dict) or not isinstance(recipe.get("steps"), list):
        raise typer.BadParameter(f'{file} must hold an object with a list of "steps".')
    for step in recipe["steps"] if hierarchies else ():
        if isinstance(step, dict) and step.get("method") in ("k_anonymize", "generalize"):
            found = read_hierarchies(hierarchies, step.get("columns", []))
            step["hierarchies"] = found | step.get("hierarchies", {})
    return recipe


def read_hierarchies(folder: Path | None, columns: list[str]) -> dict[str, Any]:
    if folder is None:
        return {}
    files = {
        file.stem: file for file in folder.iterdir() if file.suffix.lower() in (".csv", ".tsv")
    }
    if automatic := [name for name in columns if name not in files]:
        errors.print(cell(f"Not in {folder}, so made automatically: {', '.join(automatic)}"))
    return {name: _read_hierarchy(files[name]) for name in columns if name in files}


def _read_hierarchy(file: Path) -> list[list[str]]:
    """A header or a title does no harm: it is a row for a value that nobody has."""
    from app.files.encoding import as_utf8  # Only here, so that other commands start quickly.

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
        [[label.strip() for label in row] for row in rows if len(row) > 1 and any(row[1:])]
        for rows in readings
    ]
    return max(tables, key=len)

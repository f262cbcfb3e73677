"""Reading the texts and files that options give."""

import csv
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer

from veilstat.core.errors import InvalidRequest
from veilstat_client.transport import Json

CONDITION = re.compile(r"(.+?)\s*([<>!=]+)\s*(.*)")
_OPERATORS = {"==": "=", "<>": "!="} | {sign: sign for sign in ("=", "!=", "<", "<=", ">", ">=")}
_QUOTED = re.compile("'[^']*'|\"[^\"]*\"")
_SECOND_CONDITION = re.compile(r"\s(and|or)\s.*[<>=]", re.IGNORECASE)

FILE: Json = {"exists": True, "dir_okay": False}
"""Typer's settings for a path that must be a file."""


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise typer.BadParameter(f"{path} is not JSON: {error}") from None


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise typer.BadParameter(f"{text!r} is not JSON: {error}") from None


def read_text(file: Path) -> str:
    """In whichever encoding it has."""
    from veilstat.ingest.encoding import as_utf8

    with TemporaryDirectory() as folder:
        try:
            return as_utf8(file, Path(folder), None).path.read_text(encoding="utf-8-sig")
        except (InvalidRequest, UnicodeError):
            raise typer.BadParameter(f"{file} cannot be read. Save it as CSV in UTF-8.") from None


def read_object(path: Path | None) -> Json:
    """Empty if there is no path."""
    content = read_json(path) if path else {}
    if not isinstance(content, dict):
        raise typer.BadParameter(f"{path} must hold a JSON object.")
    return content


def listed(options: Iterable[str] | None) -> list[str] | None:
    """Names from a repeated option. One that holds a comma goes in double quotes, as in CSV."""
    rows = (next(csv.reader([text], skipinitialspace=True)) for text in options or ())
    return [name.strip() for row in rows for name in row] or None


def pairs(
    options: Iterable[str] | None, form: str, *, at_last: bool = False
) -> list[tuple[str, str]]:
    """Repeated options of the form NAME=TEXT. With `at_last`, the name may hold a `=`."""
    found = []
    for option in options or ():
        name, sign, text = option.rpartition("=") if at_last else option.partition("=")
        if not sign:
            raise typer.BadParameter(f"Write {form}, not {option!r}.")
        found.append((name, text))
    return found


def column_types(dataset: Json) -> dict[str, str]:
    return {column["name"]: column["type"] for column in dataset["columns"]}


def named_bounds(options: Iterable[str] | None) -> dict[str, list[float]]:
    named = pairs(options, "COLUMN=LOW:HIGH")
    return {name: _numbers(text, "LOW:HIGH", ":", float) for name, text in named}


def parse_box(text: str) -> list[float]:
    return _numbers(text, "WEST,SOUTH,EAST,NORTH", ",", float)


def parse_bounds(text: str) -> list[float]:
    return _numbers(text, "LOW,HIGH", ",", float)


def parse_grid(text: str) -> list[float]:
    return _numbers(text.lower(), "COLUMNSxROWS", "x", int)


def _numbers(text: str, form: str, separator: str, kind: type[float]) -> list[float]:
    with suppress(ValueError):
        if text.count(separator) == form.count(separator):
            return [kind(part) for part in text.split(separator)]
    raise typer.BadParameter(f"Write {form}, not {text!r}.")


def parse_condition(text: str, types: dict[str, str]) -> Json:
    """Strict, since a misread condition would still be a valid one, and be paid for."""
    match = CONDITION.fullmatch(text.strip())
    if not match or match[2] not in _OPERATORS:
        raise typer.BadParameter(f"Write a condition as in 'speed < 5', not {text!r}.")
    column, operator, value = match.groups()
    if _QUOTED.fullmatch(column):
        column = column[1:-1]
    if _QUOTED.fullmatch(value):
        value = value[1:-1]
    elif _SECOND_CONDITION.search(value):
        raise typer.BadParameter(
            f"{text!r} is more than one condition. Repeat the option for AND, or use --spec for OR."
        )
    else:
        value = parse_value(value, types.get(column))
    return {"column": column, "op": _OPERATORS[operator], "value": value}


def parse_value(text: str, column_type: str | None) -> Any:
    if column_type not in ("integer", "number", "boolean"):
        return text
    try:
        return json.loads(text.lower())
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not of the column's type, {column_type}.") from None

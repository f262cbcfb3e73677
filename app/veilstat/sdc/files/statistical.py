"""SPSS and Stata files, with variable and value labels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from veilstat.core.conversion import SECONDS_PER_DAY, is_text, is_time, to_numbers, to_text
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.files.labelled import LabelledColumn, WrittenFile

_LARGEST_LONG = 2_147_483_620  # Stata keeps those above for missing values
_LARGEST_DOUBLE = 8e307


@dataclass(frozen=True)
class _Program:
    name: str
    reserved: re.Pattern[str]
    longest_name: int
    longest_label: int
    longest_value_label: int
    longest_text: int
    """All four are in bytes."""
    epoch: np.datetime64
    date: tuple[float, str]
    timestamp: tuple[float, str]
    """The ticks in a day, and the display format."""


_SPSS = _Program(
    name="SPSS",
    reserved=re.compile("all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with", re.IGNORECASE),
    longest_name=64,
    longest_label=255,
    longest_value_label=120,
    longest_text=32_767,
    epoch=np.datetime64("1582-10-14", "s"),
    date=(SECONDS_PER_DAY, "SDATE10"),
    timestamp=(SECONDS_PER_DAY, "DATETIME20"),
)
_STATA = _Program(
    name="Stata",
    reserved=re.compile(r"byte|double|float|if|in|int|long|strL|str\d+|using|with"),
    longest_name=32,
    longest_label=80,
    longest_value_label=32_000,
    longest_text=2_000_000_000,
    epoch=np.datetime64("1960-01-01", "s"),
    date=(1, "%td"),
    timestamp=(1000 * SECONDS_PER_DAY, "%tc"),
)


@dataclass
class _Variable:
    cells: pd.Series
    display: str | None = None
    value_labels: dict[Any, str] | None = None


def write_spss(columns: Sequence[LabelledColumn]) -> WrittenFile:
    measures = {
        name: "nominal" if column.is_category or is_text(column.values) else "scale"
        for name, column in zip(_names(columns, _SPSS), columns, strict=True)
    }
    return _write(columns, _SPSS, pyreadstat.write_sav, variable_measure=measures)


def write_stata(columns: Sequence[LabelledColumn]) -> WrittenFile:
    return _write(columns, _STATA, pyreadstat.write_dta, version=14)


def _write(
    columns: Sequence[LabelledColumn], program: _Program, write: Callable[..., None], **options: Any
) -> WrittenFile:
    variables, labels, notes = {}, {}, []
    for name, column in zip(_names(columns, program), columns, strict=True):
        variable = _as_numbers(column, program)
        if variable is None and not is_text(column.values):
            notes.append(
                f"{program.name} cannot hold every value of {column.name!r}, so there it is text."
            )
        variables[name] = variable or _as_text(column, program)
        if name != column.name:
            notes.append(f"In the {program.name} file, {column.name!r} is called {name!r}.")
        if label := column.label or (name != column.name and column.name):
            labels[name] = _cut(label, program.longest_label)
    with TemporaryDirectory() as folder:  # the library writes only to a path
        write(
            pd.DataFrame({name: variable.cells for name, variable in variables.items()}),
            path := Path(folder, "data"),
            column_labels=labels,
            variable_value_labels={
                n: v.value_labels for n, v in variables.items() if v.value_labels
            },
            variable_format={n: v.display for n, v in variables.items() if v.display},
            **options,
        )
        return WrittenFile(path.read_bytes(), notes)


def _names(columns: Sequence[LabelledColumn], program: _Program) -> list[str]:
    """Each name as near to the column's as the program allows. Those that it allows stay."""

    def allowed(name: str) -> str:
        marks = "_." if program is _SPSS else "_"
        name = "".join(c if c.isalpha() or c in f"0123456789{marks}" else "_" for c in name)
        if not name[:1].isalpha() or program.reserved.fullmatch(name):
            name = f"v_{name}"
        return _cut(name, program.longest_name).rstrip(".")

    fold = str.casefold if program is _SPSS else str
    names: dict[str, str] = {}
    taken = set()
    for given in sorted((one.name for one in columns), key=lambda name: allowed(name) != name):
        name, numbers = allowed(given), count(2)
        while fold(name) in taken:
            name = f"{_cut(allowed(given), program.longest_name - 5)}_{next(numbers)}"
        names[given] = name
        taken.add(fold(name))
    return [names[column.name] for column in columns]


def _as_numbers(column: LabelledColumn, program: _Program) -> _Variable | None:
    """None if the column is text, or has a value that the program's numbers cannot hold."""
    values = column.values if column.coded is None else column.coded
    if is_text(values):
        return None
    numbers = to_numbers(values)
    if is_time(values):
        ticks, display = program.date if pa.types.is_date(values.type) else program.timestamp
        seconds = numbers - program.epoch.astype(np.int64)
        if program is _SPSS and (seconds < SECONDS_PER_DAY).any():
            return None
        return _Variable(pd.Series(seconds * ticks / SECONDS_PER_DAY), display)

    is_whole = not pa.types.is_floating(values.type)
    largest = np.nanmax(np.abs(numbers), initial=0)
    if largest >= (2**53 if is_whole else _LARGEST_DOUBLE):
        return None
    named = {"0": "false", "1": "true"} if pa.types.is_boolean(values.type) else column.value_labels
    codes = to_numbers(pa.array([*named], pa.string())).tolist()
    labels = {
        code: _cut(label, program.longest_value_label)
        for code, label in zip(codes, named.values(), strict=True)
        if not np.isnan(code)
    }
    if program is _SPSS:
        width = max(8, len(str(int(largest))) + 1)
        return _Variable(pd.Series(numbers), f"F{width}.0" if is_whole else None, labels)
    if any(code % 1 or abs(code) > _LARGEST_LONG for code in labels):
        return None  # Stata labels only its whole numbers
    dtype = "Int32" if is_whole and largest <= _LARGEST_LONG else "float64"
    whole_labels = {int(code): label for code, label in labels.items()}
    return _Variable(pd.Series(numbers).astype(dtype), None, whole_labels)


def _as_text(column: LabelledColumn, program: _Program) -> _Variable:
    """Both programs take empty text for missing. Only SPSS has labels for text."""
    texts = to_text(column.values).fill_null("")
    too_long = pc.greater(pc.binary_length(texts), program.longest_text)
    if pc.any(pc.or_(too_long, pc.match_substring(texts, "\0"))).as_py():
        raise InvalidRequest(
            f"{column.name!r} has a text that {program.name} cannot hold: it has a NUL character "
            f"or over {program.longest_text:,} bytes. Leave it out, or choose another format.",
            field="formats",
        )
    labels = {}
    if program is _SPSS and column.coded is None:
        labels = {
            code: _cut(label, program.longest_value_label)
            for code, label in column.value_labels.items()
        }
    return _Variable(pd.Series(texts.to_pylist(), dtype=object), None, labels)


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")

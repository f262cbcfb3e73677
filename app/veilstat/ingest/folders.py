"""Several files as one table. Their cells are gathered as text, and then typed together."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import unquote

import duckdb

from veilstat.core.columns import ColumnType
from veilstat.core.description import FileLabels
from veilstat.core.errors import InvalidRequest
from veilstat.engines.connection import STORAGE_TYPES
from veilstat.ingest.assumptions import Assumption
from veilstat.ingest.cells import (
    SURE_POINT,
    Cells,
    Field,
    check_names,
    listed,
    literal,
    shown,
    tidy,
)
from veilstat.ingest.options import Reading

_GATHERED = "gathered"
_PARTITION = re.compile("([^=]+)=(.*)")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MOST_NOTES = 20


@dataclass(frozen=True)
class _File:
    name: str
    fields: Sequence[Field]
    reading: Reading
    rows: int


def partitions(name: str) -> dict[str, str]:
    """The columns that Spark and others keep in a file's path, as in year=2020/part-0.parquet."""
    found = filter(None, map(_PARTITION.fullmatch, PurePosixPath(name).parent.parts))
    return {tidy(unquote(match[1])): unquote(match[2]) for match in found}


class Folder:
    """Beside its cells, a row gets its file's number, and `marks` for the conditions it met."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._files: list[_File] = []
        self._assumptions: list[Assumption] = []
        self._rows = 0
        self._names_by_content: dict[tuple[str, ...], str] = {}

    def add(self, name: str, digest: str, cells: Cells) -> None:
        """`digest` is of the file's bytes. If its rows cannot be read, none is added."""
        fields = [*cells.fields, *_partition_fields(name, cells.fields)]
        check_names([field.name for field in fields])
        if self._files:
            _check_reading(cells.reading, self._files)
            fields = _in_order_of(self._files[0], fields)
        else:
            columns = "".join(f", f{n} VARCHAR" for n in range(len(fields)))
            table = f"{_GATHERED} (file INTEGER, marks VARCHAR[]{columns})"
            self._connection.execute(f"CREATE OR REPLACE TABLE {table}")

        numbered = [*enumerate(cells.assumptions, len(self._assumptions))]
        conditions = {f"witness {n}": one.witness_sql for n, one in numbered}
        for n, field in enumerate(fields):
            conditions |= {f"present {n}": field.presence_sql, f"unquoted {n}": field.unquoted_sql}
        marks = [f"CASE WHEN {sql} THEN '{mark}' END" for mark, sql in conditions.items() if sql]
        [(rows,)] = self._connection.execute(
            f"INSERT INTO {_GATHERED} SELECT {len(self._files)}, [{', '.join(marks)}], "  # noqa: S608
            f"{', '.join(field.text_sql for field in fields)} FROM {cells.sql}"
        ).fetchall()
        original = self._names_by_content.setdefault((digest, *partitions(name).values()), name)
        if rows and original != name:
            raise InvalidRequest(
                f"It is a copy of {shown(original)}. Take it out of the folder, and append it if "
                "its rows should count twice.",
                field="file",
            )

        for n, one in numbered:
            moved = {
                "rows": tuple(self._rows + row for row in one.rows),
                "witness_sql": one.witness_sql and _has_mark(f"witness {n}"),
            }
            self._assumptions.append(one.model_copy(update=moved))
        self._files.append(_File(name, fields, cells.reading, rows))
        self._rows += rows

    def cells(self) -> Cells:
        first = self._files[0]
        encoding = next(filter(None, (_code_page(file.reading) for file in self._files)), None)
        reading = {"encoding": encoding or first.reading.encoding, "notes": [*self._notes()]}
        return Cells(
            _GATHERED,
            [self._field(position) for position in range(len(first.fields))],
            first.reading.model_copy(update=reading),
            assumptions=self._assumptions,
            files=[(file.name, file.rows) for file in self._files],
        )

    def _field(self, position: int) -> Field:
        """Has the type in which the files store it, or none if they disagree."""
        cell, name = f"f{position}", self._files[0].fields[position].name
        fields = [file.fields[position] for file in self._files]
        kinds = {field.stored for field in fields}
        is_narrowed = len(kinds) > 1 or any(field.is_narrowed for field in fields)
        if len(kinds) > 1:  # a column without values has an arbitrary type
            query = f"SELECT DISTINCT file FROM {_GATHERED} WHERE {cell} <> ''"  # noqa: S608
            filled = self._connection.execute(query).fetchall()
            kinds = {fields[number].stored for (number,) in filled}
        labels = [field.labels for field in fields if field.labels]
        is_partly_text = len(kinds) > 1 and ColumnType.TEXT in kinds
        if is_partly_text and any(one.value_labels for one in labels):
            raise InvalidRequest(
                f"Column {shown(name)} would be labels in some files and codes in others. Choose "
                "with the option `value_labels`.",
                field="options.value_labels",
            )

        def met(mark: str, by_all_rows: Callable[[Field], bool]) -> str:
            files = [str(number) for number, field in enumerate(fields) if by_all_rows(field)]
            return f"({_has_mark(f'{mark} {position}')} OR file IN ({', '.join(files or ['-1'])}))"

        presence = unquoted = None
        if any(field.presence_sql for field in fields):
            presence = met("present", lambda field: not field.presence_sql)
        if is_partly_text or any(field.unquoted_sql for field in fields):
            unquoted = met(
                "unquoted", lambda f: not (f.unquoted_sql or f.stored is ColumnType.TEXT)
            )
            unquoted = f"({unquoted} AND {cell} <> '')"
        stored = kinds.pop() if len(kinds) == 1 else None
        if stored not in (None, ColumnType.TEXT):
            cell = f"replace(nullif({cell}, ''), '{SURE_POINT}', '.')::{STORAGE_TYPES[stored]}"
        return Field(
            name,
            cell,
            stored,
            has_sure_points=any(f.has_sure_points or f.stored is ColumnType.NUMBER for f in fields),
            may_be_guarded=fields[0].may_be_guarded,
            is_narrowed=is_narrowed,
            presence_sql=presence,
            unquoted_sql=unquoted,
            labels=_agreed(labels),
        )

    def _notes(self) -> Iterator[str]:
        yield f"The table was read from {listed([file.name for file in self._files])}."
        names: defaultdict[str, list[str]] = defaultdict(list)
        for file in self._files:
            for note in file.reading.notes:
                names[note].append(file.name)
        for note in [*names][:_MOST_NOTES]:
            yield f"{listed(names[note], 3)}: {note}"
        if len(names) > _MOST_NOTES:
            yield f"There are {len(names) - _MOST_NOTES:,} more notes on single files."


def _has_mark(mark: str) -> str:
    return f"list_contains(marks, '{mark}')"


def _partition_fields(name: str, own: Sequence[Field]) -> Iterator[Field]:
    for column, value in partitions(name).items():
        if all(field.name != column for field in own):
            yield Field(column, "NULL" if value in ("", _NO_PARTITION) else literal(value))


def _code_page(reading: Reading) -> str | None:
    is_plain = (reading.encoding or "utf").startswith(("utf", "ascii"))
    return None if is_plain else reading.encoding


def _check_reading(reading: Reading, earlier: Sequence[_File]) -> None:
    """Files that were saved in different ways may mean different things by the same cell."""
    first = earlier[0]
    if (reading.format, reading.separator) != (first.reading.format, first.reading.separator):
        raise InvalidRequest(
            f"It has another format or separator than {shown(first.name)}. Take it out of the "
            "folder, and append it if it belongs to the table.",
            field="file",
        )
    if page := _code_page(reading):
        other = next((file for file in earlier if _code_page(file.reading)), None)
        if other and other.reading.encoding != page:
            raise InvalidRequest(
                f"Its text looks like {page}, and that of {shown(other.name)} like "
                f"{other.reading.encoding}. Name the right one in the option `encoding`.",
                field="options.encoding",
            )


def _in_order_of(first: _File, fields: Sequence[Field]) -> list[Field]:
    names = [field.name for field in first.fields]
    exact = {field.name: field for field in fields}
    by_any_case = {field.name.casefold(): field for field in fields if field.name not in names}
    found = [exact.get(name) or by_any_case.pop(name.casefold(), None) for name in names]
    lacking = [name for name, field in zip(names, found, strict=True) if not field]
    taken = {field.name for field in found if field}
    if unshared := [*lacking, *(name for name in exact if name not in taken)]:
        raise InvalidRequest(
            f"It must have the same columns as {shown(first.name)}, but only one of them has "
            f"{listed(unshared)}.",
            field="file",
        )
    return [replace(field, name=name) for name, field in zip(names, found, strict=True) if field]


def _agreed(labels: Sequence[FileLabels]) -> FileLabels | None:
    """Codes get no labels if the files disagree on one."""
    if not labels:
        return None
    pairs = [pair for one in labels for pair in one.value_labels.items()]
    return FileLabels(labels[0].label, dict(pairs) if len({*pairs}) == len(dict(pairs)) else {})

"""The one reader: a user's file in, a typed DuckDB file out."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import duckdb

from veilstat.core.columns import Column, ColumnType
from veilstat.core.description import FileLabels
from veilstat.core.disk import is_disk_full
from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.engines.settings import EngineSettings
from veilstat.ingest import loading
from veilstat.ingest.advice import notes_on_columns
from veilstat.ingest.assumptions import SMALL_TABLE_UNITS, Assumption
from veilstat.ingest.cells import Cells, Field, check_names, find_field, listed, shown
from veilstat.ingest.columns import ColumnDraft
from veilstat.ingest.delimited import read_delimited
from veilstat.ingest.doubts import Witnesses, explained
from veilstat.ingest.encoding import as_utf8
from veilstat.ingest.evidence import find_assumptions
from veilstat.ingest.folders import Folder, partitions
from veilstat.ingest.geolife import read_geolife
from veilstat.ingest.isolation import run_apart
from veilstat.ingest.json_lines import is_json, read_json
from veilstat.ingest.options import Reading, ReadOptions
from veilstat.ingest.parquet import read_parquet
from veilstat.ingest.stored import TABLE, building, workspace
from veilstat.ingest.timestamps import types_in_file, with_timestamp_types, with_timestamps
from veilstat.ingest.unpack import files_in, find_format, names_in, naming, unpack

Result = TypeVar("Result")

_PACKAGES = {"spss": "SPSS", "stata": "Stata", "sas": "SAS", "rds": "R"}
# Sound Parquet files that DuckDB cannot read.
_CAUSES = {
    "timestamp is out of range": "has a timestamp outside the years 1 to 9999. Correct it, or make "
    "it missing.",
    "MAP_KEY_VALUE requires": "has a column of maps with keys and no values. Save it as lists, or "
    "leave it out.",
    "encoding is only supported|(?i:unsupported (page encoding|compression))": "uses an encoding "
    "or a compression of Parquet that Veilstat does not read, such as BYTE_STREAM_SPLIT for "
    "decimals. Save it again with the default settings.",
    "is encrypted": "is encrypted. Save it without encryption.",
}


@dataclass(frozen=True)
class LoadedTable:
    columns: tuple[Column, ...]
    rows: int
    reading: Reading
    options: ReadOptions
    """The options with which to read later batches, so that they are read as this file was."""
    assumptions: tuple[Assumption, ...]
    labels: Mapping[str, FileLabels]


def read_table(
    source: Path,
    target: Path,
    *,
    filename: str,
    options: ReadOptions,
    settings: EngineSettings,
    expected: Sequence[Column] | None = None,
) -> LoadedTable:
    """Write the table in `source` to the new file `target`, or refuse and leave nothing.

    The content decides the format; `filename` is for messages. With `expected`, the file must
    have those columns, in any order, and is stored in their order and with their types. Any
    further columns follow them. A folder comes as a zip archive.
    """
    limit = settings.max_decompressed_size
    options = with_timestamp_types(options)
    stated = options.types | {column.name: column.type for column in expected or ()}
    wanted = types_in_file(stated, options)
    with workspace(settings) as work:
        source = unpack(source.resolve(), work, limit)
        names = names_in(source, limit)
        with closing(files_in(source, names, work, limit)) as files:
            if len(names) == 1 and not partitions(names[0]):
                source, names = next(files), []
            with building(target, [source], work, settings) as connection, _as_refusals(filename):
                read = partial(_cells, connection, options, settings, wanted)
                attempts = _gather(connection, names, files, read) if names else read(source, work)
                joined = (with_timestamps(cells, options) for cells in attempts)
                return _first_that_reads(
                    joined, lambda cells: _load(connection, cells, options, expected)
                )


@contextmanager
def _as_refusals(filename: str) -> Iterator[None]:
    """DuckDB's own messages are left behind, since they quote the data."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise TooLarge(
            f"Reading {shown(filename)} takes more memory than VEILSTAT_UPLOAD_MEMORY allows. "
            "Leave out columns, or upload it in parts."
        ) from None
    except duckdb.Error as error:
        if is_disk_full(error):
            raise
        for sign, cause in _CAUSES.items():
            if re.search(sign, str(error)):
                raise InvalidRequest(f"{shown(filename)} {cause}", field="file") from None
        raise InvalidRequest(
            f"{shown(filename)} is damaged, was cut short, or has a row of over 2 MiB. Save it "
            "again.",
            field="file",
        ) from None


def _cells(
    connection: duckdb.DuckDBPyConnection,
    options: ReadOptions,
    settings: EngineSettings,
    wanted: Mapping[str, ColumnType],
    source: Path,
    work: Path,
) -> Iterator[Cells]:
    """The ways to get at the file's cells, the quickest first."""
    limit = settings.max_decompressed_size
    match find_format(source):
        case "parquet":
            yield read_parquet(connection, source, Reading(format="parquet"), limit)
        case "excel":
            from veilstat.ingest.excel import read_workbook

            convert = partial(read_workbook, source, work, options, wanted)
            yield run_apart(convert, "Excel", settings)
        case "spss" | "stata" | "sas" | "rds" as kind:
            from veilstat.ingest.statistical import rewrite_as_parquet

            copy = work / "copy.parquet"
            rewrite = partial(rewrite_as_parquet, source, copy, kind, options, wanted)
            rewritten = run_apart(rewrite, _PACKAGES[kind], settings)
            yield rewritten.describe(read_parquet(connection, copy, rewritten.reading, limit))
        case "plt":
            yield from read_geolife(as_utf8(source, work, options.encoding), work)
        case _:
            text = as_utf8(source, work, options.encoding)
            if is_json(text.path):
                yield read_json(connection, text, work)
            else:
                yield from read_delimited(text, work, options, wanted)


def _gather(
    connection: duckdb.DuckDBPyConnection,
    names: Sequence[str],
    files: Iterator[Path],
    read: Callable[[Path, Path], Iterator[Cells]],
) -> Iterator[Cells]:
    folder = Folder(connection)
    for name, file in zip(names, files, strict=True):
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        with _as_refusals(name), naming(name):
            _first_that_reads(read(file, file.parent), partial(folder.add, name, digest))
    yield folder.cells()


def _first_that_reads(attempts: Iterator[Cells], use: Callable[[Cells], Result]) -> Result:
    cells = next(attempts)
    try:
        return use(cells)
    except duckdb.InvalidInputException:
        if (second := next(attempts, None)) is None:
            raise
    return use(second)


def _load(
    connection: duckdb.DuckDBPyConnection,
    cells: Cells,
    options: ReadOptions,
    expected: Sequence[Column] | None,
) -> LoadedTable:
    options = options.for_columns([field.name for field in cells.fields])
    drafts = _drafts(cells.fields, options, expected)
    rows = loading.load(connection, cells, drafts, options)
    if rows == 0 and not all(draft.wanted or draft.source.stored for draft in drafts):
        raise InvalidRequest(
            f"The file has the header {listed([draft.name for draft in drafts])} and no rows. "
            "Export it again or, to start with an empty table, give all of its `types`.",
            field="file",
        )
    conventions = {draft.spelling.convention for draft in drafts if draft.spelling}
    used = {
        "decimal": _only(conventions & {".", ","}),
        "date_order": _only(conventions & {"dmy", "mdy", "ymd"}),
    }
    notes = [*cells.reading.notes, *notes_on_columns(connection, cells, drafts, rows)]
    columns = tuple(Column(draft.name, draft.type) for draft in drafts)
    witnesses = Witnesses(connection, TABLE, columns)
    assumptions = find_assumptions(witnesses, cells, drafts, options, rows)
    # Text that is nearly numbers has its note already, and widespread witnesses are never few.
    rare = [one for one in assumptions if one.sign != "text" and not one.is_widespread]
    if rows > SMALL_TABLE_UNITS and (doubts := witnesses.doubts(rare)):
        notes.append(f"{explained(doubts)} Noisy releases wait until that is settled.")
    reading = cells.reading.model_copy(update={**used, "notes": notes})
    later = _for_later_batches(options, reading)
    labels = {draft.name: draft.source.labels for draft in drafts if draft.source.labels}
    return LoadedTable(columns, rows, reading, later, tuple(assumptions), labels)


def _only(conventions: Collection[str | None]) -> str | None:
    return next(iter(conventions)) if len(conventions) == 1 else None


def _for_later_batches(options: ReadOptions, reading: Reading) -> ReadOptions:
    """Keeps what cells mean, not where they were: a later file's footer may be a row of data."""
    return ReadOptions(
        types=options.types,
        missing=options.missing,
        names=options.names if options.skip_rows in (None, 0) else None,
        value_labels=options.value_labels,
        timestamps=options.timestamps,
        encoding=options.encoding,
        decimal=options.decimal or reading.decimal,
        date_order=options.date_order or reading.date_order,
    )


def _drafts(
    fields: Sequence[Field], options: ReadOptions, expected: Sequence[Column] | None
) -> list[ColumnDraft]:
    check_names([field.name for field in fields])
    if expected is not None:
        fields = _in_expected_order(fields, expected)

    def known(name: str, option: str) -> str:
        return find_field(fields, name, option).name

    declared = {known(name, "types"): kind for name, kind in options.types.items()}
    for column in expected or ():
        if declared.get(column.name, column.type) is not column.type:
            raise InvalidRequest(
                f"The dataset's column {shown(column.name)} is of type {column.type}, and this "
                "file cannot change that.",
                field="options.types",
            )
    wanted = declared | {column.name: column.type for column in expected or ()}
    if isinstance(options.missing, dict):
        codes: dict[str, list[str]] = {}
        for name, these in options.missing.items():
            codes.setdefault(known(name, "missing"), []).extend(these)
    else:
        codes = {field.name: options.missing for field in fields}
    return [
        ColumnDraft(
            field, wanted.get(field.name), field.name in declared, codes.get(field.name, ())
        )
        for field in fields
    ]


def _in_expected_order(fields: Sequence[Field], expected: Sequence[Column]) -> list[Field]:
    names = [column.name for column in expected]
    by_name = {field.name: field for field in fields}
    lacking = {name.casefold(): name for name in names if name not in by_name}
    for name in by_name.keys() - set(names):
        if name.casefold() in lacking:
            by_name[lacking.pop(name.casefold())] = by_name.pop(name)
    ordered = [replace(by_name.pop(name), name=name) for name in names if name in by_name]
    if len(ordered) < len(names):
        absent = sorted(set(names) - {field.name for field in ordered}, key=names.index)
        further = f" and has in addition {listed(sorted(by_name))}" if by_name else ""
        raise InvalidRequest(
            f"The file must have the dataset's columns, but it lacks {listed(absent)}{further}.",
            field="file",
        )
    return [*ordered, *by_name.values()]

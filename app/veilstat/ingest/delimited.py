"""CSV, TSV and their relatives."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from veilstat.core.columns import PADDING
from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.ingest.assumptions import Assumption
from veilstat.ingest.body import MAX_LINE_BYTES, csv_sql, may_be_footer, write_body
from veilstat.ingest.cells import GUARD, Cells, Field, literal
from veilstat.ingest.encoding import Text, not_in_encoding
from veilstat.ingest.grid import Row
from veilstat.ingest.header import HEAD_ROWS, Header, find_header
from veilstat.ingest.options import Reading, ReadOptions
from veilstat.ingest.spellings import is_value

_SEPARATORS = "\t;|,"  # on a tie, the one that is rarer inside a cell
_EXCEL_HINT = re.compile(r'"?sep=([^\w"])"?\s*')
_TAIL_BYTES = 2**16

csv.field_size_limit(MAX_LINE_BYTES)


def read_delimited(
    text: Text, work: Path, options: ReadOptions, known: Collection[str]
) -> Iterator[Cells]:
    """The file as DuckDB reads it in place, if it seems regular; then a tidied copy.

    The first stops with an error at any irregular row. The second is several times slower, and
    either mends such a row or names its line.
    """
    head_rows = HEAD_ROWS + (options.skip_rows or 0)
    with closing(_lines(text.path)) as lines:
        first_lines = list(islice(lines, head_rows))
    separator = options.separator or _find_separator(
        first_lines[options.skip_rows :], options, known
    )
    with closing(_rows(text.path, separator)) as rows:
        head = list(islice(rows, head_rows))
    header = find_header(head, options, known)
    close_calls = [] if options.separator else [*_close_calls(first_lines, header, separator)]

    def cells(sql: str, positions: Collection[int], notes: list[str]) -> Cells:
        reading = Reading(
            format="csv",
            encoding=text.encoding,
            separator=separator,
            notes=[*text.notes, *header.notes, *notes],
        )
        fields = [
            Field(
                GUARD.sub(r"\1\2", name),
                f"f{position}",
                may_be_guarded=True,
                presence_sql=f"f{position} <> ''" if header.is_unnamed(original) else None,
            )
            for (original, name), position in zip(header.names.items(), positions, strict=True)
        ]
        row = f"concat_ws(' ', {', '.join(field.sql for field in fields)})"
        return Cells(sql, fields, reading, assumptions=[*text.assumptions(row), *close_calls])

    if _seems_regular(text.path, head, header, separator) and not options.skip_footer:
        yield cells(_in_place_sql(text.path, header, separator), header.names, [])
    copy = work / "tidy.csv"
    with closing(_rows(text.path, separator)) as rows:
        notes = write_body(islice(rows, header.above, None), header, copy, options)
    yield cells(csv_sql(copy, len(header.names)), range(len(header.names)), notes)


def _lines(path: Path) -> Generator[str, None, None]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise TooLarge("A line of the file is over 2 MiB long. Is the file a table?")
                yield line
        except UnicodeError:
            raise not_in_encoding("utf-8") from None


def _rows(path: Path, separator: str) -> Generator[Row, None, None]:
    latest = ""

    def remembered(lines: Iterator[str]) -> Iterator[str]:
        nonlocal latest
        for latest in lines:
            yield latest.strip(" \r\n") + "\n" if separator == " " else latest

    with closing(_lines(path)) as lines:
        reader = csv.reader(
            remembered(lines), delimiter=separator, skipinitialspace=True, strict=True
        )
        line = 1
        try:
            for cells in reader:
                is_hint = line == 1 and _EXCEL_HINT.fullmatch(latest)
                yield Row(line, [] if is_hint else cells, not is_hint and '"' in latest)
                line = reader.line_num + 1
        except csv.Error:
            raise InvalidRequest(
                f"Line {line:,} has a quote that is never closed, or text right after a closing "
                'quote. Inside a quoted cell, a quote is written twice: "".',
                field="file",
            ) from None


def _find_separator(lines: list[str], options: ReadOptions, known: Collection[str]) -> str:
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
        return hint[1]
    lines = [line for line in lines if line.strip()]
    if options.names is None or len(options.names) == 1:
        values = [line.strip() for line in lines[0 if options.names else 1 :]]
        is_one_column = values and all(map(is_value, values))
        if is_one_column and (options.names or not set(lines[0]) & set(_SEPARATORS)):
            return ";"  # so that decimal commas stay in their numbers
    if lines and [lines[0].strip()] == [*known]:
        return ","  # one column, whose name is not a title, whatever its cells hold
    scores = {separator: _regularity(lines, separator, options) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if scores[best]:
        return best
    # Spaces are common inside cells, so they part columns only in a table of numbers.
    has_numbers = all(any(map(is_value, line.split())) for line in lines[1:])
    return " " if has_numbers and _regularity(lines, " ", options) == len(lines) > 1 else ","


def _close_calls(lines: list[str], header: Header, separator: str) -> Iterator[Assumption]:
    """The separator is assumed where another would have been preferred but for some rows."""
    rivals = " " if len(header.names) == 1 else _SEPARATORS.partition(separator)[0]
    for rival in rivals if separator in _SEPARATORS else "":

        def parted(row: Row, rival: str = rival) -> list[str]:
            line = lines[row.line - 1].strip(" \r\n") if row.line <= len(lines) else ""
            return next(csv.reader([line], delimiter=rival, skipinitialspace=True))

        width = len(parted(header.row)) if header.row else len(header.names)
        misfits = [
            number
            for number, cells in enumerate(map(parted, header.sample if width > 1 else ()), 1)
            if len(cells) != width or (rival == " " and not any(map(is_value, cells)))
        ]
        if 0 < len(misfits) < len(header.sample):
            yield Assumption(subject="separator", value=separator, rows=(*misfits,))


def _regularity(lines: list[str], separator: str, options: ReadOptions) -> int:
    """How many rows `separator` parts into the same number of cells, if that is several."""
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return 0
    widths = [len(row) for row in rows]
    if options.names:
        return widths.count(len(options.names)) if len(options.names) > 1 else 0
    for width, count in Counter(width for width in widths if width > 1).most_common(1):
        first = widths.index(width)
        is_table = first == 0 or count > max(1, (len(widths) - first) / 2)
        return count if is_table else 0
    return 0


def _seems_regular(path: Path, head: list[Row], header: Header, separator: str) -> bool:
    if not header.sample or separator == " " or not separator.isascii():
        return False
    width = len(header.sample[0].cells)
    is_one_line_each = head[header.above].line == header.above + 1
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        last_line = file.read().rstrip().splitlines()[-1:]
    last = [
        cell.decode(errors="replace")
        for line in last_line
        for cell in line.split(separator.encode())
    ]
    return (
        is_one_line_each
        and width > max(header.names)
        and all(len(row.cells) == width for row in header.sample)
        and (width == 1 or not may_be_footer(Row(0, [cell.strip('"') for cell in last])))
    )


def _in_place_sql(path: Path, header: Header, separator: str) -> str:
    width = len(header.sample[0].cells)
    named = [f"f{position}" for position in header.names]
    irregular = [
        f"CASE WHEN {named[0]} >= '!' THEN false "
        f"ELSE trim(concat({', '.join(named)}), {literal(PADDING)}) = '' END",
        *(f"f{position} IS NOT NULL" for position in range(width) if position not in header.names),
    ]
    if header.row and len(named) > 1:
        position, name = next(iter(header.row.filled.items()))
        irregular.append(f"f{position} = {literal(name)}")
    dialect = f"delim = {literal(separator)}, skip = {header.above}"
    return (
        f"{csv_sql(path, width, dialect)} "
        f"WHERE CASE WHEN {' OR '.join(irregular)} THEN error('irregular') ELSE true END"
    )

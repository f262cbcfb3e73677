"""Copies the rows under a header to a regular CSV file, without empty rows and footnotes."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from veilstat.core.columns import PADDING
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import counted, listed, literal
from veilstat.ingest.grid import Row
from veilstat.ingest.header import Header
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.spellings import is_value

MAX_LINE_BYTES = 2**21
# Small buffers are faster, but each one's rows take a whole vector's memory for every column.
_LEAST_BUFFER_BYTES, _BUFFER_BYTES_A_COLUMN = 2 * MAX_LINE_BYTES, 2**13
_FOOTER_ROWS = 50
_NOTE = re.compile(
    r"(?i)(sources?|notes?|quelle|anmerkung(en)?|hinweis|fuente|fonte|nota|bron|zdroj|źródło"
    r"|источник|примечание) ?:|©|(\*+|#) +\w+ \w|\(\d+ rows?( affected)?\)"
)
_TOTAL = re.compile(
    r"(?i)((grand )?totals?|sum|summe|gesamt|insgesamt|totale|totaal|celkem|razem|итого|всего):?"
)


def csv_sql(path: Path, width: int, dialect: str = r"delim = ',', new_line = '\n'") -> str:
    """Reads a file into the columns f0, f1 and so on, by default one that `write_body` wrote."""
    columns = ", ".join(f"f{position}: 'VARCHAR'" for position in range(width))
    buffer_bytes = max(_LEAST_BUFFER_BYTES, width * _BUFFER_BYTES_A_COLUMN)
    return (
        f"read_csv({literal(str(path))}, columns = {{{columns}}}, {dialect}, "
        f"header = false, auto_detect = false, quote = '\"', escape = '\"', "
        "strict_mode = true, compression = 'none', hive_partitioning = false, "
        f"max_line_size = {MAX_LINE_BYTES}, buffer_size = {buffer_bytes})"
    )


def write_body(
    rows: Iterable[Row], header: Header, target: Path, options: ReadOptions
) -> list[str]:
    """Write the named columns of the rows below the header, and say what was left out."""
    notes: list[str] = []
    positions = list(header.names)
    width = positions[-1] + 1
    unused = sorted(set(range(width)) - set(positions))
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in _without_footer(_records(rows, header, notes), header, options, notes):
            cells = row.cells
            if len(cells) != width or unused:
                _check_shape(row, width, unused)
                cells = [cells[position] for position in positions]
            writer.writerow(cells)
    return notes


def may_be_footer(row: Row) -> bool:
    """A quick test that errs towards yes."""
    first, *others = row.filled.values() or [""]
    return bool(_NOTE.match(first) or _TOTAL.fullmatch(first)) or not (others or is_value(first))


def _records(rows: Iterable[Row], header: Header, notes: list[str]) -> Iterator[Row]:
    repeated = header.row.cells if header.row and len(header.names) > 1 else None
    empty = headers = 0
    for row in rows:
        if row.is_empty:
            empty += len(row.cells) > 1 or len(header.names) == 1
        elif row.cells == repeated:
            headers += 1
        else:
            yield row
    if empty:
        notes.append(f"Skipped {counted(empty, 'empty row')}.")
    if headers:
        notes.append(f"Skipped {counted(headers, 'repetition')} of the header.")


def _without_footer(
    rows: Iterable[Row], header: Header, options: ReadOptions, notes: list[str]
) -> Iterator[Row]:
    last: deque[Row] = deque()
    held = options.skip_footer or _FOOTER_ROWS
    for row in rows:
        last.append(row)
        if len(last) > held:
            yield last.popleft()
    footer: deque[Row] = deque()
    if options.skip_footer:
        footer, last = last, footer
    elif options.skip_footer is None and len(header.names) > 1:
        while last and _is_note(last[-1], header):
            footer.appendleft(last.pop())
        if len(last) > 1 and (doubt := _doubt(last[-1], last[-2], header)):
            raise InvalidRequest(
                f"{last[-1]} looks like {doubt}. Set the option `skip_footer` to "
                f"{len(footer) + 1} to leave it out, or to {len(footer)} if it is data.",
                field="options.skip_footer",
            )
    yield from last
    if footer:
        texts = listed([row.text for row in footer], 3)
        notes.append(f"Skipped {counted(len(footer), 'line')} below the table: {texts}.")


def _is_note(row: Row, header: Header) -> bool:
    first = min(header.names)
    text = row.filled.get(first, "")
    is_short = len(row.cells) <= max(header.names)
    if len(row.filled) > 1:
        return is_short and bool(_NOTE.match(text))
    if _NOTE.match(text):
        return True
    above = [data.filled.get(first) for data in header.sample if len(data.filled) > 1]
    has_values_above = any(above) and all(map(is_value, filter(None, above)))
    return has_values_above and " " in text and not is_value(text) and not text[0].isdigit()


def _doubt(row: Row, previous: Row, header: Header) -> str | None:
    """Why the last row might not be data."""
    if not row.filled:
        return None
    (position, text), *others = row.filled.items()
    above = [data.filled for data in (*header.sample, previous) if data.line < row.line]
    if _TOTAL.fullmatch(text) and any(is_value(cell) for _, cell in others):
        return None if any(data.get(position) == text for data in above) else "a row of totals"
    if _NOTE.match(text) and not any(_NOTE.match(data.get(position, "")) for data in above):
        return "a footnote"
    is_alone = not others and position == min(header.names) and all(len(d) > 1 for d in above)
    words = max((len(data.get(position, "").split()) for data in above), default=0)
    is_apart = row.line > previous.line + 1 or len(text.split()) > words + 1
    return "a footnote" if is_alone and is_apart and not is_value(text) else None


def _check_shape(row: Row, width: int, unused: list[int]) -> None:
    if len(row.cells) < width:
        raise InvalidRequest(
            f"{row} has {counted(len(row.cells), 'cell')}, but the table has {width} columns. "
            "See whether the file was cut short, or leave out notes with the option `skip_footer`.",
            field="file",
        )
    for position in (*unused, *range(width, len(row.cells))):
        if row.cells[position].strip(PADDING):
            raise InvalidRequest(
                f"{row} has a value in cell {position + 1}, for which there is no column name. "
                "Name the column, put quotes around cells that contain the separator, or set the "
                "option `separator`.",
                field="file",
            )

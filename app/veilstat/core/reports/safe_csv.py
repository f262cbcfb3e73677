"""CSV in which no text can become a spreadsheet formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from veilstat.core.conversion import is_text, value_type

# Spreadsheets with East Asian settings also take the full-width signs.
_EQUALS = "=@\uff1d\uff20"
_SIGNS = "+\uff0b\uff0d\\-"
_FORMULA = re.compile(rf"[\t\r]|\s*[{_EQUALS}{_SIGNS}]")
_HARMLESS = re.compile(r"-|-(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
# Where the list separator is not the comma, quotes are not honoured and these start a new cell.
_INNER_FORMULA = re.compile(
    rf'(?<=[;\t\r\n])(?=[ "]*(?:[{_EQUALS}]|[{_SIGNS}][^;\t\r\n(|!]*[(|!]))'
)
# A quick sieve for Arrow: it passes all that the patterns above could change.
_SUSPECT = rf'^[\t\r]|(^|[;\t\r\n])[\s\pZ\pC"]*[{_EQUALS}{_SIGNS}]'
_NEEDS_QUOTES = r'[",\r\n]|^$|^\s|\s$'


def safe_text(text: str) -> str:
    """An apostrophe goes before whatever could start a formula. Negative numbers are left."""
    text = _INNER_FORMULA.sub("'", text)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def csv_text(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    """For a few thousand rows of Python values. `None` becomes an empty cell."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [safe_text(cell) if isinstance(cell, str) else cell for cell in row]
        for row in (rows if header is None else (header, *rows))
    )
    return text.getvalue()


def write_csv(table: pa.Table, path: Path, *, append: bool = False) -> None:
    """For tables of any size, in UTF-8. Null and NaN become empty cells. `append` adds rows."""
    prepared = [_prepare(column) for column in table.columns]
    columns = [column for column, _ in prepared]
    quoted = any(needs_quotes for _, needs_quotes in prepared)
    if all(column.null_count for column in columns):
        # Readers skip a line with nothing on it, unless a quoted empty cell shows it to be a row.
        is_blank = reduce(pc.and_, (column.is_null() for column in columns))
        if pc.any(is_blank).as_py():
            columns[0], quoted = pc.if_else(is_blank, "", columns[0].cast(pa.string())), True
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=16384, quoting_style="needed" if quoted else "none"
    )
    with path.open("ab" if append else "wb") as file:
        if not append:
            file.write(csv_text(table.column_names, []).removesuffix("\r\n").encode() + b"\n")
        pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)


def read_options(schema: pa.Schema) -> tuple[object, ...]:
    """With these, Arrow's readers take back what `write_csv` wrote."""
    return (
        pyarrow.csv.ReadOptions(
            column_names=schema.names, skip_rows_after_names=1, block_size=2**24
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
    )


def _prepare(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, bool]:
    """The column as it is to be written, and whether any of its cells needs quotes."""
    kind = value_type(column)
    if pa.types.is_string_view(kind):
        return _prepare_text(column.cast(pa.large_string()))
    if is_text(column):
        return _prepare_text(column)
    if pa.types.is_dictionary(column.type):  # turning numbers into text is most of the writing
        return column.cast(pa.dictionary(column.type.index_type, pa.string())), False
    if pa.types.is_floating(kind):
        return _prepare_floats(column), False
    if pa.types.is_timestamp(kind):
        with suppress(pa.ArrowInvalid):  # fractions of a second are written only if there are any
            column = column.cast(pa.timestamp("s", kind.tz))
    return column, False


def _prepare_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers alone would be read back as integers, so they get a decimal place."""
    column = pc.if_else(pc.is_nan(column), None, column)
    is_whole = pc.and_(pc.equal(pc.trunc(column), column), pc.less(pc.abs(column), 1e15))
    if pc.all(is_whole).as_py():
        return column.cast(pa.int64(), safe=False).cast(pa.decimal128(20, 1))
    return column


def _prepare_text(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, bool]:
    """Looks at each distinct value once, since most columns of text have few."""
    values = pc.unique(column)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary
    needs_quotes = bool(pc.any(pc.match_substring_regex(values, _NEEDS_QUOTES)).as_py())
    suspects = values.filter(pc.match_substring_regex(values, _SUSPECT))
    if len(suspects):
        column = column.cast(pa.large_string())
        safe = pa.array([safe_text(text) for text in suspects.to_pylist()], pa.large_string())
        column = pc.coalesce(safe.take(pc.index_in(column, value_set=suspects)), column)
    return column, needs_quotes

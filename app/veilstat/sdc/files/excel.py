"""An Excel workbook: a sheet of data, and one of labels if there are any."""

import io
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from openpyxl import Workbook

from veilstat.core.conversion import is_number, is_text, is_time, to_numbers, to_text
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.workbooks import SHEET_ROWS, add_sheet, escaped
from veilstat.sdc.files.labelled import LabelledColumn, WrittenFile

MAX_ROWS = SHEET_ROWS - 1
_LONGEST_TEXT = 32_767
_FIRST_DAY = date(1900, 3, 1)  # Excel takes 1900 for a leap year


def write_excel(columns: Sequence[LabelledColumn]) -> WrittenFile:
    if (rows := len(columns[0].values)) > MAX_ROWS:
        raise InvalidRequest(
            f"An Excel sheet holds {MAX_ROWS:,} rows, and the file has {rows:,}. "
            "Choose another format.",
            field="formats",
        )
    unfit = [column.name for column in columns if not _fits(column.values)]
    table = pa.table(
        {
            one.name: to_text(one.values) if one.name in unfit else _naive(one.values)
            for one in columns
        }
    )
    for name in table.column_names:
        _check_lengths(name, table[name])
    workbook = Workbook(write_only=True)
    add_sheet(workbook, "data", chain([table.column_names], _rows(table)))
    if labels := [*_labels(columns)]:
        add_sheet(workbook, "labels", [["column", "code", "label"], *labels])
    workbook.save(sink := io.BytesIO())
    notes = [f"Excel cannot hold every value of {name!r}, so there it is text." for name in unfit]
    return WrittenFile(sink.getvalue(), notes)


def _fits(values: pa.ChunkedArray) -> bool:
    if is_number(values):  # a cell keeps 15 digits
        limit = 1e15 if pa.types.is_integer(values.type) else 1e307
        return not (abs(to_numbers(values)) >= limit).any()
    earliest = pc.min(values).cast(pa.date32()).as_py() if is_time(values) else None
    return earliest is None or earliest >= _FIRST_DAY


def _naive(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values


def _check_lengths(name: str, values: pa.ChunkedArray) -> None:
    texts = pc.unique(values).drop_null().to_pylist() if is_text(values) else []
    if any(len(escaped(text)) > _LONGEST_TEXT for text in texts):
        raise InvalidRequest(
            f"An Excel cell holds {_LONGEST_TEXT:,} characters, and {name!r} has a longer text. "
            "Leave it out, or choose another format.",
            field="formats",
        )


def _rows(table: pa.Table) -> Iterator[Sequence[object]]:
    for batch in table.to_batches(max_chunksize=10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _labels(columns: Sequence[LabelledColumn]) -> Iterator[Sequence[object]]:
    for column in columns:
        if column.label:
            yield column.name, None, column.label
        yield from ((column.name, *labelled) for labelled in column.value_labels.items())

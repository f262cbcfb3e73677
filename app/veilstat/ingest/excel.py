"""Workbooks: xlsx, xlsb, xls and ods."""

import fnmatch
import re
import shutil
import zipfile
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.body import csv_sql, write_body
from veilstat.ingest.cells import SURE_POINT, Cells, Field, listed, shown
from veilstat.ingest.grid import Row
from veilstat.ingest.header import HEAD_ROWS, find_header
from veilstat.ingest.options import Reading, ReadOptions

_BLANKS = {
    "The workbook has errors such as #DIV/0!, which are read as missing.": rb' t="e"',
    "The workbook has formulas without a saved result, which are read as missing. A spreadsheet "
    "program would calculate and save them.": rb"</f>(<v ?/>|<v></v>)?</c>",
}


def read_workbook(source: Path, work: Path, options: ReadOptions, known: Collection[str]) -> Cells:
    with source.open("rb") as file:
        is_archive = file.read(2) == b"PK"  # an xls file may have one inside it
    if is_archive:
        source = _repacked(source, work / "workbook")
    with source.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheet = _choose_sheet(workbook, options.sheet)
    rows = _rows(sheet)
    head = list(islice(rows, HEAD_ROWS + (options.skip_rows or 0)))
    header = find_header(head, options, known)
    copy = work / "sheet.csv"
    notes = [*header.notes, *write_body(chain(head[header.above :], rows), header, copy, options)]
    notes += _notes_on_blanks(source, sheet, header.above)
    if not options.sheet and (others := [n for n in workbook.sheet_names if n != sheet.name]):
        notes.append(f"Other sheets were not read: {listed(others)}.")
    return Cells(
        csv_sql(copy, len(header.names)),
        [
            Field(
                name.replace(SURE_POINT, "."),
                f"f{copied}",
                has_sure_points=True,
                presence_sql=f"f{copied} <> ''" if header.is_unnamed(position) else None,
            )
            for copied, (position, name) in enumerate(header.names.items())
        ],
        Reading(format="excel", sheet=sheet.name, notes=notes),
    )


def _repacked(source: Path, target: Path) -> Path:
    """The parser refuses an archive whose two headers for a file disagree, if only on its time."""
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(target, "w") as copy:
        for entry in archive.infolist():
            plain = zipfile.ZipInfo(entry.filename)
            plain.file_size = entry.file_size
            with archive.open(entry) as packed, copy.open(plain, "w") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    return target


def _choose_sheet(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    if name is not None:
        if name not in workbook.sheet_names:
            raise InvalidRequest(
                f"The workbook has no sheet {shown(name)}, only {listed(workbook.sheet_names)}.",
                field="options.sheet",
            )
        return workbook.get_sheet_by_name(name)
    sheets = [
        workbook.get_sheet_by_name(sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1] or filled
    if not tables:
        raise InvalidRequest("The workbook's sheets are empty or hidden.", field="file")
    # A short column of text beside a table is its cover or its notes.
    tables = [sheet for sheet in tables if sheet.width > 1 or sheet.height > 20] or tables
    if len(tables) > 1:
        raise InvalidRequest(
            f"The workbook has tables on the sheets {listed([sheet.name for sheet in tables])}. "
            "Name one in the option `sheet`.",
            field="options.sheet",
        )
    return tables[0]


def _notes_on_blanks(source: Path, sheet: CalamineSheet, above: int) -> Iterator[str]:
    """Cells that show something in a spreadsheet, and that the parser gives as empty."""
    merged = sheet.merged_cell_ranges or ()
    if any(above <= top < bottom for (top, _), (bottom, _) in merged):
        yield "Of cells that are merged across rows, only the first has the value."
    if not zipfile.is_zipfile(source):
        return
    found = set()
    with zipfile.ZipFile(source) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as xml:
                while block := xml.read(2**22):
                    found |= {note for note, mark in _BLANKS.items() if re.search(mark, block)}
    yield from sorted(found)


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.height:
        for line, values in enumerate(sheet.iter_rows(), start=1):
            yield Row(line, [_spelt(value) for value in values])


def _spelt(value: object) -> str:
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) <= 2**53
        return str(int(value)) if is_whole else repr(value).replace(".", SURE_POINT)
    return str(value)

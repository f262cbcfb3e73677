"""Excel sheets in which text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

SHEET_ROWS, SHEET_COLUMNS = 1_048_576, 16_384
# What XML cannot hold, and the underscore of text that looks like an escape already.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def add_sheet(workbook: Workbook, title: str, rows: Iterable[Sequence[object]]) -> None:
    """For a workbook that is write-only."""

    def as_text(text: str) -> Any:
        cell = WriteOnlyCell(sheet, escaped(text))
        cell.data_type = "s"  # or `=1+1` would be a formula, and `#N/A` an error
        return cell

    sheet = workbook.create_sheet(title)
    for row in rows:
        sheet.append([as_text(cell) if isinstance(cell, str) else cell for cell in row])


def escaped(text: str) -> str:
    return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", text)

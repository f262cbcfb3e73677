"""Rows of cells as delimited text and spreadsheets have them, before a table is found in them."""

from dataclasses import dataclass
from functools import cached_property

from veilstat.core.columns import PADDING
from veilstat.ingest.cells import shown, tidy


@dataclass
class Row:
    line: int
    """Where the row starts, counted from 1 as an editor or a spreadsheet does."""
    cells: list[str]
    quoted: bool = False
    """Quotes tell a record whose cells are all missing from an empty row."""

    @property
    def is_empty(self) -> bool:
        return not (self.quoted or "".join(self.cells).strip(PADDING))

    @cached_property
    def filled(self) -> dict[int, str]:
        return {position: text for position, cell in enumerate(self.cells) if (text := tidy(cell))}

    @property
    def text(self) -> str:
        return ", ".join(self.filled.values())

    def __str__(self) -> str:
        return f"Line {self.line:,} ({shown(self.text)})"

"""What every format is turned into before its columns get their types."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from veilstat.core.columns import MAX_COLUMNS, PADDING, Column, ColumnType, find_column
from veilstat.core.description import FileLabels
from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.ingest.assumptions import Assumption
from veilstat.ingest.options import Reading

MAX_NAME_LENGTH = 1000

# Where the file stores a real number and we spell it out, we use the one decimal mark that is
# never a thousands mark, so that it reads the same under either convention.
SURE_POINT = "\u066b"
# The apostrophe with which a CSV file, ours included, keeps text from becoming a formula.
GUARD = re.compile("(^|[;\t\r\n])'([\t\r]|[\\s\"]*[-+=@\uff0b\uff0d\uff1d\uff20])")
_NARROW = "0123456789+-.,/:"
_WIDE = "".join(chr(ord(mark) + 0xFEE0) for mark in _NARROW)
_NARROWING = str.maketrans(_WIDE, _NARROW)


@dataclass(frozen=True)
class Field:
    name: str
    sql: str
    """The column in `Cells.sql`: text, unless `stored` says otherwise."""
    stored: ColumnType | None = None
    """The type that the file gives it, in formats that have types."""
    has_sure_points: bool = False
    """Whether `SURE_POINT` stands for the points of its numbers."""
    may_be_guarded: bool = False
    """Whether its text may have a `GUARD`."""
    is_narrowed: bool = False
    """Whether `stored` was chosen by looking at its values."""
    presence_sql: str | None = None
    """The rows that have it, if it is a column only because some rows do."""
    unquoted_sql: str | None = None
    """The rows that do not mark it as text, if others do."""
    labels: FileLabels | None = None

    @property
    def text_sql(self) -> str:
        if self.stored in (None, ColumnType.TEXT):
            return self.sql
        text = f"{self.sql}::VARCHAR"
        return f"replace({text}, '.', '{SURE_POINT}')" if self.stored is ColumnType.NUMBER else text


@dataclass(frozen=True)
class Cells:
    sql: str
    """What follows FROM in a query that gives the file's rows in order."""
    fields: Sequence[Field]
    reading: Reading
    assumptions: Sequence[Assumption] = ()
    """What the format's reader took from the rows."""
    files: Sequence[tuple[str, int]] = ()
    """If the rows come from several files, the name of each and how many it has."""

    def place(self, row: int) -> str:
        """Where a row, counted from 1, is to be found."""
        for name, rows in self.files:
            if row <= rows:
                return f"row {row:,} of the data in {shown(name)}"
            row -= rows
        return f"row {row:,} of the data"


def find_field(fields: Sequence[Field], name: str, option: str) -> Field:
    """The column that an option names, in any letter case that leaves no doubt."""
    name = tidy(name)
    alike = [field for field in fields if field.name.casefold() == name.casefold()]
    if len(alike) == 1:
        return alike[0]
    columns = [Column(field.name, ColumnType.TEXT) for field in fields]
    return fields[columns.index(find_column(columns, name, field=f"options.{option}"))]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def shown(text: str) -> str:
    """A cell or line as a message quotes it."""
    text = text.replace(SURE_POINT, ".")
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(map(shown, texts[:limit])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooLarge(
            f"The file has more than {MAX_COLUMNS:,} columns. Leave out those you do not need."
        )


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    if not names:
        raise InvalidRequest("The file has no columns. Export it again.", field="file")
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InvalidRequest(
                f"Two columns are called {shown(name)}. Rename one of them.", field="file"
            )
        if not name or len(name) > MAX_NAME_LENGTH or "\0" in name:
            raise InvalidRequest(
                f"{shown(name)} cannot be a column's name, which needs 1 to {MAX_NAME_LENGTH:,} "
                "characters and no NUL. Rename the column.",
                field="file",
            )
        seen.add(name)


def narrow(cell: str) -> str:
    """With the full-width digits and marks of East Asian keyboards as the ordinary ones."""
    return cell.translate(_NARROWING)


def narrow_sql(cell: str) -> str:
    return f"translate({cell}, '{_WIDE}', '{_NARROW}')"


def tidy(text: str) -> str:
    """Text that looks the same is made the same: no padding, plain spaces, composed accents."""
    return unicodedata.normalize("NFC", text.strip(PADDING).replace("\u00a0", " "))


def tidy_sql(cell: str, *, narrowed: bool = False) -> str:
    """As `tidy`, and `narrow` if asked, with NULL for an empty cell."""
    trimmed = f"replace(trim({cell}, {literal(PADDING)}), chr(160), ' ')"
    trimmed = narrow_sql(trimmed) if narrowed else trimmed
    # Trimming costs more than parsing the file, and ASCII with visible ends needs none.
    return (
        f"CASE WHEN {cell} >= '!' AND ({cell})[-1] >= '!' AND strlen({cell}) = length({cell}) "
        f"THEN {cell} ELSE nullif(nfc_normalize({trimmed}), '') END"
    )

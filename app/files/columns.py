"""One column on its way from the file to the table: what is known of it, and its SQL."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from app.files.cells import GUARD, SURE_POINT, Field, literal, tidy, tidy_sql
from app.files.spellings import Spelling
from app.policy.columns import ColumnType

# What R, pandas, Excel, Stata and databases write for a missing value. Among text they are text.
MISSING_MARKERS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "."})
MISFIT = "veilstat: a cell does not fit"


@dataclass
class Draft:
    source: Field
    wanted: ColumnType | None
    """The type that the options or the dataset ask for."""
    declared: bool
    """Whether the options do, which allows losses such as `007` to 7."""
    codes: Sequence[str]
    examples: dict[str, None] = field(default_factory=dict)
    """Distinct cells, in the order in which they were met."""
    markers: set[str] = field(default_factory=set)
    impossible: str | None = None
    """A cell that is spelt like the others and has no value, such as 31 February."""
    spelling: Spelling | None = None
    rivals: Sequence[Spelling] = ()
    """Spellings that fit as well as each other and give different values."""

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def is_ready(self) -> bool:
        """Whether the file stores the column as the table will."""
        stored = self.source.stored
        return (
            stored not in (None, ColumnType.TEXT)
            and self.wanted in (None, stored)
            and not self.codes
        )

    @property
    def required(self) -> ColumnType | None:
        stored = self.source.stored
        return self.wanted or (None if stored is ColumnType.TEXT else stored)

    @property
    def type(self) -> ColumnType:
        return self.required or (self.spelling.type if self.spelling else ColumnType.TEXT)

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been seen yet from which to tell its spelling."""
        return not (self.is_ready or self.examples or self.required is ColumnType.TEXT)

    def learn(self, cells: Iterable[str | None]) -> None:
        for cell in filter(None, cells):
            if cell.lower() in MISSING_MARKERS:
                self.markers.add(cell)
            else:
                self.examples[cell] = None

    def written_sql(self) -> str:
        """The cell as the file has it, as text unless the column is ready."""
        cell = self.source.sql
        if self.is_ready or self.source.stored in (None, ColumnType.TEXT):
            return cell
        if self.source.stored is ColumnType.NUMBER:
            return f"replace({cell}::VARCHAR, '.', '{SURE_POINT}')"
        return f"{cell}::VARCHAR"

    def cell_sql(self, written: str) -> str:
        """The cell without padding, or NULL if it is empty or one of the owner's codes."""
        return self._unless_coded(tidy_sql(written))

    def value_sql(self, written: str) -> str:
        """The value to store. A cell that does not fit stops the query with `MISFIT`."""
        if self.is_ready:
            return written
        cell = self.cell_sql(written)
        if self.spelling is None and not self.is_blank:
            if self.source.has_sure_points or self.source.stored is ColumnType.NUMBER:
                return rf"regexp_replace({cell}, '([0-9]){SURE_POINT}([0-9])', '\1.\2')"
            if self.source.may_be_guarded:
                bare = rf"regexp_replace({cell}, {literal(GUARD.pattern)}, '\1\2', 'g')"
                return f"CASE WHEN contains({written}, '''') THEN {bare} ELSE {cell} END"
            return cell
        misfit = f"error('{MISFIT}')"
        if self.spelling is None:
            rest = cell if self.type is ColumnType.TEXT else "NULL"
            return f"CASE WHEN {self._is_missing(cell)} THEN {rest} ELSE {misfit} END"
        return (
            f"coalesce({self.spelling.shortcut_sql(self._unless_coded(written), self.type)}, "
            f"CASE WHEN {self._is_missing(cell)} THEN NULL "
            f"ELSE coalesce({self._read(self.spelling, cell)}, {misfit}) END)"
        )

    def news_sql(self, written: str) -> str | None:
        """The cell if it would change what is known of the column, else NULL."""
        cell = self.cell_sql(written)
        if self.is_blank:
            return f"CASE WHEN NOT {self._is_missing(cell)} THEN {cell} END"
        if self.spelling is None:
            return None
        if self.rivals:
            fits = " AND ".join(rival.matches_sql(cell) for rival in self.rivals)
        else:
            shortcut = self.spelling.shortcut_sql(written, self.type)
            fits = f"coalesce({shortcut}, {self._read(self.spelling, cell)}) IS NOT NULL"
        return f"CASE WHEN {fits} THEN NULL WHEN NOT {self._is_missing(cell)} THEN {cell} END"

    def _read(self, spelling: Spelling, cell: str) -> str:
        return (
            f"CASE WHEN {spelling.matches_sql(cell)} THEN {spelling.value_sql(cell, self.type)} END"
        )

    def _is_missing(self, cell: str) -> str:
        markers = ", ".join(map(literal, ["", *sorted(self.markers)]))
        return f"coalesce({cell}, '') IN ({markers})"

    def _unless_coded(self, cell: str) -> str:
        if not self.codes:
            return cell
        forms = sorted({form for code in self.codes for form in _forms(tidy(code))})
        return f"CASE WHEN {cell} NOT IN ({', '.join(map(literal, forms))}) THEN {cell} END"


def _forms(code: str) -> list[str]:
    """A column of decimals writes the code -99 as `-99.0` or `-99,00`."""
    if code.removeprefix("-").isdigit():
        return [code, *(code + mark + zeros for mark in f".,{SURE_POINT}" for zeros in ("0", "00"))]
    return [code, code.replace(".", SURE_POINT)] if code[-1:].isdigit() else [code]

"""One column on its way from the file to the table: what is known of it, and its SQL."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from veilstat.core.columns import ColumnType
from veilstat.ingest.cells import GUARD, SURE_POINT, Field, literal, narrow, tidy, tidy_sql
from veilstat.ingest.spellings import Spelling, spellings

# What R, pandas, Excel, Stata and databases write for a missing value. Among text they are text.
MISSING_MARKERS = frozenset(
    {"na", "n/a", "<na>", "nan", "nat", "null", "\\n", "."}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
    | {"#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#n/d", "#valore!"}
    | {"#¡div/0!", "#¡valor!", "#¡ref!", "#¿nombre?", "#¡num!"}
)
MISFIT = "veilstat: a cell does not fit"
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")


@dataclass
class ColumnDraft:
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

    def learn(self, cells: Iterable[str]) -> None:
        codes = self._code_forms
        for cell in map(narrow, cells):
            if not cell or cell in codes:
                continue
            if cell.lower() in MISSING_MARKERS:
                self.markers.add(cell)
            else:
                self.examples[cell] = None

    def written_sql(self) -> str:
        """The cell as the file has it, as text unless the column is ready."""
        return self.source.sql if self.is_ready else self.source.text_sql

    def cell_sql(self, written: str) -> str:
        """The cell without padding, or NULL if it is empty or one of the owner's codes."""
        return _unless(tidy_sql(written), self._code_forms)

    def value_sql(self, written: str) -> str:
        """The value to store. A cell that does not fit stops the query with `MISFIT`."""
        if self.is_ready:
            return written
        misfit = f"error('{MISFIT}')"
        if self.spelling:
            value = self._if_present(written, f"coalesce({self._read(self.spelling)}, {misfit})")
            return f"coalesce({self._shortcut(self.spelling, written)}, {value})"
        if self.is_blank:
            markers = self.cell_sql(written) if self.type is ColumnType.TEXT else "NULL"
            return f"coalesce({self._if_present(written, misfit)}, {markers})"
        text = self.cell_sql(written)
        if self.source.has_sure_points or self.source.stored is ColumnType.NUMBER:
            return rf"regexp_replace({text}, '([0-9]){SURE_POINT}([0-9])', '\1.\2')"
        if self.source.may_be_guarded:
            bare = rf"regexp_replace({text}, {literal(GUARD.pattern)}, '\1\2', 'g')"
            return f"CASE WHEN contains({written}, chr(39)) THEN {bare} ELSE {text} END"
        return text

    def uncoded_sql(self, value: str) -> str:
        """The value, or NULL if it equals one of the owner's codes, however that was spelt."""
        codes = ", ".join(self._code_values())
        return f"CASE WHEN {value} IN ({codes}) THEN NULL ELSE {value} END" if codes else value

    def is_filled_sql(self) -> str:
        """Whether the file's cell would have a value if the owner had given no codes."""
        cell = tidy_sql(self.written_sql(), narrowed=True)
        markers = sorted(self.markers) if self.type is not ColumnType.TEXT else ()
        return f"{_unless(cell, markers)} IS NOT NULL"

    def _code_values(self) -> Iterator[str]:
        if self.spelling is None or self.type is ColumnType.BOOLEAN:  # the code N is not `false`
            return
        sure = [s for s in spellings(declared=True) if s.convention is None]
        readers = [self.spelling, *(s for s in sure if type(s) is type(self.spelling))]
        for code in (narrow(tidy(code)) for code in self.codes):
            if reader := next((s for s in readers if s.matches(code)), None):
                yield reader.value_sql(literal(code), self.type)
            elif self.type.is_numeric and _PLAIN_NUMBER.fullmatch(code):
                yield f"{literal(code.replace(',', '.'))}::DOUBLE"

    def news_sql(self, written: str) -> str | None:
        """The cell if it would change what is known of the column, else NULL."""
        if self.is_blank:
            return self._if_present(written, "cell")
        if self.spelling is None:
            return None
        if self.rivals:
            fits = " AND ".join(rival.matches_sql("cell") for rival in self.rivals)
            return self._if_present(written, f"CASE WHEN NOT ({fits}) THEN cell END")
        odd = self._if_present(
            written, f"CASE WHEN {self._read(self.spelling)} IS NULL THEN cell END"
        )
        return f"CASE WHEN {self._shortcut(self.spelling, written)} IS NULL THEN {odd} END"

    def fits_none_sql(self, spellings: Sequence[Spelling]) -> str:
        """Whether the file has a cell here that none of `spellings` matches."""
        fits = " OR ".join(spelling.matches_sql("cell") for spelling in spellings)
        return self._if_present(self.written_sql(), f"NOT ({fits})")

    def _shortcut(self, spelling: Spelling, written: str) -> str:
        return spelling.shortcut_sql(_unless(written, self._code_forms), self.type)

    def _read(self, spelling: Spelling) -> str:
        value = spelling.value_sql("cell", self.type)
        return f"CASE WHEN {spelling.matches_sql('cell')} THEN {value} END"

    def _if_present(self, written: str, sql: str) -> str:
        """`sql`, in which `cell` is the tidied cell, or NULL if that is missing."""
        missing = ", ".join(map(literal, ["", *sorted(self.markers), *self._code_forms]))
        cell = tidy_sql(written, narrowed=True)
        # The lambda names the cell. Were its SQL repeated, DuckDB would work it out in advance
        # for every row, even those that the shortcut has read.
        return (
            f"CASE WHEN {written} NOT IN ({missing}) THEN list_transform([{cell}], "
            f"lambda cell: CASE WHEN cell NOT IN ({missing}) THEN {sql} END)[1] END"
        )

    @property
    def _code_forms(self) -> list[str]:
        codes = [*map(tidy, self.codes)]
        return [
            form for code in dict.fromkeys([*codes, *map(narrow, codes)]) for form in _forms(code)
        ]


def _unless(cell: str, codes: Sequence[str]) -> str:
    if not codes:
        return cell
    return f"CASE WHEN {cell} NOT IN ({', '.join(map(literal, codes))}) THEN {cell} END"


def _forms(code: str) -> list[str]:
    """A column of decimals writes the code -99 as `-99.0` or `-99,00`."""
    if code.removeprefix("-").isdigit():
        return [code, *(code + mark + zeros for mark in f".,{SURE_POINT}" for zeros in ("0", "00"))]
    return [code, code.replace(".", SURE_POINT)] if code[-1:].isdigit() else [code]

"""Chooses each column's spelling from its examples, and from the other columns' where needed."""

import re
from collections.abc import Sequence

from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import shown
from veilstat.ingest.columns import ColumnDraft
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.spellings import (
    COMPACT_DATE,
    Moment,
    Numeral,
    Spelling,
    Truth,
    UnixTime,
    spellings,
)

_FAMILIES: dict[ColumnType, type[Spelling]] = {
    ColumnType.INTEGER: Numeral,
    ColumnType.BOOLEAN: Truth,
    ColumnType.DATE: Moment,
    ColumnType.TIMESTAMP: Moment,
}
_DATE_AND_HOUR = re.compile(f"(?=19|20){COMPACT_DATE}(?:[01][0-9]|2[0-3])")
_SHORT_DATE = re.compile(r"([0-9]{2})([-/.])[0-9]{1,2}[-/.]([0-9]{1,2})(?![0-9])")


class Misfit(Exception):
    """A cell that the column's required type cannot hold."""

    def __init__(self, draft: ColumnDraft, cell: str) -> None:
        super().__init__()
        self.draft, self.cell = draft, cell


def choose_spellings(
    drafts: Sequence[ColumnDraft], options: ReadOptions, separator: str | None
) -> None:
    """Set every draft's spelling, and its rivals where the examples cannot tell them apart."""
    choices = [(draft, _fitting(draft, options)) for draft in drafts]
    proven = {fitting[0].convention for _, fitting in choices if len(fitting) == 1}
    for draft, fitting in choices:
        if len(fitting) > 1:
            fitting = (
                [spelling for spelling in fitting if spelling.convention in proven]
                or _customary(draft, fitting, separator)
                or fitting
            )
        draft.spelling = fitting[0] if fitting else None
        draft.rivals = fitting if len(fitting) > 1 else ()


def ambiguity(draft: ColumnDraft) -> InvalidRequest:
    cell = shown(next(cell for cell in draft.examples if not _is_sure(cell)))
    settings = " or ".join(repr(rival.convention) for rival in draft.rivals)
    option, doubt = (
        ("decimal", "has a decimal mark or a thousands mark")
        if draft.type.is_numeric
        else ("date_order", "puts the day, the month or the year first")
    )
    return InvalidRequest(
        f"Nothing in the file says whether {cell} in column {shown(draft.name)} {doubt}. Set the "
        f"option `{option}` to {settings}, or make the column text with `types`.",
        field=f"options.{option}",
    )


def is_customary(draft: ColumnDraft, separator: str | None) -> bool:
    """Whether the column would be read as it is even if no cell proved its convention."""
    return bool(draft.spelling and _customary(draft, [draft.spelling], separator))


def is_unproven(draft: ColumnDraft, options: ReadOptions) -> bool:
    """Whether the column's own cells leave its convention open."""
    return bool(draft.spelling and draft.spelling.convention) and len(_fitting(draft, options)) > 1


def rival_conventions(draft: ColumnDraft) -> set[str]:
    """The conventions that some cell had to rule out for the column to be read as it is."""
    spelling = draft.spelling
    if not isinstance(spelling, Moment):
        return {".", ","} - {spelling and spelling.convention}
    year_first = spellings(declared=False)[-1]
    is_likely = spelling.short_years and _without_unlikely_years(draft, [spelling, year_first])[1:]
    return {"dmy", "mdy", *(["ymd"] if is_likely else [])} - {spelling.convention}


def _is_sure(cell: str) -> bool:
    return any(s.matches(cell) for s in spellings(declared=True) if s.convention is None)


def _fitting(draft: ColumnDraft, options: ReadOptions) -> list[Spelling]:
    """The plainest spelling under each convention that can read all of the examples."""
    if not draft.examples or draft.required is ColumnType.TEXT:
        return []
    by_convention: dict[str | None, Spelling] = {}
    obstacle = ""
    furthest = -1
    for spelling in spellings(declared=draft.declared):
        if spelling.convention in by_convention or not is_allowed(spelling, draft, options):
            continue
        read, cell = next(
            ((n, cell) for n, cell in enumerate(draft.examples) if not spelling.matches(cell)),
            (len(draft.examples), draft.impossible),
        )
        if cell is None:
            by_convention[spelling.convention] = spelling
            if spelling.convention is None:
                break
        elif read > furthest:
            furthest, obstacle = read, cell
    if not by_convention and draft.required:
        raise Misfit(draft, obstacle)
    return _without_unlikely_years(draft, list(by_convention.values()))


def is_allowed(spelling: Spelling, draft: ColumnDraft, options: ReadOptions) -> bool:
    stated = options.decimal if isinstance(spelling, Numeral) else options.date_order
    if stated and spelling.convention not in (None, stated):
        return False
    if isinstance(spelling, UnixTime) and all(map(_DATE_AND_HOUR.fullmatch, draft.examples)):
        return False  # 2021040310 is hardly a second in 2034
    if draft.required is ColumnType.NUMBER:
        return spelling.type is ColumnType.NUMBER  # an integer's may have too many digits
    if draft.required:
        return isinstance(spelling, _FAMILIES[draft.required])
    if draft.source.stored is ColumnType.TEXT and not draft.codes:
        # The file could have stored a number, and did not. But JSON has only text for dates.
        return isinstance(spelling, Moment)
    return True


def _without_unlikely_years(draft: ColumnDraft, fitting: list[Spelling]) -> list[Spelling]:
    """Nearly every `25.12.21` can also be read year first. Doubt it only where that is usual."""
    if len(fitting) < 2 or fitting[-1].convention != "ymd":
        return fitting
    dates = [match.groups() for match in map(_SHORT_DATE.match, draft.examples) if match]
    firsts, marks, lasts = ({date[part] for date in dates} for part in range(3))
    if marks == {"-"} or (marks == {"/"} and len(firsts) < len(lasts)):
        return fitting
    return fitting[:-1]


def _customary(
    draft: ColumnDraft, fitting: list[Spelling], separator: str | None
) -> list[Spelling]:
    unsure = [cell for cell in draft.examples if not _is_sure(cell)]
    if isinstance(fitting[0], Moment):
        # No country writes 04.03.2021 for the third of April.
        custom = "dmy" if not fitting[0].short_years and all("." in c[:3] for c in unsure) else ""
    else:
        # Where commas part the cells, or the file is not delimited text, a point is a point.
        custom = "." if separator in (",", None) and not any("," in c for c in unsure) else ""
    return [spelling for spelling in fitting if spelling.convention == custom]

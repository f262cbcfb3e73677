"""Notes on what became of each column, and on text that nearly got another type."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

import duckdb

from veilstat.core.columns import ColumnType
from veilstat.engines.connection import storage_name
from veilstat.ingest.cells import GUARD, SURE_POINT, Cells, counted, listed, shown
from veilstat.ingest.columns import ColumnDraft
from veilstat.ingest.spellings import (
    FIRST_SHORT_YEAR,
    Moment,
    Numeral,
    Spelling,
    is_value,
    spellings,
)
from veilstat.ingest.stored import TABLE

_FEW_CODES = 3
_EXAMPLES = 200
_COLUMNS_NAMED = 20
_ROWS_FOR_CASES, _COLUMNS_FOR_CASES = 2**20, 100
_DATE_NAME = re.compile(r"(?i)date|datum|fecha|дата|(^|[ _])(day|dob|born)$")
_DAY_NUMBER = re.compile(rf"[1-4][0-9]{{4}}([.,{SURE_POINT}][0-9]+)?")
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|[ _])(at|ts)$")
_UNIX_TIME = re.compile(rf"1[0-9]{{9}}(([0-9]{{3}}){{0,3}}|[.,{SURE_POINT}][0-9]+)")
_DRESSED_NUMBER = re.compile(r"[$€£¥(] ?-?\d[\d., ]*\)?|-?\d[\d., ]*(?:[-%$€£]|\s[^\d\s]{1,4})")


def notes_on_columns(
    connection: duckdb.DuckDBPyConnection, cells: Cells, drafts: Sequence[ColumnDraft], rows: int
) -> list[str]:
    return [
        *_coded_cells(connection, cells, drafts, rows),
        *_remarks(drafts),
        *_letter_cases(connection, drafts, rows),
        *_near_misses(connection, drafts, rows),
    ]


def _coded_cells(
    connection: duckdb.DuckDBPyConnection, cells: Cells, drafts: Sequence[ColumnDraft], rows: int
) -> Iterator[str]:
    """A code that was meant for one column may have emptied cells of another."""
    coded = {storage_name(position): draft for position, draft in enumerate(drafts) if draft.codes}
    if not coded:
        return
    counts = ", ".join(f"count({name})" for name in coded)
    [values] = connection.execute(f"SELECT {counts} FROM {TABLE}").fetchall()  # noqa: S608
    gapped = [(draft, n) for draft, n in zip(coded.values(), values, strict=True) if n < rows]
    if not gapped:
        return
    counts = ", ".join(f"count_if({draft.is_filled_sql()})" for draft, _ in gapped)
    [filled] = connection.execute(f"SELECT {counts} FROM {cells.sql}").fetchall()  # noqa: S608
    emptied = [
        f"{counted(before - after, 'cell')} of {shown(draft.name)}"
        for (draft, after), before in zip(gapped, filled, strict=True)
        if before > after
    ]
    if emptied:
        others = counted(len(emptied) - _COLUMNS_NAMED, "more column")
        more = f" and cells of {others}" if len(emptied) > _COLUMNS_NAMED else ""
        yield f"The codes in `missing` emptied {', '.join(emptied[:_COLUMNS_NAMED])}{more}."


def _letter_cases(
    connection: duckdb.DuckDBPyConnection, drafts: Sequence[ColumnDraft], rows: int
) -> Iterator[str]:
    categorical = [
        (storage_name(position), draft)
        for position, draft in enumerate(drafts)
        if draft.type is ColumnType.TEXT and 0 < len(draft.examples) <= _EXAMPLES
    ]
    for name, draft in categorical[:_COLUMNS_FOR_CASES]:
        values = [*draft.examples]
        if rows > _EXAMPLES:
            first = f"SELECT {name} FROM {TABLE} WHERE rowid < {_ROWS_FOR_CASES}"  # noqa: S608
            distinct = f"SELECT DISTINCT * FROM ({first}) LIMIT {10 * _EXAMPLES}"  # noqa: S608
            values = [value for (value,) in connection.execute(distinct).fetchall() if value]
        spelt: dict[str, str] = {}
        for value in sorted(values):
            if (other := spelt.setdefault(value.casefold(), value)) != value:
                yield (
                    f"Column {shown(draft.name)} has both {shown(other)} and {shown(value)}, "
                    "which count as different values."
                )
                break


def _remarks(drafts: Sequence[ColumnDraft]) -> Iterator[str]:
    columns: defaultdict[str, list[str]] = defaultdict(list)
    for draft in drafts:
        remarks = _remarks_on_text if draft.type is ColumnType.TEXT else _remarks_on_values
        for remark in remarks(draft):
            columns[remark].append(draft.name)
    return (remark.format(listed(names)) for remark, names in columns.items())


def _remarks_on_values(draft: ColumnDraft) -> Iterator[str]:
    if draft.markers:
        yield f"{listed(sorted(draft.markers))} was read as missing in {{}}."
    if isinstance(draft.spelling, Moment) and draft.spelling.short_years:
        years = f"{FIRST_SHORT_YEAR} to {FIRST_SHORT_YEAR + 99}"
        yield f"Two-digit years were read as {years} in {{}}."
    is_named_date = not draft.required and _DATE_NAME.search(draft.name)
    if is_named_date and draft.examples and all(map(_DAY_NUMBER.fullmatch, draft.examples)):
        yield "The numbers in {} look like a spreadsheet's dates. If so, save them as dates."
    is_named_time = not draft.required and _TIME_NAME.search(draft.name)
    if is_named_time and draft.examples and all(map(_UNIX_TIME.fullmatch, draft.examples)):
        yield "The numbers in {} look like Unix times. `types` can make them timestamps."


def _remarks_on_text(draft: ColumnDraft) -> Iterator[str]:
    if draft.source.may_be_guarded and any(map(GUARD.search, draft.examples)):
        yield "Apostrophes that kept text from becoming a formula were removed in {}."
    if draft.required:
        return
    if draft.markers:
        markers = listed(sorted(draft.markers))
        yield f"{markers} was kept as text in {{}}. If it means missing, list it in `missing`."
    elif draft.is_blank:
        yield "There are no values in {}, so the type is text. `types` can set another."
    elif all(map(_DRESSED_NUMBER.fullmatch, draft.examples)):
        yield (
            "Units, currency signs, brackets or a trailing minus kept the numbers in {} as text. "
            "Save them as plain numbers to calculate with them."
        )
    elif draft.source.stored and all(map(is_value, draft.examples)):
        yield "The file stores the numbers in {} as text. `types` can make them numbers."


def _near_misses(
    connection: duckdb.DuckDBPyConnection, drafts: Sequence[ColumnDraft], rows: int
) -> Iterator[str]:
    suspects = [
        (draft, storage_name(position), spelling)
        for position, draft in enumerate(drafts)
        if not (draft.required or draft.spelling)
        if rows > _EXAMPLES or min(draft.examples, default=":") < ":"  # no other cells exist
        if (spelling := _nearest(draft))
    ]
    if suspects:  # most are words throughout, which their smallest cell shows at little cost
        checks = ", ".join(f"min({name}) < ':'" for _, name, _ in suspects)
        [has_digits] = connection.execute(f"SELECT {checks} FROM {TABLE}").fetchall()  # noqa: S608
        suspects = list(compress(suspects, has_digits))
    if not suspects:
        return
    cells = ", ".join(
        f"CASE WHEN NOT {spelling.matches_sql(name)} THEN {name} END AS odd_{name}, {name}"
        for _, name, spelling in suspects
    )
    surveys = ", ".join(
        f"(count({name}), count(odd_{name}), approx_top_k(odd_{name}, {_FEW_CODES + 1}))"
        for _, name, _ in suspects
    )
    [found] = connection.execute(f"SELECT {surveys} FROM (SELECT {cells} FROM {TABLE})").fetchall()  # noqa: S608
    for (draft, _, spelling), (filled, odd, codes) in zip(suspects, found, strict=True):
        kind = "numbers" if isinstance(spelling, Numeral) else "dates"
        start = f"Column {shown(draft.name)} is text, but would be {kind} without"
        if draft.impossible:
            yield f"{start} {shown(draft.impossible)}, which is out of range."
        elif odd in (0, filled) or (len(codes) > _FEW_CODES and odd > filled / 10):
            continue
        elif kind == "numbers" and all(code.lstrip("+").isdigit() for code in codes):
            yield (
                f"Column {shown(draft.name)} is text, so that codes such as {shown(codes[0])} "
                "stay as they are. `types` can make it a column of numbers."
            )
        else:
            others = " and others" if len(codes) > _FEW_CODES else ""
            yield (
                f"{start} {listed(codes[:_FEW_CODES])}{others} ({counted(odd, 'cell')}). If that "
                "means missing, list it in the option `missing`."
            )


def _nearest(draft: ColumnDraft) -> Spelling | None:
    """The spelling of most of the examples, if the rest might be a few codes."""
    cells = [*draft.examples][:_EXAMPLES]
    with_digits = [cell for cell in cells if any(map(str.isdigit, cell))]
    # The widest spellings, since the rest of the column has not been seen.
    numerals = [s for s in spellings(declared=False) if s.type == "number" and s.convention]
    moments = [s for s in spellings(declared=False) if s.type == "timestamp"]
    nearest = max(numerals + moments, key=lambda s: sum(map(s.matches, with_digits)))
    odd = len(cells) - sum(map(nearest.matches, with_digits))
    return nearest if cells and odd <= max(_FEW_CODES, len(cells) / 2) else None

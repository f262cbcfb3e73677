"""Timestamps from a date in one column and a time of day in another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import Cells, Field, find_field, literal, shown, tidy, tidy_sql
from veilstat.ingest.columns import MISSING_MARKERS, ColumnDraft
from veilstat.ingest.options import ReadOptions

_MIDNIGHT = r"[T ]00:00(:00(\.0+)?)?Z?$"
# Access, Excel, Stata and Unix have no time without a day, and lend it their first.
_LENT_DAY = "^(1899-12-3[01]|1900-01-01|1960-01-01|1970-01-01)[T ]"


def with_timestamp_types(options: ReadOptions) -> ReadOptions:
    added = dict.fromkeys(options.timestamps, ColumnType.TIMESTAMP)
    return options.model_copy(update={"types": added | options.types})


def types_in_file(types: Mapping[str, ColumnType], options: ReadOptions) -> dict[str, ColumnType]:
    """Those of the file's own columns. As text, a statistics package's time is a clock."""
    clocks = {time: ColumnType.TEXT for _, time in options.timestamps.values()}
    return clocks | {name: kind for name, kind in types.items() if name not in options.timestamps}


def with_timestamps(cells: Cells, options: ReadOptions) -> Cells:
    if not options.timestamps:
        return cells
    added = []
    for name, parts in options.timestamps.items():
        if any(field.name == tidy(name) for field in cells.fields):
            raise InvalidRequest(
                f"The file has a column {shown(name)} already. Give the timestamp another name.",
                field="options.timestamps",
            )
        added.append(_joined(tidy(name), *(_part(part, cells.fields, options) for part in parts)))
    return replace(cells, fields=[*cells.fields, *added])


def _part(name: str, fields: Sequence[Field], options: ReadOptions) -> ColumnDraft:
    field = find_field(fields, name, "timestamps")
    codes = options.missing
    if isinstance(codes, dict):
        own = (these for key, these in codes.items() if key.casefold() == field.name.casefold())
        codes = [*chain(*own)]
    return ColumnDraft(field, wanted=None, declared=False, codes=codes)


def _joined(name: str, date: ColumnDraft, time: ColumnDraft) -> Field:
    """Missing where either part is, since midnight would be a guess."""
    day = _rewritten(date, [(_MIDNIGHT, ""), (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")])
    clocks = [(_LENT_DAY, "")]
    if time.source.stored in (None, ColumnType.TEXT):  # a stored 1015 may be seconds
        clocks += [(r"^(\d\d)(\d\d)$", r"\1:\2"), (r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")]
    return Field(name, f"({day} || ' ' || {_rewritten(time, clocks)})")


def _rewritten(part: ColumnDraft, rules: Sequence[tuple[str, str]]) -> str:
    cell = tidy_sql(part.cell_sql(f"({part.source.sql})::VARCHAR"), narrowed=True)
    sql = "part"
    for pattern, replacement in rules:
        sql = f"regexp_replace({sql}, '{pattern}', '{replacement}')"
    markers = ", ".join(map(literal, sorted(MISSING_MARKERS)))
    present = f"CASE WHEN lower(part) NOT IN ({markers}) THEN {sql} END"
    return f"list_transform([{cell}], lambda part: {present})[1]"

"""The fast way through a large, clean CSV file: DuckDB's own parser reads the numbers.

That parser is lax. It is trusted only with a file whose `Survey` found no false numbers, and with
values small enough for a double to hold them exactly.
"""

import re
from collections.abc import Sequence

from veilstat.core.columns import ColumnType
from veilstat.ingest.columns import MISFIT, ColumnDraft
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.spellings import Numeral, is_value

_PLAIN = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]+)?")


def plain_columns(
    drafts: Sequence[ColumnDraft], options: ReadOptions, separator: str | None
) -> list[ColumnDraft]:
    marks = {options.decimal, *(draft.spelling.convention for draft in drafts if draft.spelling)}
    if "," in marks or not ("." in marks or separator == ","):
        return []  # a later `1.000` might be a thousand
    return [
        draft
        for draft in drafts
        if isinstance(draft.spelling, Numeral)
        and not (draft.codes or draft.markers or is_value(draft.name))
        and all(map(_PLAIN.fullmatch, draft.examples))
    ]


def value_sql(draft: ColumnDraft) -> str:
    """As `ColumnDraft.value_sql`, for a column that has been read as doubles."""
    number = draft.source.sql
    is_odd = f"abs({number}) >= 1e15"  # as NaN is, in DuckDB
    if draft.type is ColumnType.INTEGER:
        is_odd += f" OR {number} <> trunc({number})"
    return f"CASE WHEN {is_odd} THEN error('{MISFIT}') ELSE {number} + 0.0 END"

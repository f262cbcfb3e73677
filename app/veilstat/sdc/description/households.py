"""Finds the household's id, and the columns that its members share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded, code_column, run_starts
from veilstat.core.conversion import is_text
from veilstat.core.description import KnownColumns
from veilstat.core.equivalence import households_of
from veilstat.core.tables import ReadableTable
from veilstat.sdc.description import vocabulary
from veilstat.sdc.description.vocabulary import Wording

_ROWS_SEEN, _CELLS_SEEN = 2000, 500_000
_FEWEST_HOUSEHOLDS = 20
_LARGEST_MEAN_SIZE = 15
_STRAY_SHARE = 0.05
_SEXES = ({"male", "female"}, {"m", "f"}, {"man", "woman"})


def find_household(table: ReadableTable) -> str | None:
    """The one that was stated, or else the one that the first rows suggest."""
    known = table.known
    if stated := [c.name for c in table.columns if known.of(c.name).role == "household"]:
        return stated[0]
    head = table.head(min(_ROWS_SEEN, _CELLS_SEEN // len(table.columns)))
    candidates: list[str] = [name for name in head.column_names if known.of(name).role is None]
    for name in candidates:
        if Wording.of(name, known).says(vocabulary.HOUSEHOLD) and _has_small_groups(head[name]):
            return name
    sexes = [name for name in head.column_names if is_sex(name, head[name], known)]
    found = [name for name in candidates if sexes and _groups(head, name, sexes, known)]
    return next(iter(found), None)


def _has_small_groups(column: pa.ChunkedArray) -> bool:
    return bool(len(column) <= _LARGEST_MEAN_SIZE * pc.count_distinct(column).as_py())


def _groups(head: pa.Table, name: str, sexes: list[str], known: KnownColumns) -> bool:
    """Whether it marks runs of a few rows that share a column, yet are not one person's."""
    column, wording = head[name], Wording.of(name, known)
    if not (is_text(column) or pa.types.is_integer(column.type)) or not _has_small_groups(column):
        return False
    if any(map(wording.says, (vocabulary.KNOWN_TO_OTHERS, vocabulary.QUANTITY))):
        return False
    groups = households_of(head, name)
    is_in_runs = len(run_starts(groups.codes)) == groups.size
    if not is_in_runs or np.count_nonzero(groups.counts() > 1) < _FEWEST_HOUSEHOLDS:
        return False
    others = (code_column(head[other]) for other in head.column_names if other != name)
    return not all(is_shared(code_column(head[sex]), groups) for sex in sexes) and any(
        is_shared(other, groups) for other in others
    )


def is_sex(name: str, column: pa.ChunkedArray, known: KnownColumns) -> bool:
    values = pc.unique(column).drop_null() if is_text(column) else []
    is_spelt_out = len(values) == 2 and set(pc.utf8_lower(values).to_pylist()) in _SEXES
    return is_spelt_out or Wording.of(name, known).says(vocabulary.SEX)


def first_rows(groups: Coded) -> Integers:
    """The first row of each group. Every code must be in use."""
    rows = np.zeros(groups.size, dtype=np.intp)
    rows[groups.codes[::-1]] = np.arange(len(groups.codes))[::-1]
    return rows


def is_shared(column: Coded, groups: Coded) -> bool:
    """Whether members agree, but for far fewer than chance would part. Surveys have slips."""
    rows = len(groups.codes)
    strays = np.count_nonzero(column.codes != column.codes[first_rows(groups)][groups.codes])
    by_chance = (rows - groups.size) * (1 - np.square(column.counts() / max(rows, 1)).sum())
    return bool(by_chance >= 1 and strays <= _STRAY_SHARE * by_chance)

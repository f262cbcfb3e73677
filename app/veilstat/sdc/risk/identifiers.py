"""Detection of direct identifiers: contact details, and values that only one person has."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded, code_column
from veilstat.core.conversion import is_text, value_type
from veilstat.core.equivalence import count_people
from veilstat.sdc.risk.schemas import DirectIdentifier

_SAMPLE_ROWS = 20_000
_NEAR_UNIQUE_SHARE = 0.9
_NEAR_UNIQUE_MIN_CELLS = 20

# Each pattern, with the share of cells that must match. An address is unmistakable even in a
# few cells of free text, whereas digits in groups may be any code.
_PATTERNS = (
    ("email", r"[\pL\pN._%+-]+@[\pL\pN-]+(\.[\pL\pN-]+)*\.\pL{2,}", 0.01),
    ("ip_address", r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}\d{1,3}$", 0.5),
    ("phone", r"(^|\s)\+\d([ ()./-]{0,2}\d){8,14}\b", 0.05),
    ("phone", r"^(\(?0\d([ ()/-]{0,2}\d){7,11}|(\d ?)?\(\d{2,5}\)[ \d-]{6,10})$", 0.5),
    ("phone", r"^(\d[ .-])?\d{3}[ .-]\d{3}[ .-]\d{2}[ -]?\d{2}$", 0.5),
)


def find_identifiers(table: pa.Table, units: Coded | None = None) -> list[DirectIdentifier]:
    """The columns of text or whole numbers that look like direct identifiers.

    With `units`, a value that only one person has is unique however many rows repeat it.
    """
    rows = _sampled_rows(table.num_rows)
    found = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not (is_text(column) or pa.types.is_integer(value_type(column))):
            continue
        sample = _take(column, rows).cast(value_type(column))
        match = _matching_pattern(name, sample.drop_null()) if is_text(column) else None
        # Values are rarer in a sample than in the table, so only suspects need a full count.
        if not match and _near_unique(name, sample, units.take(rows) if units else None):
            match = _near_unique(name, column, units)
        if match:
            found.append(match)
    return found


@lru_cache(maxsize=1)
def _sampled_rows(rows: int) -> Integers:
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, _SAMPLE_ROWS), replace=False))


def _take(column: pa.ChunkedArray, rows: Integers) -> pa.ChunkedArray:
    """Filtering goes chunk by chunk, where `take` would first copy the whole column."""
    wanted = np.zeros(len(column), dtype=np.bool_)
    wanted[rows] = True
    return column.filter(pa.array(wanted))


def _matching_pattern(name: str, cells: pa.ChunkedArray) -> DirectIdentifier | None:
    if len(cells) == 0:
        return None
    values, counts = pc.value_counts(cells).flatten()
    for kind, pattern, least_share in _PATTERNS:
        matches = pc.sum(counts.filter(pc.match_substring_regex(values, pattern)), min_count=0)
        if (share := matches.as_py() / len(cells)) >= least_share:
            return DirectIdentifier(column=name, kind=kind, share=share)
    return None


def _near_unique(name: str, cells: pa.ChunkedArray, units: Coded | None) -> DirectIdentifier | None:
    coded = code_column(cells)
    filled = coded.codes[~coded.is_missing()]
    if len(filled) < _NEAR_UNIQUE_MIN_CELLS:
        return None
    share = float(np.mean(count_people(coded, units)[filled] == 1))
    if share < _NEAR_UNIQUE_SHARE:
        return None
    return DirectIdentifier(column=name, kind="near_unique", share=share)

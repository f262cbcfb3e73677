"""Detection of direct identifiers: names, contact details, and values that only one person has."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded, code_column
from veilstat.core.conversion import is_text, to_numbers, value_type
from veilstat.core.description import KnownColumns
from veilstat.core.equivalence import count_people
from veilstat.sdc.description import vocabulary
from veilstat.sdc.description.vocabulary import Wording, as_words
from veilstat.sdc.risk.schemas import DirectIdentifier

HOLDS = {
    "name": "people's names",
    "email": "e-mail addresses",
    "phone": "phone numbers",
    "ip_address": "IP addresses",
    "personal": "people's own numbers or addresses",
    "near_unique": "values that only one person has",
    "stated": "identifiers, by its description",
}

_SAMPLE_ROWS = 20_000
_NEAR_UNIQUE_SHARE = 0.9
_NEAR_UNIQUE_MIN_CELLS = 20
_MOST_ANSWERS = 20
_VALUES_READ, _NAMES_SHARE, _FEWEST_NAMES = 500, 0.25, 4
_LEAST_SERIAL = 10**7

# Each pattern, with the share of cells that must match. An address is unmistakable even in a
# few cells of free text, whereas digits in groups may be any code.
_PATTERNS = (
    ("email", r"[\pL\pN._%+-]+@[\pL\pN-]+(\.[\pL\pN-]+)*\.\pL{2,}", 0.01),
    ("ip_address", r"^((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}\d{1,3}$", 0.5),
    ("phone", r"(^|\s)\+\d([ ()./-]{0,2}\d){8,14}\b", 0.05),
    ("phone", r"^(\(?0\d([ ()/-]{0,2}\d){7,11}|(\d ?)?\(\d{2,5}\)[ \d-]{6,10})$", 0.5),
    ("phone", r"^(\d[ .-])?\d{3}[ .-]\d{3}[ .-]\d{2}[ -]?\d{2}$", 0.5),
)


def direct_identifier(
    name: str, column: pa.ChunkedArray, known: KnownColumns, units: Coded | None = None
) -> DirectIdentifier | None:
    """Whether the column names people outright. An amount or a postcode does not, however rare."""
    if stated := known.of(name).role:
        found = DirectIdentifier(column=name, kind="stated", share=1)
        return found if stated == "identifier" else None
    wording = Wording.of(name, known)
    suspect = next(iter(find_identifiers(pa.table({name: column}), units)), None)
    if suspect and suspect.kind != "near_unique":
        return suspect
    cells = _take(column, _sampled_rows(len(column))).cast(value_type(column)).drop_null()
    values = pc.unique(cells)
    if is_text(column) and len(values) and _are_names(values, wording):
        return DirectIdentifier(column=name, kind="name", share=1)
    if wording.says(vocabulary.KNOWN_TO_OTHERS) or not (is_text(column) or _are_whole(values)):
        return None
    if suspect and (not are_numbers(values) or is_serial(column, wording)):
        return suspect
    # "Has a telephone" has few answers, and so has a person's number within their household.
    is_varied = len(values) > min(_MOST_ANSWERS, max(2, len(cells) / 2))
    if (
        is_varied
        and wording.says(vocabulary.PERSONAL_DETAIL)
        and not wording.says(vocabulary.AMOUNT)
    ):
        return DirectIdentifier(column=name, kind="personal", share=1)
    return None


def _are_names(values: pa.Array, wording: Wording) -> bool:
    """Names recur, so being rare is no test of them."""
    if wording.says(vocabulary.PERSONAL_NAME):
        return True
    read = [as_words(text[:80]).split() for text in values[:_VALUES_READ].to_pylist()]
    names = sum(len(words) <= 4 and not vocabulary.COMMON_NAMES.isdisjoint(words) for words in read)
    return names >= max(_FEWEST_NAMES, _NAMES_SHARE * len(read))


def _are_whole(values: pa.Array) -> bool:
    """pandas holds whole numbers as floats once one is missing."""
    if pa.types.is_floating(values.type):
        return bool(pc.all(pc.equal(pc.floor(values), values)).as_py())
    return bool(pa.types.is_integer(values.type))


def are_numbers(values: pa.Array) -> bool:
    return bool(np.mean(np.isnan(to_numbers(values))) < 0.5)


def is_serial(column: pa.ChunkedArray, wording: Wording) -> bool:
    """Whether whole numbers that hardly repeat are labels, as opposed to amounts."""
    if wording.says(vocabulary.SERIAL):
        return True
    if wording.says(vocabulary.QUANTITY) or wording.says(vocabulary.SENSITIVE):
        return False
    numbers = to_numbers(pc.unique(column))
    least, most = np.nanmin(numbers), np.nanmax(numbers)
    consecutive = most - least < 1.5 * len(numbers)
    one_length = least >= _LEAST_SERIAL and len(f"{least:.0f}") == len(f"{most:.0f}")
    return bool(consecutive or one_length)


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

"""How a request gives a table of counts: as the rows of a CSV file, with the header first."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from veilstat.sdc.anonymize.hierarchy_specs import WrittenValue

Unit = Literal["people", "households"]
UNITS: tuple[Unit, ...] = get_args(Unit)
HOUSEHOLD_SIZE = "household_size"
"""What a margin calls a household's number of members, unless a column has that name."""
MAX_COUNT_ROWS = 200_000
_MOST_CHARACTERS = 1_000

Rows = list[list[str | None]]


def _is_a_table(rows: Rows) -> Rows:
    header = rows[0]
    if not all(header) or len(set(header)) < len(header):
        raise ValueError("The first row must give each column a name of its own")
    if not set(UNITS) & set(header) or header[0] in UNITS:
        raise ValueError(
            "The first row must name what is counted by, and then `people` or `households`"
        )
    for row in rows:
        if len(row) != len(header):
            raise ValueError(f"The row {str(row)[:80]} does not have {len(header)} cells")
        if any(len(cell or "") > _MOST_CHARACTERS for cell in row):
            raise ValueError(f"A cell may have {_MOST_CHARACTERS:,} characters")
    return rows


CountRows = Annotated[
    list[Annotated[list[WrittenValue], Field(min_length=1, max_length=12)]],
    Field(min_length=2, max_length=MAX_COUNT_ROWS + 1),
    AfterValidator(_is_a_table),
]


def key_columns(rows: Rows) -> list[str]:
    """Those that say who is counted."""
    return [name for name in rows[0] if name and name not in UNITS]

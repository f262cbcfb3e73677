"""What a table's columns are."""

import pyarrow as pa

from veilstat.api.result import COLUMNS_FILE, HeldFiles, Result
from veilstat.api.tables import Frame, MemoryTable, Statements
from veilstat.core.columns import find_column
from veilstat.sdc.description import proposal

_LISTED = {"name", "role", "scale", "household_level", "label", "reason"}


def describe(
    table: Frame, description: Statements | None = None, *, privacy_unit: str | None = None
) -> Result[Frame]:
    """Each column's role and scale, as the other functions take them. `data` has a row for each.

    `description` corrects the proposal, as in `{"w": {"role": "weight"}}`. Give it to them too.
    """
    source, files = MemoryTable(table, description=description), HeldFiles()
    if privacy_unit is not None:
        find_column(source.columns, str(privacy_unit), field="privacy_unit")
    found = proposal.describe(source, privacy_unit)
    rows = [column.model_dump(include=_LISTED) for column in found.columns]
    files.write(COLUMNS_FILE, pa.Table.from_pylist(rows))
    return Result(source, found, files)

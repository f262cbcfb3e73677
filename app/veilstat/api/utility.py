"""How far a released table is from its original."""

from collections.abc import Sequence
from typing import Any

from veilstat.api.result import HeldFiles, Result, request_of
from veilstat.api.tables import Frame, MemoryTable, Statements
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.core.tables import ReadableTable
from veilstat.sdc.description.households import find_household
from veilstat.sdc.description.proposal import describe_rows, stated_weight
from veilstat.sdc.utility.comparison import Original
from veilstat.sdc.utility.report import utility_report
from veilstat.sdc.utility.schemas import Utility, UtilityOptions


def utility(
    original: Frame, released: object, *, description: Statements | None = None, **fields: Any
) -> Result[Frame]:
    """Compare two tables, which may be of different kinds, on the columns that they share.

    `description` is the original's. `fields` are those of `UtilityOptions`, such as `columns`,
    `weight` and `hierarchies`.
    """
    options, files = request_of(UtilityOptions, **fields), HeldFiles()
    before = MemoryTable(original, "original table", description)
    after = MemoryTable(released, "released table")
    options = options.complete(before.columns, after.columns)
    return Result(before, compare_tables(before, after, options, files), files)


def compare_tables(
    before: ReadableTable,
    after: ReadableTable,
    options: UtilityOptions,
    out: Destination,
    identifiers: Sequence[str] = (),
) -> Utility:
    out.progress(0, "Reading the tables")
    if options.weight is None and (weight := stated_weight(before.columns, before.known)):
        options = options.model_copy(update={"weight": weight})
        options = options.complete(before.columns, after.columns)
    wanted = {*(options.columns or ()), options.weight, options.released_weight}
    original, released = (
        table.read([c.name for c in table.columns if options.columns is None or c.name in wanted])
        for table in (before, after)
    )
    household = find_household(before) if options.columns is None else None
    described = describe_rows(before, original, household)
    ids = [column.name for column in described.columns if column.is_id and not options.columns]
    out.progress(0.15, "Matching their values")
    comparison = Original(
        original,
        columns=options.columns,
        categorical=[*options.categorical, *described.codes],
        identifiers=[*identifiers, *ids],
        weights=options.weight,
    ).compare(released, weights=options.released_weight, hierarchies=options.hierarchies)
    out.progress(0.35, "Measuring distances")
    result = comparison.utility
    out.progress(0.85, "Drawing the report")
    subtitle = (
        f"{after.name} (version {after.version}) against its original, "
        f"{before.name} (version {before.version})"
    )
    out.write(REPORT_FILE, utility_report(comparison, subtitle).html())
    return result

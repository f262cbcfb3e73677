"""How far a released table is from its original."""

from collections.abc import Sequence
from typing import Any

from veilstat.api.result import HeldFiles, Result, request_of
from veilstat.api.tables import Frame, MemoryTable, ReadableTable
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.sdc.utility.comparison import Original
from veilstat.sdc.utility.report import utility_report
from veilstat.sdc.utility.schemas import Utility, UtilityOptions


def utility(original: Frame, released: object, **fields: Any) -> Result[Frame]:
    """Compare two tables, which may be of different kinds, on the columns that they share.

    `fields` are those of `UtilityOptions`, such as `columns`, `weight` and `hierarchies`.
    """
    options, files = request_of(UtilityOptions, **fields), HeldFiles()
    before, after = MemoryTable(original, "original table"), MemoryTable(released, "released table")
    codes = {"categorical": options.categorical + before.coded_columns()}
    options = options.model_copy(update=codes).complete(before.columns, after.columns)
    return Result(before, compare_tables(before, after, options, files), files)


def compare_tables(
    before: ReadableTable,
    after: ReadableTable,
    options: UtilityOptions,
    out: Destination,
    identifiers: Sequence[str] = (),
) -> Utility:
    out.progress(0, "Reading the tables")
    wanted = {*(options.columns or ()), options.weight, options.released_weight}
    original, released = (
        table.read([c.name for c in table.columns if options.columns is None or c.name in wanted])
        for table in (before, after)
    )
    out.progress(0.15, "Matching their values")
    comparison = Original(
        original,
        columns=options.columns,
        categorical=options.categorical,
        identifiers=identifiers,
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

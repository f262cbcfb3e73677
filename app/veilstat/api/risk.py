"""Re-identification risk."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import pyarrow as pa

from veilstat.api.result import RECORDS_FILE, HeldFiles, Result, request_of
from veilstat.api.tables import Frame, MemoryTable, Statements
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.core.tables import ReadableTable
from veilstat.sdc.description.households import find_household
from veilstat.sdc.description.proposal import stated_weight
from veilstat.sdc.risk.assessment import assess
from veilstat.sdc.risk.microdata import ReadColumn, read_microdata
from veilstat.sdc.risk.report import risk_report
from veilstat.sdc.risk.roles import with_roles
from veilstat.sdc.risk.schemas import RiskRequest, RiskResult
from veilstat.sdc.risk.summary import minimal_uniques, record_scores, subset_uniques, summarise

_READ, _ASSESSED = 0.2, 0.85


def risk(
    table: Frame,
    *,
    quasi_identifiers: Sequence[str] | None = None,
    description: Statements | None = None,
    **fields: Any,
) -> Result[Frame]:
    """Find who can be re-identified. `data` has each record's scores, in the table's order.

    `fields` are those of `RiskRequest`, such as `sensitive`, `weight` and `population_size`.
    """
    if quasi_identifiers is not None:
        fields["quasi_identifiers"] = quasi_identifiers
    request = request_of(RiskRequest, **fields)
    source, files = MemoryTable(table, description=description), HeldFiles()
    request = with_roles(request, source.columns, source.known)
    request.check(source.columns, source.rows.num_rows)
    return Result(source, assess_columns(source, source.rows.column, request, files), files)


def assess_columns(
    table: ReadableTable,
    read: ReadColumn,
    request: RiskRequest,
    out: Destination,
    notes: Sequence[str] = (),
) -> RiskResult:
    names = [column.name for column in table.columns]
    ids = {
        "weight": request.weight or stated_weight(table.columns, table.known),
        "household": request.household or find_household(table),
    }
    request = request.model_copy(update=ids)
    reads = count()

    def read_with_progress(name: str) -> pa.ChunkedArray:
        out.progress(_READ * next(reads) / len(names), "Reading the table")
        return read(name)

    assessment = assess(
        read_microdata(names, read_with_progress, request, table.known),
        request,
        lambda done, stage: out.progress(_READ + (_ASSESSED - _READ) * done, stage),
    )
    out.progress(_ASSESSED, "Writing the report")
    result = summarise(assessment, notes)
    out.write(REPORT_FILE, risk_report(assessment, result).html())
    out.write(RECORDS_FILE, record_scores(assessment))
    out.write("msus.csv", minimal_uniques(assessment))
    out.write("subsets.csv", subset_uniques(assessment))
    return result

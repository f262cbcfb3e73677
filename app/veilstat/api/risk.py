"""Re-identification risk."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import pyarrow as pa

from veilstat.api.result import RECORDS_FILE, HeldFiles, Result, request_of
from veilstat.api.tables import Frame, MemoryTable
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.sdc.risk.assessment import assess
from veilstat.sdc.risk.microdata import ReadColumn, read_microdata
from veilstat.sdc.risk.report import risk_report
from veilstat.sdc.risk.schemas import RiskRequest, RiskResult
from veilstat.sdc.risk.summary import minimal_uniques, record_scores, subset_uniques, summarise

_READ, _ASSESSED = 0.2, 0.85


def risk(table: Frame, *, quasi_identifiers: Sequence[str], **fields: Any) -> Result[Frame]:
    """Find who can be re-identified. `data` has each record's scores, in the table's order.

    `fields` are those of `RiskRequest`, such as `sensitive`, `weight` and `population_size`.
    """
    request = request_of(RiskRequest, quasi_identifiers=quasi_identifiers, **fields)
    source, files = MemoryTable(table), HeldFiles()
    request.check(source.columns, source.rows.num_rows)
    result = assess_columns(source.rows.column_names, source.rows.column, request, files)
    return Result(source, result, files)


def assess_columns(
    names: Sequence[str],
    read: ReadColumn,
    request: RiskRequest,
    out: Destination,
    notes: Sequence[str] = (),
) -> RiskResult:
    reads = count()

    def read_with_progress(name: str) -> pa.ChunkedArray:
        out.progress(_READ * next(reads) / len(names), "Reading the table")
        return read(name)

    assessment = assess(
        read_microdata(names, read_with_progress, request),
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

"""Synthetic tables from models of the real rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from veilstat.api.result import HeldFiles, Result, request_of
from veilstat.api.tables import Frame, MemoryTable, Statements
from veilstat.core.errors import InvalidRequest
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.core.tables import ReadableTable
from veilstat.sdc.description.proposal import describe_rows
from veilstat.sdc.synthesis.exports import PopulationFiles
from veilstat.sdc.synthesis.pipeline import synthesise
from veilstat.sdc.synthesis.report import synthesis_report
from veilstat.sdc.synthesis.roles import with_described_codes, with_ids
from veilstat.sdc.synthesis.schemas import ModelRequest, SynthesisResult, complete
from veilstat_client.row_files import File, census_fields


def synthesize(
    table: Frame,
    *,
    rows: int | None = None,
    description: Statements | None = None,
    margin_files: File | Sequence[File] = (),
    area_file: File | None = None,
    **fields: Any,
) -> Result[Frame]:
    """Draw synthetic people, who are in `data`. This is not differential privacy.

    `fields` are those of `ModelRequest`, such as `method`, `columns`, `household` and `weight`.
    `margin_files` are CSV files of known counts, or folders of them, and `area_file` is one of
    small areas and their sizes.
    """
    if fields.get("method") == "dp":
        raise InvalidRequest(
            "The method `dp` needs the service, which keeps the budget.", field="method"
        )
    try:
        fields |= census_fields(margin_files, area_file, fields.get("margin_tables"))
    except ValueError as error:
        raise InvalidRequest(str(error)) from None
    request = request_of(ModelRequest, rows=rows, **fields)
    source, files = MemoryTable(table, description=description), HeldFiles()
    request = complete(request, source.columns)
    return Result(source, synthesize_table(source, request, files), files, recipe=request)


def synthesize_table(
    table: ReadableTable, request: ModelRequest, out: Destination
) -> SynthesisResult:
    request = with_ids(request, table)
    names = [request.household, request.weight, *(request.columns or [])]
    real = table.read([name for name in names if name is not None])
    description = describe_rows(table, real, request.household)
    request = with_described_codes(request, description, real)
    files = PopulationFiles(request.formats, description, out)
    made = synthesise(
        real, request, files.write, np.random.default_rng(), out.progress, table.known
    )
    made.result.notes += files.export(made.result)
    if made.comparison and made.audit:
        subtitle = f"{table.name}, version {table.version}"
        report = synthesis_report(made.result, made.comparison, made.audit, subtitle)
        out.write(REPORT_FILE, report.html())
    return made.result

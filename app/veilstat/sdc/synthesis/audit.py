"""Measures a private file against the real rows. The result is exact, and for the owner alone."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from veilstat.core.output import REPORT_FILE, Destination
from veilstat.core.reports.safe_csv import read_options
from veilstat.sdc.synthesis.disclosure import Audit
from veilstat.sdc.synthesis.draws import BATCH_ROWS
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.pipeline import as_original
from veilstat.sdc.synthesis.report import audit_report
from veilstat.sdc.synthesis.schemas import ModelRequest, SynthesisAuditResult
from veilstat.sdc.synthesis.survey import HouseholdSample, arrange, encode
from veilstat.sdc.synthesis.verdict import judge

_CAVEAT = "The file is differentially private, but this report is exact: keep it private."


def audit_file(
    path: Path, real: pa.Table, request: ModelRequest, subtitle: str, out: Destination
) -> SynthesisAuditResult:
    """`request` names the file's columns, and the weight of the real rows."""
    rng = np.random.default_rng()
    sample, roles = arrange(real, request)
    survey = encode(sample, roles, request, rng)

    made = _first_rows(path, real.select(request.columns).schema)
    ones = np.ones(made.num_rows, dtype=np.int64)
    comparison = as_original(sample, survey).compare(made.select(roles.modelled))
    audit = Audit(survey, HouseholdSample(made, Layout(ones), ones.astype(np.float64)), None, rng)
    out.write(REPORT_FILE, audit_report(comparison, audit, subtitle, _CAVEAT, []).html())
    utility, disclosure = comparison.utility, audit.disclosure
    return SynthesisAuditResult(
        **dict(judge(disclosure, utility)), utility=utility, disclosure=disclosure
    )


def _first_rows(path: Path, schema: pa.Schema) -> pa.Table:
    batches, rows = [], 0
    with pyarrow.csv.open_csv(path, *read_options(schema)) as reader:
        for batch in reader:
            batches.append(batch)
            if (rows := rows + batch.num_rows) >= BATCH_ROWS:
                break
    return pa.Table.from_batches(batches, schema).slice(0, BATCH_ROWS)

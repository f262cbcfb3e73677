"""Measures a private file against the real rows. The result is exact, and for the owner alone."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from veilstat.core.errors import NotFound
from veilstat.dp.synthesis.schemas import SynthesisRequest
from veilstat.sdc.synthesis.comparison import as_original
from veilstat.sdc.synthesis.disclosure import Audit
from veilstat.sdc.synthesis.draws import BATCH_ROWS
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.report import audit_report
from veilstat.sdc.synthesis.results import SynthesisAuditResult
from veilstat.sdc.synthesis.survey import HouseholdSample, arrange, encode
from veilstat_server.features.synthesis.jobs import DATA, REPORT, AuditTask
from veilstat_server.jobs.folders import JobFolders
from veilstat_server.jobs.kinds import JobContext

_CAVEAT = "The file is differentially private, but this report is exact: keep it private."


def run(task: AuditTask, job: JobContext) -> SynthesisAuditResult:
    names = [name for name in (task.weight, *task.columns) if name is not None]
    real = job.table.read(names)
    request, rng = (
        SynthesisRequest(columns=task.columns, weight=task.weight),
        np.random.default_rng(),
    )
    sample, roles = arrange(real, request)
    survey = encode(sample, roles, request, rng)

    made = _first_rows(job, task, real.select(task.columns).schema)
    ones = np.ones(made.num_rows, dtype=np.int64)
    comparison = as_original(sample, survey).compare(made.select(roles.modelled))
    audit = Audit(survey, HouseholdSample(made, Layout(ones), ones.astype(np.float64)), None, rng)
    subtitle = f"{task.dataset}, version {job.table.version}: job {task.job_id}"
    audit_report(comparison, audit, subtitle, _CAVEAT, []).write(job.file(REPORT))
    return SynthesisAuditResult(utility=comparison.utility, disclosure=audit.disclosure)


def _first_rows(job: JobContext, task: AuditTask, schema: pa.Schema) -> pa.Table:
    path = JobFolders(job.settings).results / task.job_id / DATA
    if not path.is_file():
        raise NotFound("That job's file has been deleted.")
    reader = pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=schema.names, skip_rows_after_names=1),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
    )
    batches, rows = [], 0
    with reader:
        for batch in reader:
            batches.append(batch)
            if (rows := rows + batch.num_rows) >= BATCH_ROWS:
                break
    return pa.Table.from_batches(batches, schema)

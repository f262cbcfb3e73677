"""Measures a private file against the real rows. The result is exact, and for the owner alone."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from app.datasets.catalog import version_by_id
from app.datasets.storage import load_rows
from app.errors import NotFound
from app.jobs.folders import JobFolders
from app.jobs.kinds import JobContext
from app.synthesis.comparison import as_original
from app.synthesis.disclosure import Audit
from app.synthesis.draws import BATCH_ROWS
from app.synthesis.households import Layout
from app.synthesis.jobs import DATA, REPORT, AuditTask
from app.synthesis.report import audit_report
from app.synthesis.results import AuditResult
from app.synthesis.schemas import SynthesisRequest
from app.synthesis.survey import Sample, arrange, encode

_CAVEAT = "The file is differentially private, but this report is exact: keep it private."


def run(task: AuditTask, job: JobContext) -> AuditResult:
    with job.database.read() as connection:
        version = version_by_id(connection, task.version_id)
    names = [name for name in (task.weight, *task.columns) if name is not None]
    real = load_rows(job.settings, version, names)
    request, rng = (
        SynthesisRequest(columns=task.columns, weight=task.weight),
        np.random.default_rng(),
    )
    sample, roles = arrange(real, request)
    survey = encode(sample, roles, request, rng)

    made = _first_rows(job, task, real.select(task.columns).schema)
    ones = np.ones(made.num_rows, dtype=np.int64)
    comparison = as_original(sample, survey).compare(made.select(roles.modelled))
    audit = Audit(survey, Sample(made, Layout(ones), ones.astype(np.float64)), None, rng)
    subtitle = f"{task.dataset}, version {version.number}: job {task.job_id}"
    audit_report(comparison, audit, subtitle, _CAVEAT, []).write(job.file(REPORT))
    return AuditResult(utility=comparison.utility, disclosure=audit.disclosure)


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

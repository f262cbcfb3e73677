"""Runs model-based synthesis in a worker."""

import numpy as np

from app.datasets.catalog import version_by_id
from app.datasets.storage import load_rows
from app.jobs.kinds import JobContext
from app.reports.safe_csv import write_csv
from app.synthesis.jobs import DATA, REPORT, SynthesisTask
from app.synthesis.pipeline import synthesise
from app.synthesis.report import synthesis_report
from app.synthesis.results import SynthesisResult


def run(task: SynthesisTask, job: JobContext) -> SynthesisResult:
    request = task.request
    with job.database.read() as connection:
        version = version_by_id(connection, task.version_id)
    names = [request.household, request.weight, *(request.columns or [])]
    table = load_rows(job.settings, version, [name for name in names if name is not None])
    data = job.file(DATA)
    made = synthesise(
        table,
        request,
        lambda batch: write_csv(batch, data, append=data.exists()),
        np.random.default_rng(),
        job.progress,
    )
    if made.comparison and made.audit:
        subtitle = f"{task.dataset}, version {version.number}"
        synthesis_report(made.result, made.comparison, made.audit, subtitle).write(job.file(REPORT))
    return made.result

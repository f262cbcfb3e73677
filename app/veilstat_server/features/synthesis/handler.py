"""Runs model-based synthesis in a worker."""

import numpy as np

from veilstat.core.reports.safe_csv import write_csv
from veilstat.sdc.synthesis.pipeline import synthesise
from veilstat.sdc.synthesis.report import synthesis_report
from veilstat.sdc.synthesis.results import SynthesisResult
from veilstat_server.features.synthesis.jobs import DATA, REPORT, SynthesisTask
from veilstat_server.jobs.kinds import JobContext


def run(task: SynthesisTask, job: JobContext) -> SynthesisResult:
    request = task.request
    names = [request.household, request.weight, *(request.columns or [])]
    table = job.table.read([name for name in names if name is not None])
    data = job.file(DATA)
    made = synthesise(
        table,
        request,
        lambda batch: write_csv(batch, data, append=data.exists()),
        np.random.default_rng(),
        job.progress,
    )
    if made.comparison and made.audit:
        subtitle = f"{task.dataset}, version {job.table.version}"
        synthesis_report(made.result, made.comparison, made.audit, subtitle).write(job.file(REPORT))
    return made.result

"""What a worker runs."""

from contextlib import AbstractContextManager
from itertools import count

import pyarrow as pa

from app.datasets.catalog import version_by_id
from app.datasets.storage import open_version
from app.engines.duck import Session, engine_for
from app.engines.exact import read_columns
from app.jobs.kinds import JobContext
from app.policy.columns import find_column
from app.reports.safe_csv import write_csv
from app.risk import listings
from app.risk.assessment import assess
from app.risk.jobs import RiskJob
from app.risk.microdata import read_microdata
from app.risk.report import risk_report
from app.risk.schemas import RiskResult
from app.risk.summary import summarise

_READ, _ASSESSED = 0.2, 0.85


def run(task: RiskJob, job: JobContext) -> RiskResult:
    names = [column.name for column in task.columns]
    reads = count()

    def read(name: str) -> pa.ChunkedArray:
        job.progress(_READ * next(reads) / len(names), "Reading the table")
        with _open(task, job) as session:
            return read_columns(session, task.columns, [find_column(task.columns, name)])[name]

    assessment = assess(
        read_microdata(names, read, task.request),
        task.request,
        lambda done, stage: job.progress(_READ + (_ASSESSED - _READ) * done, stage),
    )
    job.progress(_ASSESSED, "Writing the report")
    result = summarise(assessment, task.notes)
    risk_report(assessment, result).write(job.file("report.html"))
    write_csv(listings.record_scores(assessment), job.file("records.csv"))
    write_csv(listings.minimal_uniques(assessment), job.file("msus.csv"))
    write_csv(listings.subset_uniques(assessment), job.file("subsets.csv"))
    return result


def _open(task: RiskJob, job: JobContext) -> AbstractContextManager[Session]:
    if task.version_id is None:
        return engine_for(job.settings).session([job.input_file] if job.input_file else [])
    with job.database.read() as connection:
        return open_version(job.settings, version_by_id(connection, task.version_id))

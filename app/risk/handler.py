"""What a worker runs."""

from contextlib import AbstractContextManager
from itertools import count

import pyarrow as pa

from app.datasets.catalog import Version, version_by_id
from app.datasets.storage import open_rows, open_version
from app.engines.duck import DuckSession, engine_for
from app.engines.exact import count_rows, in_batches, read_columns
from app.jobs.kinds import JobContext
from app.reports.safe_csv import write_csv
from app.risk import listings
from app.risk.assessment import assess
from app.risk.from_counts import assess_from_counts
from app.risk.jobs import RiskJob
from app.risk.microdata import read_microdata
from app.risk.report import classes_report, risk_report
from app.risk.schemas import RiskResult
from app.risk.summary import summarise

_READ, _ASSESSED = 0.2, 0.85


def run(task: RiskJob, job: JobContext) -> RiskResult:
    version = None
    if task.version_id is not None:
        with job.database.read() as connection:
            version = version_by_id(connection, task.version_id)
    if version is None or version.location is None:
        return _from_rows(task, version, job)
    with open_rows(job.settings, version) as session:
        result = assess_from_counts(session, task.columns, task.request, job.progress)
    classes_report(task.request, result).write(job.file("report.html"))
    return result


def _from_rows(task: RiskJob, version: Version | None, job: JobContext) -> RiskResult:
    names = [column.name for column in task.columns]
    with _open(version, job) as session:
        [rows] = count_rows(session, task.columns, [])
    batch_of = {c.name: batch for batch in in_batches(task.columns, rows) for c in batch}
    reads, at_hand = count(), dict[str, pa.ChunkedArray]()

    def read(name: str) -> pa.ChunkedArray:
        job.progress(_READ * next(reads) / len(names), "Reading the table")
        if name not in at_hand:
            with _open(version, job) as session:
                table = read_columns(session, task.columns, batch_of[name])
            at_hand.update(zip(table.column_names, table.columns, strict=True))
        return at_hand.pop(name)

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


def _open(version: Version | None, job: JobContext) -> AbstractContextManager[DuckSession]:
    if version is None:
        return engine_for(job.settings).session([job.input_file] if job.input_file else [])
    return open_version(job.settings, version)

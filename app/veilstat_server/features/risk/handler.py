"""What a worker runs."""

from contextlib import AbstractContextManager
from itertools import count

import pyarrow as pa

from veilstat.core.reports.safe_csv import write_csv
from veilstat.engines.abilities import Ability
from veilstat.engines.duck import engine_for
from veilstat.engines.exact import count_rows, in_batches, read_columns
from veilstat.engines.session import Session
from veilstat.sdc.risk import listings
from veilstat.sdc.risk.assessment import assess
from veilstat.sdc.risk.microdata import read_microdata
from veilstat.sdc.risk.report import classes_report, risk_report
from veilstat.sdc.risk.schemas import RiskResult
from veilstat.sdc.risk.summary import summarise
from veilstat_server.features.risk.from_counts import assess_from_counts
from veilstat_server.features.risk.jobs import RiskJob
from veilstat_server.jobs.kinds import JobContext

_READ, _ASSESSED = 0.2, 0.85


def run(task: RiskJob, job: JobContext) -> RiskResult:
    if not job.tables or job.table.engine.can(Ability.READ_ROWS):
        return _from_rows(task, job)
    with job.table.open() as session:
        result = assess_from_counts(session, task.columns, task.request, job.progress)
    classes_report(task.request, result).write(job.file("report.html"))
    return result


def _from_rows(task: RiskJob, job: JobContext) -> RiskResult:
    names = [column.name for column in task.columns]
    with _open(job) as session:
        [rows] = count_rows(session, task.columns, [])
    batch_of = {c.name: batch for batch in in_batches(task.columns, rows) for c in batch}
    reads, at_hand = count(), dict[str, pa.ChunkedArray]()

    def read(name: str) -> pa.ChunkedArray:
        job.progress(_READ * next(reads) / len(names), "Reading the table")
        if name not in at_hand:
            with _open(job) as session:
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


def _open(job: JobContext) -> AbstractContextManager[Session]:
    return (
        engine_for(job.settings).session([job.input_file]) if job.input_file else job.table.open()
    )

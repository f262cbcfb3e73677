"""What a worker runs."""

from functools import partial

from veilstat.api.stored_risk import assess_stored
from veilstat.core.description import KnownColumns
from veilstat.engines.abilities import EngineKind
from veilstat.engines.duck import engine_for
from veilstat.engines.tables import StoredTable
from veilstat.sdc.risk.schemas import RiskResult
from veilstat_server.features.risk.jobs import RiskJob
from veilstat_server.jobs.kinds import JobContext


def run(task: RiskJob, job: JobContext) -> RiskResult:
    if job.input_file is None:
        return assess_stored(job.table, task.request, job)
    open_file = partial(engine_for(job.settings).session, [job.input_file])
    known = KnownColumns(labels=task.labels)
    table = StoredTable("file", 1, task.columns, EngineKind.DUCKDB, open_file, known)
    return assess_stored(table, task.request, job, task.notes)

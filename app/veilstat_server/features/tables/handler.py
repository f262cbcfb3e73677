from veilstat.dp.tables.release import release_tables
from veilstat.dp.tables.schemas import TablesRequest, TablesResult
from veilstat_server.jobs.kinds import JobContext
from veilstat_server.releases.paid_jobs import paid_release


def run(request: TablesRequest, job: JobContext) -> TablesResult:
    with paid_release(job) as release:
        return release_tables(release, request, job)

from veilstat.dp.synthesis.release import release_table
from veilstat.dp.synthesis.schemas import PrivateSynthesisRequest, PrivateSynthesisResult
from veilstat_server.jobs.kinds import JobContext
from veilstat_server.releases.paid_jobs import paid_release


def run(request: PrivateSynthesisRequest, job: JobContext) -> PrivateSynthesisResult:
    with paid_release(job) as release:
        return release_table(release, request, job)

"""What a worker runs for the exact jobs."""

from veilstat.api.synthesize import synthesize_table
from veilstat.core.errors import NotFound
from veilstat.core.output import DATA_FILE
from veilstat.sdc.synthesis.audit import audit_file
from veilstat.sdc.synthesis.schemas import ModelRequest, SynthesisAuditResult, SynthesisResult
from veilstat_server.features.synthesis.jobs import AuditTask, SynthesisTask
from veilstat_server.jobs.folders import JobFolders
from veilstat_server.jobs.kinds import JobContext


def run(task: SynthesisTask, job: JobContext) -> SynthesisResult:
    return synthesize_table(job.table, task.request, job)


def audit(task: AuditTask, job: JobContext) -> SynthesisAuditResult:
    real = job.table.read([name for name in (task.weight, *task.columns) if name is not None])
    if not (path := JobFolders(job.settings).results / task.job_id / DATA_FILE).is_file():
        raise NotFound("That job's file has been deleted.")
    request = ModelRequest(columns=task.columns, weight=task.weight)
    subtitle = f"{job.table.name}, version {job.table.version}: job {task.job_id}"
    return audit_file(path, real, request, subtitle, job)

"""What a worker runs."""

from veilstat.api.utility import compare_tables
from veilstat.sdc.utility.schemas import Utility
from veilstat_server.features.utility.jobs import UtilityTask
from veilstat_server.jobs.kinds import JobContext


def run(task: UtilityTask, job: JobContext) -> Utility:
    original, released = job.tables[task.original.version_id], job.tables[task.released.version_id]
    return compare_tables(original, released, task.request, job, task.identifiers)

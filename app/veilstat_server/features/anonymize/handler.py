"""What the workers run."""

from veilstat.api.anonymize import anonymize_table, search_table
from veilstat.sdc.anonymize.schemas import AnonymizeResult
from veilstat.sdc.anonymize.search_schemas import SearchResult
from veilstat_server.features.anonymize.jobs import AnonymizeJob, SearchJob
from veilstat_server.features.anonymize.store import read_key
from veilstat_server.jobs.kinds import JobContext


def anonymize(task: AnonymizeJob, job: JobContext) -> AnonymizeResult:
    with job.database.read() as connection:
        owner = task.data.owner_id
        keys = {name: read_key(connection, owner, name) for name, _ in task.recipe.key_uses()}
    return anonymize_table(job.table, task.recipe, task.data.privacy_unit, keys, job)


def search_recipes(task: SearchJob, job: JobContext) -> SearchResult:
    return search_table(job.table, task.request, task.data.privacy_unit, job)

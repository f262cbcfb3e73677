"""What the workers run."""

from veilstat.core.reports.safe_csv import csv_text
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.grid import plan_trials
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.release import release
from veilstat.sdc.anonymize.report import release_report, search_report
from veilstat.sdc.anonymize.schemas import AnonymizeResult
from veilstat.sdc.anonymize.search import search
from veilstat.sdc.anonymize.search_schemas import SearchResult
from veilstat_server.features.anonymize.jobs import AnonymizeJob, PinnedData, SearchJob
from veilstat_server.features.anonymize.store import read_key
from veilstat_server.jobs.kinds import JobContext

_CANDIDATE_FIELDS = (
    "number", "description", "k", "risk", "scored_by", "loss", "meets_target", "on_front",
)  # fmt: skip


def anonymize(request: AnonymizeJob, job: JobContext) -> AnonymizeResult:
    source = _load(request.data, request.recipe, job)
    released = release(source, request.recipe, job.file, job.progress)
    release_report(released).write(job.file("report.html"))
    return released.result


def search_recipes(request: SearchJob, job: JobContext) -> SearchResult:
    trials = plan_trials(request.request, job.table.columns)
    source = _load(request.data, trials[0].recipe, job)
    result = search(source, request.request, trials, job.progress)
    rows = [[getattr(one, field) for field in _CANDIDATE_FIELDS] for one in result.candidates]
    job.file("candidates.csv").write_bytes(csv_text(_CANDIDATE_FIELDS, rows).encode())
    search_report(request.request, result).write(job.file("report.html"))
    return result


def _load(data: PinnedData, recipe: Recipe, job: JobContext) -> SourceTable:
    with job.database.read() as connection:
        keys = {name: read_key(connection, data.owner_id, name) for name, _ in recipe.key_uses()}
    needed = {data.privacy_unit, *(name for _, name in recipe.named_columns())}
    names = [column.name for column in job.table.columns if column.name in needed]
    table = job.table.read(names).combine_chunks()
    return SourceTable(data.dataset, job.table.version, table, data.privacy_unit, keys)

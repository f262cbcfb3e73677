"""What the workers run."""

from app.anonymize.draft import Source
from app.anonymize.grid import plan_trials
from app.anonymize.jobs import AnonymizeJob, PinnedData, SearchJob
from app.anonymize.recipe import Recipe
from app.anonymize.release import release
from app.anonymize.report import release_report, search_report
from app.anonymize.schemas import AnonymizeResult
from app.anonymize.search import search
from app.anonymize.search_schemas import SearchResult
from app.anonymize.store import read_key
from app.datasets.catalog import Version, version_by_id
from app.datasets.storage import load_rows
from app.jobs.kinds import JobContext
from app.reports.safe_csv import csv_text

_CANDIDATE_FIELDS = (
    "number", "description", "k", "risk", "scored_by", "loss", "meets_target", "on_front",
)  # fmt: skip


def anonymize(request: AnonymizeJob, job: JobContext) -> AnonymizeResult:
    source = _load(request.data, _version(request.data, job), request.recipe, job)
    released = release(source, request.recipe, job.file, job.progress)
    release_report(released).write(job.file("report.html"))
    return released.result


def search_recipes(request: SearchJob, job: JobContext) -> SearchResult:
    version = _version(request.data, job)
    trials = plan_trials(request.request, version.columns)
    source = _load(request.data, version, trials[0].recipe, job)
    result = search(source, request.request, trials, job.progress)
    rows = [[getattr(one, field) for field in _CANDIDATE_FIELDS] for one in result.candidates]
    job.file("candidates.csv").write_bytes(csv_text(_CANDIDATE_FIELDS, rows).encode())
    search_report(request.request, result).write(job.file("report.html"))
    return result


def _version(data: PinnedData, job: JobContext) -> Version:
    with job.database.read() as connection:
        return version_by_id(connection, data.version_id)


def _load(data: PinnedData, version: Version, recipe: Recipe, job: JobContext) -> Source:
    with job.database.read() as connection:
        keys = {name: read_key(connection, data.owner_id, name) for name, _ in recipe.key_uses()}
    needed = {data.privacy_unit, *(name for _, name in recipe.named_columns())}
    names = [column.name for column in version.columns if column.name in needed]
    table = load_rows(job.settings, version, names).combine_chunks()
    return Source(data.dataset, version.number, table, data.privacy_unit, keys)

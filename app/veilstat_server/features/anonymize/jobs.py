"""The two kinds of job. Their requests name keys, and never hold them."""

from pydantic import BaseModel

from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.schemas import AnonymizeResult
from veilstat.sdc.anonymize.search_schemas import SearchRequest, SearchResult
from veilstat_server.jobs.kinds import JobKind


class PinnedData(BaseModel):
    """What was known of the dataset when the job was asked for."""

    owner_id: str
    privacy_unit: str | None


class AnonymizeJob(BaseModel):
    data: PinnedData
    recipe: Recipe


class SearchJob(BaseModel):
    data: PinnedData
    request: SearchRequest


ANONYMIZE = JobKind(
    "anonymize",
    AnonymizeJob,
    AnonymizeResult,
    "veilstat_server.features.anonymize.handler:anonymize",
    recipe_field="recipe",
)
SEARCH = JobKind(
    "recipe_search",
    SearchJob,
    SearchResult,
    "veilstat_server.features.anonymize.handler:search_recipes",
)
KINDS = (ANONYMIZE, SEARCH)

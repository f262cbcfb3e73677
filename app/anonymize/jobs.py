"""The two kinds of job. Their requests name keys, and never hold them."""

from pydantic import BaseModel

from app.anonymize.recipe import Recipe
from app.anonymize.schemas import AnonymizeResult
from app.anonymize.search_schemas import SearchRequest, SearchResult
from app.jobs.kinds import JobKind


class PinnedData(BaseModel):
    """The dataset as it stood when the job was asked for."""

    dataset: str
    owner_id: str
    version_id: str
    privacy_unit: str | None


class AnonymizeJob(BaseModel):
    data: PinnedData
    recipe: Recipe


class SearchJob(BaseModel):
    data: PinnedData
    request: SearchRequest


ANONYMIZE = JobKind("anonymize", AnonymizeJob, AnonymizeResult, "app.anonymize.handler:anonymize")
SEARCH = JobKind("recipe_search", SearchJob, SearchResult, "app.anonymize.handler:search_recipes")
KINDS = (ANONYMIZE, SEARCH)

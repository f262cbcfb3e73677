from contextlib import suppress
from typing import Annotated

from fastapi import Body, Response

from veilstat.core.columns import find_column
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.models import Name
from veilstat.core.validation import validated
from veilstat.sdc.anonymize import schemas
from veilstat.sdc.anonymize.grid import plan_trials, with_keys
from veilstat.sdc.anonymize.methods.replacement import FormatCipher, look_up_tokens
from veilstat.sdc.anonymize.recipe import EXACT_TOKENS_FILE, AnonymizeRequest, Recipe
from veilstat.sdc.anonymize.roles import preview_table
from veilstat.sdc.anonymize.search_schemas import SearchRequest
from veilstat_server.auth.access import CallerDep, CuratorDep, closed_router
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.features.anonymize import store
from veilstat_server.features.anonymize.jobs import (
    ANONYMIZE,
    SEARCH,
    AnonymizeJob,
    PinnedData,
    SearchJob,
)
from veilstat_server.features.pinning import PinnedVersion, pin_owned, read_now
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.jobs.answers import Jobs, JobsDep, job_route
from veilstat_server.jobs.reading import result_file

router = closed_router("anonymize")


@router.post("/datasets/{name}/anonymize", **job_route(ANONYMIZE))
def anonymize_dataset(name: Name, body: AnonymizeRequest, jobs: JobsDep) -> Response:
    """Run a recipe. This is not differential privacy.

    Files: `data.csv`, the same in other `formats`, `report.html` and `public-report.html`.
    """
    pinned = pin_owned(jobs, name, body.version)
    recipe = _requested_recipe(jobs, body)
    recipe.check(pinned.version.columns)
    request = AnonymizeJob(data=_data(pinned), recipe=recipe)
    for key, must_exist in recipe.key_uses():
        with jobs.database.write() as connection, suppress(Conflict):
            if must_exist:
                store.read_key(connection, request.data.owner_id, key)
            else:
                store.create_key(connection, request.data.owner_id, key)
    return jobs.submit(ANONYMIZE, request, sources=[pinned.source])


@router.post("/datasets/{name}/anonymize/preview")
def preview_recipe(name: Name, body: AnonymizeRequest, jobs: JobsDep) -> schemas.RecipePreview:
    """The columns that a recipe would release, and what would become of each. Makes no file."""
    pinned = pin_owned(jobs, name, body.version)
    recipe = _requested_recipe(jobs, body)
    recipe.check(pinned.version.columns)
    unit = _data(pinned).privacy_unit
    return preview_table(read_now(jobs, pinned, "preview_recipe"), recipe, unit)


@router.post("/datasets/{name}/anonymize/search", **job_route(SEARCH))
def search_recipes(name: Name, body: SearchRequest, jobs: JobsDep) -> Response:
    """Score many recipes for risk and loss. Files: `candidates.csv` and `report.html`."""
    pinned = pin_owned(jobs, name, body.version)
    body = with_keys(body, pinned.version.columns, pinned.known)
    request = SearchJob(data=_data(pinned), request=body)
    plan_trials(body, pinned.version.columns)
    return jobs.submit(SEARCH, request, sources=[pinned.source])


@router.post("/datasets/{name}/anonymize/reverse", responses=documented(Conflict))
def reverse_values(
    name: Name,
    body: Annotated[schemas.Decryption | schemas.TokenLookup, Body(discriminator="method")],
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
) -> schemas.Reversal:
    """The original values behind encrypted values or tokens."""
    with database.write() as connection:
        dataset = owned_dataset(connection, caller, name)
        record(
            connection, actor=caller.name, action="reverse_values", dataset=name, detail=body.method
        )
    if isinstance(body, schemas.TokenLookup):
        table = result_file(database, settings, caller, body.job, EXACT_TOKENS_FILE)
        return schemas.Reversal(values=look_up_tokens(table, body.values))
    with database.read() as connection:
        key = store.read_key(connection, dataset.owner_id, body.key)
    cipher = FormatCipher(key, body.alphabet, body.tweak)
    return schemas.Reversal(values=[value and cipher.decrypt(value) for value in body.values])


@router.put("/recipes/{name}")
def save_recipe(
    name: Name, body: Recipe, caller: CuratorDep, database: DatabaseDep
) -> schemas.SavedRecipe:
    """Save a recipe, in place of any of that name, to run on any of your datasets."""
    with database.write() as connection:
        return store.save_recipe(connection, caller.id, name, body)


@router.get("/recipes")
def list_recipes(caller: CuratorDep, database: DatabaseDep) -> schemas.RecipeList:
    """List your saved recipes."""
    with database.read() as connection:
        saved = store.saved_recipes(connection, caller.id)
    return schemas.RecipeList(
        recipes=[
            schemas.RecipeSummary(
                name=one.name,
                methods=[step.method for step in one.recipe.steps],
                saved_at=one.saved_at,
            )
            for one in saved
        ]
    )


@router.get("/recipes/{name}")
def get_recipe(name: Name, caller: CuratorDep, database: DatabaseDep) -> schemas.SavedRecipe:
    """One of your saved recipes."""
    with database.read() as connection:
        return store.find_recipe(connection, caller.id, name)


@router.delete("/recipes/{name}")
def delete_recipe(name: Name, caller: CuratorDep, database: DatabaseDep) -> schemas.SavedRecipe:
    """Delete a saved recipe."""
    with database.write() as connection:
        return store.delete_recipe(connection, caller.id, name)


@router.post("/masking-keys", status_code=201, responses=documented(Conflict))
def create_masking_key(
    body: schemas.NewKey, caller: CuratorDep, database: DatabaseDep
) -> schemas.KeyInfo:
    """Make or import a key for pseudonyms, encryption and shuffles. No route gives it back."""
    secret = bytes.fromhex(body.secret) if body.secret else None
    with database.write() as connection:
        record(connection, actor=caller.name, action="create_masking_key", detail=body.name)
        return store.create_key(connection, caller.id, body.name, secret)


@router.get("/masking-keys")
def list_masking_keys(caller: CuratorDep, database: DatabaseDep) -> schemas.KeyList:
    """List the names of your keys."""
    with database.read() as connection:
        return schemas.KeyList(keys=store.list_keys(connection, caller.id))


@router.delete("/masking-keys/{name}")
def delete_masking_key(name: Name, caller: CuratorDep, database: DatabaseDep) -> schemas.KeyInfo:
    """Destroy a key. What it made can never again be reversed or reproduced."""
    with database.write() as connection:
        record(connection, actor=caller.name, action="delete_masking_key", detail=name)
        deleted = store.delete_key(connection, caller.id, name)
    database.scrub()
    return deleted


def _requested_recipe(jobs: Jobs, body: AnonymizeRequest) -> Recipe:
    fields = {name: getattr(body, name) for name in body.model_fields_set - {"recipe", "version"}}
    if body.recipe is not None:
        with jobs.database.read() as connection:
            saved = store.find_recipe(connection, jobs.caller.id, body.recipe).recipe
        fields = dict(saved) | fields | {"steps": saved.steps}
    return validated(Recipe, fields)


def _data(pinned: PinnedVersion) -> PinnedData:
    if pinned.version.rows == 0:
        raise InvalidRequest("The dataset has no rows, so there is nothing to anonymise.")
    if (unit := pinned.unit_for_counting()) is not None:
        find_column(pinned.version.columns, unit)
    return PinnedData(owner_id=pinned.dataset.owner_id, privacy_unit=unit)

"""Uploading datasets, looking at them, and deleting them in whole or in part."""

from typing import Annotated

from fastapi import Form, Query, UploadFile
from pydantic import Field
from sqlalchemy import select

from veilstat.core.columns import find_column
from veilstat.core.errors import Conflict
from veilstat.core.models import Name
from veilstat.engines.abilities import Ability
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.profile import profile_columns
from veilstat_server.auth.access import Caller, CallerDep, CuratorDep, Role, closed_router
from veilstat_server.auth.access_log import record
from veilstat_server.datasets import catalog, deletion, erasure, undoing, uploads
from veilstat_server.datasets.db import versions
from veilstat_server.datasets.next_file import Mode
from veilstat_server.datasets.policies import load_policy
from veilstat_server.datasets.schemas import (
    DatasetDetail,
    DatasetList,
    DatasetSummary,
    DeletedVersions,
    Erasure,
    ErasureRequest,
    Profile,
    UndoneAppend,
    Upload,
    VersionList,
    VersionSummary,
)
from veilstat_server.datasets.storage import open_version
from veilstat_server.http.dependencies import DatabaseDep, IdempotencyKey, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.http.uploads import json_part, saved
from veilstat_server.ledger.accounts import datasets_open_to

router = closed_router("datasets")

OptionsPart = Annotated[
    str | None,
    Form(description=f"How to read the file, as JSON: {', '.join(ReadOptions.model_fields)}."),
]
ResetOptions = Annotated[
    bool, Form(description="Whether to drop the options that earlier files were given.")
]
VersionNumber = Annotated[int, Field(ge=1, lt=2**31)]


@router.post("/datasets", status_code=201, responses=documented(Conflict))
def create_dataset(
    name: Annotated[Name, Form()],
    file: UploadFile,
    curator: CuratorDep,
    database: DatabaseDep,
    settings: SettingsDep,
    options: OptionsPart = None,
    idempotency_key: IdempotencyKey = None,
) -> Upload:
    """Upload a table. Nobody else can use it until it has a policy."""
    reading = json_part(ReadOptions, options or "{}")
    with saved(file, settings) as path:
        return uploads.create_dataset(
            database,
            settings,
            curator,
            name,
            path,
            filename=file.filename or "",
            options=reading,
            idempotency_key=idempotency_key,
        )


@router.post("/datasets/{name}/versions", status_code=201, responses=documented(Conflict))
def add_version(
    name: Name,
    file: UploadFile,
    mode: Annotated[Mode, Form()],
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    options: OptionsPart = None,
    reset_options: ResetOptions = False,
    idempotency_key: IdempotencyKey = None,
) -> Upload:
    """Append rows, or replace them all. Earlier versions stay.

    The file may have further columns, and `types` may widen a column's type.
    """
    reading = json_part(ReadOptions, options) if options else None
    with saved(file, settings) as path:
        return uploads.add_version(
            database,
            settings,
            caller,
            name,
            path,
            filename=file.filename or "",
            mode=mode,
            reset_options=reset_options,
            options=reading,
            idempotency_key=idempotency_key,
        )


@router.get("/datasets")
def list_datasets(caller: CallerDep, database: DatabaseDep) -> DatasetList:
    """The datasets that you own or hold a budget on. An auditor sees all."""
    with database.read() as connection:
        with_budget = set(datasets_open_to(connection, caller.id))
        granting = catalog.granting_owners(connection, caller)
        everything = catalog.all_datasets(connection)
    return DatasetList(
        datasets=[
            _summary(caller, dataset)
            for dataset in everything
            if caller.owns(dataset.owner_id)
            or caller.role is Role.AUDITOR
            or dataset.ledger_name in with_budget
            or (dataset.is_public and dataset.owner_id in granting)
        ]
    )


@router.get("/datasets/{name}")
def get_dataset(name: Name, caller: CallerDep, database: DatabaseDep) -> DatasetDetail:
    """A dataset's columns."""
    with database.read() as connection:
        dataset, _ = catalog.known_dataset(connection, caller, name)
        columns = dataset.latest.columns
        if not caller.owns(dataset.owner_id):
            columns = (
                load_policy(connection, dataset.policy_id).visible if dataset.policy_id else ()
            )
    return DatasetDetail(**dict(_summary(caller, dataset)), columns=list(columns))


@router.get("/datasets/{name}/versions")
def list_versions(name: Name, caller: CallerDep, database: DatabaseDep) -> VersionList:
    """A dataset's versions, oldest first."""
    with database.read() as connection:
        dataset, _ = catalog.known_dataset(connection, caller, name)
        found = connection.execute(
            select(*versions.c["number", "created_at", "rows", "previous", "undoes"])
            .where(versions.c.dataset_id == dataset.id)
            .order_by(versions.c.number)
        ).all()
    summaries = [
        VersionSummary(
            version=number,
            created_at=at,
            rows=rows,
            change="undo" if undoes else "append" if previous else "upload",
            undoes=undoes,
        )
        for number, at, rows, previous, undoes in found
    ]
    if not caller.owns(dataset.owner_id):
        private = dict.fromkeys(("rows", "change", "undoes"))
        summaries = [summary.model_copy(update=private) for summary in summaries]
    return VersionList(versions=summaries)


@router.post(
    "/datasets/{name}/versions/{version}/undo", status_code=201, responses=documented(Conflict)
)
def undo_append(
    name: Name,
    version: VersionNumber,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
) -> UndoneAppend:
    """Make a new version without the rows that this version appended. Earlier versions stay."""
    return undoing.undo_append(database, settings, caller, name, version)


@router.get("/datasets/{name}/profile")
def get_profile(
    name: Name,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    version: VersionNumber | None = None,
    column: Annotated[list[str] | None, Query(description="By default, all of them.")] = None,
) -> Profile:
    """Exact figures on each column, for the owner. Bounds for a policy must not come from here."""
    with database.write() as connection:
        dataset = catalog.owned_dataset(connection, caller, name)
        chosen = catalog.find_version(connection, dataset, version)
        chosen.engine.require(Ability.READ_ROWS, "Profile it there.")
        named = {find_column(chosen.columns, one, field="column") for one in column or ()}
        detail = f"version {chosen.number}"
        record(connection, actor=caller.name, action="profile", dataset=name, detail=detail)
    with open_version(settings, chosen) as session:
        wanted = [stored for stored in chosen.columns if stored in named or not named]
        profiles = list(profile_columns(session, chosen.columns, wanted, chosen.rows))
    return Profile(name=name, version=chosen.number, rows=chosen.rows, columns=profiles)


@router.post("/datasets/{name}/erasures", responses=documented(Conflict))
def erase_units(
    name: Name,
    body: ErasureRequest,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
) -> Erasure:
    """Erase people's rows from every version, with the exact results made from those versions."""
    return erasure.erase(database, settings, caller, name, body)


@router.delete("/datasets/{name}/versions/{version}", responses=documented(Conflict))
def delete_version(
    name: Name,
    version: VersionNumber,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
) -> DeletedVersions:
    """Delete an old version, with the exact results made from it."""
    with database.read() as connection:
        catalog.find_version(connection, catalog.owned_dataset(connection, caller, name), version)
    return deletion.delete_versions(database, settings, caller, name, range(version, version + 1))


@router.delete("/datasets/{name}/versions", responses=documented(Conflict))
def delete_earlier_versions(
    name: Name,
    before: VersionNumber,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
) -> DeletedVersions:
    """Delete all versions before one, with the exact results made from them."""
    return deletion.delete_versions(database, settings, caller, name, range(before))


def _summary(caller: Caller, dataset: catalog.Dataset) -> DatasetSummary:
    return DatasetSummary(
        name=dataset.name,
        version=dataset.latest.number,
        rows=dataset.latest.rows if caller.owns(dataset.owner_id) else None,
        has_policy=dataset.policy_id is not None,
        engine=dataset.latest.engine.value,
    )

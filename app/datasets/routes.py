"""Uploading, listing and deleting datasets."""

from typing import Annotated

from fastapi import Form, UploadFile
from sqlalchemy import select

from app.api.dependencies import DatabaseDep, SettingsDep
from app.api.problems import documented
from app.api.schemas import Name
from app.api.uploads import json_part, saved
from app.clients.access import Caller, CallerDep, CuratorDep, Role, closed_router
from app.datasets import catalog, uploads
from app.datasets.policies import load_policy
from app.datasets.schemas import (
    DatasetDetail,
    DatasetList,
    DatasetSummary,
    Deleted,
    Upload,
    VersionList,
    VersionSummary,
)
from app.datasets.tables import versions
from app.errors import Conflict
from app.files.options import ReadOptions
from app.ledger.accounts import datasets_open_to

router = closed_router("datasets")

OptionsPart = Annotated[str | None, Form(description="How to read the file, as JSON.")]


@router.post("/datasets", status_code=201, responses=documented(Conflict))
def create_dataset(
    name: Annotated[Name, Form()],
    file: UploadFile,
    curator: CuratorDep,
    database: DatabaseDep,
    settings: SettingsDep,
    options: OptionsPart = None,
) -> Upload:
    """Upload a table. Nobody else can use it until it has a policy."""
    reading = json_part(ReadOptions, options or "{}")
    with saved(file, settings) as path:
        return uploads.create_dataset(
            database, settings, curator, name, path, filename=file.filename or "", options=reading
        )


@router.post("/datasets/{name}/versions", status_code=201, responses=documented(Conflict))
def add_version(
    name: Name,
    file: UploadFile,
    mode: Annotated[uploads.Mode, Form()],
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    options: OptionsPart = None,
) -> Upload:
    """Append rows, or replace them all. Earlier versions stay."""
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
            options=reading,
        )


@router.get("/datasets")
def list_datasets(caller: CallerDep, database: DatabaseDep) -> DatasetList:
    """The datasets that you own or hold a budget on. An auditor sees all."""
    with database.read() as connection:
        with_budget = set(datasets_open_to(connection, caller.id))
        everything = catalog.all_datasets(connection)
    return DatasetList(
        datasets=[
            _summary(caller, dataset)
            for dataset in everything
            if caller.owns(dataset.owner_id)
            or caller.role is Role.AUDITOR
            or dataset.name in with_budget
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
            select(versions.c.number, versions.c.created_at, versions.c.rows)
            .where(versions.c.dataset_id == dataset.id)
            .order_by(versions.c.number)
        ).all()
    is_owner = caller.owns(dataset.owner_id)
    return VersionList(
        versions=[
            VersionSummary(version=number, created_at=at, rows=rows if is_owner else None)
            for number, at, rows in found
        ]
    )


@router.delete("/datasets/{name}")
def delete_dataset(
    name: Name, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> Deleted:
    """Delete the rows, the policy, the budgets and the stored answers. The ledger stays."""
    uploads.delete_dataset(database, settings, caller, name)
    return Deleted(name=name)


def _summary(caller: Caller, dataset: catalog.Dataset) -> DatasetSummary:
    return DatasetSummary(
        name=dataset.name,
        version=dataset.latest.number,
        rows=dataset.latest.rows if caller.owns(dataset.owner_id) else None,
        has_policy=dataset.policy_id is not None,
    )

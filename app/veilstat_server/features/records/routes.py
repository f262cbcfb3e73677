"""Reading the record of anonymised and synthetic files. No route deletes one."""

import json
from typing import Annotated

from fastapi import Path, Query
from sqlalchemy import ColumnElement, select, true

from veilstat.core.errors import NotFound
from veilstat.core.models import Name
from veilstat.sdc.files.schemas import FileRecord, FileRecordList, FileRecordSummary
from veilstat_server.auth.access import Caller, CuratorDep, Role, closed_router
from veilstat_server.datasets.db import datasets
from veilstat_server.http.dependencies import DatabaseDep
from veilstat_server.http.paging import PageDep
from veilstat_server.jobs.db import file_records

router = closed_router("records")

Digest = Annotated[
    str | None,
    Query(pattern="^[0-9a-fA-F]{64}$", description="Only those with a file of this SHA-256 hash."),
]


@router.get("/file-records")
def list_file_records(
    caller: CuratorDep,
    database: DatabaseDep,
    page: PageDep,
    dataset: Name | None = None,
    sha256: Digest = None,
) -> FileRecordList:
    """List the files that you made, or that were made from a dataset of yours."""
    query = select(file_records.c.id, file_records.c.summary).where(_visible_to(caller))
    if dataset is not None:
        query = query.where(file_records.c.dataset_name == dataset)
    if sha256 is not None:
        query = query.where(file_records.c.hashes.contains(sha256.lower()))
    with database.read() as connection:
        rows, before = page.fetch(connection, query, file_records.c.id)
    found = [FileRecordSummary.model_validate_json(row["summary"]) for row in rows]
    return FileRecordList(records=found, next=before)


@router.get("/file-records/{id}")
def get_file_record(
    id: Annotated[str, Path(pattern=r"^[\w-]{1,64}$")], caller: CuratorDep, database: DatabaseDep
) -> FileRecord:
    """The record of one job's files, with the recipe. It outlasts the job and the dataset."""
    query = select(file_records).where(file_records.c.job_id == id, _visible_to(caller))
    with database.read() as connection:
        if (row := connection.execute(query).first()) is None:
            raise NotFound("You have no record of a job with that id.")
    return FileRecord(
        **json.loads(row.summary), recipe=json.loads(row.recipe), software=row.software
    )


def _visible_to(caller: Caller) -> ColumnElement[bool]:
    if caller.role is Role.ADMIN:
        return true()
    owned = select(datasets.c.id).where(datasets.c.owner_id == caller.id)
    return (file_records.c.client_id == caller.id) | file_records.c.dataset_id.in_(owned)

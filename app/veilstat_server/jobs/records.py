"""Writes the lasting record of a job's files, in the transaction that publishes them."""

import json
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, insert, select, update

from veilstat.sdc.files.schemas import FileRecord
from veilstat_server.auth.db import clients
from veilstat_server.jobs.db import file_records, job_sources, jobs
from veilstat_server.jobs.kinds import JobContext

ERASED = "(erased)"


def record_of(job: JobContext, recipe: BaseModel, result: BaseModel) -> FileRecord:
    asked_by = select(jobs.c.client_id, clients.c.name).outerjoin_from(
        jobs, clients, clients.c.id == jobs.c.client_id
    )
    with job.database.read() as connection:
        client = connection.execute(asked_by.where(jobs.c.id == job.id)).one()
    return FileRecord.of(
        job.output_dir,
        recipe,
        result,
        job=job.id,
        made_by=client.name or client.client_id,  # it may have been deleted since it asked
        dataset=job.table.name,
        version=job.table.version,
    )


def keep_record(connection: Connection, job_id: str, record: FileRecord) -> None:
    origin = select(jobs.c.client_id, job_sources.c.dataset_id, job_sources.c.dataset_name)
    origin = origin.join_from(jobs, job_sources).where(jobs.c.id == job_id)
    connection.execute(
        insert(file_records).values(
            **connection.execute(origin).mappings().one(),
            job_id=job_id,
            hashes=" ".join(file.sha256 for file in record.files),
            summary=record.model_dump_json(exclude={"recipe", "software"}),
            recipe=json.dumps(record.recipe),
            software=record.software,
        )
    )


def forget_values(connection: Connection, dataset_id: str) -> None:
    """For when rows go. A hierarchy, a rule or a margin can name a value that one person had."""
    of_dataset = file_records.c.dataset_id == dataset_id
    recipes = select(file_records.c.id, file_records.c.recipe).where(of_dataset)
    for row in connection.execute(recipes).all():
        if (recipe := json.dumps(_without_values(json.loads(row.recipe)))) != row.recipe:
            connection.execute(update(file_records).filter_by(id=row.id).values(recipe=recipe))


def _without_values(options: dict[str, Any]) -> dict[str, Any]:
    """Methods, columns and plain settings stay. Only nested options can list cells' values."""

    def kept(name: str, option: Any) -> Any:
        if name == "steps":
            return [_without_values(step) for step in option]
        if name == "target" and isinstance(option, dict):
            return _without_values(option)
        items = option if isinstance(option, list) else [option]
        return ERASED if any(isinstance(item, list | dict) for item in items) else option

    return {name: kept(name, option) for name, option in options.items()}

"""Writes the lasting record of a job's files, in the transaction that publishes them."""

import json

from pydantic import BaseModel
from sqlalchemy import Connection, insert, select

from veilstat.sdc.files.schemas import FileRecord
from veilstat_server.auth.db import clients
from veilstat_server.jobs.db import file_records, job_sources, jobs
from veilstat_server.jobs.kinds import JobContext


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

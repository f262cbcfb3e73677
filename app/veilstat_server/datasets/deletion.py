"""Deletes datasets and old versions, with the exact results made from them. The ledger stays."""

from collections.abc import Container, Sequence
from functools import partial

from sqlalchemy import Connection, delete, select

from veilstat.core.errors import Conflict
from veilstat_server.auth.access import Caller
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Dataset, Version, all_versions, owned_dataset
from veilstat_server.datasets.compaction import trim_parts
from veilstat_server.datasets.db import datasets, versions
from veilstat_server.datasets.parts import PartChanges, changing_parts
from veilstat_server.datasets.receipts import forget_notes
from veilstat_server.datasets.schemas import DeletedVersions
from veilstat_server.db.database import Database, after_commit
from veilstat_server.jobs.db import job_sources, jobs
from veilstat_server.jobs.folders import remove
from veilstat_server.jobs.queue import purge
from veilstat_server.jobs.records import forget_values
from veilstat_server.jobs.schemas import ACTIVE
from veilstat_server.ledger.budgets import withdraw
from veilstat_server.settings import Settings


def delete_versions(
    database: Database, settings: Settings, caller: Caller, name: str, numbers: range
) -> DeletedVersions:
    with changing_parts(database, settings) as (connection, parts):
        dataset = owned_dataset(connection, caller, name)
        return drop_versions(connection, parts, caller, dataset, numbers)


def drop_dataset(
    connection: Connection, parts: PartChanges, caller: Caller, dataset: Dataset
) -> None:
    """The rows, the policy, the budgets and all that was derived go."""
    parts.drop(_parts_of(all_versions(connection, dataset)))
    purge(connection, parts.settings, dataset_id=dataset.id)
    forget_values(connection, dataset.id)
    after_commit(connection, partial(remove, parts.settings.answers_dir / dataset.id))
    withdraw(connection, dataset.actor(caller))
    connection.execute(delete(datasets).where(datasets.c.id == dataset.id))
    record(connection, actor=caller.name, action="delete_dataset", dataset=dataset.name)


def drop_versions(
    connection: Connection,
    parts: PartChanges,
    caller: Caller,
    dataset: Dataset,
    numbers: Container[int],
) -> DeletedVersions:
    """Delete those of the versions `numbers` that still exist."""
    if dataset.latest.number in numbers:
        raise Conflict(
            f"Version {dataset.latest.number} is the latest. Upload another first, or delete "
            "the whole dataset."
        )
    name, found = dataset.name, all_versions(connection, dataset)
    doomed = [version for version in found if version.number in numbers]
    if not doomed:
        return DeletedVersions(name=name, versions=[], jobs_deleted=0)
    ids = {version.id for version in doomed}
    _check_no_paid_job_waits(connection, dataset, ids)

    kept = [version for version in found if version.id not in ids]
    parts.drop(_parts_of(doomed) - _parts_of(kept))
    trim_parts(connection, parts, kept)
    jobs_deleted = purge(connection, parts.settings, dataset_id=dataset.id, version_ids=ids)
    forget_notes(connection, dataset.id)
    connection.execute(delete(versions).where(versions.c.id.in_(ids)))
    first, last = doomed[0].number, doomed[-1].number
    detail = f"version {first}" if first == last else f"versions {first} to {last}"
    record(connection, actor=caller.name, action="delete_versions", dataset=name, detail=detail)
    return DeletedVersions(
        name=name, versions=[version.number for version in doomed], jobs_deleted=jobs_deleted
    )


def _parts_of(found: Sequence[Version]) -> set[str]:
    return {part for version in found for part in version.parts}


def _check_no_paid_job_waits(connection: Connection, dataset: Dataset, ids: set[str]) -> None:
    pinned = connection.scalars(
        select(job_sources.c.version_id)
        .join(jobs)
        .where(job_sources.c.dataset_id == dataset.id, jobs.c.paid, jobs.c.status.in_(ACTIVE))
    )
    if ids & set(pinned):
        raise Conflict(
            "A job that was paid for still has to read that version. Try again when it has ended."
        )

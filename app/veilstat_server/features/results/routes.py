from datetime import datetime, timedelta
from typing import Annotated

from fastapi import Path, Query
from pydantic import ByteSize, Field
from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, select, true

from veilstat.core.errors import Conflict, NotFound
from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat_server.auth.access import AdminDep, CallerDep, Role, closed_router, confirm_key
from veilstat_server.auth.access_log import record
from veilstat_server.auth.db import clients
from veilstat_server.auth.registry import find_client
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.db.schema import now
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.paging import PageDep
from veilstat_server.http.problems import documented
from veilstat_server.jobs.db import jobs, result_quotas
from veilstat_server.jobs.quotas import usage
from veilstat_server.releases import deletion
from veilstat_server.releases.db import IS_KEPT, WITH_JOBS, releases
from veilstat_server.settings import Settings

router = closed_router("results")

ClientFilter = Annotated[Name | None, Query(description="Only this client's.")]


class PaidResult(ResponseBody):
    id: str
    """The `release_id` of its ledger entry."""
    job_id: str | None
    client: str | None
    """Null if that client has been deleted."""
    kind: str
    at: datetime
    bytes: int | None
    """Null until it has ended, and for a job that failed or that version 0.1.0 stored."""


class PaidResults(ResponseBody):
    results: list[PaidResult]
    """Newest first."""
    next: int | None
    """Pass as `before` for the next page."""


class DeletedResults(ResponseBody):
    deleted: int


class Quota(ResponseBody):
    client: str
    used_bytes: int
    """Over all datasets. A job that has not ended counts with its expected size."""
    limit_bytes: int | None
    """Null for an admin, unless it has been given one."""


class QuotaChange(RequestBody):
    limit_bytes: Annotated[int, Field(ge=0, le=2**53, strict=True)] | None
    """Null puts the client back on the service's default."""


@router.get("/datasets/{name}/results")
def list_results(
    name: Name, caller: CallerDep, database: DatabaseDep, page: PageDep, client: ClientFilter = None
) -> PaidResults:
    """For the owner: the paid results that are stored, with their sizes but not their contents."""
    size = func.coalesce(
        releases.c.stored_bytes, jobs.c.stored_bytes, func.length(releases.c.answer)
    )
    listing = select(
        *releases.c["serial", "id", "job_id", "kind"],
        releases.c.created_at.label("at"),
        clients.c.name.label("client"),
        case((deletion.has_ended(), size)).label("bytes"),
    ).select_from(WITH_JOBS.outerjoin(clients, clients.c.id == releases.c.client_id))
    with database.read() as connection:
        dataset = owned_dataset(connection, caller, name)
        kept = listing.where(releases.c.dataset_id == dataset.id, IS_KEPT, _of(client))
        rows, following = page.fetch(connection, kept, releases.c.serial)
    return PaidResults(results=[PaidResult(**row) for row in rows], next=following)


@router.delete("/datasets/{name}/results")
def delete_results(
    name: Name,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    older_than_days: Annotated[
        float, Query(ge=0, le=36_500, description="With 0, all that have ended.")
    ],
    client: ClientFilter = None,
) -> DeletedResults:
    """For the owner: delete paid results. Their charges stand, and a repeat costs again."""
    with database.read() as connection:
        dataset = owned_dataset(connection, caller, name)
    which = _of(client) & (releases.c.created_at <= now() - timedelta(days=older_than_days))
    return DeletedResults(
        deleted=deletion.delete_results(database, settings, caller, dataset, which)
    )


@router.delete("/datasets/{name}/results/{id}", responses=documented(Conflict))
def delete_result(
    name: Name,
    result_id: Annotated[str, Path(alias="id", pattern="^[0-9a-f]{32}$")],
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
) -> DeletedResults:
    """For the owner: delete one paid result, by its own id or its job's. Its charge stands."""
    which = (releases.c.id == result_id) | (releases.c.job_id == result_id)
    with database.read() as connection:
        dataset = owned_dataset(connection, caller, name)
        found = select(deletion.has_ended()).select_from(WITH_JOBS)
        has_ended = connection.scalar(
            found.where(which, releases.c.dataset_id == dataset.id, IS_KEPT)
        )
    if has_ended is None:
        raise NotFound(f"{name!r} has no such result. GET /v1/datasets/{name}/results lists them.")
    if not has_ended:
        raise Conflict("That release has not ended. Delete its result once it has.")
    return DeletedResults(
        deleted=deletion.delete_results(database, settings, caller, dataset, which)
    )


@router.get("/clients/{name}/quota")
def get_quota(name: Name, caller: CallerDep, database: DatabaseDep, settings: SettingsDep) -> Quota:
    """How much a client's stored paid results take, and may take. A client may read its own."""
    if name != caller.name:
        caller.require(Role.ADMIN)
    with database.read() as connection:
        return _quota(connection, settings, name)


@router.put("/clients/{name}/quota")
def set_quota(
    name: Name, body: QuotaChange, admin: AdminDep, database: DatabaseDep, settings: SettingsDep
) -> Quota:
    """Give a client a quota of its own. Lowering one deletes nothing."""
    with database.write() as connection:
        confirm_key(connection, admin)
        client_id, limit = find_client(connection, name).id, body.limit_bytes
        connection.execute(delete(result_quotas).filter_by(client_id=client_id))
        if limit is not None:
            connection.execute(insert(result_quotas).values(client_id=client_id, bytes=limit))
        size = "the default" if limit is None else ByteSize(limit).human_readable(separator=" ")
        record(connection, actor=admin.name, action="set_quota", detail=f"{name}: {size}")
        return _quota(connection, settings, name)


def _quota(connection: Connection, settings: Settings, name: str) -> Quota:
    used, limit = usage(connection, settings, find_client(connection, name).id)
    return Quota(client=name, used_bytes=used, limit_bytes=limit)


def _of(client: str | None) -> ColumnElement[bool]:
    if client is None:
        return true()
    named = clients.alias()
    return releases.c.client_id == select(named.c.id).filter_by(name=client).scalar_subquery()

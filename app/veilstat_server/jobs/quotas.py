"""Each client's quota of stored paid results: its answers, and its paid jobs with their files.

What a client has used follows from its own requests and their noisy results. A result's size is
entered in the transaction that publishes it, so the quota shows nothing that the result does not.
"""

from pydantic import ByteSize
from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, case, func, literal, select

from veilstat.core.errors import QuotaExceeded
from veilstat_server.auth.access import Role
from veilstat_server.auth.db import clients
from veilstat_server.jobs.db import answer_totals, jobs, result_quotas
from veilstat_server.jobs.schemas import JobStatus
from veilstat_server.settings import Settings

_Id = ColumnElement[str]


def _limit(client_id: _Id, usual: ColumnElement[int]) -> ColumnElement[int]:
    """Null for an admin that has been given none."""
    default = case((clients.c.role != Role.ADMIN, usual))
    return (
        select(func.coalesce(result_quotas.c.bytes, default))
        .select_from(clients.outerjoin(result_quotas))
        .where(clients.c.id == client_id)
        .scalar_subquery()
    )


def _used(client_id: _Id, *, with_unfinished: bool) -> ColumnElement[int]:
    own = jobs.alias()
    by_jobs = select(func.coalesce(func.sum(own.c.stored_bytes), 0)).where(
        own.c.client_id == client_id, own.c.stored_bytes > 0
    )
    if not with_unfinished:
        by_jobs = by_jobs.where(own.c.status == JobStatus.DONE)
    by_answers = select(func.coalesce(func.sum(answer_totals.c.bytes), 0)).where(
        answer_totals.c.client_id == client_id
    )
    return by_jobs.scalar_subquery() + by_answers.scalar_subquery()


_CLIENT = bindparam("client_id", type_=clients.c.id.type)
_DEFAULT = bindparam("default_quota", type_=BigInteger)
_USAGE = select(_used(_CLIENT, with_unfinished=True), _limit(_CLIENT, _DEFAULT))


def usage(connection: Connection, settings: Settings, client_id: str) -> tuple[int, int | None]:
    """The bytes used and allowed. A job that has not ended counts with its expected size."""
    values = {"client_id": client_id, "default_quota": int(settings.result_quota)}
    used, limit = connection.execute(_USAGE, values).one()
    return int(used), limit


def check_quota(connection: Connection, settings: Settings, client_id: str, expected: int) -> None:
    used, limit = usage(connection, settings, client_id)
    if limit is not None and used + expected > limit:
        sizes = [ByteSize(size).human_readable(separator=" ") for size in (expected, used, limit)]
        raise QuotaExceeded(
            f"This result may take {sizes[0]}, and your stored results already take {sizes[1]} of "
            f"your quota of {sizes[2]}. Nothing was charged. Ask for a smaller result, have the "
            "datasets' owners delete some of yours, or have the admin raise your quota."
        )


def client_is_within_quota(settings: Settings) -> ColumnElement[bool]:
    """A condition on a row of `jobs`. Noise can make results larger than their requests suggest."""
    limit = _limit(jobs.c.client_id, literal(int(settings.result_quota), BigInteger))
    spare = limit - _used(jobs.c.client_id, with_unfinished=False)
    return func.coalesce(spare, 0) >= 0

"""A worker's hold on a job. Whoever has lost the lease can change nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, select, update

from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id, now
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.outcomes import INTERRUPTED, Outcome
from veilstat_server.jobs.queue import end
from veilstat_server.jobs.schemas import JobStatus
from veilstat_server.settings import Settings

# A job that kills its worker must not do so for ever.
MAX_CRASHES = 3


@dataclass(frozen=True)
class Lease:
    token: str
    job_id: str
    kind: str
    paid: bool
    request_json: str
    floor_seconds: float | None


class Leases:
    def __init__(self, database: Database, settings: Settings, kinds: Collection[str]) -> None:
        self._database = database
        self._settings = settings
        # Clients take turns, so that one client's long queue does not hold up the others.
        earlier = jobs.alias()
        last_turn = select(func.max(earlier.c.started_at)).where(
            earlier.c.client_id == jobs.c.client_id
        )
        self._next_job = (
            select(jobs.c.id, jobs.c.kind, jobs.c.paid, jobs.c.request, jobs.c.floor_seconds)
            .where(jobs.c.status == JobStatus.QUEUED, jobs.c.kind.in_(list(kinds)))
            .order_by(last_turn.scalar_subquery().nulls_first(), jobs.c.serial)
            .limit(1)
        )

    def claim(self) -> Lease | None:
        with self._database.read() as connection:  # an idle worker takes no write lock
            if connection.execute(self._next_job).first() is None:
                return None
        with self._database.write() as connection:
            job = connection.execute(self._next_job).first()
            if job is None:
                return None
            lease = Lease(new_id(), job.id, job.kind, job.paid, job.request, job.floor_seconds)
            connection.execute(
                update(jobs)
                .where(jobs.c.id == job.id)
                .values(
                    status=JobStatus.RUNNING,
                    started_at=now(),
                    lease=lease.token,
                    lease_ends_at=self._new_end(),
                )
            )
            return lease

    def is_held(self, lease: Lease) -> bool:
        with self._database.read() as connection:
            return _is_held(connection, lease)

    def renew(self, lease: Lease, progress: float, stage: str | None) -> None:
        with self._database.write() as connection:
            connection.execute(
                update(jobs)
                .where(_held(lease))
                .values(lease_ends_at=self._new_end(), progress=progress, stage=stage)
            )

    def finish(self, lease: Lease, outcome: Outcome) -> None:
        with self._database.write() as connection:
            if _is_held(connection, lease):
                end(connection, self._settings, lease.job_id, outcome)

    def give_up(self, lease: Lease, *, crashed: bool) -> None:
        with self._database.write() as connection:
            self._interrupt(connection, _held(lease), crashed=crashed)

    def recover(self, *, alive: Collection[str]) -> None:
        """Take back the leases that have run out, except those known to be in good hands."""
        lapsed = (
            (jobs.c.status == JobStatus.RUNNING)
            & (jobs.c.lease_ends_at < now())
            & jobs.c.lease.not_in(alive)
        )
        with self._database.read() as connection:
            if connection.execute(select(jobs.c.id).where(lapsed)).first() is None:
                return
        with self._database.write() as connection:
            self._interrupt(connection, lapsed, crashed=True)

    def _interrupt(
        self, connection: Connection, which: ColumnElement[bool], *, crashed: bool
    ) -> None:
        interrupted = select(jobs.c.id, jobs.c.paid, jobs.c.crashes).where(which)
        for job in connection.execute(interrupted).all():
            crashes = job.crashes + crashed
            if job.paid or crashes >= MAX_CRASHES:  # a charge buys one draw
                end(connection, self._settings, job.id, INTERRUPTED)
                continue
            connection.execute(
                update(jobs)
                .where(jobs.c.id == job.id)
                .values(
                    status=JobStatus.QUEUED, crashes=crashes, lease=None, progress=0, stage=None
                )
            )

    def _new_end(self) -> datetime:
        return now() + timedelta(seconds=self._settings.job_lease_seconds)


def _held(lease: Lease) -> ColumnElement[bool]:
    return (jobs.c.id == lease.job_id) & (jobs.c.lease == lease.token)


def _is_held(connection: Connection, lease: Lease) -> bool:
    return connection.execute(select(jobs.c.id).where(_held(lease))).first() is not None

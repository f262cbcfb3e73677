"""A worker's hold on a job. Whoever has lost the lease can change nothing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, or_, select, update

from veilstat_server.db.database import Database
from veilstat_server.db.disk_space import is_nearly_full
from veilstat_server.db.schema import new_id, now
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.outcomes import INTERRUPTED, Outcome
from veilstat_server.jobs.queue import end
from veilstat_server.jobs.quotas import client_is_within_quota
from veilstat_server.jobs.schemas import JobStatus
from veilstat_server.settings import Settings

# A job that kills its worker must not do so for ever.
MAX_CRASHES = 3

_REQUEUE = update(jobs).values(status=JobStatus.QUEUED, lease=None, progress=0, stage=None)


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
        own = jobs.alias()
        of_client = own.c.client_id == jobs.c.client_id
        last_turn = select(func.max(own.c.started_at)).where(of_client).scalar_subquery()
        self._running = (
            select(func.count()).where(of_client, own.c.status == JobStatus.RUNNING)
        ).scalar_subquery()
        self._next_job = (
            select(jobs.c.id, jobs.c.kind, jobs.c.paid, jobs.c.request, jobs.c.floor_seconds)
            .where(jobs.c.status == JobStatus.QUEUED, jobs.c.kind.in_(list(kinds)))
            .where(~jobs.c.paid | client_is_within_quota(settings))
            .order_by(self._running, last_turn.nulls_first(), jobs.c.serial)
            .limit(1)
        )

    def claim(self, *, patience: Sequence[float] | None = None) -> Lease | None:
        """With `patience`, only a job that has waited that long, by its client's running jobs."""
        next_job = self._next_job
        if patience is not None:
            overdue = (
                (self._running == running) & (jobs.c.created_at <= now() - timedelta(seconds=wait))
                for running, wait in enumerate(patience)
            )
            next_job = next_job.where(or_(*overdue))
        with self._database.read() as connection:  # an idle worker takes no write lock
            if connection.execute(next_job).first() is None:
                return None
            if is_nearly_full(self._settings):  # a paid job would spend its draw for nothing
                next_job = next_job.where(~jobs.c.paid)
                if connection.execute(next_job).first() is None:
                    return None
        with self._database.write() as connection:
            job = connection.execute(next_job).first()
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

    def hand_back(self, lease: Lease) -> None:
        """At a shutdown or before the draw, once the runner is dead and its work is discarded.

        This alone lets a paid job draw again. The manual's page on jobs says why that is safe.
        """
        with self._database.write() as connection:
            connection.execute(_REQUEUE.where(_held(lease)).values(has_drawn=None))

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
            connection.execute(_REQUEUE.where(jobs.c.id == job.id).values(crashes=crashes))

    def _new_end(self) -> datetime:
        return now() + timedelta(seconds=self._settings.job_lease_seconds)


def _held(lease: Lease) -> ColumnElement[bool]:
    return (jobs.c.id == lease.job_id) & (jobs.c.lease == lease.token)


def _is_held(connection: Connection, lease: Lease) -> bool:
    return connection.execute(select(jobs.c.id).where(_held(lease))).first() is not None

"""Releases that run as jobs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

from fastapi import Response
from sqlalchemy import Connection, select

from veilstat.dp.release import Release
from veilstat.dp.requests import ReleaseRequest
from veilstat.engines.session import Session
from veilstat.privacy.accounting import Accounting
from veilstat.privacy.budgets import Charged
from veilstat.privacy.links import Warehouse
from veilstat.privacy.meter import Meter
from veilstat.privacy.noise import Mechanism
from veilstat.privacy.policy import Policy
from veilstat_server.datasets.catalog import version_by_id
from veilstat_server.datasets.links import open_warehouse
from veilstat_server.datasets.policies import load_policy
from veilstat_server.jobs.answers import Jobs
from veilstat_server.jobs.kinds import JobContext, JobKind, before_the_draw
from veilstat_server.jobs.queue import enqueue, take_draw
from veilstat_server.ledger.db import cost_in
from veilstat_server.releases.charging import (
    ReleaseCall,
    ReleasePlan,
    StoredRelease,
    replay_or_charge,
)
from veilstat_server.releases.db import releases
from veilstat_server.releases.source import ReleaseSource

BodyT = TypeVar("BodyT", bound=ReleaseRequest)


def submit_paid(
    jobs: Jobs,
    kind: JobKind[BodyT, Any],
    dataset: str,
    body: BodyT,
    idempotency_key: str | None,
    make_plan: Callable[[Policy], ReleasePlan],
) -> Response:
    """Charges and queues in one transaction, or answers with the job that was already paid for."""

    def queue_job(connection: Connection, source: ReleaseSource, plan: ReleasePlan) -> str:
        return enqueue(
            connection,
            jobs.settings,
            kind,
            body,
            client_id=jobs.caller.id,
            sources=source.job_sources(),
            floor_seconds=source.floor_seconds,
            expected_bytes=plan.expected_bytes,
        )

    call = ReleaseCall(jobs.caller, kind.name, dataset, body, idempotency_key)
    with ExitStack() as opened:
        outcome = replay_or_charge(jobs.database, jobs.settings, call, make_plan, opened, queue_job)
    replayed = isinstance(outcome, StoredRelease) and not outcome.is_retry
    return jobs.answer(str(outcome.job_id), replayed=replayed)


@contextmanager
def paid_release(job: JobContext) -> Iterator[Release]:
    """For a paid job's handler. It opens once only, so that one charge cannot buy two draws."""
    with before_the_draw(), job.database.write() as connection:
        take_draw(connection, job.id)
        row = connection.execute(select(releases).filter_by(job_id=job.id)).one()
        policy = load_policy(connection, row.policy_id)
        table = job.tables[row.version_id]
        opening: AbstractContextManager[Session] = table.open()
        if row.linked:
            pins = {table.name: (row.version_id, row.policy_id), **row.linked}
            versions = {name: version_by_id(connection, pin[0]) for name, pin in pins.items()}
            linked = Warehouse(
                {name: load_policy(connection, pin[1]) for name, pin in pins.items()}
            )
            policy = linked.policy_of(table.name)
            opening = open_warehouse(job.settings, linked, table.name, versions)
    cost = cost_in(row)
    charged = Charged.of(cost, Accounting(row.accounting))
    with opening as session:
        session.widen(table.columns, policy.columns)
        meter = Meter(Mechanism(row.mechanism), cost)
        yield Release(row.id, table.version, policy, meter, charged, session)

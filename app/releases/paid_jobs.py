"""Releases that run as jobs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from fastapi import Response
from sqlalchemy import Connection, update

from app.datasets.catalog import version_by_id
from app.datasets.policies import load_policy
from app.datasets.storage import open_rows
from app.jobs.answers import Jobs
from app.jobs.kinds import JobContext, JobKind
from app.jobs.queue import enqueue
from app.ledger.schemas import Charged
from app.ledger.tables import cost_in
from app.policy.policy import Policy
from app.privacy.accounting import Accounting
from app.privacy.meter import Meter
from app.privacy.noise import Mechanism
from app.releases.purchase import Found, Order, Question, purchase
from app.releases.release import Release
from app.releases.schemas import PaidRequest
from app.releases.tables import State, releases
from app.releases.target import Target

BodyT = TypeVar("BodyT", bound=PaidRequest)


def submit_paid(
    jobs: Jobs,
    kind: JobKind[BodyT, Any],
    dataset: str,
    body: BodyT,
    idempotency_key: str | None,
    ask: Callable[[Policy], Question[Any]],
) -> Response:
    """Charges and queues in one transaction, or answers with the job that was already paid for."""

    def queue_job(connection: Connection, target: Target) -> str:
        sources = [target.dataset.source(target.version)]
        return enqueue(
            connection, jobs.settings, kind, body, client_id=jobs.caller.id, sources=sources
        )

    order = Order(jobs.caller, kind.name, dataset, body, idempotency_key)
    with ExitStack() as opened:
        outcome = purchase(jobs.database, jobs.settings, order, ask, opened, queue_job)
    replayed = isinstance(outcome, Found) and not outcome.is_retry
    return jobs.answer(str(outcome.job_id), replayed=replayed)


@contextmanager
def paid_release(job: JobContext) -> Iterator[Release]:
    """For a paid job's handler. It opens once only, so that one charge cannot buy two draws."""
    with job.database.write() as connection:
        row = connection.execute(
            update(releases)
            .where(releases.c.job_id == job.id, releases.c.state == State.CHARGED)
            .values(state=State.MEASURING)
            .returning(releases)
        ).one()
        version = version_by_id(connection, row.version_id)
        policy = load_policy(connection, row.policy_id)
    cost = cost_in(row)
    charged = Charged.of(cost, Accounting(row.accounting))
    with open_rows(job.settings, version) as session:
        meter = Meter(Mechanism(row.mechanism), cost)
        yield Release(row.id, version.number, policy, meter, charged, session)

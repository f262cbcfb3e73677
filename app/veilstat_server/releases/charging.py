"""Validates an order, finds a release that already answers it, or charges for a new one."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from pydantic import JsonValue
from sqlalchemy import Connection, Row, bindparam, insert, select

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.dp.requests import ReleaseRequest
from veilstat.engines.session import Session
from veilstat.privacy.accounting import Cost
from veilstat.privacy.plan.canonical import CANONICAL_VERSION
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import Caller
from veilstat_server.datasets.db import datasets
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id, now
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.schemas import JobStatus
from veilstat_server.ledger.charges import charge
from veilstat_server.releases.db import State, releases
from veilstat_server.releases.source import ReleaseSource, find_source, open_before_charge
from veilstat_server.settings import Settings

LEASE = timedelta(seconds=10)
_LONGEST_SUMMARY = 2_000

PlanT = TypeVar("PlanT")


@dataclass(frozen=True)
class ReleaseOrder:
    caller: Caller
    kind: str
    dataset: str
    body: ReleaseRequest
    idempotency_key: str | None


@dataclass(frozen=True)
class Question(Generic[PlanT]):
    """An order that has been checked against the policy."""

    plan: PlanT
    canonical: JsonValue
    """All that is asked, as plain values: equal ones share a stored answer."""
    summary: str
    """For the ledger."""
    selects_keys: bool = False
    check_for_spark: Callable[[], None] = lambda: None
    """Refuses what cannot run there."""


@dataclass(frozen=True)
class NewCharge(Generic[PlanT]):
    """The charge is committed, and buys one draw."""

    release_id: str
    job_id: str | None
    target: ReleaseSource
    plan: PlanT
    cost: Cost
    session: Session | None
    """If the table had to be opened before the charge."""


@dataclass(frozen=True)
class StoredRelease:
    """An earlier release, perhaps still running."""

    release_id: str
    job_id: str | None
    is_retry: bool
    """Whether it was this very request's first try, and not the same question asked again."""


_RECORD = insert(releases)
_POLICY_ID = select(datasets.c.policy_id).where(datasets.c.id == bindparam("id"))
_BY_KEY = select(releases.c.id, releases.c.job_id, releases.c.request_hash).where(
    releases.c.idempotency_key == bindparam("key")
)
_BY_FINGERPRINT = (
    select(releases.c.id, releases.c.job_id)
    .outerjoin(jobs, jobs.c.id == releases.c.job_id)
    .where(
        releases.c.fingerprint == bindparam("fingerprint"),
        (releases.c.state == State.STORED)
        | (releases.c.lease_ends_at > bindparam("now"))
        | ((jobs.c.status != JobStatus.FAILED) & (jobs.c.status != JobStatus.CANCELLED)),
    )
    .order_by(releases.c.serial.desc())
    .limit(1)
)


def purchase(
    database: Database,
    settings: Settings,
    order: ReleaseOrder,
    ask: Callable[[Policy], Question[PlanT]],
    opened: ExitStack,
    queue_job: Callable[[Connection, ReleaseSource], str] | None = None,
) -> NewCharge[PlanT] | StoredRelease:
    """`ask` sees the policy and no rows, so whatever it refuses is free.

    A table on Spark is left open in `opened`, so that the release need not find it again.
    """
    caller, body = order.caller, order.body
    key = order.idempotency_key and _digest(caller.id, order.kind, order.idempotency_key)
    request_hash = _digest(order.dataset, body.model_dump(mode="json"))

    def first_try(connection: Connection) -> StoredRelease | None:
        row = connection.execute(_BY_KEY, {"key": key}).first() if key else None
        if row is not None and row.request_hash != request_hash:
            raise InvalidRequest(
                "This Idempotency-Key was used with another body. Use a new key for a new request.",
                field="Idempotency-Key",
            )
        return _found(row, is_retry=True)

    with database.read() as connection:
        target = find_source(connection, caller, order.dataset, body.version)
        if found := first_try(connection):  # even if today's policy would refuse it
            return found
    question, offer = ask(target.policy), body.offer()
    cost = target.account.accountant.price(offer, selects_keys=question.selects_keys)
    pinned = {
        "client_id": caller.id,
        "version_id": target.version.id,
        "policy_id": target.policy_id,
    }
    offered = [offer.mechanism, *map(str, (offer.epsilon, offer.delta, offer.rho))]
    fingerprint = _digest(CANONICAL_VERSION, order.kind, question.canonical, offered, pinned)

    def same_question(connection: Connection) -> StoredRelease | None:
        if body.fresh:
            return None
        same = connection.execute(_BY_FINGERPRINT, {"fingerprint": fingerprint, "now": now()})
        return _found(same.first(), is_retry=False)

    session = None
    if target.version.location is not None:
        with database.read() as connection:
            if found := same_question(connection):  # which needs no cluster
                return found
        question.check_for_spark()
        session = open_before_charge(target, cost, settings, opened)

    with database.write() as connection:
        if found := first_try(connection) or same_question(connection):
            return found
        if connection.scalar(_POLICY_ID, {"id": target.dataset.id}) != target.policy_id:
            raise Conflict("The policy has just changed. Nothing was charged; ask again.")
        release_id, summary = new_id(), _storable(question.summary)
        charge(
            connection,
            target.dataset.actor(caller),
            cost,
            is_owner=caller.owns(target.dataset.owner_id),
            kind=order.kind,
            summary=summary,
            release_id=release_id,
        )
        job_id = queue_job(connection, target) if queue_job else None
        release = {
            "id": release_id,
            "serial": time.time_ns() // 1000,
            "dataset_id": target.dataset.id,
            "kind": order.kind,
            "summary": summary,
            "fingerprint": fingerprint,
            "request_hash": request_hash,
            "idempotency_key": key,
            "mechanism": offer.mechanism,
            "accounting": target.account.accounting,
            "state": State.CHARGED if job_id else State.MEASURING,
            "job_id": job_id,
            "created_at": now(),
            "lease_ends_at": None if job_id else now() + LEASE,
        }
        connection.execute(_RECORD, release | pinned | vars(cost))
    return NewCharge(release_id, job_id, target, question.plan, cost, session)


def _found(row: Row[*tuple[Any, ...]] | None, *, is_retry: bool) -> StoredRelease | None:
    return None if row is None else StoredRelease(row.id, row.job_id, is_retry)


def _storable(summary: str) -> str:
    """Short, and without what a database refuses: NUL, and half a surrogate pair."""
    return summary[:_LONGEST_SUMMARY].replace("\0", "\\0").encode(errors="replace").decode()


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

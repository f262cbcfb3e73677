"""Validates a request, then finds its stored answer or charges for a new one."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import JsonValue
from sqlalchemy import Connection, Row, bindparam, insert, select, update

from veilstat.core.errors import InvalidRequest, Unavailable
from veilstat.dp.requests import ReleaseRequest
from veilstat.engines.abilities import EngineKind
from veilstat.engines.session import Session
from veilstat.privacy.accounting import Cost
from veilstat.privacy.plan.canonical import CANONICAL_VERSION
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import Caller
from veilstat_server.db.database import CommitInDoubt, Database
from veilstat_server.db.disk_space import require_room
from veilstat_server.db.schema import new_id, now
from veilstat_server.http.admission import drop_if_abandoned
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.quotas import check_quota
from veilstat_server.jobs.schemas import JobStatus
from veilstat_server.ledger.charges import charge
from veilstat_server.releases.db import IS_KEPT, WITH_JOBS, State, releases
from veilstat_server.releases.source import ReleaseSource, find_joined_source, open_before_charge
from veilstat_server.releases.stored_answers import deleted_result
from veilstat_server.settings import Settings
from veilstat_server.shutdown import stopping

LEASE = timedelta(seconds=10)
_DOUBT_SECONDS, _DOUBT_POLL_SECONDS = 30, 0.2
_LONGEST_SUMMARY = 2_000


@dataclass(frozen=True)
class ReleaseCall:
    """One caller's request for a release."""

    caller: Caller
    kind: str
    dataset: str
    body: ReleaseRequest
    idempotency_key: str | None
    joined: tuple[str, ...] = ()
    """The further datasets that it names."""


@dataclass(frozen=True)
class ReleasePlan:
    """A request that has been checked against the policy."""

    canonical: JsonValue
    """All that is asked, as plain values: equal ones share a stored answer."""
    summary: str
    """For the ledger."""
    selects_keys: bool = False
    check_engine: Callable[[EngineKind], None] = lambda _engine: None
    """Refuses what the table's engine cannot run."""
    expected_bytes: int = 0
    """About what the result will take to store, for its client's quota."""


PlanT = TypeVar("PlanT", bound=ReleasePlan)


@dataclass(frozen=True)
class NewCharge(Generic[PlanT]):
    """The charge is committed, and buys one draw."""

    release_id: str
    job_id: str | None
    source: ReleaseSource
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
    """Whether it was matched by the Idempotency-Key, and not by an equal plan."""


_RECORD = insert(releases)
_BY_KEY = (
    select(releases.c.id, releases.c.job_id, releases.c.request_hash, IS_KEPT.label("is_kept"))
    .select_from(WITH_JOBS)
    .where(releases.c.idempotency_key == bindparam("key"))
)
_BY_FINGERPRINT = (
    select(releases.c.id, releases.c.job_id)
    .select_from(WITH_JOBS)
    .where(
        releases.c.fingerprint == bindparam("fingerprint"),
        (releases.c.state == State.STORED)
        # Its lease may have lapsed in an outage, while its answer waits to be stored.
        | ((releases.c.state == State.MEASURING) & releases.c.job_id.is_(None))
        | ((jobs.c.status != JobStatus.FAILED) & (jobs.c.status != JobStatus.CANCELLED)),
    )
    .order_by(releases.c.serial.desc())
    .limit(1)
)


def replay_or_charge(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], PlanT],
    opened: ExitStack,
    queue_job: Callable[[Connection, ReleaseSource, PlanT], str] | None = None,
    check_source: Callable[[ReleaseSource], None] = lambda _source: None,
) -> NewCharge[PlanT] | StoredRelease:
    """`make_plan` sees the policy and no rows, so whatever it refuses is free.

    A table on Spark is left open in `opened`, so that the release need not find it again.
    `check_source` is called before any plan is made, and may raise.
    """
    caller, body = call.caller, call.body
    key = call.idempotency_key and _digest(caller.id, call.kind, call.idempotency_key)
    request_hash = _digest(call.dataset, body.model_dump(mode="json"))

    first_try, names = partial(_first_try, key, request_hash), (call.dataset, *call.joined)
    with database.read() as connection:
        source = find_joined_source(connection, settings, caller, names, body.version)
        if found := first_try(connection):  # even if today's policy would refuse it
            return found
    drop_if_abandoned()
    check_source(source)
    plan, requested = make_plan(source.policy), body.requested_budget()
    cost = source.account.accountant.price(requested, selects_keys=plan.selects_keys)
    fingerprint = _fingerprint(call, source, plan.canonical)

    def same_plan(connection: Connection) -> StoredRelease | None:
        if body.fresh:
            return None
        same = connection.execute(_BY_FINGERPRINT, {"fingerprint": fingerprint})
        return _stored(same.first(), is_retry=False)

    if is_remote := source.version.location is not None:
        with database.read() as connection:
            if found := same_plan(connection):  # which needs no cluster
                return found
    plan.check_engine(source.version.engine)
    session = open_before_charge(source, cost, settings, opened) if is_remote else None

    def record(connection: Connection) -> NewCharge[PlanT] | StoredRelease:
        # The key may have been revoked, the budget withdrawn or the version deleted by now.
        number = None if call.joined else source.version.number
        current = find_joined_source(connection, settings, caller, names, number)
        if found := first_try(connection) or same_plan(connection):
            return found
        source.confirm(connection, current)
        _check_deliverable(settings, is_job=queue_job is not None)
        check_quota(connection, settings, caller.id, plan.expected_bytes)
        release_id, summary = new_id(), _storable(plan.summary)
        charge(
            connection,
            source.root.actor(caller),
            cost,
            is_owner=caller.owns(source.dataset.owner_id),
            kind=call.kind,
            summary=summary,
            release_id=release_id,
        )
        job_id = queue_job(connection, source, plan) if queue_job else None
        release = {
            "id": release_id,
            "serial": time.time_ns() // 1000,
            "dataset_id": source.dataset.id,
            "kind": call.kind,
            "summary": summary,
            "fingerprint": fingerprint,
            "request_hash": request_hash,
            "idempotency_key": key,
            "mechanism": requested.mechanism,
            "accounting": source.account.accounting,
            "state": State.CHARGED if job_id else State.MEASURING,
            "job_id": job_id,
            "created_at": now(),
            "lease_ends_at": None if job_id else now() + LEASE,
        }
        connection.execute(_RECORD, release | _pins(caller, source) | vars(cost))
        return NewCharge(release_id, job_id, source, plan, cost, session)

    return _commit(database, record)


def is_stored(
    connection: Connection, call: ReleaseCall, source: ReleaseSource, canonical: JsonValue
) -> bool:
    """Whether this request would now be a free replay."""
    same = {"fingerprint": _fingerprint(call, source, canonical)}
    return not call.body.fresh and connection.execute(_BY_FINGERPRINT, same).first() is not None


def _pins(caller: Caller, source: ReleaseSource) -> dict[str, object]:
    pinned: dict[str, object] = {
        "client_id": caller.id,
        "version_id": source.version.id,
        "policy_id": source.policy_id,
    }
    if source.others:
        pinned["linked"] = source.pins
    return pinned


def _fingerprint(call: ReleaseCall, source: ReleaseSource, canonical: JsonValue) -> str:
    requested = call.body.requested_budget()
    budget = [requested.mechanism, *map(str, (requested.epsilon, requested.delta, requested.rho))]
    return _digest(CANONICAL_VERSION, call.kind, canonical, budget, _pins(call.caller, source))


def _commit(
    database: Database, record: Callable[[Connection], NewCharge[PlanT] | StoredRelease]
) -> NewCharge[PlanT] | StoredRelease:
    outcome = None

    def work(connection: Connection) -> NewCharge[PlanT] | StoredRelease:
        nonlocal outcome
        return (outcome := record(connection))

    try:
        return database.write_together(work)
    except CommitInDoubt:
        # A retry would find a job, but only this request may measure an immediate release.
        is_immediate = isinstance(outcome, NewCharge) and outcome.job_id is None
        if outcome and is_immediate and _was_recorded(database, outcome.release_id):
            return outcome
        raise


def renew_lease(connection: Connection, release_id: str) -> bool:
    """False unless the release is on record as being measured."""
    under_way = update(releases).filter_by(id=release_id, state=State.MEASURING)
    return bool(connection.execute(under_way.values(lease_ends_at=now() + LEASE)).rowcount)


def _was_recorded(database: Database, release_id: str) -> bool:
    """Waits for the database. Whoever holds the writer's lock sees how the last commit ended."""
    deadline = time.monotonic() + _DOUBT_SECONDS
    while time.monotonic() < deadline:
        with suppress(Unavailable), database.write() as connection:
            return renew_lease(connection, release_id)
        time.sleep(_DOUBT_POLL_SECONDS)
    return False


def _first_try(key: str | None, request_hash: str, connection: Connection) -> StoredRelease | None:
    row = connection.execute(_BY_KEY, {"key": key}).first() if key else None
    if row is not None and row.request_hash != request_hash:
        raise InvalidRequest(
            "This Idempotency-Key was used with another body. Use a new key for a new request.",
            field="Idempotency-Key",
        )
    if row is not None and not row.is_kept:
        raise deleted_result()
    return _stored(row, is_retry=True)


def _check_deliverable(settings: Settings, *, is_job: bool) -> None:
    drop_if_abandoned()
    if stopping.is_set() and not is_job:  # a job can wait for the next start
        raise Unavailable("The service is stopping. Nothing was charged; try again shortly.")
    require_room(settings)


def _stored(row: Row[*tuple[Any, ...]] | None, *, is_retry: bool) -> StoredRelease | None:
    return None if row is None else StoredRelease(row.id, row.job_id, is_retry)


def _storable(summary: str) -> str:
    """Short, and without what a database refuses: NUL, and half a surrogate pair."""
    return summary[:_LONGEST_SUMMARY].replace("\0", "\\0").encode(errors="replace").decode()


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

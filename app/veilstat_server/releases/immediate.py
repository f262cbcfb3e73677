"""Releases that are measured while the caller waits.

For anybody but the owner, the ending is stored at the next step of a fixed schedule. Until then
no process knows of it, so a replay, a retry and the history show it no sooner than the reply does.
"""

import asyncio
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

import structlog
from anyio import CapacityLimiter, to_thread
from sqlalchemy import bindparam, select, update

from veilstat.core.errors import ReleaseFailed, Unavailable
from veilstat.dp.release import Release
from veilstat.privacy.budgets import Charged
from veilstat.privacy.meter import Meter
from veilstat.privacy.policy import Policy
from veilstat.privacy.timing import next_step
from veilstat_server.datasets.storage import open_rows
from veilstat_server.db.database import Database
from veilstat_server.db.schema import now
from veilstat_server.releases.charging import (
    LEASE,
    NewCharge,
    ReleaseCall,
    ReleasePlan,
    StoredRelease,
    replay_or_charge,
)
from veilstat_server.releases.db import State, releases
from veilstat_server.settings import Settings

log = structlog.get_logger()

_AT_ONCE = max(4, os.cpu_count() or 1)
# Further releases wait without a thread, so that other routes stay quick.
_SLOTS = CapacityLimiter(_AT_ONCE)
_THREADS = CapacityLimiter(math.inf)  # apart from the other routes', and bounded by the turns
_turns_by_client: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

_END = update(releases).where(releases.c.id == bindparam("release_id"))
_POLL_SECONDS = 0.02
# The same words for every failure, since the cause can depend on the data.
_FAILED = (
    "The release failed after it was charged, and the charge stands. The operator's log says where."
    " To pay for another try, ask again with a new Idempotency-Key, or with none."
)


@dataclass(frozen=True, kw_only=True)
class ImmediatePlan(ReleasePlan):
    measure: Callable[[Release], str]
    """Returns the answer as JSON."""


@dataclass(frozen=True)
class Answered:
    json: str
    replayed: bool


@dataclass(frozen=True)
class _Ending:
    """A measured release that is not stored yet. Times are on the monotonic clock."""

    release_id: str
    answer: str | None
    step_at: float
    floor_at: float


async def release_now(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], ImmediatePlan],
) -> Answered:
    """The answer is stored before it is returned, so nobody gets one that could be lost."""
    # A client's turn lasts until the floor, so that its own queued requests see nothing earlier.
    async with _turns_by_client.setdefault(call.caller.id, asyncio.Semaphore(_AT_ONCE)):
        while isinstance(
            outcome := await _on_schedule(database, settings, call, make_plan), StoredRelease
        ):
            if (answer := await _stored_answer(database, outcome.release_id)) is not None:
                return Answered(answer, replayed=not outcome.is_retry)
            if outcome.is_retry:
                raise ReleaseFailed(_FAILED)
    if outcome.answer is None:
        raise ReleaseFailed(_FAILED)
    return Answered(outcome.answer, replayed=False)


async def _on_schedule(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], ImmediatePlan],
) -> _Ending | StoredRelease:
    """The thread and the engine's session are free at the real end, and the slot at the step.

    A slot that came free any sooner would show the real end to the request that takes it.
    """
    with ExitStack() as leases:
        work = partial(_charge_and_measure, database, settings, call, make_plan, leases)
        ending = None
        try:
            async with _SLOTS:
                outcome = await to_thread.run_sync(work, limiter=_THREADS)
                if isinstance(outcome, StoredRelease):
                    return outcome
                ending = outcome
                await asyncio.sleep(ending.step_at - time.monotonic())
            await asyncio.sleep(ending.floor_at - time.monotonic())
        except asyncio.CancelledError:  # by a shutdown, which must not lose a paid answer
            if ending is not None:
                _store(database, ending)
            raise
        await to_thread.run_sync(_store, database, ending, limiter=_THREADS)
        return ending


def _charge_and_measure(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], ImmediatePlan],
    leases: ExitStack,
) -> _Ending | StoredRelease:
    with ExitStack() as opened:
        charge = replay_or_charge(database, settings, call, make_plan, opened)
        if isinstance(charge, StoredRelease):
            return charge
        leases.enter_context(_LEASES.held(charge.release_id, database))
        started = time.monotonic()
        answer = _measured(settings, call, charge, opened)
    if (floor := charge.source.floor_seconds) is None:
        return _Ending(charge.release_id, answer, started, started)
    step = next_step(time.monotonic() - started)
    return _Ending(charge.release_id, answer, started + step, started + floor)


def _store(database: Database, ending: _Ending) -> None:
    state = State.FAILED if ending.answer is None else State.STORED
    values = {"state": state, "answer": ending.answer, "lease_ends_at": None}
    with database.write() as connection:
        connection.execute(_END, values | {"release_id": ending.release_id})


def _measured(
    settings: Settings, call: ReleaseCall, charge: NewCharge[ImmediatePlan], opened: ExitStack
) -> str | None:
    source, meter = charge.source, Meter(call.body.mechanism, charge.cost)
    charged = Charged.of(charge.cost, source.account.accounting)
    try:
        with opened:  # so that the engine learns of a failure
            session = charge.session or opened.enter_context(open_rows(settings, source.version))
            session.widen(source.version.columns, source.policy.columns)
            number = source.version.number
            release = Release(charge.release_id, number, source.policy, meter, charged, session)
            return charge.plan.measure(release)
    except Exception:
        log.exception("release_failed", release=charge.release_id)
        return None


async def _stored_answer(database: Database, release_id: str) -> str | None:
    """Waits while any process measures or holds it. None if it failed, or if that process died."""
    progress = select(releases.c.answer, releases.c.lease_ends_at).where(
        releases.c.id == release_id
    )

    def look() -> tuple[str | None, bool]:
        with database.read() as connection:
            answer, lease_ends_at = connection.execute(progress).first() or (None, None)
        return answer, lease_ends_at is None or lease_ends_at <= now()

    while True:
        answer, has_ended = await to_thread.run_sync(look, limiter=_THREADS)
        if has_ended:
            return answer
        await asyncio.sleep(_POLL_SECONDS)


class _Leases:
    """Renews the leases of this process's long releases, so that others know to wait for them."""

    def __init__(self) -> None:
        self._held: dict[str, Database] = {}
        self._renewer = threading.Thread(target=self._renew, name="release-leases", daemon=True)
        self._starting = threading.Lock()

    @contextmanager
    def held(self, release_id: str, database: Database) -> Iterator[None]:
        with self._starting:
            if self._renewer.ident is None:
                self._renewer.start()
        self._held[release_id] = database
        try:
            yield
        finally:
            del self._held[release_id]

    def _renew(self) -> None:
        running = _END.where(releases.c.state == State.MEASURING)
        while True:
            time.sleep(LEASE.total_seconds() / 4)
            for release_id, database in self._held.copy().items():
                with suppress(Unavailable), database.write() as connection:
                    renewal = {"release_id": release_id, "lease_ends_at": now() + LEASE}
                    connection.execute(running, renewal)


_LEASES = _Leases()

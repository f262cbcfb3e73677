"""Releases that are measured while the caller waits.

For anybody but the owner, the ending is stored at the next step of a fixed schedule. Until then
no process knows of it, so a replay, a retry and the history show it no sooner than the reply does.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

import structlog
from anyio import CapacityLimiter, to_thread
from sqlalchemy import select, update

from veilstat.core.errors import ReleaseFailed, Unavailable
from veilstat.dp.release import Release
from veilstat.engines.abilities import EngineKind
from veilstat.privacy.budgets import Charged
from veilstat.privacy.meter import Meter
from veilstat.privacy.policy import Policy
from veilstat.privacy.timing import next_step
from veilstat_server.db.database import Database
from veilstat_server.db.schema import now
from veilstat_server.http.admission import Lane, current_turn, drop_if_abandoned
from veilstat_server.http.slots import Slots
from veilstat_server.releases.charging import (
    NewCharge,
    ReleaseCall,
    ReleasePlan,
    StoredRelease,
    replay_or_charge,
)
from veilstat_server.releases.db import State, releases
from veilstat_server.releases.keeping import KEEPER, RETRY_SECONDS
from veilstat_server.releases.source import ReleaseSource, open_source
from veilstat_server.releases.stored_answers import deleted_result, read_answer, store_answer
from veilstat_server.settings import Settings

log = structlog.get_logger()

_T = TypeVar("_T")

_RESERVED_SLOTS = 8
_THREADS = CapacityLimiter(math.inf)  # apart from the other routes', and bounded by the turns
_POLL_SECONDS = 0.02
# After an outage, the time that a process gets to store an answer before it is taken for dead.
_LAST_CHANCE_SECONDS = 6 * RETRY_SECONDS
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
    store: Callable[[], None]
    step_at: float
    floor_at: float


class _OnSpark(Exception):
    """The release has a slot of the wrong engine. Nothing has been planned or charged."""


_under_way: set[asyncio.Task[object] | None] = set()


@cache
def _slots(_engine: EngineKind, shared: int) -> Slots:
    """Further releases wait without a thread, so that other routes stay quick."""
    return Slots(shared=shared, reserved=_RESERVED_SLOTS)


async def release_now(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], ImmediatePlan],
) -> Answered:
    """The answer is stored before it is returned, so nobody gets one that could be lost.

    The request's turn lasts until the floor, so that its client's next ones see nothing earlier.
    """
    engine = EngineKind.DUCKDB
    while True:
        try:
            outcome = await _to_the_end(_on_schedule(database, settings, call, make_plan, engine))
        except _OnSpark:
            engine = EngineKind.SPARK
            if turn := current_turn.get():
                await turn.move_to(Lane.SPARK_QUERIES)
            continue
        if isinstance(outcome, _Ending):
            if outcome.answer is None:
                raise ReleaseFailed(_FAILED)
            return Answered(outcome.answer, replayed=False)
        if (answer := await _stored_answer(database, settings, outcome.release_id)) is not None:
            return Answered(answer, replayed=not outcome.is_retry)
        if outcome.is_retry:
            raise ReleaseFailed(_FAILED)


async def finish_releases() -> None:
    """At a shutdown, waits until all that this process has charged for is stored."""
    while _under_way:
        await asyncio.sleep(_POLL_SECONDS)
    await KEEPER.drained()


async def _on_schedule(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], ImmediatePlan],
    engine: EngineKind,
) -> _Ending | StoredRelease:
    """The thread and the engine's session are free at the real end, and the slot at the step.

    A slot that came free any sooner would show the real end to the request that takes it.
    """
    work = partial(_charge_and_measure, database, settings, call, make_plan, engine)
    ending = None
    try:
        async with _slots(engine, settings.max_running_requests).held_by(call.caller.id):
            outcome = await to_thread.run_sync(work, limiter=_THREADS)
            if isinstance(outcome, StoredRelease):
                return outcome
            ending = outcome
            await asyncio.sleep(ending.step_at - time.monotonic())
        await asyncio.sleep(ending.floor_at - time.monotonic())
    except asyncio.CancelledError:  # by a forced exit, which must not lose a paid answer
        if ending is not None:
            with suppress(Unavailable):
                KEEPER.end(ending.release_id, ending.store)
        raise
    await to_thread.run_sync(KEEPER.end, ending.release_id, ending.store, limiter=_THREADS)
    return ending


async def _to_the_end(work: Awaitable[_T]) -> _T:
    """A shutdown cancels the requests that outlast its drain, but this one may have paid.

    It keeps to its schedule too: an answer that was stored early would show when it was ready.
    """
    running, task = asyncio.ensure_future(work), asyncio.current_task()
    _under_way.add(task)
    try:
        while not running.done():
            try:
                await asyncio.wait([running])
            except asyncio.CancelledError:
                if task:
                    task.uncancel()
        return running.result()
    finally:
        _under_way.discard(task)


def _charge_and_measure(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], ImmediatePlan],
    engine: EngineKind,
) -> _Ending | StoredRelease:
    def check_slot(source: ReleaseSource) -> None:
        if source.version.engine is EngineKind.SPARK and engine is not EngineKind.SPARK:
            raise _OnSpark

    with ExitStack() as opened:
        charge = replay_or_charge(
            database, settings, call, make_plan, opened, check_source=check_slot
        )
        if isinstance(charge, StoredRelease):
            return charge
        release_id, started = charge.release_id, time.monotonic()
        KEEPER.keep(release_id, database)
        answer = _measured(settings, call, charge, opened)
    store = partial(store_answer, database, settings, charge.source.dataset.id, release_id, answer)
    if (floor := charge.source.floor_seconds) is None:
        return _Ending(release_id, answer, store, started, started)
    step = next_step(time.monotonic() - started)
    return _Ending(release_id, answer, store, started + step, started + floor)


def _measured(
    settings: Settings, call: ReleaseCall, charge: NewCharge[ImmediatePlan], opened: ExitStack
) -> str | None:
    source, meter = charge.source, Meter(call.body.mechanism, charge.cost)
    charged = Charged.of(charge.cost, source.account.accounting)
    try:
        with opened:  # so that the engine learns of a failure
            session = charge.session or opened.enter_context(open_source(settings, source))
            session.widen(source.version.columns, source.policy.columns)
            number = source.version.number
            release = Release(charge.release_id, number, source.policy, meter, charged, session)
            return charge.plan.measure(release)
    except Exception:
        log.exception("release_failed", release=charge.release_id)
        return None


async def _stored_answer(database: Database, settings: Settings, release_id: str) -> str | None:
    """Waits while any process measures or holds it. None if it failed, or if that process died."""
    progress = select(*releases.c["state", "dataset_id", "answer", "lease_ends_at"])
    lapsed_at = math.inf

    def look() -> tuple[str | None, bool]:
        nonlocal lapsed_at
        KEEPER.retry(release_id)
        with database.read() as connection:
            row = connection.execute(progress.filter_by(id=release_id)).first()
        if row is None or row.state == State.FAILED:
            return None, True
        if row.state == State.DELETED:
            raise deleted_result()
        if row.state == State.STORED:
            return read_answer(settings, row.dataset_id, release_id, row.answer), True
        lapsed_at = min(lapsed_at, time.monotonic()) if row.lease_ends_at <= now() else math.inf
        if time.monotonic() > lapsed_at + _LAST_CHANCE_SECONDS:
            _give_up(database, release_id)
        return None, False

    while True:
        answer, has_ended = await to_thread.run_sync(look, limiter=_THREADS)
        if has_ended:
            return answer
        drop_if_abandoned()
        await asyncio.sleep(_POLL_SECONDS)


def _give_up(database: Database, release_id: str) -> None:
    """A write, so that it fails for as long as the answer's own process could not store it."""
    lapsed = update(releases).filter_by(id=release_id).where(releases.c.lease_ends_at <= now())
    with database.write() as connection:
        connection.execute(lapsed.values(state=State.FAILED, lease_ends_at=None))

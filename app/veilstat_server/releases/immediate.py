"""Releases that are measured while the caller waits."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import structlog
from sqlalchemy import bindparam, select, update

from veilstat.core.errors import ReleaseFailed, Unavailable
from veilstat.dp.release import Release
from veilstat.privacy.budgets import Charged
from veilstat.privacy.meter import Meter
from veilstat.privacy.policy import Policy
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


def release_now(
    database: Database,
    settings: Settings,
    call: ReleaseCall,
    make_plan: Callable[[Policy], ImmediatePlan],
) -> Answered:
    """The answer is stored before it is returned, so nobody gets one that could be lost."""
    with ExitStack() as opened:
        while isinstance(
            outcome := replay_or_charge(database, settings, call, make_plan, opened), StoredRelease
        ):
            opened.close()
            if (answer := _stored_answer(database, outcome.release_id)) is not None:
                return Answered(answer, replayed=not outcome.is_retry)
            if outcome.is_retry:
                raise ReleaseFailed(_FAILED)

        with _LEASES.held(outcome.release_id, database):
            answer = _measured(settings, call, outcome, opened)
            state = State.FAILED if answer is None else State.STORED
            ending = {"state": state, "answer": answer, "lease_ends_at": None}
            with database.write() as connection:
                connection.execute(_END, ending | {"release_id": outcome.release_id})
    if answer is None:
        raise ReleaseFailed(_FAILED)
    return Answered(answer, replayed=False)


def _measured(
    settings: Settings, call: ReleaseCall, charge: NewCharge[ImmediatePlan], opened: ExitStack
) -> str | None:
    source, meter = charge.source, Meter(call.body.mechanism, charge.cost)
    charged = Charged.of(charge.cost, source.account.accounting)
    try:
        with opened:  # so that the engine learns of a failure
            session = charge.session or opened.enter_context(open_rows(settings, source.version))
            number = source.version.number
            release = Release(charge.release_id, number, source.policy, meter, charged, session)
            return charge.plan.measure(release)
    except Exception:
        log.exception("release_failed", release=charge.release_id)
        return None


def _stored_answer(database: Database, release_id: str) -> str | None:
    """Waits while any process measures it. None if it failed, or if that process died."""
    progress = select(releases.c.answer, releases.c.lease_ends_at).where(
        releases.c.id == release_id
    )
    while True:
        with database.read() as connection:
            answer, lease_ends_at = connection.execute(progress).first() or (None, None)
        if lease_ends_at is None or lease_ends_at <= now():
            return answer
        time.sleep(_POLL_SECONDS)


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

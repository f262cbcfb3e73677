"""Looks after this process's releases from their charge until their answer is stored."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import structlog

from veilstat.core.errors import Unavailable
from veilstat_server.db.database import Database
from veilstat_server.releases.charging import LEASE, renew_lease

log = structlog.get_logger()

RETRY_SECONDS = 0.5
_SHUTDOWN_PATIENCE_SECONDS = 30


@dataclass
class _Kept:
    database: Database
    renewed_at: float
    store: Callable[[], None] | None = None
    """Set once a first try to store the answer has failed."""


class Keeper:
    """Renews leases, so that others know to wait, and stores the answers that had to wait."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}
        self._thread = threading.Thread(target=self._run, name="release-keeper", daemon=True)
        self._starting = threading.Lock()
        self._retrying = threading.Lock()

    def keep(self, release_id: str, database: Database) -> None:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        self._kept[release_id] = _Kept(database, time.monotonic())

    def forget(self, release_id: str) -> None:
        self._kept.pop(release_id, None)

    def end(self, release_id: str, store: Callable[[], None]) -> None:
        """If `store` fails, it is called again in the background until it succeeds."""
        try:
            store()
        except (Unavailable, OSError) as error:
            self._kept[release_id].store = store
            log.error("answer_kept", release=release_id, error=type(error).__name__)
            raise _not_stored_yet() from None
        except BaseException:
            self.forget(release_id)
            raise
        self.forget(release_id)

    def retry(self, release_id: str) -> None:
        """Stores its answer now, if that is waiting here."""
        if (kept := self._kept.get(release_id)) and kept.store:
            with self._retrying:
                try:
                    kept.store()
                except (Unavailable, OSError):
                    raise _not_stored_yet() from None
            self.forget(release_id)

    async def drained(self) -> None:
        """Waits, though not for ever, until every answer that had to wait is stored."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_PATIENCE_SECONDS):
                while self._kept:
                    await asyncio.sleep(RETRY_SECONDS)
        for release_id in self._kept.copy():
            log.error("answer_lost", release=release_id)

    def _run(self) -> None:
        while True:
            time.sleep(RETRY_SECONDS)
            for release_id, kept in self._kept.copy().items():
                try:
                    with suppress(Unavailable):
                        self._renew(release_id, kept)
                        self.retry(release_id)
                except Exception:
                    log.exception("release_keeper_error", release=release_id)

    def _renew(self, release_id: str, kept: _Kept) -> None:
        if time.monotonic() > kept.renewed_at + LEASE.total_seconds() / 4:
            with kept.database.write() as connection:
                renew_lease(connection, release_id)
            kept.renewed_at = time.monotonic()


def _not_stored_yet() -> Unavailable:
    return Unavailable(
        "The answer is paid for and ready, but the database is down or the disk is full. It is "
        "kept until it can be stored. Ask again shortly, with the same Idempotency-Key if you gave "
        "one: that costs nothing."
    )


KEEPER = Keeper()

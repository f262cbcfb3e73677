"""Reports a value from a device without the service ever seeing it."""

import json
import math
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path

from veilstat_client.cells import CellGrid
from veilstat_client.errors import Conflict, RateLimited, Refusal, ServerError, Unreachable
from veilstat_client.randomizers import (
    Randomizer,
    from_config,
    instantaneous_response,
    permanent_response,
    privacy_loss,
)
from veilstat_client.transport import Transport, once, path

_RETRY_SECONDS = 24 * 3600 - 300  # the service forgets an idempotency key after 24 hours
_TIMEOUT_SECONDS = 30
_ROUNDING = 1e-9

_Answer = str | tuple[float, float]

_TABLES = """
CREATE TABLE IF NOT EXISTS device (secret BLOB);
CREATE TABLE IF NOT EXISTS responses (tag TEXT PRIMARY KEY, reports INTEGER, epsilon REAL);
CREATE TABLE IF NOT EXISTS last (scope TEXT PRIMARY KEY, tag TEXT, body TEXT);
CREATE TABLE IF NOT EXISTS windows (collection TEXT PRIMARY KEY, seconds INTEGER, number INTEGER);
CREATE TABLE IF NOT EXISTS unsent (collection TEXT PRIMARY KEY, body TEXT, key TEXT, made REAL);
"""


class Outcome(StrEnum):
    SENT = "sent"
    UNLISTED = "unlisted"
    """Sent, with a random value in place of this one: the dictionary lacks it and has no other."""
    ALREADY_REPORTED = "already_reported"
    RETRY_LATER = "retry_later"
    """The service was out of reach or busy. The next call tries again, with the same bits."""
    OVER_LIMIT = "over_limit"
    """The value would cost more than `max_epsilon` leaves. The last one sent, if any, stood in."""
    CLOSED = "closed"


class Device:
    """One person's installation of an app.

    `state` is a file that holds the device's secret and what it has spent. Keep it private and
    keep it for good: a new file is a new device, whose reports add to what the old ones revealed.
    `max_epsilon` limits the privacy loss over all collections, values and configs.
    """

    def __init__(
        self,
        url: str,
        *,
        state: str | Path,
        max_epsilon: float,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not 0 < max_epsilon < math.inf:
            raise ValueError("max_epsilon must be a positive number.")
        self._url = url
        self._file = Path(state)
        self._max_epsilon = max_epsilon
        self._clock = clock

    @property
    def epsilon_spent(self) -> float:
        with self._open() as state:
            return float(state.execute("SELECT total(epsilon) FROM responses").fetchone()[0])

    def report(self, collection: str, value: str, *, report_key: str) -> Outcome:
        """Call this as often as you like: it sends one report in each of the collection's windows.

        Raises a `Refusal` for a wrong name or key, and `ValueError` for an unsafe config.
        """
        if not isinstance(value, str):
            raise TypeError("value must be text, such as 'yes' or '42'.")
        return self._attempt(collection, value, report_key)

    def report_location(
        self, collection: str, latitude: float, longitude: float, *, report_key: str
    ) -> Outcome:
        """As `report`, for a collection with a grid. Each cell reported from counts as a value."""
        if not (abs(latitude) <= 90 and abs(longitude) <= 360):
            raise ValueError("Give the latitude and then the longitude, in degrees.")
        return self._attempt(collection, (latitude, longitude), report_key)

    def _attempt(self, collection: str, answer: _Answer, report_key: str) -> Outcome:
        transport = Transport(self._url, report_key, timeout=_TIMEOUT_SECONDS, retries=0)
        with transport.http, self._open() as state:
            try:
                return self._report(state, transport, collection, answer)
            except (Unreachable, RateLimited, ServerError):
                return Outcome.RETRY_LATER
            except Conflict:
                return Outcome.CLOSED
            except Refusal as refusal:
                if refusal.status == 408:  # a proxy gave up waiting
                    return Outcome.RETRY_LATER
                raise

    def _report(
        self, state: sqlite3.Connection, transport: Transport, collection: str, answer: _Answer
    ) -> Outcome:
        now = self._clock()
        with state:
            state.execute("DELETE FROM unsent WHERE abs(? - made) >= ?", (now, _RETRY_SECONDS))
        if self._send_unsent(state, transport, collection):
            return Outcome.SENT
        reported = "SELECT 1 FROM windows WHERE collection = ? AND number = ? / seconds"
        if state.execute(reported, (collection, int(now))).fetchone():
            return Outcome.ALREADY_REPORTED

        config = transport.json("GET", path("collections", collection, "config"))
        randomizer, seconds = from_config(config), config["window_seconds"]
        if not isinstance(seconds, int) or seconds < 1:
            raise ValueError("window_seconds must be a positive whole number.")
        grid = CellGrid.from_config(config)
        if isinstance(answer, str) == bool(grid):
            raise ValueError("Use report_location for a collection with a grid, and only for one.")
        value = grid.value_at(*answer) if grid and isinstance(answer, tuple) else str(answer)
        if config["closed"]:
            return Outcome.CLOSED
        (secret,) = state.execute("SELECT secret FROM device").fetchone()
        scope, tag, kept = permanent_response(randomizer, collection, value, secret, grid)
        outcome = Outcome.SENT if randomizer.lists(value) else Outcome.UNLISTED
        if not (account := self._account(state, randomizer, tag)):
            # Silence would tell that the value has changed, so the last response goes again.
            outcome = Outcome.OVER_LIMIT
            last = state.execute("SELECT tag, body FROM last WHERE scope = ?", (scope,)).fetchone()
            if not (last and (account := self._account(state, randomizer, last[0]))):
                return outcome
            tag, kept = last[0], json.loads(last[1])
        report = instantaneous_response(randomizer, kept, secrets.token_bytes(32))

        with state:  # on disk before a bit leaves
            state.execute("REPLACE INTO responses VALUES (?, ?, ?)", (tag, *account))
            state.execute("REPLACE INTO last VALUES (?, ?, ?)", (scope, tag, json.dumps(kept)))
            window = (collection, seconds, int(now) // seconds)
            state.execute("REPLACE INTO windows VALUES (?, ?, ?)", window)
            unsent = (collection, json.dumps(report), secrets.token_hex(16), now)
            state.execute("INSERT INTO unsent VALUES (?, ?, ?, ?)", unsent)
        self._send_unsent(state, transport, collection)
        return outcome

    def _account(
        self, state: sqlite3.Connection, randomizer: Randomizer, tag: str
    ) -> tuple[int, float] | None:
        """A response's reports and loss after one more, or None if that would pass the limit."""
        earlier, elsewhere = state.execute(
            "SELECT total(reports * (tag = :tag)), total(epsilon * (tag != :tag)) FROM responses",
            {"tag": tag},
        ).fetchone()
        loss = privacy_loss(randomizer, earlier + 1)
        return (earlier + 1, loss) if elsewhere + loss <= self._max_epsilon + _ROUNDING else None

    def _send_unsent(self, state: sqlite3.Connection, transport: Transport, name: str) -> bool:
        unsent = state.execute("SELECT body, key FROM unsent WHERE collection = ?", (name,))
        for body, key in unsent.fetchall():
            route = path("collections", name, "reports")
            transport.request("POST", route, json=json.loads(body), headers=once(key))
            with state:
                state.execute("DELETE FROM unsent WHERE collection = ?", (name,))
                # It counts in the window in which it arrived, so that window needs no other.
                arrived = "UPDATE windows SET number = ? / seconds WHERE collection = ?"
                state.execute(arrived, (int(self._clock()), name))
            return True
        return False

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """The state, with other threads and processes locked out until it is closed."""
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.touch(mode=0o600)
        with closing(sqlite3.connect(self._file, timeout=4 * _TIMEOUT_SECONDS)) as state:
            state.execute("PRAGMA fullfsync=ON")  # on macOS, fsync stops at the drive's cache
            with state:
                state.executescript(f"BEGIN EXCLUSIVE; PRAGMA locking_mode=EXCLUSIVE; {_TABLES}")
                first = "INSERT INTO device SELECT ? WHERE NOT EXISTS (SELECT 1 FROM device)"
                state.execute(first, (secrets.token_bytes(32),))
            yield state

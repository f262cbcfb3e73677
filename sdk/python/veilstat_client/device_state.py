"""What a device remembers: its spending, and its reports to each collection. It holds no value."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from veilstat_client.randomizers import Report

_LOCK_SECONDS = 600
_ROUNDING = 1e-9
_OLD_RETRY_SECONDS = 24 * 3600 - 300  # how long the service knows a report that names no window
_OLD_TABLES = ("device", "responses", "last", "windows", "unsent")


@dataclass
class Spending:
    """Epsilon, added up. Periods of renewal count from 1970 by the device's clock."""

    total: float = 0
    in_period: float = 0
    """In the period of the latest charge."""
    latest: float = 0
    """The latest time of any charge, so that setting the clock back renews nothing."""

    def against_limit(self, now: float, renewal_seconds: float | None) -> float:
        if renewal_seconds is None:
            return self.total
        return 0 if now // renewal_seconds > self.latest // renewal_seconds else self.in_period

    def charge(
        self, epsilon: float, now: float, limit: float, renewal_seconds: float | None
    ) -> bool:
        """False, with nothing changed, if that would pass the limit."""
        spent = self.against_limit(now, renewal_seconds) + epsilon
        if epsilon and spent > limit + _ROUNDING:
            return False
        self.total, self.in_period, self.latest = self.total + epsilon, spent, max(self.latest, now)
        return True


@dataclass
class WaitingReport:
    body: dict[str, Any]
    """With its window, and its ticket if it has one."""
    key: str
    expires: float


@dataclass
class Slot:
    """All that concerns one collection."""

    config: dict[str, Any] | None = None
    """The last safe one, for use offline."""
    reported: list[int] = field(default_factory=lambda: [0, 0])
    """The start and the end of the last window for which a report was made."""
    epoch: int | None = None
    permanent: Report = field(default_factory=dict)
    """That epoch's permanent response."""
    reports: int = 0
    """How many were made from it."""
    waiting: list[WaitingReport] = field(default_factory=list)
    """The oldest first."""


class StateFile:
    def __init__(self, file: Path) -> None:
        self._file = file

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out other threads' and processes' reports, but not their reading."""
        with _connect(self._file.with_name(f"{self._file.name}.lock")) as lock:
            lock.execute("PRAGMA journal_mode=OFF")
            lock.execute("BEGIN EXCLUSIVE")
            yield

    def spending(self) -> Spending:
        with self.transaction() as database:
            return Spending(*database.execute("SELECT * FROM spending").fetchone())

    def load(self, collection: str) -> tuple[Spending, Slot]:
        with self.transaction() as database:
            spending = Spending(*database.execute("SELECT * FROM spending").fetchone())
            row = database.execute(
                "SELECT slot FROM slots WHERE name = ?", (collection,)
            ).fetchone()
        slot = json.loads(row[0]) if row else {"waiting": []}
        return spending, Slot(**slot | {"waiting": [WaitingReport(**r) for r in slot["waiting"]]})

    def save(self, collection: str, spending: Spending, slot: Slot) -> None:
        with self.transaction() as database:
            database.execute(
                "UPDATE spending SET total = :total, in_period = :in_period, latest = :latest",
                asdict(spending),
            )
            _put(database, collection, slot)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with _connect(self._file) as database, database:
            database.execute("PRAGMA fullfsync=ON")  # on macOS, fsync stops at the drive's cache
            database.execute("PRAGMA secure_delete=ON")
            database.execute("BEGIN IMMEDIATE")
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if "spending" not in tables:
                database.execute("CREATE TABLE slots (name TEXT PRIMARY KEY, slot TEXT)")
                database.execute("CREATE TABLE spending (total REAL, in_period REAL, latest REAL)")
                spent = _upgrade(database) if "responses" in tables else (0, 0, 0)
                database.execute("INSERT INTO spending VALUES (?, ?, ?)", spent)
            yield database


def _connect(file: Path) -> closing[sqlite3.Connection]:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
    return closing(sqlite3.connect(file, timeout=_LOCK_SECONDS))


def _put(database: sqlite3.Connection, collection: str, slot: Slot) -> None:
    database.execute(
        "REPLACE INTO slots VALUES (?, ?)", (collection, json.dumps(slot, default=vars))
    )


def _upgrade(database: sqlite3.Connection) -> tuple[float, float, float]:
    """From version 0.1.0. Its secret goes, since guesses at values could be tested against it."""
    (spent,) = database.execute("SELECT total(epsilon) FROM responses").fetchone()
    latest, unsent = 0, "SELECT body, key, made FROM unsent WHERE collection = ?"
    for collection, seconds, number in database.execute("SELECT * FROM windows").fetchall():
        start = number * seconds
        waiting = [
            WaitingReport(json.loads(body) | {"window": start}, key, made + _OLD_RETRY_SECONDS)
            for body, key, made in database.execute(unsent, (collection,)).fetchall()
        ]
        _put(database, collection, Slot(reported=[start, start + seconds], waiting=waiting))
        latest = max(latest, start)
    for table in _OLD_TABLES:
        database.execute(f"DROP TABLE {table}")
    return spent, spent, latest

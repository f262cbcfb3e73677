"""Connections and transactions."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

import structlog
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url
from sqlalchemy.pool import ConnectionPoolEntry

from veilstat.core.errors import InvalidRequest, Unavailable
from veilstat_server.db.group_commit import GroupCommit
from veilstat_server.settings import Settings

log = structlog.get_logger()

_T = TypeVar("_T")

_WRITER_LOCK_ID = 0x5645494C
_LOCK_WAIT_SECONDS = 120
_QUIET_SECONDS = 5
_SCRUB_WAIT_SECONDS = 10
_AFTER_COMMIT = "after_commit"
_IS_POOLED = "is_pooled"
_READ_ONLY = "25006"
_DISK_FULL = ("SQLITE_FULL", "53100")

# Defaults, which the URL may override.
_POSTGRES_OPTIONS = {
    "application_name": "veilstat",
    "client_encoding": "UTF8",  # or an SQL_ASCII database would give bytes for text
    "target_session_attrs": "read-write",  # a standby could still know a revoked key
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "tcp_user_timeout": "15000",
}
# Whatever the server's own settings, a commit is on disk before it is acknowledged, on a
# synchronous standby too. A replica that freezes or loses its network cannot keep the lock, and
# waiters outlast such a holder.
_POSTGRES_BEGIN = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SET LOCAL idle_in_transaction_session_timeout = '{_LOCK_WAIT_SECONDS - 10}s';
    SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s';
    SELECT pg_advisory_xact_lock({_WRITER_LOCK_ID})
"""


class CommitInDoubt(Unavailable):
    """The database was lost during a commit, which may or may not have taken effect."""


class Database:
    """Writers take turns on both databases, so a check and its write cannot be interleaved."""

    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = _engine(url)
        # SQLite makes a blocked writer sleep and poll; threads queue here without that delay.
        self._writer = threading.Lock()
        self._complained_at = -math.inf
        self._together = GroupCommit(self._write_group)

    @classmethod
    def open(cls, settings: Settings) -> "Database":
        if settings.database_url is None:
            return cls.in_file(embedded_file(settings))
        return cls(_checked_url(settings.database_url.get_secret_value()))

    @classmethod
    def in_file(cls, file: Path) -> "Database":
        return cls(URL.create("sqlite", database=str(file)))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees the latest commit."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            self._raise_outage(error, "The database is not available. Try again shortly.")
            raise

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A connection on which all statements see one moment. It holds up no writer."""
        with self.read() as connection:  # which rolls back on exit
            mode = "" if self.is_sqlite else "ISOLATION LEVEL REPEATABLE READ READ ONLY"
            connection.exec_driver_sql(f"BEGIN {mode}")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """The only open write transaction: durable on exit, undone on an exception. Do not nest.

        After `CommitInDoubt` it may have committed or not, so the caller must release nothing.
        """
        with self._writer, self.read() as connection:
            actions: list[Callable[[], object]] = []
            connection.info[_AFTER_COMMIT] = actions
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _POSTGRES_BEGIN)
                yield connection
                self._commit(connection)
            except BaseException:
                connection.rollback()
                raise
        for action in actions:  # removing large files must not hold up other writers
            action()

    def write_together(self, work: Callable[[Connection], _T]) -> _T:
        """As `write`, but it shares a commit with the work of other threads that are waiting.

        `work` may run in one of those threads. If it raises, its own writes alone are undone.
        """
        context = copy_context()
        return cast(_T, self._together.commit(lambda connection: context.run(work, connection)))

    def _write_group(self, group: list[Callable[[Connection], object]]) -> list[object]:
        with self.write() as connection:
            if len(group) == 1:
                return [group[0](connection)]
            return [_result_or_error(connection, work) for work in group]

    def scrub(self) -> bool:
        """Clears SQLite's log of deleted values. Call outside a transaction.

        False if a long reader, such as a backup, prevented it. The next scrub makes up for that.
        """
        if not self.is_sqlite:
            return True
        with self._writer, self.read() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * _SCRUB_WAIT_SECONDS}")
            try:
                deadline = time.monotonic() + _SCRUB_WAIT_SECONDS
                while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    if time.monotonic() >= deadline:
                        log.warning("scrub_incomplete")
                        return False
                    time.sleep(0.01)  # SQLite does not wait for another process's checkpoint
                return True
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * _LOCK_WAIT_SECONDS}")

    def close(self) -> None:
        self._engine.dispose()

    def _commit(self, connection: Connection) -> None:
        # Once a statement has failed, COMMIT can succeed with nothing written.
        driver: Any = connection.connection.driver_connection
        if not (
            driver.in_transaction
            if self.is_sqlite
            else driver.info.transaction_status.name == "INTRANS"
        ):
            raise RuntimeError("A statement failed, and its transaction went on regardless.")
        try:
            connection.commit()
        except exc.DBAPIError as error:
            self._raise_outage(
                error,
                "The database was lost during a commit, so the request may have had its effect. "
                "Try again shortly, with the same Idempotency-Key if it had one.",
                CommitInDoubt,
            )
            raise

    def _raise_outage(
        self, error: exc.SQLAlchemyError, detail: str, kind: type[Unavailable] = Unavailable
    ) -> None:
        """Returns for a fault in a statement. An outage is logged, but not for every request."""
        cause = error.orig if isinstance(error, exc.DBAPIError) else error
        code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)
        is_outage = _is_outage(error)
        if is_outage and time.monotonic() > self._complained_at + _QUIET_SECONDS:
            self._complained_at = time.monotonic()
            log.error("database_unavailable", error=type(cause).__name__, code=code)
        if code in _DISK_FULL:
            detail = "The database's disk is full. Try again once the operator has made room."
        if is_outage:
            raise kind(detail) from error


def _is_outage(error: Exception) -> bool:
    return (
        isinstance(error, exc.OperationalError | exc.TimeoutError)
        or getattr(error, "connection_invalidated", False)
        or getattr(getattr(error, "orig", None), "sqlstate", None) == _READ_ONLY
    )


def _result_or_error(connection: Connection, work: Callable[[Connection], object]) -> object:
    actions = connection.info[_AFTER_COMMIT]
    earlier_actions = len(actions)
    connection.exec_driver_sql("SAVEPOINT work")  # the commit releases them all
    try:
        return work(connection)
    except Exception as error:
        if _is_outage(error):
            raise
        connection.exec_driver_sql("ROLLBACK TO SAVEPOINT work")
        del actions[earlier_actions:]
        return error


def after_commit(connection: Connection, action: Callable[[], object]) -> None:
    """Runs `action` if the open write commits, as soon as it has."""
    connection.info[_AFTER_COMMIT].append(action)


def is_pooled(connection: Connection) -> bool:
    """Whether a pooler, such as PgBouncer, stands before PostgreSQL."""
    return bool(connection.info.get(_IS_POOLED))


def embedded_file(settings: Settings) -> Path:
    return settings.data_dir / "state.sqlite"


def _checked_url(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        url = None  # the message could quote the password
    if url is None or url.get_backend_name() not in ("postgres", "postgresql", "sqlite"):
        raise InvalidRequest("Write VEILSTAT_DATABASE_URL as postgresql://USER:PASSWORD@HOST/NAME.")
    if url.get_backend_name() != "sqlite" and find_spec("psycopg") is None:
        raise InvalidRequest("PostgreSQL needs its driver: install Veilstat's extra `postgres`.")
    return url


def _engine(url: URL) -> Engine:
    # `write` says BEGIN itself, with its lock.
    common: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "hide_parameters": True}
    if url.get_backend_name() == "sqlite":
        waiting = {"timeout": _LOCK_WAIT_SECONDS}
        engine = create_engine(url, pool_size=16, max_overflow=-1, connect_args=waiting, **common)
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES_OPTIONS, **url.query})
    # Few connections: none is held while data is read, and a server allows 100 by default.
    engine = create_engine(url, pool_size=8, max_overflow=0, pool_pre_ping=True, **common)
    event.listen(engine, "connect", _configure_postgres, insert=True)
    return engine


def _configure_postgres(connection: Any, record: ConnectionPoolEntry) -> None:
    """A pooler may give each transaction another session, which has no prepared statements."""
    [server_pid] = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.rollback()
    # A pooler greets its clients with ids of its own.
    record.info[_IS_POOLED] = server_pid != connection.info.backend_pid
    if record.info[_IS_POOLED]:
        connection.prepare_threshold = None


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA fullfsync=ON")  # on macOS, fsync stops at the drive's cache
    if connection.execute("PRAGMA page_count").fetchone() == (0,):
        connection.execute("PRAGMA auto_vacuum=FULL")  # so that deleting gives space back
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")

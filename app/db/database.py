"""Connections and transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import OperationalError

from app.errors import Unavailable
from app.settings import Settings

_WRITER_LOCK_ID = 0x5645494C
_LOCK_WAIT_SECONDS = 120


class Database:
    """Writers take turns on both databases, so a check and its write cannot be interleaved."""

    def __init__(self, url: URL) -> None:
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",  # `write` says BEGIN itself, with its lock
            hide_parameters=True,
            pool_size=16,
            max_overflow=-1 if self._is_sqlite else 16,
            pool_pre_ping=not self._is_sqlite,
            connect_args={"timeout": _LOCK_WAIT_SECONDS} if self._is_sqlite else {},
        )
        # SQLite makes a blocked writer sleep and poll; threads queue here without that delay.
        self._writer = threading.Lock()
        if self._is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)

    @classmethod
    def open(cls, settings: Settings) -> "Database":
        if settings.database_url is None:
            return cls(URL.create("sqlite", database=str(settings.data_dir / "state.sqlite")))
        return cls(make_url(settings.database_url.get_secret_value()))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees the latest commit."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except OperationalError as error:
            raise Unavailable("The database is not available. Try again shortly.") from error

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """The only open write transaction: durable on exit, undone on an exception. Do not nest."""
        with self._writer, self.read() as connection:
            try:
                if self._is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK_ID})")
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    def close(self) -> None:
        self._engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")

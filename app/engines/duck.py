"""The embedded engine: one DuckDB instance a process, reading versions' files in place."""

import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
from sqlglot import exp

from app.engines.connection import connect
from app.settings import Settings

_WATCH_SECONDS = 0.5
_IDLE_SECONDS = 600
_MOST_IDLE_FILES = 200


@dataclass
class Session:
    """A connection of one's own, on which a version's files are attached as `databases`."""

    connection: duckdb.DuckDBPyConnection
    databases: tuple[str, ...]
    memory_bytes: int
    counted_units_for: object = None


@dataclass
class _Attachment:
    users: int = 0
    last_used: float = 0


class DuckEngine:
    """Files stay attached between queries, so that their pages stay in memory."""

    def __init__(self, settings: Settings) -> None:
        # DuckDB makes the folder when it first spills, and removes it again.
        spill_dir = settings.scratch_dir / f"spill-{uuid.uuid4().hex}"
        self._root = connect(
            directories=[settings.data_dir], spill_dir=spill_dir, memory_bytes=settings.query_memory
        )
        self._seconds, self._memory = settings.query_seconds, settings.query_memory
        self._lock = threading.Lock()
        self._attached: dict[Path, _Attachment] = {}
        self._deadlines: dict[duckdb.DuckDBPyConnection, float] = {}
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="engine-watch", daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        self._root.close()

    @contextmanager
    def session(self, files: Sequence[Path] = ()) -> Iterator[Session]:
        """Files are named by ids that are never reused, and never change."""
        with self._lock:
            attachments = [self._attach(file) for file in files]
            for attachment in attachments:
                attachment.users += 1
            connection = self._root.cursor()
            self._deadlines[connection] = time.monotonic() + self._seconds
        try:
            yield Session(connection, tuple(file.stem for file in files), self._memory)
        finally:
            with self._lock:
                del self._deadlines[connection]
                for attachment in attachments:
                    attachment.users -= 1
                    attachment.last_used = time.monotonic()
            connection.close()

    def _attach(self, file: Path) -> _Attachment:
        if file not in self._attached:
            path = exp.Literal.string(str(file.resolve())).sql("duckdb")
            self._root.execute(f"ATTACH {path} AS {_database(file)} (READ_ONLY)")
            self._attached[file] = _Attachment()
        return self._attached[file]

    def _watch(self) -> None:
        """Stops what runs too long, and lets go of deleted files so that their rows are gone."""
        while not self._closing.wait(_WATCH_SECONDS):
            with self._lock:
                now = time.monotonic()
                for connection, deadline in self._deadlines.items():
                    if now > deadline:
                        connection.interrupt()
                idle = [(a.last_used, file) for file, a in self._attached.items() if not a.users]
                for rank, (last_used, file) in enumerate(sorted(idle, reverse=True)):
                    is_stale = rank >= _MOST_IDLE_FILES or now - last_used > _IDLE_SECONDS
                    if is_stale or not file.exists():
                        self._root.execute(f"DETACH {_database(file)}")
                        del self._attached[file]


def _database(file: Path) -> str:
    return exp.to_identifier(file.stem, quoted=True).sql("duckdb")


_STARTING = threading.Lock()
_engines: dict[Settings, DuckEngine] = {}


def engine_for(settings: Settings) -> DuckEngine:
    """The process's engine. Sharing one makes its memory limit hold over all queries together."""
    with _STARTING:
        if settings not in _engines:
            _engines[settings] = DuckEngine(settings)
        return _engines[settings]


def close_engine(settings: Settings) -> None:
    """Frees the memory and threads of the engine for these settings, if there is one."""
    with _STARTING:
        if engine := _engines.pop(settings, None):
            engine.close()

"""The embedded engine: one DuckDB instance a process, reading versions' files in place."""

import atexit
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from sqlglot import ErrorLevel, exp, parse_one

from veilstat.core.columns import Column
from veilstat.engines.connection import ROWS_TABLE, connect, existing, widened_cells
from veilstat.engines.exact import count_rows
from veilstat.engines.session import Session, Statement, UnitSource
from veilstat.engines.settings import EngineSettings
from veilstat.privacy.timing import randomised_limit

_BATCH_ROWS = 2**17
_BYTES_TO_GROUP_A_ROW = 80
_WATCH_SECONDS = 0.5
_IDLE_SECONDS = 600
_MOST_IDLE_FILES = 200

# These look at the statement alone. Others plan from the rows' number, range or nulls, which one
# unit can change for the whole table. So joins run as written: the right side is the hash table.
_OPTIMISERS = {
    "column_lifetime",
    "common_aggregate",
    "common_subexpressions",
    "duplicate_groups",
    "expression_rewriter",
    "filter_pushdown",
    "in_clause",
    "limit_pushdown",
    "top_n",
    "unused_columns",
}


@dataclass
class DuckSession(Session):
    """A connection of one's own, on which a version's files are attached as `databases`."""

    connection: duckdb.DuckDBPyConnection
    databases: tuple[str, ...]
    memory_bytes: int
    last_file_rows: int | None = None
    """How many rows of the last file to read, if not all."""
    _units_of: UnitSource | None = None
    _cells: str = "*"

    is_frozen = True
    streams = True
    masks_rows = True

    def widen(self, stored: Sequence[Column], wanted: Sequence[Column]) -> None:
        self._cells = widened_cells(stored, wanted)

    def rows(self) -> exp.Expr:
        if self._cells == "*":
            return self._stored_rows()
        widened = parse_one(f"SELECT {self._cells}", dialect="duckdb").assert_is(exp.Select)
        return widened.from_(self._stored_rows(), copy=False).subquery("widened")

    def _stored_rows(self) -> exp.Expr:
        tables = [exp.table_(ROWS_TABLE, db=name, quoted=True) for name in self.databases]
        if len(tables) == 1 and self.last_file_rows is None:
            return tables[0]
        files = [exp.select(exp.Star()).from_(table) for table in tables]
        if self.last_file_rows is not None:
            files[-1].where(exp.column("rowid") < self.last_file_rows, copy=False)
        parts: list[exp.Query] = [*files]
        while len(parts) > 1:  # pairwise, to keep the tree shallow
            pairs = zip(parts[::2], parts[1::2], strict=False)
            unions = [exp.union(a.subquery(), b.subquery(), distinct=False) for a, b in pairs]
            parts = [*unions, *parts[2 * len(unions) :]]
        return parts[0].subquery("stored")

    def provide(self, name: str, table: pa.Table) -> exp.Table:
        self.connection.register("given", table)
        self.store(name, [Statement(exp.select(exp.Star()).from_(exp.table_("given")))])
        return exp.table_(name)

    def run(self, statement: Statement) -> pa.Table:
        return self._relation(statement).to_arrow_table(_BATCH_ROWS)

    def batches(self, statement: Statement) -> Iterable[pa.RecordBatch]:
        yield from self._relation(statement).to_arrow_reader(_BATCH_ROWS)

    def one_row(self, statement: Statement) -> tuple[int, ...]:
        """Needs neither Arrow nor the second bind of a relation."""
        [row] = self.connection.execute(_sql(statement), statement.parameters).fetchall()
        return row

    def store_units(self, source: UnitSource) -> None:
        if source is self._units_of:
            return
        # DuckDB's hash tables can outgrow its memory before they spill, so group in parts.
        [rows] = count_rows(self, [], [])
        # The size is blurred, or at some number of rows one more would add a whole pass.
        parts = 1 + int(randomised_limit(rows * _BYTES_TO_GROUP_A_ROW) // self.memory_bytes)
        for table, statements in source.unit_tables(parts).items():
            self.store(table, statements)
        self._units_of = source

    def store(self, table: str, statements: Iterable[Statement]) -> None:
        verb = f"CREATE OR REPLACE TEMPORARY TABLE {table} AS"
        for statement in statements:
            self.connection.execute(f"{verb} {_sql(statement)}", statement.parameters)
            verb = f"INSERT INTO {table}"

    def _relation(self, statement: Statement) -> duckdb.DuckDBPyRelation:
        return self.connection.sql(_sql(statement), params=statement.parameters)


def _sql(statement: Statement) -> str:
    return statement.select.sql("duckdb", unsupported_level=ErrorLevel.RAISE, copy=False)


@dataclass
class _Attachment:
    users: int = 0
    last_used: float = 0


class DuckEngine:
    """Files stay attached between queries, so that their pages stay in memory."""

    def __init__(self, settings: EngineSettings) -> None:
        # DuckDB makes the folder when it first spills, and removes it again.
        spill_dir = settings.scratch_dir / f"spill-{uuid.uuid4().hex}"
        self._root = connect(
            directories=[settings.data_dir], spill_dir=spill_dir, memory_bytes=settings.query_memory
        )
        known = self._root.execute("SELECT name FROM duckdb_optimizers()").fetchall()
        others = ",".join(name for (name,) in known if name not in _OPTIMISERS)
        self._root.execute("SET disabled_optimizers = ?", [others])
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
    def session(
        self, files: Sequence[Path] = (), last_file_rows: int | None = None
    ) -> Iterator[DuckSession]:
        """Files are named by ids that are never reused, and never change.

        Raises `FileNotFoundError` if one has been deleted.
        """
        with self._lock:
            attachments = [self._attach(file) for file in files]
            for attachment in attachments:
                attachment.users += 1
            connection = self._root.cursor()
            self._deadlines[connection] = time.monotonic() + randomised_limit(self._seconds)
        try:
            databases = tuple(file.stem for file in files)
            yield DuckSession(connection, databases, self._memory, last_file_rows)
        finally:
            with self._lock:
                del self._deadlines[connection]
                for attachment in attachments:
                    attachment.users -= 1
                    attachment.last_used = time.monotonic()
            connection.close()

    def _attach(self, file: Path) -> _Attachment:
        file.stat()  # a deleted file stays attached for a moment, and may hold erased rows
        if file not in self._attached:
            path = exp.Literal.string(str(file.resolve())).sql("duckdb")
            with existing([file]):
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
_engines: dict[EngineSettings, DuckEngine] = {}


def engine_for(settings: EngineSettings) -> DuckEngine:
    """The process's engine. Sharing one makes its memory limit hold over all queries together."""
    with _STARTING:
        if settings not in _engines:
            _engines[settings] = DuckEngine(settings)
            # Python ends daemon threads abruptly, which aborts the process if one is in DuckDB.
            atexit.register(close_engine, settings)
        return _engines[settings]


def close_engine(settings: EngineSettings) -> None:
    """Frees the memory and threads of the engine for these settings, if there is one."""
    with _STARTING:
        if engine := _engines.pop(settings, None):
            engine.close()

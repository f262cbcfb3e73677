"""The warm process in which handlers run. It can be killed at any time, and publishes nothing."""

import gc
import multiprocessing
import os
import pkgutil
import signal
import tempfile
import threading
import warnings
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil
import structlog

from veilstat.core.errors import Unavailable, VeilstatError
from veilstat.engines.duck import close_engine
from veilstat_server.db.database import CommitInDoubt, Database
from veilstat_server.jobs.folders import JobFolders, seal
from veilstat_server.jobs.kinds import Handlers, JobContext, NotDrawn, before_the_draw
from veilstat_server.jobs.leases import Lease
from veilstat_server.jobs.outcomes import DATABASE_LOST, Failure, Outcome, Success, unexpected
from veilstat_server.jobs.records import record_of
from veilstat_server.logs import configure_logs
from veilstat_server.settings import Settings

log = structlog.get_logger()


@dataclass(frozen=True)
class Progress:
    fraction: float
    stage: str | None


class RunnerDied(Exception):
    pass


class Runner:
    """The worker's handle on that process, which is started when it is needed."""

    def __init__(self, settings: Settings, handlers: Handlers) -> None:
        self._arguments = (settings, handlers)
        self._process: BaseProcess | None = None

    def warm_up(self) -> None:
        if self._process and self._process.is_alive():
            return
        self.kill()
        context = multiprocessing.get_context("spawn")  # a server's threads do not survive a fork
        self._pipe, far_end = context.Pipe()
        process = context.Process(target=_serve, args=(far_end, *self._arguments))
        process.start()
        far_end.close()
        self._process = process

    def start(self, lease: Lease) -> None:
        try:
            self.warm_up()
            self._pipe.send(lease)
        except OSError as error:
            raise RunnerDied from error

    def receive(self, timeout: float) -> Progress | Outcome | None:
        try:
            return self._pipe.recv() if self._pipe.poll(timeout) else None
        except (EOFError, OSError) as error:
            raise RunnerDied from error

    def memory_bytes(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss if self._process else 0
        except psutil.NoSuchProcess:
            return 0

    def kill(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.join()
            self._pipe.close()


class _JobSettings(Settings):
    """Keeps what a job spills in its own folder, which is removed even if the job is killed."""

    job_scratch_dir: Path

    @property
    def scratch_dir(self) -> Path:
        return self.job_scratch_dir


def _serve(pipe: Connection, settings: Settings, handlers: Handlers) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)  # sent to the whole group; the worker decides
    threading.Thread(target=_die_with_parent, daemon=True).start()
    configure_logs()
    warnings.simplefilter("ignore")  # a library's warning can quote the data
    database = Database.open(settings)
    cold = list(handlers.kinds.values())
    with suppress(EOFError, BrokenPipeError):
        while True:
            while cold and not pipe.poll():
                with suppress(Exception):  # a job of that kind will report it
                    pkgutil.resolve_name(cold.pop(0).handler)
                gc.freeze()  # or every collection would walk through all the libraries' objects
            lease = pipe.recv()
            pipe.send(_run(lease, handlers, settings, database, pipe))
            gc.collect()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)


def _run(
    lease: Lease, handlers: Handlers, settings: Settings, database: Database, pipe: Connection
) -> Outcome:
    kind, sending = handlers.kinds[lease.kind], threading.Lock()

    def send_progress(fraction: float, stage: str | None) -> None:
        with sending:  # a handler may report from several threads
            pipe.send(Progress(fraction, stage))

    folders = JobFolders(settings)
    scratch_dir = folders.scratch_dir(lease.token)
    tempfile.tempdir = str(scratch_dir)
    own_settings = _JobSettings.model_construct(**dict(settings), job_scratch_dir=scratch_dir)
    try:
        with before_the_draw(), database.read() as connection:
            tables = handlers.pinned_tables(connection, own_settings, lease.job_id)
        job = JobContext(
            id=lease.job_id,
            settings=own_settings,
            database=database,
            input_file=folders.input_file(lease.job_id),
            scratch_dir=scratch_dir,
            output_dir=folders.output_dir(lease.token),
            on_progress=send_progress,
            tables=tables,
        )
        job.scratch_dir.mkdir(parents=True)
        job.output_dir.mkdir()
        handler = pkgutil.resolve_name(kind.handler)
        job.progress(0)  # starts the clock
        request = kind.request.model_validate_json(lease.request_json)
        result = kind.result.model_validate(handler(request, job))
        record = kind.recipe_field and record_of(job, getattr(request, kind.recipe_field), result)
        result_json = result.model_dump_json(by_alias=True)
        return Success(result_json, seal(job.output_dir), job.column_types, record or None)
    except Exception as error:
        if type(error) is NotDrawn or (
            type(error) in (Unavailable, CommitInDoubt) and not kind.paid
        ):
            return DATABASE_LOST
        if isinstance(error, VeilstatError) and not kind.paid:
            return Failure(error.code, error.detail)
        log.exception("job_handler_raised", job=lease.job_id, kind=kind.name)
        return unexpected(error)
    finally:
        close_engine(own_settings)

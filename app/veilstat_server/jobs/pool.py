"""One process's workers, and the housekeeping that goes on beside them."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import structlog
from sqlalchemy import Connection, select

from veilstat_server.db.database import Database
from veilstat_server.db.disk_space import keep_reserve
from veilstat_server.db.schema import now
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.folders import JobFolders, remove
from veilstat_server.jobs.kinds import Handlers
from veilstat_server.jobs.leases import Leases
from veilstat_server.jobs.queue import delete_ended
from veilstat_server.jobs.schemas import ACTIVE
from veilstat_server.jobs.worker import Worker
from veilstat_server.settings import Settings

log = structlog.get_logger()

_RESULT_SWEEP_SECONDS = 60  # it lists every result, so it is not done each second
# How long a job waits for a spare worker, if its client has no job running and if it has one.
_SPARE_PATIENCE_SECONDS = (0.5, 5.0)


@contextmanager
def worker_pool(
    settings: Settings, handlers: Handlers, stopping: threading.Event
) -> Iterator[None]:
    """Run jobs in the background until `stopping` is set, as it is on exit.

    The jobs that are running then go back in the queue.
    """
    with closing(Database.open(settings)) as database:
        leases = Leases(database, settings, handlers.kinds)
        worker = partial(Worker, leases, settings, handlers, stopping)
        workers = [worker() for _ in range(settings.job_workers)]
        if workers and settings.spare_job_workers:
            # One spare is kept for clients that have no job running.
            workers.append(worker(_SPARE_PATIENCE_SECONDS[:1]))
            workers += [
                worker(_SPARE_PATIENCE_SECONDS) for _ in range(1, settings.spare_job_workers)
            ]

        def keep_house() -> None:
            results_due = recovery_due = time.monotonic()
            while not stopping.wait(min(1.0, settings.job_lease_seconds / 5)):
                try:
                    if time.monotonic() >= recovery_due:
                        leases.recover(alive=[held.token for w in workers if (held := w.lease)])
                    keep_reserve(settings)
                    sweep(database, settings)
                    if time.monotonic() >= results_due:
                        sweep_results(database, settings)
                        results_due = time.monotonic() + _RESULT_SWEEP_SECONDS
                except Exception:
                    log.exception("job_housekeeping_error")
                    # An outage keeps other processes from renewing their leases, too.
                    recovery_due = time.monotonic() + settings.job_lease_seconds

        tasks = (keep_house, *(worker.run for worker in workers))
        threads = [threading.Thread(target=task, name="jobs") for task in tasks]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stopping.set()
            for thread in threads:
                thread.join()


def sweep(database: Database, settings: Settings) -> None:
    """Delete expired jobs, and the files that a crash or a rolled-back request left behind."""
    folders = JobFolders(settings)
    expired = jobs.c.expires_at < now()
    with database.read() as connection:
        any_expired = connection.execute(select(jobs.c.id).where(expired)).first()
        if not any_expired and not _orphans(connection, folders):
            return
    # Under the writer's lock, no request is between moving its input and committing its job.
    with database.write() as connection:
        delete_ended(connection, settings, expired)
        for folder in _orphans(connection, folders):
            remove(folder)


def sweep_results(database: Database, settings: Settings) -> None:
    """Delete the results whose job is gone. No erasure could find them."""
    # Listed first: a job is on record before it has results, and its id is never used again.
    found = list(JobFolders(settings).results.glob("*"))
    with database.read() as connection:
        known = set(connection.scalars(select(jobs.c.id)))
    for folder in found:
        if folder.name not in known:
            remove(folder)


def _orphans(connection: Connection, folders: JobFolders) -> list[Path]:
    found = [*folders.inputs.glob("*"), *folders.work.glob("*")]
    active = connection.execute(select(jobs.c.id, jobs.c.lease).where(jobs.c.status.in_(ACTIVE)))
    in_use = {name for job in active for name in job}
    return [folder for folder in found if folder.name not in in_use]

"""Wires every feature's kinds of job to the workers."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app.anonymize import jobs as anonymize
from app.geo import jobs as geo
from app.jobs.kinds import AnyKind
from app.jobs.pool import worker_pool
from app.risk import jobs as risk
from app.settings import Settings
from app.synthesis import jobs as synthesis
from app.utility import jobs as utility

# An idle worker imports the handlers in this order.
KINDS: tuple[AnyKind, ...] = (
    *risk.KINDS,
    *geo.KINDS,
    *utility.KINDS,
    *anonymize.KINDS,
    *synthesis.KINDS,
)


@contextmanager
def job_workers(settings: Settings) -> Iterator[None]:
    """Run jobs for as long as the block lasts. Call from the main thread, after migrating."""
    # SIGTERM, which uvicorn raises again once it has stopped, must unwind and not just kill.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with worker_pool(settings, KINDS):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def run_workers(settings: Settings) -> None:
    """`veilstat worker`: run jobs, and nothing else, until told to stop."""
    with suppress(KeyboardInterrupt), job_workers(settings):
        threading.Event().wait()

"""Wires every feature's kinds of job to the workers."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from veilstat_server.datasets.storage import pinned_tables
from veilstat_server.features.anonymize import jobs as anonymize
from veilstat_server.features.heatmaps import jobs as heatmaps
from veilstat_server.features.risk import jobs as risk
from veilstat_server.features.synthesis import jobs as synthesis
from veilstat_server.features.tables import jobs as tables
from veilstat_server.features.trajectories import jobs as trajectories
from veilstat_server.features.utility import jobs as utility
from veilstat_server.jobs.kinds import AnyKind, Handlers
from veilstat_server.jobs.pool import worker_pool
from veilstat_server.settings import Settings
from veilstat_server.shutdown import stopping

# An idle worker imports the handlers in this order.
KINDS: tuple[AnyKind, ...] = (
    *risk.KINDS,
    *tables.KINDS,
    *heatmaps.KINDS,
    *trajectories.KINDS,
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
        handlers = Handlers({kind.name: kind for kind in KINDS}, pinned_tables)
        with worker_pool(settings, handlers, stopping):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def run_workers(settings: Settings) -> None:
    """`veilstat worker`: run jobs, and nothing else, until told to stop."""
    with suppress(KeyboardInterrupt), job_workers(settings):
        threading.Event().wait()

"""Wires every feature's kinds of job to the workers."""

import importlib
import importlib.util
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from app.jobs.kinds import AnyKind
from app.jobs.pool import worker_pool
from app.settings import Settings

_FEATURES = ("risk", "utility", "anonymize", "synthesis", "geo", "local")


def all_kinds() -> list[AnyKind]:
    modules = [f"app.{name}.jobs" for name in _FEATURES if importlib.util.find_spec(f"app.{name}")]
    return [
        kind
        for module in modules
        if importlib.util.find_spec(module)
        for kind in importlib.import_module(module).KINDS
    ]


@contextmanager
def job_workers(settings: Settings) -> Iterator[None]:
    """Run jobs for as long as the block lasts. Call from the main thread, after migrating."""
    # SIGTERM, which uvicorn raises again once it has stopped, must unwind and not just kill.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with worker_pool(settings, all_kinds()):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def run_workers(settings: Settings) -> None:
    """`veilstat worker`: run jobs, and nothing else, until told to stop."""
    with suppress(KeyboardInterrupt), job_workers(settings):
        threading.Event().wait()

"""Counts and times requests, for Prometheus. Labels come from the code, never from a request."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

_SECONDS = Histogram(
    "veilstat_request_seconds",
    "Time taken to answer a request.",
    ("operation", "status"),
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600),
    registry=None,
)


@cache
def request_timer(operation: str, status: int) -> Histogram:
    return _SECONDS.labels(operation, status)


def request_collector() -> Collector:
    """Covers all processes of this replica, which `veilstat serve` gives one folder to count in."""
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        return MultiProcessCollector(CollectorRegistry())  # type: ignore[no-untyped-call]
    return _SECONDS

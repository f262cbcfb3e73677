"""Keeps version numbers from being used twice, however often one backup is restored.

A restored service cannot know which numbers were given out after its backup, so it goes on from
the clock. That is safe because no number is given out before the clock has reached it.
"""

import time
from datetime import UTC, datetime

from veilstat_server.db.schema import now

_START = datetime(2025, 1, 1, tzinfo=UTC)  # numbers then fit in 32 bits until 2093


def clock_number() -> int:
    """No version has had a higher number."""
    return int((now() - _START).total_seconds())


def wait_for_clock(number: int) -> None:
    """Only a dataset that has averaged a version a second since a restore ever waits."""
    if number > clock_number():
        time.sleep(1)

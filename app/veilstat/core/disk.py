"""Files that must outlast a power cut, and telling a full disk from other faults."""

import errno
import os
from pathlib import Path

from veilstat.core.errors import Unavailable


def sync(path: Path) -> None:
    """Puts a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFull(Unavailable):
    title = "The service's disk is full"

    def __init__(self) -> None:
        super().__init__(
            "The service has no room left on its disk. What it stored before is safe. "
            "Ask the operator to free some space, then try again."
        )


def is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno in _NO_ROOM
    # DuckDB gives no number, but ends its message with the system's words.
    return str(error).endswith(tuple(f": {os.strerror(number)}" for number in _NO_ROOM))

"""Files that must outlast a power cut, and telling a full disk from other faults."""

import errno
import os
import sys
from pathlib import Path

from veilstat.core.errors import Unavailable

# How a volume with no drive to flush, such as a network share, refuses F_FULLFSYNC.
_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)


def sync(path: Path) -> None:
    """Puts a file, or a folder's list of names, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            import fcntl

            # On macOS, fsync leaves the data in the drive's own cache.
            try:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
    finally:
        os.close(descriptor)


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFull(Unavailable):
    title = "The service's disk is full"

    def __init__(self) -> None:
        super().__init__(
            "The service has little or no room left on its disk. What it stored before is safe. "
            "Ask the operator to free some space, then try again."
        )


def is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno in _NO_ROOM
    # DuckDB gives no number, but ends its message with the system's words.
    return str(error).endswith(tuple(f": {os.strerror(number)}" for number in _NO_ROOM))

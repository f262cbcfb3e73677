"""Tells a full disk from a fault in the request or in the service."""

import errno
import os

from app.errors import Unavailable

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

"""Clears the scratch folder of what a killed process left there: it is personal data."""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_ABANDONED_SECONDS = 24 * 3600


@cache
def claim_scratch(folder: Path) -> None:
    """Tell others, for as long as this process lives, that it may have files in `folder`."""
    lock = os.open(folder.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        leftovers = list(filter(_is_abandoned, folder.iterdir()))
    else:
        leftovers = list(folder.iterdir())  # no other process is running
    for path in leftovers:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    fcntl.flock(lock, fcntl.LOCK_SH)


def _is_abandoned(path: Path) -> bool:
    """An empty folder does no harm, and a running engine may still want to spill into it."""
    with suppress(FileNotFoundError):
        times = [file.stat().st_mtime for file in (path, *path.rglob("*")) if file.is_file()]
        return bool(times) and max(times) < time.time() - _ABANDONED_SECONDS
    return False

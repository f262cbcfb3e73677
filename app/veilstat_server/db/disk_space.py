"""Room on the data directory's disk: enough for what is paid for, and to delete when it is full."""

import shutil
from contextlib import suppress
from pathlib import Path

from veilstat.core.disk import DiskFull
from veilstat_server.settings import Settings

_USUAL_FREE_BYTES = 2**30
_FREE_SHARE_OF_SMALL_DISK = 0.05
_RESERVE_BYTES = 16 * 2**20


def is_nearly_full(settings: Settings) -> bool:
    """The margin is fixed. If it grew with a request, an analyst could measure the stored files."""
    total, _, free = shutil.disk_usage(settings.data_dir)
    if settings.min_free_disk is None:
        return free < min(_USUAL_FREE_BYTES, _FREE_SHARE_OF_SMALL_DISK * total)
    return free < settings.min_free_disk


def require_room(settings: Settings) -> None:
    if is_nearly_full(settings):
        raise DiskFull


def keep_reserve(settings: Settings) -> None:
    """Sets space aside, if there is any: a database has to write in order to delete."""
    file = _reserve(settings)
    with suppress(OSError):
        if file.exists() and file.stat().st_size == _RESERVE_BYTES:
            return
        if shutil.disk_usage(settings.data_dir).free > 2 * _RESERVE_BYTES:
            file.write_bytes(bytes(_RESERVE_BYTES))


def free_reserve_if_full(settings: Settings) -> None:
    if shutil.disk_usage(settings.data_dir).free < _RESERVE_BYTES:
        _reserve(settings).unlink(missing_ok=True)


def _reserve(settings: Settings) -> Path:
    return settings.data_dir / "reserve"

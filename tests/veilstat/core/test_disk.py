import errno
import fcntl
import os
from types import SimpleNamespace

import pytest

from veilstat.core import disk

F_FULLFSYNC = 51


@pytest.fixture
def drive(monkeypatch):
    """Stands in for macOS. Records the files that were flushed, or fails with `error`."""
    drive = SimpleNamespace(flushed=[], error=None)

    def control(descriptor, command):
        assert command == F_FULLFSYNC
        if drive.error:
            raise OSError(drive.error, os.strerror(drive.error))
        drive.flushed.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    return drive


def test_on_macos_files_and_folders_are_flushed_from_the_drives_cache(drive, tmp_path):
    file = tmp_path / "rows"
    file.touch()
    disk.sync(file)
    disk.sync(tmp_path)
    assert drive.flushed == [file.stat().st_ino, tmp_path.stat().st_ino]


def test_a_volume_that_cannot_be_flushed_is_still_synced(drive, tmp_path, monkeypatch):
    drive.error, synced = errno.ENOTSUP, []
    monkeypatch.setattr(os, "fsync", synced.append)
    disk.sync(tmp_path)
    assert len(synced) == 1


@pytest.mark.parametrize("number", [errno.EIO, errno.ENOSPC])
def test_a_flush_that_fails_is_an_error(drive, tmp_path, number):
    drive.error = number
    with pytest.raises(OSError, match=os.strerror(number)):
        disk.sync(tmp_path)

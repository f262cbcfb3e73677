"""SQLite keeps `fullfsync` on every system, though it acts on it only on macOS."""

import pytest

from veilstat_client.device_state import StateFile


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_the_services_commits_reach_the_drive(database):
    with database.write() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


def test_a_devices_commits_reach_the_drive(tmp_path):
    with StateFile(tmp_path / "state").transaction() as state:
        assert state.execute("PRAGMA fullfsync").fetchone() == (1,)

"""Which files stay on the disk, whatever is interrupted or under way."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from veilstat.core.errors import Conflict, Unavailable
from veilstat.ingest.options import Reading, ReadOptions
from veilstat_server.datasets import deletion, erasure, uploads
from veilstat_server.datasets.catalog import find_dataset
from veilstat_server.datasets.parts import PartChanges, changing_parts, sweep_parts
from veilstat_server.datasets.schemas import ErasureRequest
from veilstat_server.db import database as database_module
from veilstat_server.jobs.kinds import JobKind
from veilstat_server.jobs.queue import enqueue
from veilstat_server.scratch import claim_scratch


def written(path, text="n\n1\n2\n"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def stored(settings):
    return {path.name for path in settings.rows_dir.iterdir()}


def test_a_sweep_removes_only_the_files_of_interrupted_changes(database, settings, owner, tmp_path):
    where = database, settings, owner, "data"
    file = written(tmp_path / "upload")
    uploads.create_dataset(*where, file, filename="", options=ReadOptions(), idempotency_key="1")
    uploads.add_version(*where, file, filename="", mode="replace", options=None)
    erasure.erase(*where, ErasureRequest(units=[1], column="n"))
    deletion.delete_versions(*where, range(2))
    [kept] = stored(settings)
    written(settings.rows_dir / "of-another-database.duckdb")

    never_committed = PartChanges(settings)
    never_committed.add(written(tmp_path / "new"))
    never_committed.drop([Path(kept).stem])
    sweep_parts(database, settings)

    assert stored(settings) == {kept, "of-another-database.duckdb"}


@pytest.mark.parametrize("stray", ["rows/uploaded-later.duckdb", "state.moved.sqlite"])
def test_a_file_that_no_erasure_reaches_stops_it(database, settings, owner, tmp_path, stray):
    where, request = (database, settings, owner, "data"), ErasureRequest(units=[1], column="n")
    uploads.create_dataset(*where, written(tmp_path / "upload"), filename="", options=ReadOptions())
    file = written(tmp_path / stray)
    with pytest.raises(Conflict, match=stray):
        erasure.erase(*where, request)
    file.unlink()
    assert erasure.erase(*where, request).rows_erased == 1


def test_an_erasure_fails_while_a_reader_keeps_old_values_in_the_log(
    database, settings, owner, tmp_path, monkeypatch
):
    if not database.is_sqlite:
        pytest.skip("The log is SQLite's.")
    monkeypatch.setattr(database_module, "_SCRUB_WAIT_SECONDS", 0)
    where, request = (database, settings, owner, "data"), ErasureRequest(units=[1], column="n")
    uploads.create_dataset(*where, written(tmp_path / "upload"), filename="", options=ReadOptions())
    with database.snapshot() as backup:
        find_dataset(backup, "data")
        for matched in (1, 0):
            with pytest.raises(Unavailable, match=f"{matched} matched.*Ask again"):
                erasure.erase(*where, request)
    assert erasure.erase(*where, request).unmatched == [1]


def test_a_version_stays_until_a_job_that_was_paid_for_has_read_it(
    database, settings, owner, tmp_path
):
    where, file = (database, settings, owner, "data"), written(tmp_path / "upload")
    uploads.create_dataset(*where, file, filename="", options=ReadOptions())
    with database.write() as connection:
        kind = JobKind("paid", ReadOptions, Reading, "", paid=True)
        sources = [find_dataset(connection, "data").source()]
        enqueue(connection, settings, kind, ReadOptions(), client_id="ana", sources=sources)
    uploads.add_version(*where, file, filename="", mode="replace", options=None)
    with pytest.raises(Conflict, match="paid for"):
        deletion.delete_versions(*where, range(2))
    assert len(stored(settings)) == 2


def test_a_failed_transaction_takes_its_files_with_it(database, settings, tmp_path):
    def fail():
        with changing_parts(database, settings) as (_, parts):
            parts.add(written(tmp_path / "new"))
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail()
    assert not stored(settings)


def test_a_start_clears_the_scratch_folder_but_spares_a_running_replica(settings):
    left = written(settings.scratch_dir / "killed" / "upload")
    claim_scratch(settings.scratch_dir)
    assert not left.parent.exists()

    in_flight = written(settings.scratch_dir / "running" / "upload")
    os.utime(written(left), (0, 0))
    start = (
        "import sys, pathlib, veilstat_server.scratch as s\n"
        "s.claim_scratch(pathlib.Path(sys.argv[1]))"
    )
    subprocess.run([sys.executable, "-c", start, settings.scratch_dir], check=True)
    assert in_flight.exists()
    assert not left.exists()

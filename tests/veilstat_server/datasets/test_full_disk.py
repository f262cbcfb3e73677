"""A limit on the size of the service's files stands in for a disk that has filled up."""

import errno
import gzip
import resource
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.stored.test_archives import ARCHIVES, unpack
from tests.stored.transcript import cut_to
from tests.support.service import Service
from veilstat.ingest.isolation import run_apart
from veilstat_client import VeilstatError
from veilstat_server.jobs.outcomes import unexpected

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="Needs prlimit and /dev/full."),
]


def limit_files(service, size):
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_refuses_clearly_and_loses_nothing_that_was_acknowledged(tmp_path):
    with Service(tmp_path, job_workers=0) as service:
        curator = service.new_caller("curator")
        name = curator.upload({"x": [1, 2, 3]}, policy={})
        dataset = f"/v1/datasets/{name}"
        question = {"sql": f"SELECT count(*) FROM {name}", "epsilon": 1, "fresh": True}

        def append(content):
            form = {"mode": "append"}
            return curator.http.post(f"{dataset}/versions", data=form, files={"file": content})

        answer = curator.http.post("/v1/queries", json=question).json()
        assert append(b"x\n4\n").status_code == 201
        ledger = curator.http.get(f"{dataset}/ledger").json()

        limit_files(service, 10_000)
        digits = np.random.default_rng(0).integers(10, size=600_000)
        large = ("x\n" + "\n".join(map(str, digits))).encode()
        # These fail as they are received, saved, unpacked and stored.
        for content in (large, large[:20_000], gzip.compress(b"x" + b"\n1" * 20_000), b"x\n5\n"):
            refusal = append(content)
            assert refusal.status_code == 503
            assert "no room left" in refusal.json()["detail"]
        assert curator.http.post("/v1/queries", json=question).status_code == 503
        assert not [path for path in (service.data_dir / "scratch").rglob("*") if path.is_file()]

        service.kill()
        service.start()
        assert curator.http.get(f"{dataset}/profile").json()["rows"] == 4
        assert curator.http.get(f"{dataset}/ledger").json() == ledger
        assert curator.http.get(f"/v1/queries/{answer['id']}").json()["rows"] == answer["rows"]
        assert append(b"x\n5\n").status_code == 201


def test_an_erasure_or_deletion_that_finds_no_room_changes_nothing(tmp_path):
    # The archive has versions, and results both exact and paid. They must all read as before.
    transcript = unpack(ARCHIVES[-1], tmp_path)
    with Service(tmp_path, job_workers=0) as service:
        owner = service.caller("owner", transcript.keys["owner"])
        files = stored_files(service)
        masking = transcript.jobs["masking"]
        acts = (
            partial(owner.datasets.erase, "people", 1),
            partial(owner.datasets.delete_version, "people", 2),
            partial(owner.jobs.cancel, transcript.jobs["exact"]),
            partial(owner.jobs.delete, masking),
            partial(owner.datasets.delete, "people"),
        )
        # First no copy of the rows can be written. Then one can, and it is the commit that fails.
        while (service.data_dir / "state.sqlite-wal").stat().st_size < 100_000:
            owner.datasets.profile("visits")
        for size in (10_000, 100_000):
            limit_files(service, size)
            for act in acts:
                with pytest.raises(VeilstatError) as refusal:
                    act()
                assert refusal.value.status == 503
                assert stored_files(service) == files

        limit_files(service, resource.RLIM_INFINITY)
        for exchange in transcript.exchanges:
            if "/access-log" not in exchange.route:
                reply = transcript.send(service, exchange)
                assert cut_to(exchange.reply, reply) == exchange.reply, exchange.route
        assert owner.datasets.erase("people", 1)["rows_erased"] == 1
        assert not (service.data_dir / "jobs" / "results" / masking).exists()


def stored_files(service):
    """But for the marks that a later sweep clears."""
    found = [*service.data_dir.glob("rows/*.duckdb"), *service.data_dir.glob("jobs/*/*/*")]
    return sorted(found)


def test_a_workbook_is_not_blamed_for_a_full_disk(local_settings):
    with pytest.raises(OSError, match="No space left"):
        run_apart(partial(Path("/dev/full").write_bytes, b"x"), "Excel", local_settings)


def test_a_job_names_a_full_disk_as_its_cause():
    assert unexpected(OSError(errno.ENOSPC, "")).code == "unavailable"
    assert unexpected(OSError(errno.ENOENT, "")).code == "internal_error"

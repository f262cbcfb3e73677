"""Stopping and killing a whole service that has a job."""

import os
import subprocess

import pytest

from tests.support.service import VEILSTAT, Service, has_died
from tests.veilstat_server.jobs.waiting import until

pytestmark = pytest.mark.slow


def test_a_job_outlives_kill_9_of_the_server_and_its_workers_do_not(tmp_path):
    with Service(tmp_path, job_lease_seconds=1) as service:
        name = service.admin.upload({"x": [1, 2, 3]})
        server, *children = service.processes()
        for child in children:
            child.suspend()  # so that the job is certain to be running
        try:
            job = service.admin.utility.compare(name, released=name)
            until(lambda: job.refresh().status == "running")
            server.kill()
            service.process.wait()
        finally:
            for child in children:
                child.resume()
        until(lambda: all(map(has_died, children)))

        service.settings["job_workers"] = 0
        service.start()
        until(lambda: job.refresh().status == "queued")
        environment = os.environ | {"VEILSTAT_DATABASE_URL": ""}
        command = [VEILSTAT, "worker", "--data-dir", service.data_dir]
        with subprocess.Popen(command, env=environment) as worker:
            try:
                assert job.wait(timeout=120).result["one_way"]["total_variation"] == 0
            finally:
                worker.terminate()
        assert worker.returncode == 0
        assert list((service.data_dir / "jobs" / "work").iterdir()) == []

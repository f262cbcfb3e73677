"""Metrics, shutdown, and commits that go wrong."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import exc, make_url

from tests.support.service import Service
from tests.veilstat_server.jobs.waiting import until
from veilstat.core.errors import Unavailable
from veilstat_server.db.database import Database

pytestmark = pytest.mark.slow


def samples(metrics):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }


def test_metrics_add_up_over_processes_and_a_shutdown_answers_those_who_wait(tmp_path):
    with Service(tmp_path, workers=2, job_workers=0) as service, ThreadPoolExecutor(8) as pool:
        admin = service.admin
        name = admin.upload({"x": ["marker"]}, policy={})
        admin.query(f"SELECT COUNT(*) FROM {name} WHERE x = 'marker'", epsilon=0.5)
        job = admin.risk.assess(name, ["x"])
        admin.collections.create("os", mechanism="rr", epsilon=1, values=["a", "b"])
        report = {"json": {"values": [0]}, "headers": {"Connection": "close"}}
        list(pool.map(lambda _: admin.http.post("/v1/collections/os/reports", **report), range(60)))
        admin.http.get("/marker")
        assert service.new_caller("analyst").http.get("/v1/metrics").status_code == 403

        metrics = service.new_caller("auditor").operations.metrics
        reports = ("veilstat_request_seconds_count", "add_reports", "200")
        until(lambda: samples(metrics()).get(reports, 0) >= 60)  # each counts after its reply
        values = samples(text := metrics())
        assert values[reports] == 60
        assert values["veilstat_epsilon_spent", name] == 0.5
        assert values["veilstat_jobs", "queued"] == 1
        assert "marker" not in text

        with closing(HTTPConnection("127.0.0.1", service.port, timeout=60)) as waiting:
            # Once a worker has the connection, what is sent on it gets there before the signal.
            waiting.request("GET", "/healthz")
            waiting.getresponse().read()
            headers = {"Authorization": f"Bearer {admin.key}", "Prefer": "wait=3"}
            waiting.request("GET", f"/v1/jobs/{job.id}", headers=headers)
            service.process.terminate()
            assert waiting.getresponse().status == 200
        assert service.process.wait(60) == 0


@pytest.fixture
def lax_postgres(postgres_url):
    url = make_url(postgres_url).set(query={"options": "-c synchronous_commit=off"})
    with closing(Database(url)) as database:
        yield database


def test_commits_are_synchronous_whatever_the_default(lax_postgres):
    with lax_postgres.write() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_a_commit_that_would_roll_back_is_not_taken_for_a_success(lax_postgres):
    with (
        pytest.raises(RuntimeError),
        lax_postgres.write() as connection,
        suppress(exc.DataError),
    ):
        connection.exec_driver_sql("SELECT 1 / 0")


def test_a_commit_with_no_reply_is_reported_as_unknown(lax_postgres):
    def lose_the_connection_before_the_commit():
        with lax_postgres.write() as connection, lax_postgres.read() as other:
            backend = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
            other.exec_driver_sql(f"SELECT pg_terminate_backend({backend}, 5000)")

    with pytest.raises(Unavailable, match="may have had its effect"):
        lose_the_connection_before_the_commit()
    with lax_postgres.write() as connection:
        assert connection.exec_driver_sql("SELECT 1").scalar() == 1


def test_a_scrub_leaves_no_deleted_value_in_the_files(tmp_path):
    with closing(Database.in_file(tmp_path / "state")) as database:
        for statement in ("CREATE TABLE t AS SELECT 'mar' || 'ker' AS x", "DELETE FROM t"):
            with database.write() as connection:
                connection.exec_driver_sql(statement)
        assert b"marker" in (tmp_path / "state-wal").read_bytes()
        database.scrub()
        assert not any(b"marker" in file.read_bytes() for file in tmp_path.iterdir())

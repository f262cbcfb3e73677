"""Scripted jobs, run by real worker processes and followed through the shared service."""

import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest
from sqlalchemy import select

from tests.veilstat_server.jobs.kinds import EXACT, HANDLERS, PAID, Script
from tests.veilstat_server.jobs.waiting import until
from veilstat_client.errors import Conflict, NotFound
from veilstat_client.jobs import JobFailed, JobTimeout
from veilstat_server.auth.access import authenticate
from veilstat_server.auth.access_log import access_events
from veilstat_server.db.database import Database
from veilstat_server.jobs import worker
from veilstat_server.jobs.kinds import JobSource
from veilstat_server.jobs.outcomes import RELEASE_FAILED
from veilstat_server.jobs.pool import worker_pool
from veilstat_server.jobs.queue import enqueue
from veilstat_server.settings import Settings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def state(service):
    # The test's own workers lack the service's umask, and another test checks this folder's mode.
    (service.data_dir / "jobs").mkdir(mode=0o700, exist_ok=True)
    with closing(Database.open(Settings(data_dir=service.data_dir))) as database:
        yield database


@pytest.fixture(scope="module")
def submit(service, state, curator):
    """The service does not know these kinds, so it leaves them to the test's own workers."""
    settings = Settings(data_dir=service.data_dir)

    def submit(kind=EXACT, input_file=None, sources=(), floor_seconds=None, by=curator, **script):
        client_id = authenticate(state, by.key).id
        with state.write() as connection:
            options = {"client_id": client_id, "input_file": input_file, "sources": sources}
            job_id = enqueue(
                connection, settings, kind, Script(**script), floor_seconds=floor_seconds, **options
            )
        return by.jobs.get(job_id)

    return submit


@pytest.fixture
def gated(tmp_path):
    yield {"gate": tmp_path / "gate", "starts": tmp_path / "starts"}
    (tmp_path / "gate").touch()


def workers(service, **limits):
    settings = Settings(data_dir=service.data_dir, **{"spare_job_workers": 0} | limits)
    return worker_pool(settings, HANDLERS, threading.Event())


def attempts(gated):
    return list(map(int, gated["starts"].read_text().split())) if gated["starts"].exists() else []


def files_holding(service, text):
    return service.files_holding(text, "jobs") + service.files_holding(text, "scratch")


def failure(job):
    with pytest.raises(JobFailed) as raised:
        job.wait(timeout=60)
    return raised.value


class TestWithWarmWorkers:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def pool(cls, service):
        with workers(service, job_memory="400MiB"):
            yield

    def test_files_appear_together_when_the_job_is_done(self, submit, gated, curator, tmp_path):
        job = submit(text="héllo", **gated)
        until(lambda: job.refresh().state["stage"] == "Halfway")
        assert [job.state[key] for key in ("progress", "files", "result")] == [0.5, [], None]
        assert curator.http.get(f"/v1/jobs/{job.id}/files/first.txt").status_code == 409
        with pytest.raises(JobTimeout):
            job.wait(timeout=0)
        gated["gate"].touch()
        assert job.result == {"text": "héllo"}
        first, report = job.download_all(tmp_path / "out")
        assert (first.read_text(), report.name) == ("héllo", "report.html")
        assert first.stat().st_mode & 0o077 == 0

    def test_only_its_client_and_the_admin_see_a_job(self, submit, service, analyst):
        job = submit().wait()
        assert service.admin.jobs.get(job.id).read("first.txt") == b"hello"
        for method, tail in [
            ("GET", ""),
            ("GET", "/files/first.txt"),
            ("POST", "/cancel"),
            ("DELETE", ""),
        ]:
            theirs = analyst.http.request(method, f"/v1/jobs/{job.id}{tail}")
            assert theirs.status_code == 404
            assert theirs.json() == analyst.http.request(method, f"/v1/jobs/none{tail}").json()
        assert job.id not in [listed["id"] for listed in analyst.jobs.list()]

    def test_only_listed_files_are_served_and_pages_are_sandboxed(self, submit, curator, tmp_path):
        job = submit().wait()
        page = curator.http.get(f"/v1/jobs/{job.id}/files/report.html")
        assert page.headers["content-security-policy"].startswith("sandbox")
        assert curator.http.get(f"/v1/jobs/{job.id}/files/%2E%2E").status_code == 404
        with pytest.raises(NotFound, match=r"first\.txt, report\.html"):
            job.download("other.txt", tmp_path)
        assert list(tmp_path.iterdir()) == []

    def test_reading_an_exact_result_is_logged(self, submit, state, curator):
        job = submit(sources=[JobSource("people", "d", "v")])
        job.read("first.txt")
        with state.read() as connection:
            events = connection.execute(
                select(access_events).where(access_events.c.detail.contains(job.id))
            )
            logged = {(event.actor, event.action, event.dataset) for event in events}
        assert logged == {
            (curator.name, action, "people") for action in ("read_result", "download_file")
        }

    def test_waiting_callers_hold_no_threads(self, submit, gated, service, curator):
        job = submit(**gated)
        request = (
            f"GET /v1/jobs/{job.id} HTTP/1.1\r\nHost: veilstat\r\nConnection: close\r\n"
            f"Authorization: Bearer {curator.key}\r\nPrefer: respond-async, wait=60\r\n\r\n"
        )
        with ExitStack() as stack:
            address = ("127.0.0.1", service.port)
            # More than the server's 40 threads.
            callers = [stack.enter_context(socket.create_connection(address)) for _ in range(50)]
            for caller in callers:
                caller.sendall(request.encode())
            assert curator.http.get("/v1/jobs", timeout=20).status_code == 200
            gated["gate"].touch()
            replies = [stack.enter_context(caller.makefile("rb")).read() for caller in callers]
        assert all(b'"status":"done"' in reply for reply in replies)

    def test_a_wait_that_runs_out_gives_the_job_as_it_stands(self, submit, gated, curator):
        reply = curator.http.get(f"/v1/jobs/{submit(**gated).id}", headers={"Prefer": "wait=0.2"})
        assert reply.elapsed.total_seconds() >= 0.2
        assert (reply.status_code, reply.json()["result"]) == (200, None)

    def test_cancelling_kills_the_work_and_leaves_no_data(self, submit, gated, service, tmp_path):
        (upload := tmp_path / "people.csv").write_text("cancelled person")
        running = submit(input_file=upload, **gated)
        [process] = until(lambda: attempts(gated))
        waiting = submit(**gated)
        assert len(files_holding(service, "cancelled person")) == 3
        assert waiting.cancel().status == running.cancel().status == "cancelled"
        assert files_holding(service, "cancelled person") == []
        until(lambda: not psutil.pid_exists(process))
        assert submit().wait().cancel().status == "done"
        assert attempts(gated) == [process]

    def test_an_exact_job_outlives_its_worker(self, submit, gated):
        job = submit(**gated)
        os.kill(until(lambda: attempts(gated))[0], signal.SIGKILL)
        gated["gate"].touch()
        assert job.result == {"text": "hello"}
        assert len(attempts(gated)) == 2

    def test_a_paid_job_shows_no_progress_and_dies_with_its_worker(self, submit, gated):
        job = submit(PAID, **gated)
        [process] = until(lambda: attempts(gated))
        assert [job.refresh(wait=1).state[key] for key in ("progress", "stage")] == [0, None]
        os.kill(process, signal.SIGKILL)
        assert str(failure(job)) == RELEASE_FAILED.detail
        assert attempts(gated) == [process]

    @pytest.mark.parametrize("fault", ["refuse", "crash"])
    def test_a_paid_jobs_failures_all_read_the_same(self, submit, fault):
        failed = failure(submit(PAID, text="a data value", **{fault: True}))
        assert (failed.code, str(failed)) == (RELEASE_FAILED.code, RELEASE_FAILED.detail)

    def test_an_exact_job_names_its_cause_and_keeps_no_files(self, submit, service):
        failed = failure(submit(text="refused person", refuse=True))
        assert (failed.code, str(failed)) == ("invalid_request", "Cannot use refused person.")
        assert files_holding(service, "refused person") == []

    def test_a_job_over_the_memory_limit_is_stopped(self, submit, gated):
        assert failure(submit(megabytes=420, **gated)).code == "memory_limit"

    def test_a_client_can_delete_its_exact_job_but_not_its_paid_one(self, submit, curator, service):
        exact, paid = submit(text="deleted person").wait(), submit(PAID).wait()
        curator.jobs.delete(exact.id)
        assert files_holding(service, "deleted person") == []
        with pytest.raises(NotFound):
            exact.refresh()
        with pytest.raises(Conflict, match="until the dataset's owner"):
            curator.jobs.delete(paid.id)

    def test_the_command_line_follows_a_job_and_saves_its_files(self, submit, curator, tmp_path):
        job = submit()
        printed = curator.cli("jobs", "wait", job.id, "--json", cwd=tmp_path).stdout
        assert json.loads(printed)["result"] == {"text": "hello"}
        assert (tmp_path / f"test_exact-{job.id[:8]}" / "first.txt").read_text() == "hello"
        failed = curator.cli("jobs", "download", submit(refuse=True).id, check=False)
        assert (failed.returncode, failed.stderr.strip()) == (1, "Error: Cannot use hello.")
        assert job.id in curator.cli("jobs", "list", "--status", "done").stdout


def test_a_job_over_the_time_limit_is_stopped(submit, gated, service):
    with workers(service, job_seconds=1):
        assert failure(submit(**gated)).code == "time_limit"


def test_a_crash_is_logged_without_its_message(submit, service, capfd):
    with workers(service):
        crashed = failure(submit(text="a data value", crash=True))
    logged = capfd.readouterr().err
    assert crashed.code == "internal_error"
    assert "ValueError" in logged
    assert "a data value" not in logged + str(crashed)


def test_an_exact_job_that_loses_the_database_runs_again_and_a_paid_one_does_not(
    submit, service, tmp_path
):
    with workers(service):
        exact = submit(starts=tmp_path / "exact", lose_database_once=True)
        paid = submit(PAID, starts=tmp_path / "paid", lose_database_once=True)
        unspent = submit(
            PAID, starts=tmp_path / "unspent", lose_database_once=True, before_the_draw=True
        )
        assert exact.wait(timeout=60).result == unspent.wait(timeout=60).result == {"text": "hello"}
        assert failure(paid).code == "release_failed"


@pytest.mark.parametrize("ending", ["done", "failed", "killed"])
def test_a_held_job_shows_its_end_neither_itself_nor_by_letting_another_start(
    submit, service, gated, ending
):
    with workers(service, job_workers=1):
        held = submit(PAID, floor_seconds=600, crash=ending == "failed", **gated)
        [process] = until(lambda: attempts(gated))
        following = submit()
        if ending == "killed":
            os.kill(process, signal.SIGKILL)
        gated["gate"].touch()
        assert (held.refresh(wait=1).status, following.refresh().status) == ("running", "queued")
        held.cancel()
        assert following.wait(timeout=60).status == "done"
        assert held.refresh().status == "cancelled"


def test_shutdown_puts_an_exact_job_back_and_lets_a_paid_one_finish(
    submit, gated, service, tmp_path
):
    paid_gated = {"gate": tmp_path / "paid_gate", "starts": tmp_path / "paid_starts"}
    with ThreadPoolExecutor(1) as thread, workers(service, job_workers=2):
        exact, paid = submit(**gated), submit(PAID, **paid_gated)
        until(lambda: attempts(gated) and attempts(paid_gated))
        requeued = thread.submit(until, lambda: exact.refresh().status == "queued")
        requeued.add_done_callback(lambda _: paid_gated["gate"].touch())
    assert (exact.refresh().status, paid.refresh().status) == ("queued", "done")
    exact.cancel()


def test_a_shutdown_lets_a_paid_job_draw_again_unless_it_has_failed(
    submit, gated, service, tmp_path, monkeypatch
):
    monkeypatch.setattr(worker, "_PAID_GRACE_SECONDS", 0)
    ends = {name: {"starts": tmp_path / name, "floor_seconds": 600} for name in ("done", "failed")}
    work = service.data_dir / "jobs" / "work"
    with workers(service, job_workers=3):
        running = submit(PAID, draws=True, **gated)
        held = submit(PAID, text="a first draw", **ends["done"])
        failed = submit(PAID, crash=True, **ends["failed"])
        until(lambda: attempts(gated) and attempts(ends["failed"]))
        until(lambda: any(work.glob("*/output/report.html")))
        failed.refresh(wait=1)
    assert [job.refresh().status for job in (running, held, failed)] == ["queued"] * 2 + ["failed"]
    assert files_holding(service, "a first draw") == []

    held.cancel()
    gated["gate"].touch()
    with workers(service):
        assert running.wait(timeout=60).read("first.txt") == b"hello"
    assert len(attempts(gated)) == 2


def test_a_long_job_holds_up_no_other_clients_short_one(submit, gated, service, analyst):
    with workers(service, spare_job_workers=1):
        long = submit(**gated)
        until(lambda: attempts(gated))
        assert submit(by=analyst).wait(timeout=60).status == "done"
        assert long.refresh().status == "running"
        long.cancel()

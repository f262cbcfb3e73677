"""One service with small limits, which several clients share while its disk and process fail."""

import json
import re
import resource
import select
import signal
import socket
import sys
from contextlib import ExitStack, closing, contextmanager

import httpx
import pytest

from tests.support.service import Service
from tests.veilstat_server.jobs.waiting import until
from tests.veilstat_server.releases.test_holding import MAP, history, is_listening, shared_with
from veilstat_server.backup.backup import back_up, restore
from veilstat_server.db.database import Database
from veilstat_server.settings import Settings


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"max_running_requests": 1, "max_open_requests": 3, "job_workers": 0}
    with Service(tmp_path_factory.mktemp("sharing"), **limits) as service:
        yield service


def count(name):
    return {"sql": f"SELECT COUNT(*) FROM {name}", "epsilon": 0.25, "fresh": True}


def spent(service, name):
    return service.admin.budgets.list(name)["total"]["epsilon_spent"]


@contextmanager
def sending(caller, body, *, whole=True):
    """A query on a connection of its own, which hangs up on exit. Yields the socket."""
    content = json.dumps(body)
    head = (
        f"POST /v1/queries HTTP/1.1\r\nHost: veilstat\r\nAuthorization: Bearer {caller.key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n"
    )
    with socket.create_connection(("127.0.0.1", caller.service.port), timeout=60) as line:
        if whole:
            line.sendall(f"{head}\r\n{content}".encode())
        else:
            line.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b" 100 " in line.recv(100)  # it has its turn
        yield line


def logged(service, caller):
    return service.log.count(f'"operation": "run_query", "client": "{caller.name}"')


def test_a_client_waits_and_is_refused_for_its_own_requests_alone(small):
    greedy, modest = (small.new_caller("analyst") for _ in range(2))
    name = shared_with(small.admin, greedy, None)
    small.admin.budgets.grant(name, modest.name, epsilon=1)

    with sending(greedy, count(name), whole=False), ExitStack() as waiting:
        assert greedy.queries.plan(**count(name))["affordable"]  # another lane
        lines = [waiting.enter_context(sending(greedy, count(name))) for _ in range(3)]
        [refused], _, _ = select.select(lines, [], [], 60)
        assert re.search(rb"(?s) 429 .*retry-after: 1", refused.recv(1000))
        assert modest.query(**count(name)).rows
    until(lambda: logged(small, greedy) == 4)
    assert spent(small, name) == 0.25  # those that hung up while they waited were dropped
    assert greedy.query(**count(name)).rows


def test_a_caller_that_hangs_up_just_before_the_charge_pays_nothing(small):
    analyst = small.new_caller("analyst")
    name = shared_with(small.admin, analyst, None)
    with closing(Database.open(Settings(data_dir=small.data_dir))) as database, database.write():
        with pytest.raises(httpx.ReadTimeout):
            analyst.http.post("/v1/queries", json=count(name), timeout=0.5)
        for _ in range(2):  # by which time the service has seen the line close
            analyst.clients.me()
    until(lambda: logged(small, analyst))
    assert spent(small, name) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="Needs prlimit.")
def test_an_answer_that_cannot_be_stored_is_kept_until_it_can(small):
    analyst = small.new_caller("analyst")
    name = shared_with(small.admin, analyst, None)
    sql = f"SELECT WIDTH_BUCKET(x, 0, 1, 5000) AS {'b' * 60}, COUNT(*) FROM {name} GROUP BY 1"

    def ask():
        body, headers = {"sql": sql, "epsilon": 1}, {"Idempotency-Key": "once"}
        return analyst.http.post("/v1/queries", json=body, headers=headers)

    def limit_files(size):
        resource.prlimit(small.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with closing(Database.open(Settings(data_dir=small.data_dir))) as database:
        database.scrub()  # so that the charge has room, and the answer has none
    limit_files(400_000)
    try:
        for refusal in (ask(), ask()):
            assert (refusal.status_code, "is kept" in refusal.text) == (503, True)
    finally:
        limit_files(resource.RLIM_INFINITY)
    until(lambda: history(analyst, name)[0]["has_answer"])
    assert len(ask().json()["rows"]) > 5000
    assert spent(small, name) == 1


def test_a_nearly_full_disk_stops_charges_but_not_replays_or_deletions(small):
    name = small.admin.upload({"x": [0.5], "y": [0.5]}, policy={})
    question = count(name) | {"fresh": False}
    small.admin.query(**question)
    short = Service(
        small.folder / "short", data_dir=small.data_dir, job_workers=0, min_free_disk="1EiB"
    )
    short.probe = "/healthz"
    with short:
        http = short.admin.http
        for refusal in (
            http.get("/readyz"),
            http.post("/v1/queries", json=count(name)),
            http.post(f"/v1/datasets/{name}/heatmaps", json=MAP),
        ):
            assert (refusal.status_code, "no room left" in refusal.text) == (503, True)
        assert short.admin.query(**question).replayed
        assert short.admin.results.prune(name, older_than_days=0) == {"deleted": 1}
    assert spent(small, name) == 0.25


def test_no_job_starts_and_no_query_is_charged_while_requests_drain(small):
    name = small.admin.upload({"x": [0.5], "y": [0.5]}, policy={})
    with Service(small.folder / name, data_dir=small.data_dir) as leaving:
        with sending(leaving.admin, count(name), whole=False) as slow:
            leaving.process.send_signal(signal.SIGTERM)
            until(lambda: not is_listening(leaving))
            job = small.admin.http.post(f"/v1/datasets/{name}/heatmaps", json=MAP).json()
            assert small.admin.jobs.get(job["id"]).refresh(wait=1).status == "queued"
            slow.sendall(json.dumps(count(name)).encode())
            assert b" 503 " in slow.recv(100)
        assert leaving.process.wait(60) == 0
    assert small.admin.jobs.cancel(job["id"])["status"] == "cancelled"
    assert spent(small, name) == MAP["epsilon"]


def test_a_backup_holds_the_answers_that_are_kept_in_files(small, tmp_path):
    name = small.admin.upload({"x": [0.5]}, policy={})
    sql = f"SELECT COUNT(*) FROM {name} GROUP BY WIDTH_BUCKET(x, 0, 1, 2000)"
    answer = small.admin.query(sql, epsilon=1).body
    back_up(Settings(data_dir=small.data_dir), tmp_path / "backup")
    restore(Settings(data_dir=tmp_path / "restored"), tmp_path / "backup")
    [file] = tmp_path.glob(f"restored/answers/*/{answer['id']}.json")
    assert json.loads(file.read_text()) == answer

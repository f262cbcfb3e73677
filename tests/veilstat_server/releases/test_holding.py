"""What a non-owner sees while a release is held. The floor is longer than any of these tests."""

import asyncio
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from datetime import timedelta
from time import monotonic
from unittest.mock import Mock

import httpx
import pytest

from tests.support.service import Service
from tests.veilstat_server.jobs.waiting import until
from veilstat.core.errors import ReleaseFailed, Unavailable
from veilstat.dp.requests import ReleaseRequest
from veilstat.engines.abilities import EngineKind
from veilstat.privacy.timing import MAX_FLOOR_SECONDS
from veilstat_server.auth.access import authenticate
from veilstat_server.datasets.catalog import Version
from veilstat_server.db.database import CommitInDoubt, Database
from veilstat_server.http.admission import Admission, Lane
from veilstat_server.releases import charging, immediate
from veilstat_server.releases.charging import ReleaseCall
from veilstat_server.settings import Settings

TABLE = {"x": [0.5], "y": [0.5]}
MAP = {"latitude": "y", "longitude": "x", "bbox": [0, 0, 1, 1], "grid": [2, 2], "epsilon": 0.1}


def shared_with(owner, analyst, floor):
    name = owner.upload(TABLE, policy={"min_response_seconds": floor})
    owner.budgets.grant(name, analyst.name, epsilon=100)
    return name


def history(caller, name):
    return caller.http.get(f"/v1/datasets/{name}/queries").json()["queries"]


def is_listening(service):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", service.port)) == 0


def test_a_held_answer_shows_nowhere_and_holds_up_nobody_and_outlives_a_shutdown(tmp_path):
    with Service(tmp_path, job_workers=0) as service, ThreadPoolExecutor(10) as pool:
        owner, analysts = service.admin, [service.new_caller("analyst") for _ in range(2)]
        name = shared_with(owner, analysts[0], MAX_FLOOR_SECONDS)
        owner.budgets.grant(name, analysts[1].name, epsilon=100)
        body = {"sql": f"SELECT COUNT(*) FROM {name}", "epsilon": 0.1}
        owner.query(**body)

        def ask(analyst, key, fresh):
            headers = {"Idempotency-Key": key}
            return analyst.http.post("/v1/queries", json=body | {"fresh": fresh}, headers=headers)

        waiting = [pool.submit(ask, analysts[1], f"key-{i}", True) for i in range(4)]
        waiting.append(pool.submit(ask, analysts[0], "first", True))
        until(lambda: [len(history(analyst, name)) for analyst in analysts] == [1, 4])
        waiting.append(pool.submit(ask, analysts[0], "first", True))  # a retry
        waiting.append(pool.submit(ask, analysts[0], "second", False))  # a replay
        with pytest.raises(httpx.ReadTimeout):  # hanging up does not end the hold
            analysts[0].http.post("/v1/queries", json=body | {"fresh": True}, timeout=1)

        for _ in range(5):
            assert owner.query(**body, fresh=True).rows
        until(lambda: len(history(analysts[0], name)) == 2)
        for past in history(analysts[0], name):
            assert not past["has_answer"]
            assert analysts[0].http.get(f"/v1/queries/{past['id']}").status_code == 404
        assert not any(request.done() for request in waiting)

        service.process.send_signal(signal.SIGINT)
        until(lambda: not is_listening(service))
        service.process.send_signal(signal.SIGINT)  # stops waiting for requests in flight
        service.process.wait(60)
        service.start()
        assert [past["has_answer"] for past in history(analysts[0], name)] == [True, True]


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    ("is_owner", "floor", "waits"),
    [(False, None, [1000, 0]), (False, 50, [1000, 50]), (True, 50, [0, 0])],
)
def test_an_ending_is_stored_after_the_step_and_the_floor(
    service, curator, analyst, monkeypatch, is_owner, floor, waits, fails
):
    name, caller = shared_with(curator, analyst, floor), curator if is_owner else analyst
    settings, asked = Settings(data_dir=service.data_dir), []
    engine_slots = immediate._slots(EngineKind.DUCKDB, settings.max_running_requests)

    async def sleep(seconds):
        if seconds == 0:  # the event loop's own checkpoints
            return
        [past] = history(caller, name)
        asked.append((max(seconds, 0), past["has_answer"], engine_slots.in_use))

    def make_plan(_policy):
        return immediate.ImmediatePlan("plan", "summary", measure=lambda _: str(1 / (not fails)))

    monkeypatch.setattr(immediate, "next_step", lambda _elapsed: 1000)
    monkeypatch.setattr(immediate.asyncio, "sleep", sleep)
    with closing(Database.open(settings)) as database:
        request = ReleaseRequest(epsilon=0.5)
        call = ReleaseCall(authenticate(database, caller.key), "query", name, request, None)
        releasing = immediate.release_now(database, settings, call, make_plan)
        if fails:
            with pytest.raises(ReleaseFailed):
                asyncio.run(releasing)
        else:
            assert asyncio.run(releasing).json == "1.0"
    seconds, has_answer, slots = zip(*asked, strict=True)
    assert list(seconds) == pytest.approx(waits, abs=25)
    assert (has_answer, slots) == ((False, False), (1, 0))
    assert history(caller, name)[0]["has_answer"] is not fails


def test_an_analysts_job_and_answer_end_no_sooner_than_the_floor(curator, analyst):
    name = shared_with(curator, analyst, 1.5)
    assert analyst.policies.get(name)["min_response_seconds"] == 1.5
    route, wait = f"/v1/datasets/{name}/heatmaps", {"Prefer": "wait=200"}
    assert curator.http.post(route, json=MAP, headers=wait).json()["status"] == "done"

    start = monotonic()
    assert analyst.http.post(route, json=MAP, headers=wait).json()["status"] == "done"
    middle = monotonic()
    assert analyst.query(f"SELECT COUNT(*) FROM {name}", epsilon=0.1).rows
    assert min(middle - start, monotonic() - middle) >= 1.49


@pytest.mark.parametrize("floor", [-1, MAX_FLOOR_SECONDS + 1, "1"])
def test_a_bad_floor_is_refused(curator, floor):
    policy = {"privacy_unit": None, "budget": {"epsilon": 1}, "min_response_seconds": floor}
    reply = curator.http.put(f"/v1/datasets/{curator.upload(TABLE)}/policy", json=policy)
    assert reply.is_client_error
    assert "min_response_seconds" in reply.text


@pytest.fixture
def release(service, curator):
    """Starts a release in this process, which `measure` answers."""
    name, settings = curator.upload(TABLE, policy={}), Settings(data_dir=service.data_dir)
    with closing(Database.open(settings)) as database:
        caller = authenticate(database, curator.key)
        call = ReleaseCall(caller, "query", name, ReleaseRequest(epsilon=0.5), None)

        def release(measure):
            plan = immediate.ImmediatePlan("plan", "summary", measure=measure)
            return immediate.release_now(database, settings, call, lambda _policy: plan)

        yield release


def test_a_shutdown_waits_for_an_answer_that_is_being_measured(release):
    begun, may_end = threading.Event(), threading.Event()

    def measure(_release):
        begun.set()
        may_end.wait(60)
        return "the answer"

    async def shut_down():
        request = asyncio.create_task(release(measure))
        await asyncio.to_thread(begun.wait, 60)
        request.cancel()  # as uvicorn does at the end of its drain
        asyncio.get_running_loop().call_later(0.1, may_end.set)
        await immediate.finish_releases()
        assert request.done()
        return await release(lambda _: "a second draw")

    assert asyncio.run(shut_down()) == immediate.Answered("the answer", replayed=True)


def test_the_end_of_a_drain_does_not_cut_a_hold_short(service, curator, analyst):
    name, settings = shared_with(curator, analyst, 1), Settings(data_dir=service.data_dir)
    plan = immediate.ImmediatePlan("plan", "summary", measure=lambda _: "the answer")

    async def shut_down(database):
        caller, started = authenticate(database, analyst.key), monotonic()
        call = ReleaseCall(caller, "query", name, ReleaseRequest(epsilon=0.5), None)
        request = asyncio.create_task(
            immediate.release_now(database, settings, call, lambda _: plan)
        )
        while not request.done():
            await asyncio.sleep(0.05)
            request.cancel()
        assert request.result().json == "the answer"
        assert monotonic() - started >= 1

    with closing(Database.open(settings)) as database:
        asyncio.run(shut_down(database))


@pytest.mark.parametrize("took_effect", [True, False])
def test_a_charge_whose_commit_is_in_doubt_is_measured_only_if_it_stands(
    release, monkeypatch, took_effect
):
    commit, draws = Database._commit, []

    def lose_the_reply(database, connection):
        monkeypatch.setattr(Database, "_commit", commit)
        if took_effect:
            commit(database, connection)
        raise CommitInDoubt("The database was lost.")

    def measure(_release):
        draws.append("a draw")
        return "the answer"

    monkeypatch.setattr(Database, "_commit", lose_the_reply)
    with nullcontext() if took_effect else pytest.raises(CommitInDoubt):
        asyncio.run(release(measure))
    assert len(draws) == took_effect
    assert asyncio.run(release(measure)) == immediate.Answered("the answer", replayed=took_effect)


def test_a_kept_answer_is_not_charged_again_though_its_lease_has_lapsed(release, monkeypatch):
    store_answer, is_back = immediate.store_answer, threading.Event()

    def store_once_back(*arguments):
        if not is_back.is_set():
            raise Unavailable("The database is down.")
        store_answer(*arguments)

    monkeypatch.setattr(charging, "LEASE", timedelta(0))
    monkeypatch.setattr(immediate, "store_answer", store_once_back)
    with pytest.raises(Unavailable, match="is kept"):
        asyncio.run(release(lambda _: "the answer"))
    is_back.set()
    assert asyncio.run(release(lambda _: "a second charge")).json == "the answer"


def test_a_release_on_spark_holds_neither_a_slot_nor_a_turn_of_duckdbs(release, monkeypatch):
    monkeypatch.setattr(Version, "engine", EngineKind.SPARK)
    monkeypatch.setattr(immediate, "open_source", lambda *_: nullcontext(Mock()))
    slots = [immediate._slots(engine, Settings().max_running_requests) for engine in EngineKind]
    admission = Admission(Settings(max_running_requests=1))

    async def ask():
        async with admission.turn("client", Lane.QUERIES):
            answered = await release(lambda _: str([engine.in_use for engine in slots]))
            async with asyncio.timeout(10), admission.turn("client", Lane.QUERIES):
                return answered.json

    assert asyncio.run(ask()) == "[0, 1]"

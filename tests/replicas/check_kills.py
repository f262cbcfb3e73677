"""Too slow for `make test`: `.ci/replicas` runs it."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import pytest

from tests.replicas.cluster import Postgres, post_anywhere
from tests.support.service import Service
from veilstat_client import JobFailed

QUERIES, EPSILON = 2000, 0.01
COUNT = {"epsilon": EPSILON, "fresh": True}


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        postgres = Postgres()
        stack.callback(postgres.run, "stop")
        # The worst that an operator could set: Veilstat must ask for durable commits itself.
        url = f"{postgres.url}?options=-c%20synchronous_commit%3Doff"
        shared = {"database_url": url, "data_dir": tmp_path / "data", "job_lease_seconds": 3}
        replicas = [Service(tmp_path / str(number), **shared) for number in range(3)]
        with ThreadPoolExecutor() as together:
            list(together.map(stack.enter_context, replicas))
        yield postgres, replicas, stack.enter_context(httpx.Client(timeout=60))


def kill_at_random(postgres, replicas, query, outcomes, deadline):
    victims = [postgres, postgres, postgres, *replicas]
    random.shuffle(victims)
    moments = sorted(random.sample(range(50, 1400), len(victims)))
    for moment, victim in zip(moments, victims, strict=True):
        while len(outcomes) < moment and time.monotonic() < deadline:
            time.sleep(0.01)
        victim.kill()
        if victim is not postgres:
            victim.start()
            continue
        for replica in replicas:
            assert replica.admin.http.post("/v1/queries", json=query).status_code == 503
            assert replica.admin.http.get("/readyz").status_code == 503
            assert replica.admin.http.get("/healthz").status_code == 200
        postgres.run("resume")


def ending_of(job_id, replicas):
    """A job may fail in an outage, but it ends, and in the same way on every replica."""
    try:
        assert replicas[0].admin.jobs.get(job_id).wait(timeout=60).result["k"] == 100
    except JobFailed as failure:
        ending = failure.code
    else:
        ending = "done"
        assert len({r.admin.jobs.get(job_id).read("report.html") for r in replicas}) == 1
    first, second, third = (replica.admin.jobs.get(job_id).state for replica in replicas)
    assert first == second == third
    return ending


def test_nothing_is_overspent_lost_or_doubled_while_servers_are_killed(cluster):
    postgres, replicas, http = cluster
    admin = replicas[0].admin
    name = admin.upload({"x": [1, 2, 3] * 100}, policy={"budget": {"epsilon": 16}})
    analysts = [replicas[0].new_caller("analyst") for _ in range(2)]
    for analyst, epsilon in zip(analysts, (7, 12), strict=True):
        admin.budgets.grant(name, analyst.name, epsilon=epsilon)
    report_key = admin.collections.create("os", mechanism="rr", epsilon=1, values=["a", "b"])[
        "report_key"
    ]
    query = COUNT | {"sql": f"SELECT COUNT(*) FROM {name}"}
    answers, jobs, outcomes, faults = {}, [], [], []
    deadline = time.monotonic() + 900

    post = partial(post_anywhere, http, replicas, deadline, faults)

    def work(number):
        reply = post("/v1/queries", analysts[number % 2].key, query)
        if reply.is_success:
            answers[reply.json()["id"]] = analysts[number % 2], reply.json()["rows"]
        if number % 4 == 0:
            sent = post("/v1/collections/os/reports", report_key, {"values": [0, 1]})
            assert sent.json() == {"accepted": 2}
        if number % 100 == 0:
            risk = post(f"/v1/datasets/{name}/risk", admin.key, {"quasi_identifiers": ["x"]})
            jobs.append(risk.json()["id"])
        outcomes.append(reply.json().get("code", "answered"))

    with ThreadPoolExecutor(32) as pool:
        load = pool.map(work, range(QUERIES))
        kill_at_random(postgres, replicas, query, outcomes, deadline)
        list(load)

    print(Counter(outcomes), f"{len(faults)} retries")
    assert faults
    assert set(outcomes) - {"release_failed"} == {"answered", "budget_exhausted"}
    charges = [entry for entry in admin.budgets.ledger(name) if entry["kind"] == "query"]
    assert answers.keys() <= {entry["release_id"] for entry in charges}
    assert len(charges) == QUERIES - outcomes.count("budget_exhausted") == 1600
    balances = admin.budgets.list(name)
    assert balances["total"]["epsilon_spent"] == 16
    for balance in balances["budgets"]:
        paid = sum(entry["client"] == balance["client"] for entry in charges)
        assert balance["epsilon_spent"] == paid / 100 <= balance["epsilon"]
    for release_id, (analyst, rows) in answers.items():
        assert analyst.queries.get(release_id).rows == rows
    assert admin.collections.estimates("os")["reports"] == QUERIES / 2

    endings = [ending_of(job_id, replicas) for job_id in jobs]
    print(Counter(endings))
    assert set(endings) <= {"done", "interrupted"}
    assert endings.count("done") > len(jobs) / 2

    admin.clients.revoke_key(analysts[0].name)
    revoked = {"Authorization": f"Bearer {analysts[0].key}"}
    assert {http.get(f"{r.url}/v1/me", headers=revoked).status_code for r in replicas} == {401}

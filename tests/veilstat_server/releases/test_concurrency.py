"""Budgets under parallel requests to two server processes, and under kill -9."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.service import Service
from veilstat_client import BudgetExhausted, Unreachable

pytestmark = pytest.mark.slow

TABLE = {"x": np.arange(20_000)}


@pytest.fixture(params=["sqlite", "postgresql"])
def pair(request, tmp_path):
    is_embedded = request.param == "sqlite"
    url = "" if is_embedded else request.getfixturevalue("postgres_url")
    with Service(tmp_path, workers=2, job_workers=0, database_url=url) as service:
        yield service


def in_parallel(callers, name, **options):
    def ask(caller):
        try:
            return caller.query(f"SELECT COUNT(*) FROM {name}", epsilon=0.1, **options).body["id"]
        except BudgetExhausted:
            return None

    with ThreadPoolExecutor(50) as pool:
        return Counter(pool.map(ask, callers))


def analysts_of(service, name, count, epsilon):
    analysts = [service.new_caller("analyst") for _ in range(count)]
    for analyst in analysts:
        service.admin.budgets.grant(name, analyst.name, epsilon=epsilon)
    return analysts


def test_parallel_queries_get_exactly_what_the_budgets_cover(pair):
    name = pair.admin.upload(TABLE, policy={"budget": {"epsilon": 2.7}})
    first, *others = analysts_of(pair, name, 4, epsilon=1)

    alone = in_parallel([first] * 200, name, fresh=True)
    assert (alone.pop(None), len(alone)) == (190, 10)

    repeats = in_parallel([others[0]] * 30, name)
    retries = in_parallel([others[1]] * 30, name, fresh=True, idempotency_key="same")
    assert list(repeats.values()) == list(retries.values()) == [30]

    together = in_parallel(others * 20, name, fresh=True)
    assert (together.pop(None), len(together)) == (45, 15)
    assert pair.admin.budgets.list(name)["total"]["epsilon_spent"] == 2.7


def test_every_answer_received_before_a_kill_is_in_the_ledger(pair):
    name = pair.admin.upload(TABLE, policy={})
    [analyst] = analysts_of(pair, name, 1, epsilon=1000)
    received, enough = {}, threading.Event()

    def ask_until_cut_off(_):
        with pytest.raises(Unreachable):  # noqa: PT012
            for _ in range(2000):
                answer = analyst.query(f"SELECT COUNT(*) FROM {name}", epsilon=0.01, fresh=True)
                received[answer.body["id"]] = answer.rows
                if len(received) >= 100:
                    enough.set()

    with ThreadPoolExecutor(8) as pool:
        load = pool.map(ask_until_cut_off, range(8))
        assert enough.wait(120)
        pair.kill()
        list(load)
    pair.start()

    charges = [entry for entry in pair.admin.budgets.ledger(name) if entry["kind"] == "query"]
    assert received.keys() <= {entry["release_id"] for entry in charges}
    assert analyst.budgets.get(name)["epsilon_spent"] == len(charges) / 100
    assert all(analyst.queries.get(key).rows == rows for key, rows in received.items())

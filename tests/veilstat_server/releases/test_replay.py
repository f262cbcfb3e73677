"""Stored answers, idempotency keys, and what stays spent."""

import numpy as np
import pytest

from tests.support.service import Service
from veilstat_client import BudgetExhausted, Conflict, InvalidRequest, NotFound, ServerError

POLICY = {"privacy_unit": None, "budget": {"epsilon": 3}, "columns": {"x": {"bounds": [0, 1000]}}}


@pytest.fixture
def name(curator, analyst):
    name = curator.upload({"x": [900.5] * 500}, policy=POLICY)
    curator.budgets.grant(name, analyst.name, epsilon=1)
    return name


def total(caller, name, epsilon=0.25, **options):
    return caller.query(f"SELECT SUM(x) FROM {name}", epsilon=epsilon, **options)


def test_a_repeat_is_free_even_when_the_budget_is_gone(analyst, name):
    first = total(analyst, name, 1)
    again = analyst.query(f"select  sum(X)\nfrom {name.upper()};", epsilon=1)
    assert (again.rows, again.intervals) == (first.rows, first.intervals)
    assert (first.replayed, again.replayed) == (False, True)
    assert again.charged == {"epsilon": 0, "delta": 0}
    with pytest.raises(BudgetExhausted, match="spending to epsilon 2 "):
        total(analyst, name, 1, fresh=True)


def test_a_question_is_replayed_however_it_is_spelt(analyst, name):
    def ask(sql):
        return analyst.query(sql.format(name), epsilon=0.1)

    first = ask("SELECT COUNT(*) FROM {} WHERE x > 1 AND x IN (2, 900.5) AND x <= 950")
    where = [
        {"column": "x", "op": op, "value": value}
        for op, value in (("<=", 950), (">", 1), ("in", [900.5, 2.0]))
    ]
    repeats = [
        ask("SELECT COUNT(1) AS count FROM {} WHERE 950 >= x AND (x IN (900.5, 2) AND 1 < x)"),
        analyst.query(dataset=name, aggregates=[{"function": "count"}], where=where, epsilon=0.1),
    ]
    assert [(again.replayed, again.rows) for again in repeats] == [(True, first.rows)] * 2
    others = (
        "x < 1 AND x IN (2, 900.5) AND x <= 950",
        "x >= 1 AND x IN (2, 900.5) AND x <= 950",
        "x > 1 AND (x IN (2, 900.5) OR x <= 950)",
        "x > 1 AND x IN (2, 900) AND x <= 950",
    )
    assert not any(ask(f"SELECT COUNT(*) FROM {{}} WHERE {other}").replayed for other in others)


def test_a_stored_answer_matches_only_the_same_client_plan_cost_and_policy(curator, analyst, name):
    answers = [total(analyst, name, 0.1), total(analyst, name, 0.2), total(curator, name, 0.1)]
    answers.append(total(analyst, name, 0.1, bounds={"x": [0, 999]}))
    curator.policies.set(name, **POLICY | {"budget": {"epsilon": 4}})
    assert total(analyst, name, 0.1).replayed
    curator.policies.set(name, **POLICY | {"columns": {"x": {"bounds": [0, 1000], "values": [1]}}})
    answers.append(total(analyst, name, 0.1))
    assert not any(answer.replayed for answer in answers)
    assert len({answer.rows[0]["sum_x"] for answer in answers}) == 5


def test_a_withdrawn_budget_ends_replays_too(curator, analyst, name):
    answer = total(analyst, name, idempotency_key="withdrawn")
    curator.budgets.withdraw(name, analyst.name)
    with pytest.raises(NotFound):
        total(analyst, name, idempotency_key="withdrawn")
    with pytest.raises(NotFound):
        analyst.queries.get(answer.body["id"])
    with pytest.raises(NotFound):
        curator.queries.get(answer.body["id"])


def test_a_retry_has_the_first_result_and_no_second_charge(curator, analyst, name):
    first = total(analyst, name, fresh=True, idempotency_key=name)
    curator.policies.set(name, **POLICY | {"columns": {"x": {"hidden": True}}})
    assert total(analyst, name, fresh=True, idempotency_key=name) == first
    with pytest.raises(InvalidRequest, match="another body"):
        total(analyst, name, 0.5, fresh=True, idempotency_key=name)
    assert analyst.budgets.get(name)["epsilon_spent"] == 0.25
    other = curator.query(f"SELECT COUNT(*) FROM {name}", epsilon=1, idempotency_key=name)
    assert not other.replayed


def test_the_total_refuses_without_telling_what_others_spent(curator, analyst, name):
    total(curator, name, 2.87)
    with pytest.raises(BudgetExhausted) as refusal:
        total(analyst, name)
    assert not any(character.isdigit() for character in refusal.value.detail)


def test_spent_stays_spent_when_names_are_made_again(service, curator, name, tmp_path):
    analyst = service.new_caller("analyst")
    curator.budgets.grant(name, analyst.name, epsilon=1)
    total(analyst, name, 0.75)
    service.admin.clients.delete(analyst.name)
    curator.datasets.delete(name)

    heir = service.new_caller("curator")
    (tmp_path / "x.csv").write_text("x\n1.5\n")
    service.admin.datasets.hand_on(name, heir.name)
    heir.datasets.upload(name, tmp_path / "x.csv")
    with pytest.raises(Conflict, match="privacy_unit"):
        heir.policies.set(name, **POLICY | {"privacy_unit": "x"})
    heir.policies.set(name, **POLICY)
    key = service.admin.clients.create(analyst.name, role="analyst")["key"]
    analyst = service.caller(analyst.name, key)
    with pytest.raises(NotFound):
        total(analyst, name)
    assert heir.budgets.grant(name, analyst.name, epsilon=1)["epsilon_spent"] == 0.75
    with pytest.raises(BudgetExhausted):
        total(analyst, name, 0.75)
    [inherited] = [entry for entry in heir.budgets.ledger(name) if entry["kind"] == "query"]
    assert (inherited["epsilon"], "SELECT" in inherited["summary"]) == (0.75, False)


def test_a_query_that_fails_after_reading_data_stays_charged(tmp_path):
    with Service(tmp_path, job_workers=0, query_memory="2MB") as service:
        admin, policy = (
            service.admin,
            {"privacy_unit": None, "budget": {"epsilon": 9, "delta": 1e-6}},
        )
        name = admin.upload({"x": np.random.default_rng(1).random(500_000)}, policy=policy)
        sql = f"SELECT x, COUNT(*) FROM {name} GROUP BY x"
        for _retry in range(2):
            with pytest.raises(ServerError) as failure:
                admin.query(sql, epsilon=1, idempotency_key="once")
            assert failure.value.code == "release_failed"
            assert "emory" not in failure.value.detail
        assert admin.budgets.list(name)["total"]["epsilon_spent"] == 1
        assert [query["has_answer"] for query in admin.queries.history(name)] == [False]


def test_a_paid_job_is_replayed_and_retried_as_a_query_is(curator):
    name = curator.upload({"lat": [0.5], "lon": [0.5]}, policy={})
    body = {
        "latitude": "lat",
        "longitude": "lon",
        "bbox": [0, 0, 1, 1],
        "grid": [2, 2],
        "epsilon": 1,
    }

    def ask(key, **changes):
        route, headers = f"/v1/datasets/{name}/heatmaps", {"Idempotency-Key": f"{name}-{key}"}
        job = curator.http.post(route, json=body | changes, headers=headers).json()
        return job["id"], job["replayed"]

    first, _ = ask(1)
    assert [ask(1), ask(2)] == [(first, False), (first, True)]
    assert ask(3, fresh=True)[0] != first
    assert curator.budgets.list(name)["total"]["epsilon_spent"] == 2

import pytest

from veilstat_client import InvalidRequest


def test_a_plan_is_free_and_foretells_the_widths(curator, analyst, people):
    curator.budgets.grant(people, analyst.name, epsilon=2, delta=1e-6)
    sql = f"SELECT COUNT(*) AS n, SUM(income) AS total, AVG(age) AS age FROM {people}"
    plan = analyst.queries.plan(sql, epsilon=0.5, group_size=6000)
    assert plan["cost"] == {"epsilon": 0.5, "delta": 0}
    assert plan["remaining"] == {"epsilon": 1.5, "delta": 1e-6}
    assert analyst.budgets.get(people)["epsilon_spent"] == 0
    answer = analyst.query(sql, epsilon=0.5)
    widths = {name: high - low for name, (low, high) in answer.intervals[0].items()}
    assert plan["widths"] == pytest.approx(widths, rel=0.06)
    assert plan["split"] == answer.body["split"]


def test_a_plan_knows_whether_its_answer_is_paid_for(curator, analyst):
    name = curator.upload({"x": [1.0]}, policy={})
    curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-6)
    sql = f"SELECT COUNT(*) FROM {name}"

    def is_stored(caller=analyst, **changes):
        return caller.queries.plan(sql, **{"epsilon": 0.1} | changes)["stored"]

    assert analyst.queries.plan(sql, epsilon=0.1)["datasets"] == [name]
    assert is_stored() is False
    analyst.query(sql, epsilon=0.1)
    assert is_stored() is True
    assert not any([is_stored(curator), is_stored(fresh=True), is_stored(mechanism="gaussian")])
    budget = curator.policies.get(name)["budget"]
    curator.policies.set(name, privacy_unit=None, budget=budget, columns={"x": {"bounds": [0, 1]}})
    assert is_stored() is False
    assert not analyst.query(sql, epsilon=0.1).replayed


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_a_wanted_width_gets_the_least_epsilon_that_buys_it(curator, people, mechanism):
    sql = f"SELECT SUM(income) AS total FROM {people}"
    plan = curator.queries.plan(sql, width={"total": 20_000}, mechanism=mechanism)
    epsilon = plan["cost"]["epsilon"]
    [interval] = curator.query(sql, epsilon=epsilon, mechanism=mechanism).intervals
    assert 19_700 < interval["total"][1] - interval["total"][0] <= 20_000


def test_a_plan_says_what_it_cannot_know_or_afford(curator, analyst):
    name = curator.upload({"k": [1], "x": [1.0]}, policy={})
    curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-6)
    sql = f"SELECT COUNT(*) AS n, MEDIAN(x) AS x FROM {name} GROUP BY k"
    plan = analyst.queries.plan(sql, epsilon=3)
    assert (plan["affordable"], plan["remaining"], plan["widths"]["x"]) == (False, None, None)
    assert plan["threshold"] > plan["widths"]["n"] > 0
    with pytest.raises(InvalidRequest, match="state bounds"):
        analyst.queries.plan(sql, width=1)
    assert analyst.queries.plan(sql, width={"x": 1}, bounds={"x": [0, 9]})["widths"]["x"] <= 1
    assert "would remain" in analyst.cli("plan", sql, "--epsilon", 0.5).stdout


def test_a_budget_is_explained_by_bayes_rule(analyst):
    explanation = analyst.budgets.explain(1, prior=0.1)
    assert "no less than 3.9% sure and no more than 23.2% sure" in explanation["text"]
    assert all(row["lowest"] < row["prior"] < row["highest"] for row in explanation["curve"])

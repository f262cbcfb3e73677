"""The limits of docs/limits.md are the real ones: the most is taken, and one more refused free."""

import pytest


@pytest.fixture(scope="module")
def dataset(curator):
    columns = {f"k{number}": [1, 2] for number in range(17)} | {"x": [1, 2], "text": ["a", "b"]}
    rules = {name: {"values": [1]} for name in columns if name.startswith("k")}
    return curator.upload(columns, policy={"columns": rules | {"x": {"bounds": [0, 9]}}})


def listed(pattern, count):
    return ", ".join(pattern.format(number) for number in range(count))


def where(condition):
    return {"sql": f"SELECT COUNT(*) FROM {{}} WHERE {condition}"}


def conditions(count=1, depth=0):
    condition = {"column": "x", "op": ">", "value": 1}
    for _ in range(depth):
        condition = {"not": condition}
    return {"aggregates": [{"function": "count"}], "where": [condition] * count}


QUERIES = {
    "keys": (16, lambda n: {"sql": f"SELECT COUNT(*) FROM {{}} GROUP BY {listed('k{}', n)}"}),
    "aggregates": (
        100,
        lambda n: {"sql": f"SELECT {listed('COUNT(x + {0}) AS c{0}', n)} FROM {{}}"},
    ),
    "brackets": (32, lambda n: where("(" * n + "x > 1" + ")" * n)),
    "values in IN": (10_000, lambda n: where(f"x IN ({listed('{}', n)})")),
    "buckets": (10_000, lambda n: where(f"WIDTH_BUCKET(x, 0, 9, {n}) = 1")),
    "text": (10_000, lambda n: where(f"text = '{'a' * n}'")),
    "conditions": (200, conditions),
    "nested conditions": (20, lambda n: conditions(depth=n)),
}


@pytest.mark.parametrize(("most", "build"), QUERIES.values(), ids=QUERIES)
def test_a_query_may_reach_each_limit_but_not_pass_it(curator, dataset, most, build):
    def post(route, size):
        body = build(size)
        named = {"sql": body["sql"].format(dataset)} if "sql" in body else {"dataset": dataset}
        return curator.http.post(route, json=body | named | {"epsilon": 1})

    plan = post("/v1/queries/plan", most)
    assert plan.status_code == 200, plan.text
    refusal = post("/v1/queries", most + 1)
    assert refusal.status_code == 422
    assert str(most) in refusal.json()["detail"].replace(",", "")
    assert curator.budgets.list(dataset)["total"]["epsilon_spent"] == 0


@pytest.mark.parametrize("route", ["queries", "collections", "datasets/{}/anonymize"])
def test_json_that_nests_without_end_is_refused(curator, dataset, route):
    headers = {"Content-Type": "application/json"}
    for body in ("[" * 500_000, '{"where": [' + '{"not":' * 500 + "{}" + "}" * 500 + "]}"):
        reply = curator.http.post(f"/v1/{route.format(dataset)}", content=body, headers=headers)
        assert reply.status_code == 422


def test_a_body_of_too_many_lists_is_refused_before_it_is_parsed(curator):
    headers = {"Content-Type": "application/json"}
    reply = curator.http.post("/v1/queries", content="[]," * 530_000, headers=headers)
    assert (reply.status_code, "524,288 lists" in reply.text) == (413, True)


def test_a_recipe_keeps_the_hundreds_of_columns_of_a_survey(curator):
    answers = {f"q{number}": [number % 7, 1, 2] * 2 for number in range(400)}
    name = curator.upload(answers | {"age": [20, 30] * 3})
    step = {"method": "suppress", "columns": ["age"], "k": 3}
    job = curator.anonymization.run(name, [step], keep=list(answers))
    assert job.read("data.csv").splitlines()[0].count(b",") == 400

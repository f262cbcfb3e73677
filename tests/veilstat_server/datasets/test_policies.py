import json

import pytest

from veilstat_client import Conflict, InvalidRequest

TABLE = {
    "user": [1, 1, None, 2],
    "age": [5, 40, 50, None],
    "sex": ["f", "x", None, "f"],
    "id": list("abcd"),
}
BUDGET = {"epsilon": 1}


def test_the_owner_is_told_what_the_policy_leaves_out(curator):
    columns = {"age": {"bounds": [18, 90]}, "sex": {"values": ["f", None]}, "user": {"values": [1]}}
    reply = curator.policies.set(
        curator.upload(TABLE), privacy_unit="user", budget=BUDGET, columns=columns
    )
    assert reply["rows_without_unit"] == 1
    assert reply["rows_outside_values"] == {"sex": 1, "user": 2}
    assert reply["rows_outside_bounds"] == {"age": 1}


def test_an_analyst_sees_the_public_shape_and_nothing_else(curator, analyst):
    name = curator.upload(TABLE, policy={"columns": {"id": {"hidden": True, "values": ["a"]}}})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    dataset, policy = analyst.datasets.get(name), analyst.policies.get(name)
    assert [column["name"] for column in dataset["columns"]] == ["user", "age", "sex"]
    assert (dataset["rows"], policy["columns"], policy["budget"]) == (None, {}, None)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"privacy_unit": "usr"}, "privacy_unit"),
        ({"max_rows_per_unit": 5}, "max_rows_per_unit"),
        ({"columns": {"agee": {}}}, "columns.agee"),
        ({"columns": {"age": {"bounds": [9, 1]}}}, "columns.age.bounds"),
        ({"columns": {"age": {"bounds": [0, 1e101]}}}, "columns.age.bounds"),
        ({"columns": {"sex": {"bounds": [0, 1]}}}, "columns.sex.bounds"),
        ({"columns": {"age": {"values": ["5"]}}}, "columns.age.values"),
        ({"columns": {"age": {"values": [5, 5.0]}}}, "columns.age.values"),
        ({"columns": {"age": {"values": list(range(100_001))}}}, "columns.age.values"),
        ({"weight": "age"}, "weight"),
        ({"budget": {"epsilon": 1001}}, "budget.epsilon"),
        ({"budget": {"epsilon": 1, "accounting": "zcdp"}}, "delta"),
    ],
)
def test_a_policy_that_does_not_fit_changes_nothing(curator, change, field):
    name = curator.upload(TABLE)
    with pytest.raises(InvalidRequest) as refusal:
        curator.policies.set(name, **{"privacy_unit": None, "budget": BUDGET} | change)
    assert refusal.value.field == field
    with pytest.raises(Conflict, match="no policy yet"):
        curator.query(f"SELECT COUNT(*) FROM {name}", epsilon=1)


def test_the_privacy_unit_has_no_default(curator):
    name = curator.upload(TABLE)
    reply = curator.http.put(f"/v1/datasets/{name}/policy", json={"budget": BUDGET})
    assert (reply.status_code, reply.json()["field"]) == (422, "privacy_unit")
    assert "--row-level" in curator.cli("policy", "set", name, "--epsilon", 1, check=False).stderr


def test_the_command_line_sets_a_policy_that_can_be_read_edited_and_set_again(curator, tmp_path):
    name = curator.upload(TABLE)
    options = ["--unit", "user", "--epsilon", 2, "--values", "age=5,40,", "--hide", "id"]
    assert "without a privacy unit" in curator.cli("policy", "set", name, *options).stdout
    file = tmp_path / "policy.json"
    file.write_text(curator.cli("policy", "show", name, "--json").stdout)
    edited = json.loads(curator.cli("policy", "set", name, file, "--epsilon", 3, "--json").stdout)
    assert edited["columns"]["age"]["values"] == [5, 40, None]
    assert (edited["columns"]["id"]["hidden"], edited["budget"]["epsilon"]) == (True, 3)

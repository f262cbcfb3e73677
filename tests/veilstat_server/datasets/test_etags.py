"""An edit of a policy or a budget cannot undo one that its author has not seen."""

import pytest

from tests.veilstat.dp.heatmaps.support import SITE
from veilstat_client import PreconditionFailed

POLICY = {"privacy_unit": None, "budget": {"epsilon": 10}}
HIDDEN = POLICY | {"columns": {"pay": {"hidden": True}}}


@pytest.fixture
def name(curator, analyst):
    name = curator.upload({"age": [30], "pay": [1]}, policy=POLICY)
    curator.budgets.grant(name, analyst.name, epsilon=1)
    return name


def etag(caller, route):
    return caller.http.get(route).headers["ETag"]


def put(caller, route, body, if_match):
    return caller.http.put(route, json=body, headers={"If-Match": if_match})


@pytest.mark.parametrize(
    "change",
    [
        HIDDEN,
        POLICY | {"censor": {"latitude": "age", "longitude": "age", "area": SITE}},
        POLICY | {"budget": {"epsilon": 5}},
        POLICY | {"max_rows_per_unit": 1, "privacy_unit": "age"},
    ],
)
def test_a_policy_that_was_changed_elsewhere_is_not_overwritten(curator, name, change):
    route = f"/v1/datasets/{name}/policy"
    read = etag(curator, route)
    saved = put(curator, route, change, read)
    kept = curator.policies.get(name)

    refusal = put(curator, route, POLICY, read)

    assert (refusal.status_code, refusal.json()["code"]) == (412, "precondition_failed")
    assert curator.policies.get(name) == kept
    assert saved.headers["ETag"] == etag(curator, route) != read
    assert put(curator, route, POLICY, f'"other", W/{saved.headers["ETag"]}').is_success
    assert put(curator, route, POLICY, read).status_code == 412  # though it reads as it did


def test_an_etag_ignores_spending_and_what_the_caller_cannot_see(curator, analyst, name):
    policy, budget = f"/v1/datasets/{name}/policy", f"/v1/datasets/{name}/budgets/{analyst.name}"
    curator.policies.set(name, **HIDDEN)

    def etags():
        return etag(analyst, policy), etag(analyst, budget), etag(curator, policy)

    before = etags()
    analyst.query(f"SELECT COUNT(*) FROM {name}", epsilon=0.1)
    curator.policies.set(name, **HIDDEN)
    curator.budgets.grant(name, curator.name, epsilon=1)
    assert etags() == before

    columns = {"pay": {"hidden": True, "bounds": [0, 9]}}
    curator.policies.set(name, privacy_unit=None, budget={"epsilon": 20}, columns=columns)
    assert [new == old for new, old in zip(etags(), before, strict=True)] == [True, True, False]

    curator.policies.set(name, **POLICY, columns={"age": {"bounds": [0, 99]}})
    assert etag(analyst, policy) != before[0]


def test_a_first_policy_does_not_replace_one_that_appeared_meanwhile(curator):
    route = f"/v1/datasets/{curator.upload({'pay': [1]})}/policy"
    assert put(curator, route, POLICY, "*").status_code == 412
    first = [curator.http.put(route, json=HIDDEN, headers={"If-None-Match": "*"}) for _ in "ab"]
    assert [reply.status_code for reply in first] == [200, 412]


def test_an_etag_does_not_pass_to_a_new_dataset_of_the_same_name(curator, name):
    route = f"/v1/datasets/{name}/policy"
    read = etag(curator, route)
    curator.datasets.delete(name)
    curator.http.post("/v1/datasets", data={"name": name}, files={"file": b"pay\n2\n"})
    curator.policies.set(name, **HIDDEN)
    assert put(curator, route, POLICY, read).status_code == 412


def test_a_stale_edit_neither_changes_a_budget_nor_revives_it(curator, analyst, name):
    route = f"/v1/datasets/{name}/budgets/{analyst.name}"
    read = etag(curator, route)
    latest = put(curator, route, {"epsilon": 0.5}, read).headers["ETag"]
    assert put(curator, route, {"epsilon": 2}, read).status_code == 412
    assert curator.http.delete(route, headers={"If-Match": read}).status_code == 412
    assert analyst.budgets.get(name)["epsilon"] == 0.5

    curator.budgets.withdraw(name, analyst.name)
    assert put(curator, route, {"epsilon": 2}, latest).status_code == 412
    curator.budgets.grant(name, analyst.name, epsilon=0.5)
    assert etag(curator, route) not in (read, latest)


def test_a_budget_without_delta_left_still_covers_a_query_that_needs_none(curator, analyst):
    name = curator.upload({"x": [1]}, policy={})
    sql = f"SELECT COUNT(*) FROM {name}"
    curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-6)
    analyst.query(sql, epsilon=0.5, mechanism="gaussian")
    curator.budgets.grant(name, analyst.name, epsilon=2, delta=0)

    assert analyst.query(sql, epsilon=0.5).charged == {"epsilon": 0.5, "delta": 0}
    needs_delta = {"sql": sql, "epsilon": 0.1, "delta": 1e-9, "mechanism": "gaussian"}
    assert analyst.http.post("/v1/queries", json=needs_delta).json()["code"] == "budget_exhausted"


def test_the_client_applies_an_edit_to_what_was_saved_in_between(curator, name):
    seen = []

    def raise_budget(policy):
        if not seen:
            curator.policies.set(name, **HIDDEN)
        seen.append(policy)
        return policy | {"budget": {"epsilon": 20}}

    saved = curator.policies.edit(name, raise_budget)

    assert (saved["columns"]["pay"]["hidden"], saved["budget"]["epsilon"]) == (True, 20)
    with pytest.raises(PreconditionFailed):
        curator.policies.set(name, if_match=seen[0].etag, **seen[0])
    assert curator.policies.set(name, if_match=saved.etag, **seen[0])["columns"] == {}


def test_raising_epsilon_keeps_delta(curator, analyst, name):
    first = curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-6)
    assert curator.budgets.grant(name, analyst.name, epsilon=2)["delta"] == 1e-6
    curator.cli("budget", "grant", name, analyst.name, "--epsilon", 3)
    with pytest.raises(PreconditionFailed):
        curator.budgets.grant(name, analyst.name, epsilon=4, if_match=first.etag)
    assert [analyst.budgets.get(name)[limit] for limit in ("epsilon", "delta")] == [3, 1e-6]


def test_a_policy_file_is_refused_once_its_tag_is_stale(curator, name, tmp_path):
    shown = curator.cli("policy", "show", name, "--json")
    (file := tmp_path / "policy.json").write_text(shown.stdout)
    command = "policy", "set", name, file, "--if-match", shown.stderr.split()[-1].strip('"')
    curator.cli(*command, "--hide", "pay")
    refusal = curator.cli(*command, check=False)
    assert (refusal.returncode, "has changed" in refusal.stderr) == (1, True)
    assert curator.policies.get(name)["columns"]["pay"]["hidden"]

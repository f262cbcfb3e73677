import pytest

from veilstat_client import BudgetExhausted, Forbidden, InvalidRequest


@pytest.fixture
def name(curator, analyst):
    name = curator.upload({"x": [1]}, policy={})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    for epsilon in (0.1, 0.2, 0.3):
        analyst.query(f"SELECT COUNT(*) FROM {name}", epsilon=epsilon)
    return name


def test_the_ledger_pages_through_who_what_when_and_cost(curator, analyst, name):
    route = f"/v1/datasets/{name}/ledger"
    first = curator.http.get(route, params={"limit": 2, "client": analyst.name}).json()
    rest = curator.http.get(route, params={"before": first["next"], "client": analyst.name}).json()
    entries = first["entries"] + rest["entries"]
    assert [entry["epsilon"] for entry in entries] == [0.3, 0.2, 0.1]
    assert {entry["summary"] for entry in entries} == {f"SELECT COUNT(*) FROM {name}"}
    assert entries[0]["at"] > entries[2]["at"]
    assert rest["next"] is None
    assert analyst.name in curator.cli("ledger", name).stdout
    assert "0.6" in analyst.cli("budget", "show", name).stdout


def test_an_auditor_follows_a_dataset_past_its_deletion_and_gets_no_data(service, curator, name):
    auditor = service.new_caller("auditor")
    assert auditor.datasets.get(name)["rows"] is None
    with pytest.raises(InvalidRequest, match="auditor"):
        curator.budgets.grant(name, auditor.name, epsilon=1)
    with pytest.raises(Forbidden):
        auditor.query(f"SELECT COUNT(*) FROM {name}", epsilon=1)
    curator.datasets.delete(name)
    assert sum(entry["epsilon"] for entry in auditor.budgets.ledger(name)) == pytest.approx(0.6)
    actions = [
        (event["actor"], event["action"]) for event in auditor.budgets.access_log(dataset=name)
    ]
    assert actions == [
        (curator.name, action)
        for action in ("delete_dataset", "set_budget", "set_policy", "upload")
    ]


def test_the_access_log_names_what_changed_in_a_policy(curator):
    name = curator.upload({"x": [1], "y": [1]}, policy={"columns": {"x": {"hidden": True}}})
    columns = {"y": {"bounds": [0, 9]}}
    curator.policies.set(name, privacy_unit="x", budget={"epsilon": 7.5}, columns=columns)
    latest = next(iter(curator.budgets.access_log(dataset=name)))
    assert latest["detail"] == "changed privacy_unit, budget, x.hidden, y.bounds"


def test_a_refusal_says_when_it_is_delta_that_has_run_out(curator, analyst):
    name = curator.upload({"x": [1]}, policy={})
    curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-9)
    sql = f"SELECT COUNT(*) FROM {name}"
    with pytest.raises(BudgetExhausted, match="too little delta"):
        analyst.query(sql, epsilon=0.1, delta=2e-9, mechanism="gaussian")
    with pytest.raises(BudgetExhausted, match="Offer less"):
        analyst.query(sql, epsilon=2)


def test_a_curator_sees_the_access_log_of_its_own_datasets_alone(service, curator, name):
    assert name in curator.cli("access-log", "--dataset", name).stdout
    assert list(service.new_caller("curator").budgets.access_log()) == []

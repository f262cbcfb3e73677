import io
import json

import pandas as pd
import pytest

from tests.veilstat.sdc.synthesis.people import HOUSEHOLDS, SOURCES, condition, survey
from veilstat_client.jobs import JobFailed

REAL = survey(500).assign(note="<b>=1+1</b>")
POLICY = {
    "privacy_unit": "home",
    "max_rows_per_unit": 3,
    "columns": {"age": {"bounds": [0, 99]}, "income": {"hidden": True}},
}
PRIVATE = {"method": "dp", "epsilon": 5, "columns": ["age", "sex"]}


@pytest.fixture(scope="module")
def dataset(curator, analyst):
    name = curator.upload(REAL, policy=POLICY)
    curator.budgets.grant(name, analyst.name, epsilon=100, delta=1e-4)
    return name


def rows(job):
    return pd.read_csv(io.BytesIO(job.read("data.csv")))


def post(caller, dataset, body, **headers):
    return caller.http.post(f"/v1/datasets/{dataset}/synthesize", json=body, headers=headers)


def spent(caller, dataset):
    return caller.budgets.get(dataset, caller.name)["epsilon_spent"]


def test_the_command_line_makes_a_population_and_its_report(curator, tmp_path):
    dataset = curator.upload(REAL)
    spec = tmp_path / "spec.json"
    spec.write_text(json.dumps({"rules": [{"then": [condition("age", "<", 80)]}], "rows": 9}))
    options = [part for name, column in HOUSEHOLDS.items() for part in (f"--{name}", column)]
    options += ["--total", "income=" + "+".join(SOURCES), "--spec", spec, "--rows", 1_500]
    options += ["--formats", "parquet", "--ignore-relations", "order"]
    printed = curator.cli("synthesize", dataset, *options, "--out", tmp_path).stdout
    people = pd.read_csv(tmp_path / "data.csv")
    assert len(people) == 1_500
    assert people.age.max() < 80
    assert (people[SOURCES].sum(axis=1) - people.income).abs().max() < 1e-6
    assert "Copied households" in printed
    assert "ages:age:role" in printed
    assert "order:" not in printed
    assert len(pd.read_parquet(tmp_path / "data.parquet")) == 1_500
    page = (tmp_path / "report.html").read_text()
    assert all(part in page for part in ("Disclosure", "Distances between tables", "age &lt; 80"))
    assert "<b>=1" not in page


def test_the_policy_gives_the_household_and_hides_its_hidden_columns(curator, dataset):
    job = curator.synthesis.run(dataset, report=False)
    assert job.files == ["data.csv"]
    assert job.result["households"] == 500
    assert list(rows(job)) == [name for name in REAL if name != "income"]


def test_a_fault_in_the_data_fails_the_job_with_its_cause(curator, dataset):
    with pytest.raises(JobFailed, match="differ in 'sex'"):
        curator.synthesis.run(dataset, stratum="sex").wait()


def test_an_analyst_gets_no_model_based_file_and_a_stranger_nothing(service, analyst, dataset):
    assert post(analyst, dataset, {}).status_code == 403
    stranger = service.new_caller("curator")
    assert post(stranger, dataset, {}).status_code == 404
    assert post(stranger, dataset, PRIVATE).status_code == 404


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"columns": ["agee"]}, "Did you mean 'age'"),
        ({"columns": ["age", "age"]}, "twice"),
        ({"columns": ["age"], "stratum": "region"}, "not among the synthesised"),
        ({"totals": [{"total": "income", "components": ["wages", "sex"]}]}, "must be numbers"),
        ({"epsilon": 1}, "not differentially private"),
        ({"rows": 10**9}, "rows"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_queued(curator, dataset, body, message):
    response = post(curator, dataset, body)
    assert response.status_code == 422
    assert message in response.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epsilon": None}, "needs either"),
        ({"household": "home"}, "does not apply"),
        ({"columns": ["income"]}, "no column 'income'"),
        ({"columns": ["age", "home"]}, "never output"),
        ({"rules": [{"then": [condition("income", ">", 0)]}]}, "no column 'income'"),
        ({"rules": [{"then": [condition("age", ">", "old")]}]}, "needs a number"),
        ({"rows": 10**8}, "at most"),
        ({"orders": [["age", "sex"]]}, "all numbers, all dates"),
        ({"orders": [["age", "wages"]]}, "no column 'wages'"),
        ({"hierarchies": {"income": [[1, 2]]}}, "no column 'income'"),
        ({"hierarchies": {"age": [["years", "band"], [1, "young"]]}}, "'age' cannot hold"),
        ({"hierarchies": {"age": [["age", "band"]]}}, "only a header"),
        ({"hierarchies": {"age": [[1, "young"], ["01", "old"]]}}, "Give it one parent"),
        ({"hierarchies": {"age": [["age", "sex"], [1, "f"]], "sex": [["f"]]}}, "twice"),
    ],
)
def test_a_bad_private_request_costs_nothing(analyst, dataset, change, message):
    before = spent(analyst, dataset)
    response = post(analyst, dataset, PRIVATE | change)
    assert response.status_code == 422
    assert message in response.text
    assert spent(analyst, dataset) == before


def test_a_private_release_is_charged_once_and_replayed_free(analyst, dataset):
    before = spent(analyst, dataset)
    first, again = (analyst.synthesis.run(dataset, **PRIVATE) for _ in range(2))
    assert first.id == again.id
    assert first.result["charged"] == {"epsilon": 5, "delta": pytest.approx(5e-6)}
    assert spent(analyst, dataset) == before + 5
    fresh = analyst.synthesis.run(dataset, **PRIVATE, fresh=True)
    assert not rows(fresh).equals(rows(first))
    assert spent(analyst, dataset) == before + 10
    assert post(analyst, dataset, PRIVATE | {"epsilon": 99}).json()["code"] == "budget_exhausted"


def test_the_command_line_states_orders_and_hierarchies(curator, dataset, tmp_path):
    (folder := tmp_path / "hierarchies").mkdir()
    (folder / "role.csv").write_text("role;note\nhead;adult\npartner;adult\nchild;minor\n")
    options = ["--method=dp", "--epsilon=2", "--columns=role,note,size,age", "--order=size,age"]
    curator.cli("synthesize", dataset, *options, "--hierarchies", folder, "--out", tmp_path)
    people = pd.read_csv(tmp_path / "data.csv").dropna(subset="role")
    assert len(people)
    assert ((people.role == "child") == (people.note == "minor")).all()
    assert not (people["size"] > people.age).any()
    assert "age \N{MINUS SIGN} size" in (tmp_path / "report.html").read_text()


def test_an_analyst_sees_no_unit_hidden_column_or_exact_measure(analyst, dataset):
    job = analyst.synthesis.run(dataset, method="dp", epsilon=2)
    assert set(rows(job)) == set(REAL) - {"home", "income"}
    assert not {"utility", "disclosure"} & set(job.result)
    page = job.read("report.html").decode()
    assert "Private synthesis report" in page
    assert "income" not in page
    assert "<b>=1" not in page


def test_the_owner_alone_can_audit_a_private_file(curator, analyst, dataset):
    route = f"/v1/datasets/{dataset}/synthesize/audit"
    theirs = analyst.synthesis.run(dataset, **PRIVATE).wait()
    assert analyst.http.post(route, json={"job": theirs.id}).status_code == 403
    own = curator.synthesis.run(dataset, **PRIVATE).wait()
    audit = curator.synthesis.audit(dataset, own.id)
    assert audit.result["utility"]["original_rows"] == len(REAL)
    assert audit.result["utility"]["released_rows"] == own.result["rows"]
    assert audit.result["utility"]["one_way"]["total_variation"] < 0.2
    assert b"Disclosure" in audit.read("report.html")
    assert curator.http.post(route, json={"job": audit.id}).status_code == 422

import html

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from veilstat_client import Conflict, Forbidden, InvalidRequest, JobFailed

ROWS = 200
REACH_K = {"method": "k_anonymize", "columns": ["v2", "v3"], "k": 5}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("survey") / "survey.sav"
    table = {
        "v1": rng.choice(["Xaver", "Zenzi"], ROWS),
        "v2": rng.integers(18, 90, ROWS),
        "v3": rng.integers(1, 3, ROWS),
        "v4": rng.uniform(50, 150, ROWS),
    }
    pyreadstat.write_sav(
        pd.DataFrame(table),
        path,
        column_labels=["First name", "Age", "Sex", None],
        variable_value_labels={"v3": {1: "male", 2: "female"}},
    )
    return path


def by_name(description):
    return {column["name"]: column for column in description["columns"]}


def test_a_files_labels_are_kept_and_lead_to_roles(curator, survey, tmp_path):
    name = curator.upload(survey, value_labels=False)
    (tmp_path / "more.csv").write_text("v1,v2,v3,v4\nXaver,40,1,99.5\n")
    curator.datasets.add_version(name, tmp_path / "more.csv", mode="append")
    found = by_name(curator.datasets.describe(name))
    assert [c["role"] for c in found.values()] == ["identifier", *["quasi_identifier"] * 2, "other"]
    assert (found["v3"]["label"], found["v3"]["value_labels"]) == (
        "Sex",
        {"1": "male", "2": "female"},
    )
    assert curator.risk.assess_file(survey).result["quasi_identifiers"] == ["v2", "v3"]


def test_statements_add_up_outlast_the_rows_and_can_be_withdrawn(curator, survey):
    name = curator.upload(survey)
    curator.datasets.describe(name, {"v4": {"role": "weight"}, "v1": {"role": "other"}})
    curator.datasets.add_version(name, survey, mode="replace")
    found = by_name(curator.datasets.describe(name, {"v4": {"label": "W"}, "v1": {"role": None}}))
    assert (found["v4"]["stated"], found["v1"]["role"]) == (["role", "label"], "identifier")
    with pytest.raises(InvalidRequest, match="both the weight"):
        curator.datasets.describe(name, {"v2": {"role": "weight"}})
    assert curator.risk.assess(name).result["weight"] == "v4"
    planned = curator.anonymization.preview(name, [REACH_K])
    assert [c["treatment"] for c in planned["columns"]] == ["masked", "masked", "reweighted"]
    assert curator.anonymization.run(name, [REACH_K]).result["columns"] == ["v2", "v3", "v4"]


def test_the_description_tells_an_analyst_nothing(curator, analyst, survey):
    name = curator.upload(survey, policy={"privacy_unit": None, "budget": {"epsilon": 1}})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    before = analyst.datasets.get(name), analyst.policies.get(name)
    curator.datasets.describe(name, {"v2": {"role": "sensitive"}})
    assert (analyst.datasets.get(name), analyst.policies.get(name)) == before
    for call in (
        lambda: analyst.datasets.describe(name),
        lambda: analyst.datasets.describe(name, {"nothing": {"role": "other"}}),
        lambda: analyst.anonymization.preview(name, [REACH_K]),
    ):
        with pytest.raises(Forbidden):
            call()


def test_an_unsafe_recipe_makes_no_file(curator, survey):
    job = curator.anonymization.run(curator.upload(survey), [REACH_K | {"sensitive": ["v1"]}])
    with pytest.raises(JobFailed, match="'v1' is a direct identifier"):
        job.wait()
    assert job.state["files"] == []


def test_the_result_the_report_and_the_command_give_one_verdict(curator, survey, tmp_path):
    name = curator.upload(survey)
    job = curator.anonymization.run(name, [REACH_K], keep=["v1"])
    verdict, report = job.result["verdict"], html.unescape(job.read("report.html").decode())
    assert job.result["tone"] == "danger"
    assert verdict in report
    assert "verdict danger" in report
    arguments = name, "-q", "v2,v3", "-k", "5", "--keep", "v1"
    assert f"Red: {verdict}" in curator.cli("anonymize", "run", *arguments, cwd=tmp_path).stdout


def test_a_search_of_rows_that_were_replaced_makes_a_file_only_by_version(curator, survey):
    name = curator.upload(survey)
    grid = [{"method": "suppress", "k": [5]}]
    with pytest.raises(InvalidRequest, match="they include 'v2', 'v3'"):
        curator.anonymization.search(name, target={"k": 5}, grid=grid)
    curator.datasets.describe(name, {"v2": {"role": "quasi_identifier"}})
    search = curator.anonymization.search(name, target={"k": 5}, grid=grid).wait()
    curator.datasets.add_version(name, survey, mode="replace")
    with pytest.raises(Conflict, match="now at version 2"):
        curator.anonymization.pick(search)
    assert curator.anonymization.pick(search, version=1).result["version"] == 1


def test_an_erasure_takes_a_name_that_was_a_value_label(service, curator, tmp_path):
    names = {number: f"Labelled Person {number:03}" for number in range(30)}
    table = pd.DataFrame({"id": [*names], "sex": [1, 2] * 15})
    labels = {"id": names, "sex": {1: "male", 2: "female"}}
    pyreadstat.write_sav(table, tmp_path / "named.sav", variable_value_labels=labels)
    name = curator.upload(tmp_path / "named.sav", value_labels=False)
    assert service.files_holding("Labelled Person 007")
    curator.datasets.erase(name, 7, column="id")
    assert not service.files_holding("Labelled Person 007")
    assert by_name(curator.datasets.describe(name))["sex"]["value_labels"]

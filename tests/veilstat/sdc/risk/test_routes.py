import csv
import io
import json

import pytest

from tests.veilstat.sdc.risk.scoring import read_csv
from tests.veilstat_server.jobs.waiting import until

WAIT = {"Prefer": "wait=120"}
TABLE = """city,sex,age,pay,person
Moscow,m,28,1.5,1
Moscow,m,28,2.5,1
Sochi,f,36,1.5,2
Sochi,f,36,3.25,3
Sochi,m,28,1.5,4
"""
KEYS = ["city", "sex", "age"]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text(TABLE)
    return path


def post_file(caller, content, spec):
    data = {"spec": spec if isinstance(spec, str) else json.dumps(spec)}
    return caller.http.post("/v1/risk", data=data, files={"file": content}, headers=WAIT)


def lines(job, name):
    return list(csv.DictReader(io.StringIO(job.read(name).decode())))


def test_the_owner_gets_the_result_and_files(curator, file):
    body = {"quasi_identifiers": KEYS, "sensitive": ["pay"], "sampling_fraction": 0.01}
    reply = curator.http.post(f"/v1/datasets/{curator.upload(file)}/risk", json=body, headers=WAIT)
    result, job = reply.json()["result"], curator.jobs.get(reply.json()["id"])
    assert (reply.status_code, result["k"], result["sample_uniques"]) == (200, 1, 1)
    assert result["expected_reidentifications"] == 3
    assert result["sensitive"]["pay"]["t"] == pytest.approx(0.3)
    assert sorted(job.files) == ["msus.csv", "records.csv", "report.html", "subsets.csv"]
    last = lines(job, "records.csv")[-1]
    assert (last["row"], last["fk"], last["risk"], last["suda"]) == ("4", "1", "1", "2")
    assert float(last["dis_suda"]) == pytest.approx(1 / 397)


def test_the_policys_unit_makes_classes_count_people(curator, file):
    name = curator.upload(file, policy={"privacy_unit": "person"})
    result = curator.risk.assess(name, KEYS).result
    assert (result["privacy_unit"], result["people"], result["sample_uniques"]) == ("person", 4, 2)


def test_rows_keep_their_order_across_versions(curator, file):
    name = curator.upload(file)
    file.write_text("city,sex,age,pay,person\nOmsk,f,50,1.5,5\nSochi,m,28,1.5,6\n")
    curator.datasets.add_version(name, file, mode="append")
    for version, sizes in (1, "22221"), (None, "2222212"):
        job = curator.risk.assess(name, KEYS, version=version)
        assert "".join(line["fk"] for line in lines(job, "records.csv")) == sizes


@pytest.mark.parametrize(
    ("route", "body", "rows"),
    [
        ("risk", {"quasi_identifiers": KEYS}, "rows"),
        ("anonymize", {"steps": [{"method": "shuffle", "columns": ["pay"]}]}, "rows"),
        ("anonymize/search", {"quasi_identifiers": ["sex"], "target": {"k": 2}}, "version"),
        ("utility", {}, "original_rows"),
    ],
)
def test_a_version_is_read_from_the_body_and_refused_in_the_address(
    curator, file, route, body, rows
):
    name = curator.upload(file)
    curator.datasets.add_version(name, file, mode="append")
    address, body = f"/v1/datasets/{name}/{route}", body or {"released": name}
    first, latest = (
        curator.http.post(address, json=body | version, headers=WAIT).json()["result"][rows]
        for version in ({"version": 1}, {})
    )
    assert latest == 2 * first
    refused = curator.http.post(address, json=body, params={"version": 1})
    assert refused.status_code == 422
    assert "Give version in the body" in refused.json()["detail"]


def test_a_file_has_no_version(curator):
    refused = post_file(curator, TABLE.encode(), {"quasi_identifiers": KEYS, "version": 1})
    assert refused.status_code == 422
    assert "no versions" in refused.json()["detail"]


def test_nobody_else_can_assess_a_dataset_or_read_the_job(service, curator, analyst, file):
    name = curator.upload(file, policy={})
    route, body = f"/v1/datasets/{name}/risk", {"quasi_identifiers": KEYS}
    assert analyst.http.post(route, json=body).status_code == 404
    curator.http.put(f"/v1/datasets/{name}/budgets/{analyst.name}", json={"epsilon": 1})
    assert analyst.http.post(route, json=body).status_code == 403
    job = curator.risk.assess(name, KEYS)
    job.wait()
    assert analyst.http.get(f"/v1/jobs/{job.id}/files/records.csv").status_code == 404
    assert post_file(service.caller("stranger", "no-such-key"), TABLE, body).status_code == 401


def test_any_client_may_send_a_file_which_is_then_deleted(service, analyst):
    def tables():
        return {file for file in service.files() if file.suffix == ".duckdb"}

    before = tables()
    spec = {"quasi_identifiers": KEYS, "population_size": 5000}
    spec["records"] = [{"city": "Omsk", "sex": "f", "age": 50}]
    population = post_file(analyst, TABLE, spec).json()["result"]["population_uniqueness"]
    assert 0 <= population["low"] <= population["estimate"] <= population["high"] <= 0.2
    assert population["records"][0]["sample_matches"] == 0
    until(lambda: tables() <= before)


@pytest.mark.parametrize(
    ("content", "spec", "message"),
    [
        (TABLE, {"quasi_identifiers": ["citty"]}, "Did you mean 'city'?"),
        (TABLE, {"quasi_identifiers": KEYS, "weight": "sex"}, "Name a column of numbers"),
        (TABLE, {"quasi_identifiers": []}, "quasi_identifiers"),
        (TABLE, "age,sex", "JSON"),
        ("city,sex,age\n", {"quasi_identifiers": KEYS}, "no rows"),
    ],
)
def test_a_bad_request_is_refused_before_a_job_is_queued(analyst, content, spec, message):
    reply = post_file(analyst, content, spec)
    assert reply.status_code == 422
    assert message in reply.json()["detail"]


def test_a_supplied_value_that_is_not_unicode_is_refused(curator, file):
    body = {"quasi_identifiers": ["city"], "population_size": 9, "records": [{"city": "\ud800"}]}
    reply = curator.http.post(
        f"/v1/datasets/{curator.upload(file)}/risk",
        content=json.dumps(body),
        headers={"Content-Type": "application/json"},
    )
    assert reply.status_code == 422


def test_a_fault_in_the_rows_fails_the_job_with_its_cause(analyst):
    job = post_file(analyst, "a,w\n1,2\n1,-2\n", {"quasi_identifiers": ["a"], "weight": "w"}).json()
    assert (job["status"], job["error_code"]) == ("failed", "invalid_request")
    assert "first in row 1" in job["error"]


def test_users_text_stays_text(analyst, file):
    file.write_text("=1+1,<i>b</i>\n<script>x</script>,1\nplain,1\nplain,2\n")
    job = analyst.risk.assess_file(file, ["=1+1"], sensitive=["<i>b</i>"])
    page = job.read("report.html").decode()
    assert "&lt;script&gt;x" in page
    assert "<script>" not in page
    assert "<i>b" not in page
    assert lines(job, "msus.csv")[0]["subset"] == lines(job, "subsets.csv")[0]["subset"] == "'=1+1"


def test_the_command_prints_the_verdict_and_saves_the_files(curator, file, tmp_path):
    options = ["--keys", "city, sex", "-q", "age", "--population-size", 50, "--out", tmp_path]
    printed = curator.cli("risk", "--dataset", curator.upload(file), *options).stdout
    assert "1 of 5 people (20%) can be singled out" in printed
    assert "city, sex, age" in printed
    assert read_csv(tmp_path / "records.csv")["p_unique"].to_pylist()[:4] == [0, 0, 0, 0]


def test_the_command_passes_on_how_to_read_the_file(analyst, file, tmp_path):
    file.write_text("town\n?\n-\n")
    options = ["--keys", "town", "--read", 'missing=["?", "-"]', "--json", "--out", tmp_path]
    assert json.loads(analyst.cli("risk", file, *options).stdout)["result"]["k"] == 2


def test_a_table_saved_from_excel_with_semicolons_gives_the_same_files(analyst, file, tmp_path):
    excel = tmp_path / "excel.csv"
    text = TABLE.replace(",", ";").replace(".", ",")
    excel.write_text(text, encoding="utf-8-sig", newline="\r\n")
    plain, saved = (
        analyst.risk.assess_file(path, KEYS, sensitive=["pay"]) for path in (file, excel)
    )
    assert [plain.read(name) for name in plain.files] == [saved.read(name) for name in plain.files]

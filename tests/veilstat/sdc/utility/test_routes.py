import pytest

from veilstat_client.errors import Forbidden, InvalidRequest, NotFound
from veilstat_client.jobs import JobFailed

ORIGINAL = {
    "person": ["p1", "p2", "p3", "p4"] * 25,
    "age": [20, 21, 30, 31] * 25,
    "tree": ["oak", "elm", "<b>fir</b>", "<b>fir</b>"] * 25,
    "weight": [1.0, 1.0, 2.0, 2.0] * 25,
}
RELEASED = {
    "person": ["p1"] * 4,
    "age": ["20-29", "20-29", "30-39", "30-39"],
    "tree": ["leafy", "leafy", "<b>fir</b>", "<b>fir</b>"],
    "weight": [25.0, 25.0, 50.0, 50.0],
}


@pytest.fixture(scope="module")
def original(curator):
    return curator.upload(ORIGINAL, policy={"privacy_unit": "person"})


@pytest.fixture(scope="module")
def released(curator):
    return curator.upload(RELEASED)


def test_an_owner_compares_two_datasets(curator, original, released):
    hierarchies = {"tree": [["oak", "leafy"], ["elm", "leafy"]]}
    job = curator.utility.compare(
        original, released=released, weight="weight", hierarchies=hierarchies
    )
    assert job.result["one_way"]["total_variation"] == pytest.approx(0)
    assert job.result["left_out"] == {"person": "an identifier"}
    lost = {column["name"]: column["entropy_lost"] for column in job.result["columns"]}
    assert lost == pytest.approx({"age": 1, "tree": 1 / 3})
    page = job.read("report.html").decode()
    assert "&lt;b&gt;fir" in page
    assert "<b>" not in page


def test_the_route_answers_202_at_once_or_200_after_waiting(curator, original, released):
    route, body = f"/v1/datasets/{original}/utility", {"released": released, "columns": ["age"]}
    waited = curator.http.post(route, json=body, headers={"Prefer": "wait=120"})
    assert (waited.status_code, waited.json()["result"]["two_way"]) == (200, None)
    at_once = curator.http.post(route, json=body)
    assert at_once.status_code == (200 if at_once.json()["status"] == "done" else 202)
    assert curator.http.get(at_once.headers["location"]).json()["id"] == at_once.json()["id"]


def test_both_datasets_must_be_the_callers_own(service, curator, analyst, original):
    other = service.new_caller("curator")
    own = other.upload(RELEASED)
    for first, second in ((own, original), (original, own)):
        with pytest.raises(NotFound):
            other.utility.compare(first, released=second)
    curator.budgets.grant(original, analyst.name, epsilon=1)
    with pytest.raises(Forbidden):
        analyst.utility.compare(original, released=original)


def test_deleting_either_dataset_deletes_the_report(curator, original):
    released = curator.upload(RELEASED)
    job = curator.utility.compare(original, released=released).wait()
    curator.datasets.delete(released)
    with pytest.raises(NotFound):
        job.read("report.html")


def test_bad_requests_name_their_cause(curator, original, released):
    with pytest.raises(InvalidRequest, match="Did you mean 'age'"):
        curator.utility.compare(original, released=released, columns=["agee"])
    with pytest.raises(InvalidRequest, match="matched by name"):
        curator.utility.compare(original, released=curator.upload({"other": [1]}))
    with pytest.raises(JobFailed, match="must be numbers"):
        curator.utility.compare(original, released=released, weight="tree").wait()


def test_the_result_is_typed_in_the_openapi_document(curator):
    document = curator.http.get("/openapi.json").json()
    responses = document["paths"]["/v1/datasets/{name}/utility"]["post"]["responses"]
    for status in ("200", "202"):
        name = responses[status]["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
        result = document["components"]["schemas"][name]["properties"]["result"]
        assert {"$ref": "#/components/schemas/Utility"} in result["anyOf"]


def test_the_command_line_reads_hierarchies_and_saves_the_report(
    curator, original, released, tmp_path
):
    (tmp_path / "tree.csv").write_text("oak;leafy\nelm;leafy\n")
    options = ["--columns", "age,tree", "--hierarchies", tmp_path, "--out", tmp_path / "out"]
    printed = curator.cli("utility", original, released, *options).stdout
    assert [line.split()[:2] for line in printed.splitlines() if "tree" in line] == [["tree", "0%"]]
    assert (tmp_path / "out" / "report.html").exists()

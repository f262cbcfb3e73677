"""What people do by accident, and must not lose anything by."""

import json

import pytest

TABLE = {
    "Name": [f"person {number}" for number in range(40)],
    "sex": ["f", "m"] * 20,
    "latitude": [52.5] * 40,
    "longitude": [13.4] * 40,
}
CLINIC = {"type": "Polygon", "coordinates": [[[1, 1], [2, 1], [2, 2], [1, 1]]]}
CENSOR = {"latitude": "latitude", "longitude": "longitude", "area": CLINIC}


def test_raising_a_budget_uncovers_nothing(curator):
    name = curator.upload(TABLE, policy={"columns": {"Name": {"hidden": True}}, "censor": CENSOR})
    before = curator.policies.get(name)
    curator.cli("policy", "set", name, "--row-level", "--epsilon", 7)
    assert curator.policies.get(name) == before | {"budget": before["budget"] | {"epsilon": 7}}

    options = ["--row-level", "--epsilon", 7, "--values", "sex=f", "--values", "sex=m", "--json"]
    replaced = json.loads(curator.cli("policy", "set", name, "--replace", *options).stdout)
    assert (replaced["censor"], list(replaced["columns"])) == (None, ["sex"])
    assert replaced["columns"]["sex"]["values"] == ["f", "m"]


def test_a_refusal_names_the_option_behind_its_field(curator):
    refused = curator.cli("policy", "set", curator.upload(TABLE), "--row-level", check=False)
    assert "See --epsilon in `veilstat policy set --help`" in refused.stderr
    options = ["--row-level", "--epsilon", 1, "--bounds", "latitude=0:inf"]
    refused = curator.cli("policy", "set", curator.upload(TABLE), *options, check=False)
    assert "finite number.\nSee --bounds" in refused.stderr


def test_a_job_replaces_no_file_unless_it_is_told_to(curator, tmp_path):
    steps = [{"method": "tokenize", "columns": ["Name"]}]
    job = curator.anonymization.run(curator.upload(TABLE), steps)
    original = tmp_path / "data.csv"
    original.write_text("the only copy")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        job.download_all(tmp_path)
    refused = curator.cli("jobs", "wait", job.id, "--out", ".", cwd=tmp_path, check=False)
    assert refused.returncode == 1
    assert (list(tmp_path.iterdir()), original.read_text()) == ([original], "the only copy")

    advice = refused.stderr.splitlines()[-1].split()
    curator.cli(*advice[1:], cwd=tmp_path)
    assert original.read_bytes() == job.read("data.csv")
    assert {file.name for file in tmp_path.iterdir()} == {
        "data.csv",
        "public-report.html",
        "report.html",
        "private",
    }
    assert (tmp_path / "private").stat().st_mode & 0o077 == 0


def test_a_release_that_is_asked_for_again_says_that_it_is_free(curator, tmp_path):
    name = curator.upload(TABLE, policy={})
    call = "heatmap", "release", name, "--bbox", "13,52,14,53", "--grid", "2x2", "-e", 1
    first, again = (curator.cli(*call, "--out", tmp_path).stdout for _ in range(2))
    assert "Charged epsilon 1." in first
    assert "free" in again
    assert "Charged" not in again

"""The functions for notebooks, against the jobs that share their code."""

import html
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import veilstat
from tests.support.manual import follow
from tests.support.service import VEILSTAT

KNOWN = ["age", "sex"]
SUPPRESS = [{"method": "suppress", "columns": KNOWN, "k": 3}]


@pytest.fixture(scope="module")
def people():
    rng, rows = np.random.default_rng(0), 240
    return pd.DataFrame(
        {
            "person": np.arange(rows) // 2,
            "age": rng.integers(20, 50, rows // 2).repeat(2),
            "sex": rng.choice(["f", "m"], rows // 2).repeat(2),
            "pay": rng.lognormal(8, 1, rows).round(2),
        }
    )


@pytest.fixture(scope="module")
def upload(curator, tmp_path_factory):
    def upload(frame):
        frame.to_csv(file := tmp_path_factory.mktemp("people") / "people.csv", index=False)
        return curator.upload(file)

    return upload


def rounded(result):
    """Sums over shuffled rows differ in their last digits."""
    return json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 9))


def test_risk_has_the_result_and_the_files_of_the_job(curator, upload, people, tmp_path):
    fields = {"sensitive": ["pay"], "privacy_unit": "person"}
    job = curator.risk.assess(upload(people), KNOWN, **fields)
    for table in people, pl.from_pandas(people), pa.table(people):
        found = veilstat.risk(table, quasi_identifiers=KNOWN, **fields)
        assert found.result == job.result
        assert type(found.data) is type(table)
    paths = found.save(tmp_path)
    assert {path.name: path.read_bytes() for path in paths} == {n: job.read(n) for n in job.files}


def test_anonymize_and_utility_have_the_results_of_the_jobs(curator, upload, people):
    name, steps = upload(people), [{"method": "round", "columns": ["age"], "base": 10}]
    job, made = curator.anonymization.run(name, steps), veilstat.anonymize(people, steps=steps)
    assert rounded(made.result) == rounded(job.result) | {"dataset": "table"}
    compared = curator.utility.compare(name, released=upload(made.data))
    assert veilstat.utility(people, pa.table(made.data)).result == compared.result


def test_scores_are_numbers_and_keep_the_index(people):
    frame = people.set_axis([f"row {n}" for n in range(len(people))]).assign(fk="text")[::-1]
    found = veilstat.risk(frame, quasi_identifiers=KNOWN)
    sizes = frame.groupby(KNOWN)["pay"].transform("size")
    frame.index = range(len(frame))
    assert found.data["fk"].equals(sizes)


def test_a_candidate_of_a_search_still_counts_people(people):
    grid = [{"method": "suppress", "k": [3]}]
    found = veilstat.search(
        people, quasi_identifiers=KNOWN, target={"k": 3}, grid=grid, privacy_unit="person"
    )
    data = veilstat.anonymize(people, **found.result["best"]["recipe"]).data
    assert data.value_counts().min() >= 6


def test_synthetic_codes_stay_categories(people):
    codes = pd.Categorical(np.random.default_rng(0).choice(np.arange(30) ** 2, len(people)))
    made = veilstat.synthesize(
        people[KNOWN].assign(area=codes), rows=100, method="logit", report=False
    )
    assert len(made.data) == 100
    assert made.result["columns"][-1]["treatment"] == "category"
    assert {*made.data["area"].cat.categories} <= {*codes}
    assert made._repr_html_() is None


def test_a_new_key_is_handed_over_and_decrypts():
    frame = pd.DataFrame({"card": ["4000123412341234", "4000999988887777"]})
    hidden = veilstat.anonymize(frame, steps=[{"method": "encrypt", "columns": ["card"]}])
    assert {*hidden.data["card"]}.isdisjoint(frame["card"])
    assert "made for this call alone" in hidden.result["warnings"][-1]
    steps = [{"method": "decrypt", "columns": ["card"]}]
    shown = veilstat.anonymize(hidden.data, steps=steps, keys=hidden.keys)
    assert {*shown.data["card"]} == {*frame["card"]}
    for keys in None, {"other": bytes(32)}, {"default": b"short"}:
        with pytest.raises(veilstat.InvalidRequest, match="keys must have 'default'"):
            veilstat.anonymize(hidden.data, steps=steps, keys=keys)


def test_side_tables_lead_back(people):
    made = veilstat.anonymize(people, steps=[{"method": "tokenize", "columns": ["person"]}])
    assert {*made.table("private-tokens.csv")["token"]} == {*made.data["person"]}
    with pytest.raises(veilstat.InvalidRequest, match=r"no table 'report\.html'"):
        made.table("report.html")


def test_only_saving_writes_and_it_never_overwrites(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    made = veilstat.anonymize(people, steps=SUPPRESS)
    assert [*tmp_path.iterdir()] == []
    Path("report.html").write_text("mine")
    with pytest.raises(veilstat.Conflict, match=r"report\.html exists"):
        made.save(".")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert made.save("a/b") == sorted(Path("a/b").iterdir())
    assert len(pd.read_csv("a/b/data.csv")) == len(people)


def test_the_report_stays_inside_its_frame(people):
    name = '"></iframe><script>'
    found = veilstat.risk(people.rename(columns={"age": name}), quasi_identifiers=[name])
    frame = re.fullmatch(r'<iframe sandbox [^<>]*srcdoc="([^"<>]*)"></iframe>', found._repr_html_())
    page = html.unescape(frame[1])
    assert found.result["verdict"] in page
    assert '<base href="about:srcdoc">' in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("function", "fields", "field", "cause"),
    [
        ("risk", {"quasi_identifiers": ["agee"]}, "quasi_identifiers", "Did you mean 'age'"),
        ("risk", {"quasi_identifiers": "age"}, "quasi_identifiers", "list"),
        ("risk", {"quasi_identifiers": KNOWN, "wieght": "pay"}, "wieght", "no such field"),
        ("risk", {"quasi_identifiers": KNOWN, "version": 1}, "version", "no versions"),
        ("anonymize", {"steps": SUPPRESS, "privacy_unit": "who"}, "privacy_unit", "no column"),
        ("synthesize", {"method": "dp", "epsilon": 1}, "method", "needs the service"),
        ("utility", {"released": pd.DataFrame({"x": [1]})}, "released", "none of the columns"),
    ],
)
def test_bad_keywords_are_refused_with_the_cause(people, function, fields, field, cause):
    with pytest.raises(veilstat.InvalidRequest, match=cause) as refusal:
        getattr(veilstat, function)(people, **fields)
    assert refusal.value.field == field


def test_importing_loads_nothing_heavy_and_the_functions_no_service():
    script = (
        "import sys, veilstat; print(*sys.modules)\nfrom veilstat import *; print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    at_import, in_use = (set(line.split()) for line in printed.stdout.splitlines())
    assert at_import.isdisjoint({"numpy", "pyarrow", "pydantic"})
    assert in_use.isdisjoint({"fastapi", "sqlalchemy", "duckdb", "polars", "veilstat_server"})


def test_the_manual_prints_what_it_shows(tmp_path):
    page = Path(__file__).parents[3] / "docs" / "library.md"
    [shown] = re.findall(r"```text\n(.*?)```", page.read_text(), re.DOTALL)
    assert follow(page, VEILSTAT.parent, tmp_path) == shown

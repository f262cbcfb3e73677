"""The record of each file, and the report that may be published."""

import hashlib
import json
import re
from importlib.metadata import version
from typing import get_args

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

import veilstat
from tests.support.service import unique_name
from veilstat.sdc.anonymize import public_report, steps
from veilstat_client import VeilstatError

HOMES = pd.DataFrame({"water": [1] * 10 + [2] * 10 + [3, 4, 5], "rooms": [2] * 20 + [3] * 3})
LABELS = {1: "tap", 2: "well", 3: "river", 4: "lake", 5: "spring"}
STEPS = [{"method": "suppress", "columns": ["water"], "k": 3}]


@pytest.fixture
def homes(curator, tmp_path):
    file = tmp_path / "homes.sav"
    pyreadstat.write_sav(
        HOMES, file, column_labels={"water": "Source"}, variable_value_labels={"water": LABELS}
    )
    return curator.upload(file)


def test_a_labelled_file_comes_back_labelled_and_is_found_by_its_hash(curator, homes, tmp_path):
    (recipe := tmp_path / "recipe.json").write_text(json.dumps({"steps": STEPS}))
    curator.cli(
        "anonymize", "run", homes, recipe, "--formats", "spss,stata", "--out", tmp_path / "out"
    )
    frame, about = pyreadstat.read_sav(file := tmp_path / "out" / "data.sav")
    assert frame["water"].fillna(-1).value_counts().to_dict() == {1: 10, 2: 10, -1: 3}
    assert about.variable_value_labels == {"water": {1: "tap", 2: "well"}}
    assert about.column_labels == ["Source"]

    [found] = json.loads(curator.cli("records", "list", "--file", file, "--json").stdout)
    record = json.loads(curator.cli("records", "show", found["job"]).stdout)
    assert record["recipe"] == {"steps": STEPS, "formats": ["spss", "stata"]}
    assert (record["made_by"], record["dataset"], record["version"]) == (curator.name, homes, 1)
    result = curator.jobs.get(found["job"]).result
    assert (record["verdict"], record["tone"]) == (result["verdict"], result["tone"])
    assert record["software"] == version("veilstat")
    assert {one["name"]: one["sha256"] for one in record["files"]} == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in file.parent.iterdir()
    }
    assert not [*curator.records.list(file=recipe)]


def test_a_record_outlasts_its_job_and_dataset_and_is_closed_to_others(service, curator, homes):
    job = service.admin.anonymization.run(homes, STEPS).wait()
    own = curator.synthesis.run(homes, columns=["water"], rows=5).wait()
    with pytest.raises(VeilstatError, match="no file"):
        curator.anonymization.run(homes, STEPS, target={"k": 30}).wait()
    assert [one["job"] for one in curator.records.list(dataset=homes)] == [own.id, job.id]

    kept = curator.records.get(own.id)
    curator.jobs.delete(own.id)
    curator.datasets.delete(homes)
    assert curator.records.get(own.id) == service.admin.records.get(own.id) == kept
    other = service.new_caller("curator")
    assert not [*other.records.list()]
    assert other.http.get(f"/v1/file-records/{own.id}").status_code == 404


def test_a_jobs_table_has_the_types_that_it_wrote_whatever_the_dataset_has_now(curator):
    name = unique_name("codes")
    curator.datasets.upload(name, pa.table({"age": [23, 37], "code": ["1", "2"]}))
    bands = {"method": "recode", "columns": ["age"], "breaks": [30], "labels": ["1", "2"]}
    job = curator.anonymization.run(name, [bands], keep=["code"]).wait()
    curator.datasets.add_version(name, pa.table({"other": [1]}), mode="replace")
    assert job.to_arrow().sort_by("age").to_pydict() == {"age": ["1", "2"], "code": ["1", "2"]}


def test_the_library_saves_its_files_with_a_record(tmp_path):
    made = veilstat.anonymize(HOMES, steps=STEPS, formats=["excel"])
    assert [path.name for path in made.save(tmp_path)] == made.files
    record = json.loads((tmp_path / "record.json").read_text())
    assert record["recipe"]["steps"] == STEPS
    hashes = {one["name"]: one["sha256"] for one in record["files"]}
    assert hashes.keys() == {"data.csv", "data.xlsx", "public-report.html", "report.html"}
    assert hashes["data.xlsx"] == hashlib.sha256((tmp_path / "data.xlsx").read_bytes()).hexdigest()


def test_the_public_report_is_the_same_for_all_originals_that_give_the_same_file(tmp_path):
    pages = []
    for rare, dropped in (["dean", "duke", "earl"], 1), (["abbot"] * 3, 2):
        jobs = ["clerk"] * 5 + rare + ["clerk"] * dropped
        table = pa.table({"job": jobs, "town": ["Ely"] * 8 + ["Rye", "Wem"][:dropped]})
        merging = {"method": "merge_categories", "columns": ["job"], "groups": {"other": rare}}
        dropping = {
            "method": "k_anonymize",
            "columns": ["town"],
            "k": 3,
            "recoding": "global",
            "max_dropped": 0.3,
        }
        made = veilstat.anonymize(table, steps=[dropping, merging])
        made.save(tmp_path / str(dropped))
        assert made.result["dropped_rows"] == dropped
        pages.append((tmp_path / str(dropped) / "public-report.html").read_text())
    assert pages[0] == pages[1]
    assert re.search("k = 3.*were left out", pages[0], re.DOTALL)


def test_the_public_report_has_words_for_every_method_that_changes_a_column():
    kinds = [
        kind for kind in get_args(get_args(steps.Step)[0]) if issubclass(kind, steps.ColumnStep)
    ]
    methods = {name for kind in kinds for name in get_args(kind.model_fields["method"].annotation)}
    assert methods - {"remove"} == public_report._METHODS.keys()


def test_a_searchs_choice_can_be_written_in_other_formats(curator, homes, tmp_path):
    search = curator.anonymization.search(
        homes, ["water"], target={"k": 3}, grid=[{"method": "suppress"}]
    ).wait()
    curator.cli("anonymize", "pick", search.id, "best", "--formats", "parquet", "--out", tmp_path)
    assert pd.read_parquet(tmp_path / "data.parquet")["water"].isna().sum() == 3

"""The examples of docs/anonymize.md, on the first rows of Adult."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pyarrow.csv
import pytest

PAGE = (Path(__file__).parents[4] / "docs" / "anonymize.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def adult(curator, reference):
    return curator.upload(pyarrow.csv.read_csv(reference / "data" / "adult.csv").slice(0, 400))


def test_the_commands_run_as_written(curator, adult, reference, tmp_path):
    shutil.copytree(reference / "data" / "hierarchies", tmp_path / "hierarchies")
    (tmp_path / "recipe.json").write_text(blocks("json")[0])
    printed = []
    for line in "".join(blocks("sh")).splitlines():
        latest = next(curator.jobs.list(dataset=adult), None)
        words = {"adult": adult, "JOB_ID": latest and latest["id"]}
        arguments = [words.get(word, word) for word in shlex.split(line, comments=True)[1:]]
        printed.append(curator.cli(*arguments, cwd=tmp_path).stdout)
    assert (tmp_path / "release" / "data.csv").is_file()
    assert (tmp_path / "labelled" / "data.dta").is_file()
    assert latest["id"] in printed[-2]  # the record that has the file's hash


def test_the_python_and_the_requests_run_as_written(curator, adult, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [code], (recipe, _, search) = blocks("python"), map(json.loads, blocks("json"))
    exec(code.replace('"adult"', repr(adult)), {"client": curator})
    assert (tmp_path / "release" / "data.csv").is_file()
    assert curator.anonymization.run(adult, **recipe).wait().result["k"] >= 5
    assert len(curator.anonymization.search(adult, **search).result["candidates"]) == 4


def test_the_recipe_for_tracks_runs_as_written(curator):
    minutes = [*range(40), *range(600, 640)]
    points = {
        "user": [7] * len(minutes),
        "at": pyarrow.array([60 * minute for minute in minutes], pyarrow.timestamp("s")),
        "lat": [50 + minute / 1000 for minute in minutes],
        "lon": [8.5] * len(minutes),
    }
    job = curator.anonymization.run(
        curator.upload(pyarrow.table(points)), **json.loads(blocks("json")[1])
    ).wait()
    file = pyarrow.csv.read_csv(pyarrow.BufferReader(job.read("data.csv")))
    assert (len(file["user"].unique()), job.result["tone"]) == (2, "danger")
    assert 8 <= job.result["dropped_rows"] <= 16

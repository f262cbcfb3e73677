"""What the noise hides is plain to see in CSV, in a data frame and on the command line."""

import csv

import pandas
import pytest

from tests.support.hidden_values import HIDDEN_SQL, upload_with_hidden_values
from veilstat_server.cli.queries import describe_estimate


@pytest.fixture(scope="module")
def sql(curator):
    return HIDDEN_SQL.format(upload_with_hidden_values(curator))


def test_csv_leaves_what_is_null_empty(curator, sql):
    printed = curator.cli("query", sql, "--epsilon", 50, "--csv")
    first, _, empty = csv.DictReader(printed.stdout.splitlines())
    assert float(first["pay_low"]) <= float(first["pay"]) <= float(first["pay_high"])
    assert (float(first["debt_low"]) > 0, first["debt_high"]) == (True, "")
    assert [empty[name] for name in ("team", "debt", "bonus", "bonus_low")] == [""] * 4
    assert "the noise hides" in printed.stderr


def test_a_frame_has_nullable_numbers(curator, sql):
    frame = curator.query(sql, epsilon=50).to_frame()
    assert frame["team"].dtype == "Int64"
    assert frame["team"].tolist() == [1, 2**53 + 1, pandas.NA]
    assert set(map(str, frame.dtypes[1:])) == {"Float64"}
    assert frame["debt"].isna().tolist() == [False, False, True]
    assert frame["debt_high"].isna().all()
    assert frame["bonus"].isna().all()


def test_the_command_says_it_in_words(curator, sql):
    _, _, first, _, empty, *_ = curator.cli("query", sql, "--epsilon", 50).stdout.splitlines()
    assert " to " in first
    assert " or more)" in first
    assert (empty.split()[0], empty.count("hidden by noise")) == ("(missing)", 2)
    assert "depends on the data" in curator.cli("plan", sql, "--epsilon", 1).stdout
    assert "hidden by noise" in curator.cli("rehearse", sql, "--epsilon", 1e-5).stdout


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ((1500, 1200, None), "1,500  (1,200 or more)"),
        ((-0.512, None, -0.431), "-0.512  (-0.431 or less)"),
        ((0.0123456, None, None), "0.01235  (could be anything)"),
        ((None, 0, None), "hidden by noise  (0 or more)"),
        ((None, 0.0, 100.0), "hidden by noise  (0 to 100)"),
        ((45.123, 45.051, 45.195), "45.12  (45.05 to 45.20)"),
    ],
)
def test_each_kind_of_interval_has_its_words(numbers, words):
    assert describe_estimate(*numbers) == words


def test_an_interval_never_takes_the_place_of_a_result(curator):
    name = curator.upload({"x": [5.0] * 100}, policy={"columns": {"x": {"bounds": [0, 9]}}})
    answer = curator.query(f"SELECT COUNT(*) AS x_low, AVG(x) AS x FROM {name}", epsilon=1)
    titles = ["x_low", "x", "x_low_low", "x_low_high", "x_low_", "x_high"]
    assert curator.queries.csv(answer.body["id"]).splitlines()[0].split(",") == titles
    frame = answer.to_frame()
    assert (list(frame.columns), frame["x_low"][0]) == (titles, answer.rows[0]["x_low"])

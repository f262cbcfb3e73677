"""What an answer holds, on ordinary and on awkward tables."""

import csv
import io
import json
import math

import numpy as np
import pyarrow as pa
import pytest

from tests.support.distributions import typical
from veilstat_client import InvalidRequest

EVERYTHING = "COUNT(*), COUNT(x), SUM(x), AVG(x), VARIANCE(x), STDDEV(x), MEDIAN(x)"
X_BOUNDED = {"columns": {"x": {"bounds": [0, 10]}}}


def test_declared_groups_appear_with_or_without_rows_and_others_do_not(curator):
    policy = {"columns": {"k": {"values": ["z", None, "a"]}}}
    name = curator.upload({"k": ["a", "a", None, "other"]}, policy=policy)
    answer = curator.query(f"SELECT k, COUNT(*) AS n FROM {name} GROUP BY k", epsilon=100)
    assert answer.rows == [{"k": "z", "n": 0}, {"k": None, "n": 1}, {"k": "a", "n": 2}]
    assert "fall in no group" in answer.notes[0]


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("unit", [None, "user"])
def test_private_groups_show_the_large_and_withhold_the_small(curator, mechanism, unit):
    keys = ["b"] * 900 + [None] * 900 + ["a"] * 900 + [f"rare{i}" for i in range(500)]
    users = list(range(len(keys)))
    if unit:  # many rows, but of one person
        keys, users = keys + ["solo"] * 900, users + [-1] * 900
    policy = {"privacy_unit": unit, "columns": {"side": {"values": [1, 2]}}}
    name = curator.upload({"user": users, "k": keys, "side": [1] * len(keys)}, policy=policy)
    sql = f"SELECT k, side, COUNT(*) FROM {name} GROUP BY k, side"
    answer = curator.query(sql, epsilon=2, mechanism=mechanism)
    assert [(row["k"], row["side"]) for row in answer.rows] == [
        (key, side) for key in ("a", "b", None) for side in (1, 2)
    ]
    assert f"noisy count of {answer.body['threshold']} " in answer.notes[0]
    assert answer.charged == {"epsilon": 2, "delta": pytest.approx(2e-6)}
    assert sum(part["share"] for part in answer.body["split"]) == pytest.approx(1)


def test_private_groups_need_a_delta(curator):
    name = curator.upload({"k": [1]}, policy={"budget": {"epsilon": 1}})
    with pytest.raises(InvalidRequest, match="need a delta"):
        curator.query(f"SELECT k, COUNT(*) FROM {name} GROUP BY k", epsilon=1)
    listed = curator.query(
        f"SELECT k, COUNT(*) FROM {name} WHERE k IN (7, 1) GROUP BY k", epsilon=1
    )
    assert [row["k"] for row in listed.rows] == [7, 1]


def test_too_many_private_groups_are_cut_by_noisy_count(curator):
    sizes = 20 + 30 * (np.arange(200) % 10 == 0)
    keys = np.repeat(np.arange(200), sizes)
    policy = {"columns": {"other": {"values": list(range(5000))}}}
    name = curator.upload({"k": keys, "other": keys * 0}, policy=policy)
    sql = f"SELECT k, COUNT(*) AS n FROM {name} GROUP BY k, other HAVING n > 5"
    answer = curator.query(sql, epsilon=100)
    assert answer.rows == [{"k": key, "n": 50} for key in range(0, 200, 10)]
    assert "largest groups" in answer.notes[1]


def test_nan_is_missing_and_huge_values_are_clamped(curator):
    values = [math.nan, None, math.inf, -math.inf, 1e308] + [4.0] * 5
    name = curator.upload({"x": values}, policy={"columns": {"x": {"bounds": [2, 10]}}})
    [row] = curator.query(
        f"SELECT COUNT(*), COUNT(x), SUM(x), AVG(x) FROM {name}", epsilon=100
    ).rows
    assert list(row.values()) == pytest.approx([10, 8, 42, 5.25], abs=2, rel=0)
    assert (row["count"], row["count_x"]) == (10, 8)


@pytest.mark.parametrize("limit", [1e38, 1e100])
def test_enormous_bounds_do_not_overflow(curator, limit):
    policy = {"columns": {"x": {"bounds": [-limit, limit]}}}
    name = curator.upload({"x": [limit] * 1000}, policy=policy)
    [row] = curator.query(f"SELECT {EVERYTHING} FROM {name}", epsilon=100).rows
    assert all(map(math.isfinite, row.values()))
    assert row["sum_x"] == pytest.approx(1000 * limit, rel=0.01)


def test_the_least_epsilon_with_the_largest_cap_still_answers(curator):
    name = curator.upload({"u": [1], "x": [1.0]}, policy=X_BOUNDED | {"privacy_unit": "u"})
    sql = f"SELECT {EVERYTHING} FROM {name}"
    [row] = curator.query(sql, epsilon=1e-6, max_rows_per_unit=2**20).rows
    assert all(map(math.isfinite, row.values()))


@pytest.mark.parametrize("rows", [0, 3])
def test_no_matching_rows_give_an_ordinary_noisy_answer(curator, rows):
    table = {"u": pa.array([1] * rows, pa.int64()), "x": pa.array([1.0] * rows, pa.float64())}
    name = curator.upload(table, policy=X_BOUNDED)
    answer = curator.query(f"SELECT {EVERYTHING} FROM {name} WHERE x > 5", epsilon=1)
    for column, value in answer.rows[0].items():
        low, high = answer.intervals[0][column]
        assert low <= value <= high


def test_arithmetic_that_would_fail_on_a_row_is_total(curator):
    table = {"a": [2**63 - 1, 1, 5], "b": [2**63 - 1, 0, 1], "c": [math.inf, 0.0, 1.0]}
    name = curator.upload(table, policy={})
    for test, count in [
        ("a / b > 2", 1),
        ("a * b + a > 10", 1),
        ("c - c >= 0", 2),
        ("c / c = 1", 1),
    ]:
        sql = f"SELECT COUNT(*) FROM {name} WHERE {test}"
        assert curator.query(sql, epsilon=100).rows == [{"count": count}], test


def test_the_first_and_last_dates_cannot_fail_a_query(curator):
    times = np.array(["0001-01-01T00:00:00", "9999-12-31T23:59:59"] * 20, dtype="datetime64[us]")
    name = curator.upload({"t": times}, policy={})
    sql = f"SELECT DATE_TRUNC('week', t) AS w, t, COUNT(*) AS n FROM {name} GROUP BY 1, 2"
    assert curator.query(sql, epsilon=100).rows == [
        {"w": "0001-01-01", "t": "0001-01-01T00:00:00Z", "n": 20},
        {"w": "9999-12-27", "t": "9999-12-31T23:59:59Z", "n": 20},
    ]


@pytest.mark.parametrize("key", ["x", "x * -1", "CEIL(x - 0.5)"])
def test_zero_is_one_key_spelt_one_way(curator, key):
    name = curator.upload({"x": [-0.0] + [0.0] * 49}, policy={})
    reply = curator.http.post(
        "/v1/queries",
        json={"sql": f"SELECT {key} AS k, COUNT(*) AS n FROM {name} GROUP BY k", "epsilon": 100},
    )
    assert reply.json()["rows"] == [{"k": 0, "n": 50}]
    assert '"k":-0' not in reply.text


def test_an_earlier_version_keeps_its_free_answers(curator, tmp_path):
    name = curator.upload({"x": [1, 2]}, policy={})
    sql = f"SELECT COUNT(*) FROM {name}"
    curator.query(sql, epsilon=100)
    (tmp_path / "more.csv").write_text("x\n3\n")
    for _ in range(4):
        curator.datasets.add_version(name, tmp_path / "more.csv", mode="append")
    earlier, latest = (curator.query(sql, epsilon=100, version=v) for v in (1, None))
    assert (earlier.rows, earlier.replayed, earlier.body["version"]) == ([{"count": 2}], True, 1)
    assert (latest.rows, latest.replayed, latest.body["version"]) == ([{"count": 6}], False, 5)


def test_csv_has_the_intervals_and_no_formulas(curator):
    name = curator.upload({"k": ["=1+1"] * 9}, policy={"columns": {"k": {"values": ["=1+1"]}}})
    body = {"sql": f"SELECT k, COUNT(*) AS n FROM {name} GROUP BY k", "epsilon": 100}
    reply = curator.http.post("/v1/queries", json=body, headers={"Accept": "text/csv"})
    assert list(csv.reader(io.StringIO(reply.text))) == [
        ["k", "n", "n_low", "n_high"],
        ["'=1+1", "9", "9", "9"],
    ]


def test_a_zcdp_dataset_takes_rho_and_shows_epsilon(curator, analyst):
    budget = {"epsilon": 5, "delta": 1e-6, "accounting": "zcdp"}
    name = curator.upload({"x": [1]}, policy={"budget": budget})
    curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-6)
    sql = f"SELECT COUNT(*) FROM {name}"
    answer = analyst.query(sql, mechanism="gaussian", rho=0.0002)
    assert answer.charged["rho"] == 0.0002
    assert analyst.queries.plan(sql, mechanism="gaussian", rho=0.0002)["widths"] == {"count": 196}
    balance = analyst.budgets.get(name)
    assert (balance["rho_spent"], balance["delta_spent"]) == (0.0002, 5e-7)
    assert 0.07 < balance["epsilon_spent"] < 0.1


def test_the_client_and_command_line_show_an_answer(curator, people):
    sql = f"SELECT sex, AVG(age) AS age FROM {people} GROUP BY sex"
    shown = curator.cli("query", sql, "--epsilon", 1, "--bounds", "age=0:100").stdout
    assert "Female" in shown
    assert " to " in shown
    assert "Charged epsilon 1." in shown
    [past] = json.loads(curator.cli("answers", people, "--json").stdout)
    frame = curator.queries.get(past["id"]).to_frame()
    assert list(frame.columns) == ["sex", "age", "age_low", "age_high"]
    refused = curator.cli("query", "SELECT COUNT(*)", "--epsilon", 1, check=False)
    assert (refused.returncode, refused.stderr[:23]) == (1, "Error: Name one dataset")


def test_an_outer_quantile_is_found_in_a_tail_that_the_bounds_cannot_see(curator):
    values = np.append(np.linspace(0, 100, 20_000), np.linspace(5000, 6000, 40))
    name = curator.upload({"x": values, "far": values**4}, policy={})

    def outer(column):
        return curator.query(
            f"SELECT QUANTILE({column}, 0.9999) AS q FROM {name}", epsilon=2, fresh=True
        )

    assert typical(lambda: (outer("x").intervals[0]["q"][1] or math.inf) > 5900, times=11)
    assert typical(lambda: (outer("x").intervals[0]["q"][0] or 0) > 100, times=11)
    assert typical(lambda: (outer("far").intervals[0]["q"][1] or math.inf) > 5900**4, times=11)


def test_a_group_shown_by_luck_has_an_interval_that_allows_for_it(curator):
    name = curator.upload({"k": np.repeat(np.arange(15_000), 11)}, policy={})
    answer = curator.query(f"SELECT k, COUNT(*) AS n FROM {name} GROUP BY k", epsilon=1, delta=1e-6)
    assert min(row["n"] for row in answer.rows) >= answer.body["threshold"] > 14
    assert np.mean([row["n"][0] <= 11 for row in answer.intervals]) > 0.6


def test_names_that_differ_in_case_alone_are_told_apart(curator):
    name = curator.upload({"k": [1] * 20 + [2] * 10, "K": [0] * 20 + [9] * 10}, policy={})
    sql = f'SELECT k, COUNT(*) n, AVG("K") "N" FROM {name} GROUP BY k ORDER BY "N"'
    rows = curator.query(sql, epsilon=100, bounds={"K": [0, 9]}).rows
    assert [(row["k"], round(row["N"])) for row in rows] == [(1, 0), (2, 9)]

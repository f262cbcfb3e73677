"""Covariance, correlation and slope."""

import math

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from tests.support.local_release import QuickMeter, meter_for, store
from tests.veilstat.dp.queries.local import measurer
from tests.veilstat.dp.queries.test_sensitivity import exact_vectors, table_of
from veilstat_client import InvalidRequest

GROUPS, ROWS = 1200, 30
PAIRS = "COVAR_POP(x, y), COVAR_SAMP(y, x), CORR(x, y), REGR_SLOPE(y, x), REGR_SLOPE(x, y)"
SQL = f"SELECT {PAIRS} FROM t GROUP BY k"
RULES = {
    "columns": {
        "k": {"values": list(range(GROUPS))},
        "x": {"bounds": [10, 20]},
        "y": {"bounds": [-300, 100]},
    }
}


@pytest.fixture(scope="module")
def groups(local_settings):
    """Each with its own skew and correlation, from -1 to 1. Returns DuckDB's results too."""
    random, shape = np.random.default_rng(3), (GROUPS, ROWS)
    x = random.beta(random.uniform(0.2, 2, (GROUPS, 1)), 0.5, shape)
    tie = np.linspace(-1, 1, GROUPS)[:, None]
    y = np.abs(tie) * np.where(tie > 0, x, 1 - x) + (1 - np.abs(tie)) * random.beta(0.3, 1, shape)
    t = pa.table(
        {
            "k": np.repeat(np.arange(GROUPS), ROWS),
            "x": pa.array(10 + 10 * x.ravel(), mask=random.random(x.size) < 0.05),
            "y": pa.array(400 * y.ravel() - 300, mask=random.random(x.size) < 0.05),
        }
    )
    with duckdb.connect() as connection:
        connection.register("t", t)
        truths = np.array(connection.sql(SQL + " ORDER BY k").fetchall()).T
    return measurer(local_settings, store(local_settings, t), SQL, RULES), truths


def estimates(run, mechanism="laplace", epsilon=1, kind=QuickMeter):
    measured = run(meter_for(mechanism, epsilon, kind=kind))
    return [measured.estimates[aggregate] for aggregate in run.aggregates]


def missed(estimate, truth):
    low, high = estimate.interval(0.05)
    return np.mean((truth < low) | (truth > high))


def test_without_noise_the_results_are_duckdbs(groups):
    class Silent(QuickMeter):
        def _add(self, noise, exact):
            return exact

    run, truths = groups
    for estimate, truth in zip(estimates(run, epsilon=1e6, kind=Silent), truths, strict=True):
        assert estimate.values == pytest.approx(truth, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("mechanism", "epsilon"),
    [("laplace", 0.3), ("laplace", 3), ("laplace", 20), ("laplace", 100), ("gaussian", 100)],
)
def test_intervals_cover_whether_the_noise_is_large_or_small(groups, mechanism, epsilon):
    run, truths = groups
    for estimate, truth in zip(estimates(run, mechanism, epsilon), truths, strict=True):
        assert missed(estimate, truth) < 0.05
        low, high = estimate.interval(0.05)
        assert not np.any((estimate.values < low) | (estimate.values > high))
        if (mechanism, epsilon) == ("laplace", 100):
            assert np.nanmedian(high - low) < truth.std()
            assert np.isnan(estimate.values).mean() < 0.05


def test_intervals_miss_if_the_noise_is_three_times_what_they_assume(groups):
    class Loud(QuickMeter):
        def _add(self, noise, exact):
            return exact + 3 * (super()._add(noise, exact) - exact)

    run, truths = groups
    for estimate, truth in zip(estimates(run, epsilon=100, kind=Loud), truths, strict=True):
        assert missed(estimate, truth) > 0.05


def test_what_the_noise_hides_is_null(groups):
    *covariances, correlation, slope, _ = estimates(groups[0], epsilon=0.01)
    assert np.isnan([correlation.values, slope.values, *slope.interval(0.05)]).mean() > 0.999
    assert np.isnan([item.values for item in covariances]).mean() > 0.95


@pytest.mark.parametrize(("unit", "weight"), [(None, None), ("u", None), ("u", "w")])
def test_one_unit_moves_the_nine_sums_by_its_cap_at_most(local_settings, unit, weight):
    values = [3.3, -1e308, math.inf, math.nan, 7.77, None, 10, -5][: 8 if unit else 1]
    others = [(1, {"k": 0, "x": 1.0, "w": 2.0})]
    added = [(2, {"k": i % 3, "x": x, "w": 10.0}) for i, x in enumerate(values)]
    columns = {"x": {"bounds": [-5, 10]}, "w": {"bounds": [0, 10]}, "k": {"values": [0, 1, 2]}}
    rules = {"privacy_unit": unit, "weight": weight, "columns": columns}
    rules |= {"max_rows_per_unit": 2} if unit else {}
    sql = "SELECT CORR(x, x * x - w) FROM t GROUP BY k"
    tables = table_of(others), table_of(others + added)
    [(before, after, stated)] = exact_vectors(local_settings, tables, sql, rules)
    assert stated / 2 < np.abs(after - before).sum() <= stated


def test_through_the_service_all_on_one_pair_share_a_measurement(curator, people, people_table):
    sql = f"SELECT CORR(age, 3 * age + income), REGR_SLOPE(3 * age + income, age) b FROM {people}"
    answer = curator.query(sql, epsilon=100)
    rows = people_table.select(["age", "income"]).drop_null().to_pandas()
    slope = np.polyfit(rows.age, 3 * rows.age + rows.income, 1)[0]
    assert answer.rows[0]["b"] == pytest.approx(slope, abs=0.05)  # over 100 scales of the noise
    assert answer.body["split"] == [{"purpose": "corr, b", "share": 1}]
    assert [(b["low"], b["high"]) for b in answer.body["bounds"]] == [(17, 90), (-49, 1170)]


def test_the_json_form_replays_the_sql_and_other_bounds_do_not(curator, people):
    sql = f"SELECT CORR(age, income) FROM {people}"
    first = curator.query(sql, epsilon=1)
    fields = [{"function": "corr", "column": "age", "other_column": "income"}]
    again = curator.query(dataset=people, aggregates=fields, epsilon=1)
    assert (again.replayed, again.rows) == (True, first.rows)
    assert not curator.query(sql, epsilon=1, bounds={"income": [0, 10]}).replayed
    assert 0 < curator.queries.plan(sql, epsilon=1)["widths"]["corr_age_income"] < 1


def test_without_bounds_and_a_cap_they_are_refused_free(curator):
    name = curator.upload(
        {"u": [1, 2], "x": [1, 2], "y": [3, 4]},
        policy={"privacy_unit": "u", "columns": {"x": {"bounds": [0, 9]}}},
    )
    sql = f"SELECT CORR(x, y) FROM {name}"
    with pytest.raises(InvalidRequest, match="CORR needs bounds for 'y' and max_rows_per_unit"):
        curator.query(sql, epsilon=1)
    assert curator.budgets.list(name)["total"]["epsilon_spent"] == 0
    assert curator.query(sql, epsilon=1, bounds={"y": [0, 9]}, max_rows_per_unit=1).rows

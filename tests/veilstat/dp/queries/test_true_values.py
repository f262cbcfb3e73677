"""With no bounds and no cap stated, a number is near the true one, or visibly absent."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from tests.support.local_release import quick_meters, store
from tests.veilstat.dp.queries.local import measurer
from veilstat.privacy.estimate import ALPHA

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(11)
SIZES = np.minimum(RANDOM.zipf(2.5, 6000), 60)
USERS = np.repeat(np.arange(len(SIZES)), SIZES)
ORDERS = pd.DataFrame(
    {
        "u": USERS,
        "g": np.where(RANDOM.random(len(USERS)) < 0.8, USERS % 3, 0),
        # Heavy users spend more, so that any cap would bias a mean.
        "x": np.where(USERS % 7, RANDOM.gamma(2, 10, len(USERS)) * SIZES[USERS] ** 0.5, np.nan),
        "w": 1.0 + USERS % 5,
    }
)
GROUPS = {"g": {"values": [0, 1, 2]}}


def exactly(table, sql):
    with duckdb.connect() as database:
        return np.array(database.register("t", table).execute(sql).fetchall(), float)


def typical_answers(settings, table, sql, rules, mechanism="laplace", epsilon=1, **fields):
    """By aggregate and group: the middle value, low end and high end of several draws."""
    run, draws = measurer(settings, store(settings, table), sql, rules, **fields), []
    for meter in quick_meters(5, mechanism, epsilon):
        estimates = run(meter).estimates
        in_order = sorted(estimates, key=run.aggregates.index)
        draws.append([[estimates[a].values, *estimates[a].interval(ALPHA)] for a in in_order])
    return np.median(draws, axis=0).swapaxes(0, 1)


def assert_near(found, truth, within):
    values, lows, highs = found
    assert (lows <= truth).all()
    assert (truth <= highs).all()
    assert values == pytest.approx(truth, rel=within)
    assert np.max((highs - lows) / np.abs(truth)) < 12 * within


@pytest.mark.parametrize(
    ("aggregate", "values", "within"),
    [
        ("SUM(x)", np.append(RANDOM.integers(0, 2, 300), RANDOM.uniform(1e3, 5e3, 130)), 0.1),
        ("SUM(x)", np.append(np.zeros(20_000), RANDOM.lognormal(9, 0.6, 400)), 0.1),
        ("SUM(x)", np.repeat([50, -100_000], [49_960, 40]), 0.2),
        ("STDDEV(x)", RANDOM.normal(2015, 5, 5000).round().astype(int), 0.02),
        ("AVG(x)", RANDOM.normal(1.7e18, 1e15, 5000).astype(int), 1e-4),
        ("AVG(x)", RANDOM.lognormal(-15, 0.4, 5000), 0.01),
        ("MEDIAN(x)", np.append(np.arange(9700) % 73 + 18, [999_999_999] * 300), 0.02),
        ("MEDIAN(x)", -RANDOM.lognormal(20, 1, 5000), 0.02),
    ],
)
def test_awkward_columns_give_their_true_values(local_settings, aggregate, values, within):
    table, sql = pd.DataFrame({"x": values}), f"SELECT {aggregate} FROM t"
    assert_near(typical_answers(local_settings, table, sql, {}), exactly(table, sql), within)


@pytest.mark.parametrize("aggregate", ["AVG(x)", "SUM(x)", "MEDIAN(x)"])
def test_a_small_group_of_large_values_keeps_them(local_settings, aggregate):
    pay = np.append(RANDOM.uniform(2e4, 6e4, 50_000), RANDOM.uniform(5e5, 7e5, 100))
    table = pd.DataFrame({"g": np.repeat([0, 1], [50_000, 100]), "x": pay})
    sql, rules = f"SELECT {aggregate} FROM t GROUP BY g", {"columns": {"g": {"values": [0, 1]}}}
    truth = exactly(table, f"{sql} ORDER BY g").T
    assert_near(typical_answers(local_settings, table, sql, rules), truth, 0.06)


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_units_keep_their_full_weight_in_every_aggregate(local_settings, mechanism):
    sql = (
        "SELECT COUNT(*), COUNT(x), SUM(x), AVG(x), STDDEV(x), MEDIAN(x), COUNT(DISTINCT u), "
        "SUM(-x) FILTER (WHERE w > 2) FROM t GROUP BY g"
    )
    rules = {"privacy_unit": "u", "columns": GROUPS}
    found = typical_answers(local_settings, ORDERS, sql, rules, mechanism, epsilon=100)
    assert_near(found, exactly(ORDERS, f"{sql} ORDER BY g").T, 0.12)


@pytest.mark.parametrize("unit", [None, "u"])
def test_survey_weights_apply(local_settings, unit):
    rules = {"privacy_unit": unit, "weight": "w", "columns": {"w": {"bounds": [0, 40]}}}
    sql = "SELECT COUNT(x), SUM(x), AVG(x) FROM t"
    truth = exactly(ORDERS, "SELECT SUM(w), SUM(w * x), WAVG(x, w) FROM t WHERE x IS NOT NULL").T
    assert_near(typical_answers(local_settings, ORDERS, sql, rules, epsilon=30), truth, 0.02)


@pytest.mark.parametrize(
    ("stated", "value", "weight"),
    [({"bounds": {"x": [0, 20]}}, "LEAST(x, 20)", "1"), ({"max_rows_per_unit": 2}, "x", "2 / n")],
)
def test_what_is_stated_applies_and_nothing_else(local_settings, stated, value, weight):
    sized = "(SELECT *, COUNT(*) OVER (PARTITION BY u) AS n FROM t) WHERE x IS NOT NULL"
    weight = f"LEAST(1, {weight})"
    truth = exactly(ORDERS, f"SELECT SUM({value} * {weight}), WAVG({value}, {weight}) FROM {sized}")
    sql, rules = "SELECT SUM(x), AVG(x) FROM t", {"privacy_unit": "u"}
    found = typical_answers(local_settings, ORDERS, sql, rules, epsilon=30, **stated)
    assert_near(found, truth.T, 0.02)


def test_stated_bounds_cover_outlying_values_too_few_to_see(local_settings):
    table = pd.DataFrame({"u": np.arange(5000), "x": np.repeat([1.0, 1e6], [4997, 3])})
    rules = {"privacy_unit": "u", "columns": {"x": {"bounds": [0, 1e6]}}}
    _, [low], [high] = typical_answers(local_settings, table, "SELECT SUM(x) FROM t", rules)
    assert low < table.x.sum() < high


def light_and_heavy(light, heavy, rows):
    """Units with one small value, and units with many large ones. Those are all in group 0."""
    units = np.append(np.arange(light), np.repeat(light + np.arange(heavy), rows))
    values = np.random.default_rng(0).uniform(10, 20, len(units)) * np.where(units < light, 1, 100)
    return pd.DataFrame({"u": units, "g": units % 10 * (units < light), "x": values})


def test_a_median_allows_for_heavy_units_that_only_one_group_has(local_settings):
    table, sql = light_and_heavy(10_000, 100, 60), "SELECT MEDIAN(x) FROM t GROUP BY g"
    rules = {"privacy_unit": "u", "columns": {"g": {"values": list(range(10))}}}
    _, [lows], [highs] = typical_answers(local_settings, table, sql, rules)
    [truth] = exactly(table, f"{sql} ORDER BY g").T
    assert ((lows <= truth) & (truth <= highs)).all()
    assert np.isfinite(highs[1:]).all()


@pytest.mark.parametrize("median", ["MEDIAN(y)", "MEDIAN(x) FILTER (WHERE y > 0)"])
def test_rows_that_a_median_leaves_out_do_not_hide_their_units(local_settings, median):
    table, sql = light_and_heavy(1000, 200, 200), f"SELECT {median} FROM t"
    table["y"] = table.x.where((table.u < 1000) | (table.index % 25 == 0))
    found = typical_answers(local_settings, table, sql, {"privacy_unit": "u"}, epsilon=1.5)
    assert_near(found, exactly(table, sql), 0.2)


def test_a_stated_cap_does_not_hide_a_column_that_is_mostly_missing(local_settings):
    table, sql = light_and_heavy(0, 400, 10), "SELECT MEDIAN(x) FROM t"
    table["x"] = table.x.where(table.index % 10 == 0)
    rules = {"privacy_unit": "u", "max_rows_per_unit": 10}
    [[value]], _, _ = typical_answers(local_settings, table, sql, rules)
    assert value == pytest.approx(table.x.median(), rel=0.3)


def test_a_count_of_a_few_values_among_missing_ones_is_not_zero(local_settings):
    units = np.repeat(np.arange(2000), 4)
    table = pd.DataFrame({"u": units, "x": np.where(units < 10, 5.0, np.nan)})
    sql = "SELECT COUNT(x), COUNT(*), AVG(x) FROM t"
    run = measurer(local_settings, store(local_settings, table), sql, {"privacy_unit": "u"})
    for meter in quick_meters(5):
        assert run(meter).estimates[run.aggregates[0]].interval(ALPHA)[1] >= 40


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("least", [0, -1e20])
def test_the_spread_of_values_beyond_the_last_rung_is_null(local_settings, least):
    table = pd.DataFrame({"x": np.linspace(least, 1e20, 2000)})
    found = typical_answers(local_settings, table, "SELECT STDDEV(x) FROM t", {})
    np.testing.assert_array_equal(found.ravel(), [np.nan, 0, np.inf])


def test_real_households_give_their_incomes_and_their_members_ages(local_settings, reference):
    table = pd.read_csv(reference / "data" / "eusilcS.csv")
    rules = {"privacy_unit": "db030", "columns": {"db040": {"values": sorted(set(table.db040))}}}
    for component in table.filter(like="py"):
        sql = f"SELECT SUM({component}) FROM t"
        assert_near(typical_answers(local_settings, table, sql, rules), exactly(table, sql), 0.25)
    sql = "SELECT AVG(age) FROM t GROUP BY db040"
    truth = exactly(table, f"{sql} ORDER BY db040").T
    assert_near(typical_answers(local_settings, table, sql, rules), truth, 0.06)


def test_a_sum_of_a_few_negative_values_is_never_positive(local_settings):
    table = pd.DataFrame({"x": np.repeat([4e4, -6e3], [5000, 14])})
    run = measurer(
        local_settings, store(local_settings, table), "SELECT SUM(x) FROM t WHERE x < 0", {}
    )
    for meter in quick_meters(20):
        [estimate] = run(meter).estimates.values()
        assert not estimate.values[0] >= 0


def test_sparse_counts_add_up_and_large_ones_keep_their_size(curator):
    keys = np.append(RANDOM.integers(0, 20_000, 3000), np.repeat(np.arange(100), 50))
    name = curator.upload({"k": keys}, policy={"columns": {"k": {"values": list(range(20_000))}}})
    answer = curator.query(f"SELECT k, COUNT(*) AS n FROM {name} GROUP BY k", epsilon=1)
    counts, truth = np.array([row["n"] for row in answer.rows]), np.bincount(keys)
    assert counts.min() == 0
    assert counts.sum() == pytest.approx(len(keys), abs=1300)  # cutting at zero adds about 8,000
    assert np.mean(counts[:100] - truth[:100]) == pytest.approx(0, abs=1)
    assert all(
        low <= n <= high
        for n, (low, high) in zip(counts, (i["n"] for i in answer.intervals), strict=True)
    )


@pytest.mark.parametrize("unit", [None, "u"])
def test_what_the_noise_hides_is_null_and_behaves_as_in_sql(curator, unit):
    name = curator.upload({"u": [1, 2], "x": [3.0, 4.0]}, policy={"privacy_unit": unit})
    sql = f"SELECT SUM(x) AS a, AVG(x) + 1 AS b, STDDEV(x) AS c, MEDIAN(x) AS d FROM {name}"
    answers = [curator.query(sql, epsilon=0.1, fresh=True) for _ in range(3)]
    answer = max(answers, key=lambda one: list(one.rows[0].values()).count(None))
    assert answer.rows == [dict.fromkeys("abcd")]
    assert answer.intervals == [{name: [0 if name == "c" else None, None] for name in "abcd"}]
    assert "the noise hides" in answer.notes[0]
    assert (answer.body["bounds"], answer.body["caps"]) == ([], [])
    assert sum(part["share"] for part in answer.body["split"]) == pytest.approx(1)
    kept = [curator.query(f"{sql} HAVING a <> 0", epsilon=0.1, fresh=True).rows for _ in range(3)]
    assert [] in kept


def test_private_groups_get_true_values_too(curator):
    name = curator.upload(ORDERS.to_dict("list"), policy={"privacy_unit": "u"})
    sql = "SELECT g, COUNT(*) AS n, AVG(x) AS mean FROM {} GROUP BY g ORDER BY g"
    answers = [curator.query(sql.format(name), epsilon=50, fresh=True) for _ in range(3)]
    found = np.median([[list(row.values()) for row in answer.rows] for answer in answers], axis=0)
    assert found == pytest.approx(exactly(ORDERS, sql.format("t")), rel=0.06)

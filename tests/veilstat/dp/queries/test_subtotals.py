import duckdb
import numpy as np
import pyarrow as pa
import pytest

from tests.support.local_release import local_release, policy_for, quick_meters, store
from veilstat.dp.queries.measure import measure
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest
from veilstat.dp.queries.results import answer_from
from veilstat_client import InvalidRequest

RANDOM, ROWS = np.random.default_rng(0), 6000
SALES = pa.table(
    {
        "buyer": np.arange(ROWS) // 3,
        "region": RANDOM.choice(["north", "south", "west", None], ROWS, p=[0.5, 0.3, 0.1, 0.1]),
        "size": RANDOM.integers(1, 4, ROWS),
        "day": np.datetime64("2024-01-01") + RANDOM.integers(0, 90, ROWS).astype("timedelta64[D]"),
        "amount": pa.array(RANDOM.integers(-5, 20, ROWS), mask=RANDOM.random(ROWS) < 0.1),
    }
)
COLUMNS = {
    "region": {"values": ["north", "south", "west", None]},
    "size": {"values": [1, 2, 3]},
    "amount": {"bounds": [-5, 20]},
}
FIGURES = "COUNT(*) AS n, SUM(amount) AS total, AVG(amount) FILTER (WHERE size > 0) AS mean"


@pytest.fixture(scope="module")
def sales(curator):
    policy = {"columns": {"amount": COLUMNS["amount"]}}
    return curator.upload(SALES.to_pydict(), policy=policy)


def exactly(sql):
    with duckdb.connect() as connection:
        connection.register("t", SALES)
        return connection.sql(sql).to_arrow_table().to_pylist()


@pytest.mark.parametrize(
    ("keys", "clauses"),
    [
        ("region, size", "GROUP BY ROLLUP (region, size)"),
        ("region, size", "WHERE size < 3 GROUP BY CUBE (size, region)"),
        ("region, size", "GROUP BY GROUPING SETS ((region), size, (), (size, region), ())"),
        ("region, size", "GROUP BY size, ROLLUP (region) HAVING GROUPING(region) = 1 OR size = 2"),
        ("size, MONTH(day)", "WHERE MONTH(day) IN (1, 2) GROUP BY ROLLUP ((size, MONTH(day)))"),
        ("region, DATE_TRUNC('month', day)", "GROUP BY CUBE (1, 2)"),
    ],
)
def test_subtotals_have_the_rows_that_sql_gives(curator, sales, keys, clauses):
    first, second = keys.split(", ", 1)
    select = f"SELECT {first} AS a, {second} AS b, GROUPING({keys}) AS level, {FIGURES}"
    sql = f"{select} FROM {{}} {clauses} ORDER BY level, a, b"
    rows, truth = curator.query(sql.format(sales), epsilon=100).rows, exactly(sql.format("t"))
    assert len(rows) == len(truth)
    for row, true in zip(rows, truth, strict=True):
        assert (row["a"], str(row["b"])[:10]) == (true["a"], str(true["b"])[:10])
        assert repr(row["level"]) == repr(true["level"])
        assert row["n"] == pytest.approx(true["n"], abs=20)
        assert row["total"] == pytest.approx(true["total"], abs=400)
        assert row["mean"] == pytest.approx(true["mean"], abs=2)


@pytest.mark.parametrize("cap", [3, None])
def test_subtotals_add_up_and_their_intervals_cover(local_settings, cap):
    version = store(local_settings, SALES)
    policy = policy_for(version, privacy_unit="buyer", max_rows_per_unit=cap, columns=COLUMNS)
    sql = (
        f"SELECT GROUPING(region, size) AS level, {FIGURES} FROM t "
        "GROUP BY CUBE (region, size) ORDER BY level, region, size"
    )
    design, truth = prepare(QueryRequest(sql=sql, epsilon=1))[1](policy), exactly(sql)
    covered = []
    for meter in quick_meters(6, epsilon=4):
        with local_release(local_settings, version, policy, meter) as release:
            answer = answer_from(design, measure(design, release), release)
        for name in ("n", "total"):
            values = np.array([row[name] for row in answer.rows])
            cells = values[:12].reshape(4, 3)
            assert values[12:].tolist() == [*cells.sum(axis=1), *cells.sum(axis=0), cells.sum()]
        for intervals, true in zip(answer.intervals, truth, strict=True):
            covered += [low <= true[name] <= high for name, (low, high) in intervals.items()]
    assert np.mean(covered) > 0.9


def test_withheld_groups_count_in_the_total_and_the_answer_says_so(curator):
    name = curator.upload({"k": ["common"] * 500 + [f"rare {i}" for i in range(300)]}, policy={})
    answer = curator.query(f"SELECT k, COUNT(*) AS n FROM {name} GROUP BY ROLLUP (k)", epsilon=5)
    assert [row["k"] for row in answer.rows] == ["common", None]
    assert [row["n"] for row in answer.rows] == pytest.approx([500, 800], abs=30)
    assert any("value of 'k' that is not shown" in note for note in answer.body["notes"])


def test_the_mean_of_a_group_that_may_be_empty_is_null(curator):
    policy = {"columns": {"k": {"values": list(range(30))}, "x": {"bounds": [0, 9]}}}
    name = curator.upload({"k": [0] * 900, "x": [7] * 900}, policy=policy)
    answer = curator.query(f"SELECT k, AVG(x) AS x FROM {name} GROUP BY ROLLUP (k)", epsilon=9)
    first, *empty, total = (row["x"] for row in answer.rows)
    assert [first, total] == pytest.approx([7, 7], abs=0.5)
    assert empty.count(None) > 20


def test_a_plan_foretells_the_widths_of_subtotals(curator):
    name = curator.upload(SALES.to_pydict(), policy={"columns": COLUMNS})
    sql = f"SELECT COUNT(*) AS n FROM {name} GROUP BY ROLLUP (region, size)"
    plan, answer = curator.queries.plan(sql, epsilon=0.2), curator.query(sql, epsilon=0.2)
    widest = max(row["n"][1] - row["n"][0] for row in answer.intervals)
    assert plan["widths"]["n"] == pytest.approx(widest, rel=0.25)
    assert plan["split"] == answer.body["split"]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT MEDIAN(amount) FROM {} GROUP BY ROLLUP (size)", "do not add up"),
        ("SELECT COUNT(DISTINCT buyer) FROM {} GROUP BY ROLLUP (size)", "do not add up"),
        ("SELECT size FROM {} GROUP BY ROLLUP (size)", "1 to 10 counts"),
        (
            "SELECT size, SUM(n) FROM (SELECT size, COUNT(*) n FROM {} GROUP BY CUBE (size)) "
            "GROUP BY size",
            "noisy answers",
        ),
        ("SELECT SUM(buyer) FROM {} GROUP BY ROLLUP (size)", "need bounds"),
        ("SELECT GROUPING(size), COUNT(*) FROM {} GROUP BY size", "GROUPING takes keys"),
        ("SELECT GROUPING(day), COUNT(*) FROM {} GROUP BY CUBE (size)", "GROUPING takes keys"),
        (f"SELECT COUNT(*) FROM {{}} GROUP BY CUBE ({'size, ' * 40}day)", "200 grouping sets"),
    ],
)
def test_what_has_no_subtotals_is_refused_free(curator, sales, sql, reason):
    before = list(curator.queries.history(sales))
    with pytest.raises(InvalidRequest, match=reason):
        curator.query(sql.format(sales), epsilon=1)
    assert list(curator.queries.history(sales)) == before

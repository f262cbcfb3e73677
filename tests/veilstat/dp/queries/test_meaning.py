"""At a very large epsilon, answers must be those of plain SQL."""

import datetime

import duckdb
import pytest

TOWN = '"Home Town"'
SAME_AS_DUCKDB = [
    "SELECT COUNT(*), COUNT(income), COUNT(1) AS ones, SUM(income), AVG(income) FROM t",
    "SELECT sex, COUNT(*), AVG(age) FROM t WHERE age > 30 GROUP BY sex ORDER BY sex",
    "SELECT VARIANCE(age), STDDEV(age), VAR_POP(age), STDDEV_POP(age), AVG(age) FROM t",
    "SELECT MEDIAN(income), QUANTILE_CONT(income, 0.9), QUANTILE_DISC(age, 0.25) FROM t",
    "SELECT PERCENTILE_CONT(0.75) WITHIN GROUP (ORDER BY income) FILTER (WHERE smoker) FROM t",
    "SELECT COUNT(*) FROM t WHERE age BETWEEN 20 AND 40 AND NOT (sex = 'Male' OR income < -0.5)",
    "SELECT COUNT(*) FROM t WHERE age NOT BETWEEN 20.5 AND 40 AND age <> 50 AND 80 >= age",
    f"SELECT COUNT(*) FROM t WHERE {TOWN} IN ('O''Fallon', 'Łódź') OR {TOWN} IS NULL",
    f"SELECT COUNT(*) FROM t WHERE {TOWN} NOT IN ('Bergen') AND income IS NOT NULL",
    f"SELECT COUNT(*) FROM t WHERE {TOWN} LIKE 'B%' OR {TOWN} LIKE '%us' OR sex LIKE '%em%'",
    f"SELECT COUNT(*) FROM t WHERE {TOWN} NOT LIKE 'B%' AND UPPER(sex) = 'MALE'",
    "SELECT COUNT(*) FILTER (WHERE smoker IS NOT TRUE), COUNT_IF(smoker IS FALSE) AS f FROM t",
    "SELECT COUNT(*) FROM t WHERE born >= DATE '1991-01-01' AND seen < '2024-02-01 12:00:00'",
    "SELECT COUNT(*) FROM t WHERE CAST(seen AS DATE) <= '2024-02-01' AND income > age",
    "SELECT COUNT(*) FROM t WHERE ABS(-income) / (age - 50) > 9 AND age <> 50",
    "SELECT COUNT(*) FROM t AS p WHERE COALESCE(p.income, 0) = 0 OR NULLIF(P.AGE, 40) IS NULL",
    f"SELECT {TOWN}, sex, COUNT(*) FROM t GROUP BY ALL ORDER BY 1, 2",
    f"SELECT {TOWN} AS town, COUNT(*) FROM t GROUP BY town ORDER BY town DESC NULLS FIRST",
    "SELECT smoker, age > 50, COUNT(*) FROM t GROUP BY 1, 2 HAVING COUNT(*) > 20 ORDER BY 1, 2",
    "SELECT FLOOR(age / 20) * 20 AS band, COUNT(*) FROM t GROUP BY band ORDER BY band",
    "SELECT ROUND(age, -1) AS band, COUNT(*) FROM t GROUP BY band ORDER BY band LIMIT 3 OFFSET 1",
    "SELECT CASE WHEN age < 30 THEN 'young' WHEN age < 60 THEN 'mid' END AS stage, AVG(age)"
    " FROM t GROUP BY stage ORDER BY AVG(age) DESC",
    "SELECT CASE sex WHEN 'Male' THEN 1 ELSE 2 END AS code, COUNT(*) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT YEAR(born), QUARTER(born), COUNT(*) n FROM t GROUP BY 1, 2 HAVING n > 9 ORDER BY 1, 2",
    "SELECT EXTRACT(DOW FROM seen) AS d, COUNT(*) n FROM t GROUP BY d HAVING n > 20 ORDER BY d",
    "SELECT DATE_PART('isodow', seen) AS d, COUNT(*) n FROM t GROUP BY d HAVING n > 20 ORDER BY d",
    "SELECT DATE_TRUNC('month', seen), COUNT(*) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT SUM(age * 2 + 1), SUM(CASE WHEN smoker THEN 1 ELSE 0 END) AS s FROM t",
    "SELECT sex, ROUND(100 * COUNT(*) FILTER (WHERE smoker) / COUNT(*), 1) AS p FROM t"
    " GROUP BY sex ORDER BY sex;",
    "SELECT sex, SUM(age) / COUNT(*) - 1 FROM t GROUP BY sex HAVING sex <> 'Male' -- a comment",
    "SELECT sex, COUNT(*) FROM t GROUP BY (1) ORDER BY (1) DESC",
    "SELECT -age AS age, COUNT(*) FROM t WHERE age < 20 GROUP BY age ORDER BY ((age))",
    "SELECT 2, COUNT(*) FROM t WHERE age < 0 GROUP BY ALL",
    "SELECT COUNT(*) FROM t WHERE smoker = (age > 50) IS NULL AND age IN (20 + 1, (22), -1)",
    "SELECT COUNT(*) FROM t WHERE seen < TIMESTAMPTZ '2024-02-01 12:00:00+14:00'",
]


def comparable(value):
    if isinstance(value, datetime.datetime):
        return value.date().isoformat()
    if isinstance(value, str | bool | None):
        return value
    return pytest.approx(value, rel=0.005, abs=1.5 if isinstance(value, float) else 0.5)


@pytest.mark.parametrize("sql", SAME_AS_DUCKDB)
def test_sql_means_what_it_does_in_duckdb(curator, people, people_table, sql):
    with duckdb.connect() as plain:
        expected = plain.register("t", people_table).execute(sql).fetchall()
    answer = curator.query(sql.replace("FROM t", f"FROM {people}"), epsilon=100)
    assert len(answer.rows) == len(expected)
    for row, exact in zip(answer.rows, expected, strict=True):
        assert list(row.values()) == list(map(comparable, exact))


def test_a_position_counts_a_list_of_quantiles_once(curator, people):
    sql = f"SELECT QUANTILE(age, [0.1, 0.9]), sex FROM {people} GROUP BY 2 ORDER BY 2"
    for direction, first in (("ASC", "Female"), ("DESC", "Male")):
        assert curator.query(f"{sql} {direction}", epsilon=1).rows[0]["sex"] == first


def test_a_results_default_name_does_not_hide_a_column(curator):
    columns = {"count": {"values": [1, 2]}}
    name = curator.upload({"count": [1] * 9 + [2] * 3}, policy={"columns": columns})
    answer = curator.query(
        f"SELECT COUNT(*) FROM {name} GROUP BY count ORDER BY count", epsilon=100
    )
    assert answer.rows == [{"count": 9}, {"count": 3}]


def test_the_hour_of_a_date_is_its_midnight(curator):
    name = curator.upload({"day": [datetime.date(2021, 1, day) for day in (3, 4, 4, 5)]}, policy={})
    sql = f"SELECT COUNT(*) FROM {name} WHERE DATE_TRUNC('hour', day) = '2021-01-04'"
    assert curator.query(sql, epsilon=100).rows == [{"count": 2}]


def test_json_and_sql_make_one_plan_and_so_share_an_answer(curator, people):
    first = curator.query(
        f"SELECT sex, COUNT(*) AS n, AVG(age) FROM {people}"
        " WHERE age > 30 AND (income IS NULL OR NOT age IN (40, 41)) GROUP BY sex",
        epsilon=1,
    )
    other = {"not": {"column": "age", "op": "in", "value": [40, 41]}}
    again = curator.query(
        dataset=people,
        aggregates=[{"function": "count", "as": "n"}, {"function": "avg", "column": "age"}],
        group_by=["sex"],
        where=[
            {"column": "age", "op": ">", "value": 30},
            {"any": [{"column": "income", "op": "is null"}, other]},
        ],
        epsilon=1,
    )
    assert again.replayed
    assert again.rows == first.rows


def test_json_bins_dates_and_ordering(curator, people, people_table):
    ages = people_table["age"].to_numpy()
    answer = curator.query(
        dataset=people,
        aggregates=[{"function": "count"}],
        group_by=[{"column": "age", "edges": [20, 65], "as": "band"}],
        order_by=[{"column": "count", "descending": True}],
        limit=3,
        epsilon=100,
    )
    assert answer.rows == [
        {"band": "[20, 65)", "count": ((ages >= 20) & (ages < 65)).sum()},
        {"band": ">=65", "count": (ages >= 65).sum()},
        {"band": "<20", "count": (ages < 20).sum()},
    ]
    by_month = {
        "aggregates": [{"function": "count"}],
        "group_by": [{"column": "seen", "part": "month"}],
    }
    months = curator.query(dataset=people, **by_month, epsilon=100).rows
    assert [row["seen"] for row in months if row["count"]] == [1, 2, 3]


def test_width_bucket_has_public_groups_and_so_needs_no_delta(curator, people, people_table):
    ages = people_table["age"].to_numpy()
    sql = f"SELECT WIDTH_BUCKET(age, 20, 80, 2) AS b, COUNT(*) AS n FROM {people} GROUP BY b"
    answer = curator.query(sql, epsilon=100)
    edges = [0, 20, 50, 80, 200]
    expected = [((ages >= edges[i]) & (ages < edges[i + 1])).sum() for i in range(4)]
    assert [(row["b"], row["n"]) for row in answer.rows] == [*enumerate(expected), (None, 0)]
    assert answer.charged == {"epsilon": 100, "delta": 0}


def test_a_list_of_quantiles_gives_a_column_each(curator, people):
    [row] = curator.query(f"SELECT QUANTILE(age, [0.9, 0.1]) AS q FROM {people}", epsilon=100).rows
    assert row == {"q_0.9": pytest.approx(83, abs=1), "q_0.1": pytest.approx(24, abs=1)}


def test_a_unit_with_many_rows_counts_as_its_cap(curator):
    table = {"user": [1] * 90 + [2] * 4 + [None] * 50, "shop": [1, 2, 2] * 48, "paid": [10.0] * 144}
    columns = {"paid": {"bounds": [0, 10]}, "shop": {"values": [1, 2]}}
    name = curator.upload(
        table, policy={"privacy_unit": "user", "max_rows_per_unit": 6, "columns": columns}
    )

    def counts(aggregate, **options):
        sql = f"SELECT {aggregate} AS n FROM {name} GROUP BY shop"
        return [row["n"] for row in curator.query(sql, epsilon=100, **options).rows]

    assert counts("COUNT(*)") == pytest.approx([2 + 2, 4 + 2], abs=1)
    assert counts("SUM(paid)", max_rows_per_unit=3) == pytest.approx([25, 35], abs=6)
    assert counts("COUNT(DISTINCT user)", max_groups_per_unit=2) == [2, 2]
    assert counts("COUNT(DISTINCT user)", max_groups_per_unit=1) == [1, 1]
    sql = f"SELECT COUNT(DISTINCT user) FILTER (WHERE user > 1) AS n FROM {name} GROUP BY shop > 1"
    assert curator.query(sql, epsilon=100, max_groups_per_unit=2).rows == [
        {"n": n} for n in (1, 1, 0)
    ]
    assert len(curator.query(sql, epsilon=100).rows) == 3  # with a cap chosen privately


def test_survey_weights_apply_to_totals_means_and_quantiles(curator):
    table = {"x": [1, 9] * 1000 + [5], "w": [10.0, 500.0] * 1000 + [None]}
    columns = {"x": {"bounds": [0, 10]}, "w": {"bounds": [0, 30]}}
    name = curator.upload(table, policy={"weight": "w", "columns": columns})
    sql = f"SELECT COUNT(*), SUM(x), AVG(x), QUANTILE(x, 0.4) FROM {name}"
    [weighted] = curator.query(sql, epsilon=100).rows
    assert list(weighted.values()) == pytest.approx([40_000, 280_000, 7, 9], rel=0.005)
    [plain] = curator.query(sql, epsilon=100, weighted=False).rows
    assert list(plain.values()) == pytest.approx([2001, 10_005, 5, 1], rel=0.005)


def test_censored_rows_are_absent_whatever_a_query_names(curator):
    area = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]]}
    table = {"lat": [1.0] * 30 + [5.0] * 20, "lon": [1.0] * 50}
    policy = {"censor": {"latitude": "lat", "longitude": "lon", "area": area}}
    name = curator.upload(table, policy=policy | {"columns": {"lat": {"hidden": True}}})
    assert curator.query(f"SELECT COUNT(*) FROM {name}", epsilon=100).rows == [{"count": 20}]

"""Public groups that the filter rules out are absent, and all the others are there."""

import datetime

import pytest

from veilstat.core.columns import Column, ColumnType
from veilstat.dp.queries.parsing.sql import query_from_sql
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.engines.allowed_groups import allowed_groups
from veilstat.engines.duck import engine_for
from veilstat.engines.groups import all_combinations
from veilstat.privacy.policy import Rules, bind_policy

TYPES = {
    "region": "text",
    "sex": "text",
    "name": "text",
    "age": "integer",
    "pay": "number",
    "smoker": "boolean",
    "day": "date",
    "at_time": "timestamp",
}
DECLARED = {"region": {"values": ["north", "south", "east", None]}, "sex": {"values": ["f", "m"]}}
POLICY = bind_policy(
    Rules(privacy_unit=None, columns=DECLARED),
    tuple(Column(name, ColumnType(kind)) for name, kind in TYPES.items()),
)
BAND = "CASE WHEN age < 18 THEN 'child' WHEN age < 65 THEN 'adult' WHEN age >= 65 THEN 'old' END"
DECADE = "WIDTH_BUCKET(age, 0, 50, 5)"
ALL_REGIONS = DECLARED["region"]["values"]

ALLOWED = [
    ("region", "region IN ('north', 'south', 'west')", ["north", "south"]),
    ("region", "region <> 'north'", ["south", "east"]),
    ("region", "NOT (region = 'north' OR age > 3)", ["south", "east"]),
    ("region", "region = 'north' AND age > 3", ["north"]),
    ("region", "region = 'north' OR age > 3", ALL_REGIONS),
    ("region", "age > 3", ALL_REGIONS),
    ("region", "region IS NULL", [None]),
    ("region", "UPPER(region) LIKE '%TH'", ["north", "south"]),
    ("region", "COALESCE(region, 'east') = 'east'", ["east", None]),
    ("region", "region = name", ["north", "south", "east"]),
    ("region", "(region = 'north' OR smoker) IS NOT TRUE", ["south", "east", None]),
    ("region", "(region = 'north' AND smoker) IS TRUE", ["north"]),
    ("region", "CASE WHEN region = 'east' THEN age ELSE 0 END > 5", ["east"]),
    ("region", "CASE WHEN smoker THEN region = 'east' ELSE region IS NULL END", ["east", None]),
    ("region", "region = 'west'", []),
    ("region", "1 = 0", []),
    ("name", "name IN ('a', 'b', 'c') AND name IN ('b', 'c') AND name <> 'c'", ["b"]),
    (
        "region, sex",
        "region = 'north' AND sex = 'f' OR region = 'east' AND age > 1",
        [("north", "f"), ("east", "f"), ("east", "m")],
    ),
    ("MONTH(day)", "MONTH(day) IN (1, 2)", [1, 2]),
    ("MONTH(day)", "day BETWEEN '2020-11-30' AND '2021-02-01'", [1, 2, 11, 12]),
    ("MONTH(day)", "day > '2020-11-30' AND day < '2021-02-01'", [1, 12]),
    ("MONTH(day)", "YEAR(day) = 2021 AND day < '2021-03-01'", [1, 2]),
    ("MONTH(day)", "QUARTER(day) = 2", [4, 5, 6]),
    ("MONTH(day)", "DATE_TRUNC('quarter', day) = '2021-10-01'", [10, 11, 12]),
    ("MONTH(day)", "day > '2021-06-01'", [*range(1, 13)]),
    ("MONTH(day)", "day < '0001-03-01' OR day > '9999-12-30'", [1, 2, 12]),
    ("MONTH(day)", "DAY(day) = 31", [1, 3, 5, 7, 8, 10, 12]),
    ("MONTH(at_time)", "CAST(at_time AS DATE) = '2021-05-31'", [5]),
    ("DAY(day)", "MONTH(day) = 2", [*range(1, 30)]),
    ("WEEK(day)", "day IN ('2021-01-03', '2021-01-04')", [1, 53]),
    ("HOUR(at_time)", "at_time > '2021-01-01 22:59' AND at_time < '2021-01-02 01:00'", [0, 22, 23]),
    (
        "DAYOFWEEK(at_time), HOUR(at_time)",
        "at_time BETWEEN '2021-01-02 23:30' AND '2021-01-03 00:30'",
        [(0, 0), (6, 23)],
    ),
    (
        "WEEK(at_time), MINUTE(at_time)",  # too many to try together
        "WEEK(at_time) = 2 AND MINUTE(at_time) < 2",
        [(2, 0), (2, 1)],
    ),
    (DECADE, "age BETWEEN 20 AND 39", [3, 4]),
    (DECADE, "age > 19 AND age <= 40", [3, 4, 5]),
    (DECADE, "2 * age + 1 > 80", [5, 6]),
    (DECADE, "FLOOR(age / 20) = 1", [3, 4]),
    (DECADE, "ABS(age) < 10", [0, 1]),
    (DECADE, "age > pay", [0, 1, 2, 3, 4, 5, 6]),
    (DECADE, "age IS NULL OR age = 7", [1, None]),
    ("WIDTH_BUCKET(pay, 0, 50, 5)", "pay > 19 AND pay < 40", [2, 3, 4]),
    ("WIDTH_BUCKET(pay, 0, 0.5, 5)", "pay >= 0.1 + 0.2 AND pay * 100 < 40", [4]),
    (BAND, "age >= 18", ["adult", "old"]),
    (BAND, "age > 64 OR age < 0", ["child", "old"]),
    ("age > 50", "age > 60", [True]),
    ("age IS NULL", "age <> 3", [False]),
    ("name LIKE 'A%'", "NOT name LIKE 'A%'", [False]),
    ("name < 'M'", "name IN ('Zoe', 'Max')", [False]),
    ("age + pay > 5", "age + pay > 7 AND smoker", [True]),
    (
        f"sex, {BAND}",
        "age >= 65 OR sex = 'f' AND age > 17",
        [("f", "adult"), ("f", "old"), ("m", "old")],
    ),
    ("region, region = 'east'", "region > 'o' OR region < 'f'", [("south", False), ("east", True)]),
]


@pytest.mark.parametrize(("keys", "condition", "expected"), ALLOWED)
def test_only_groups_that_a_matching_row_could_fall_in_are_kept(
    local_settings, keys, condition, expected
):
    sql = f"SELECT COUNT(*) FROM t WHERE {condition} GROUP BY {keys}"
    query = query_from_sql(parse_select(sql), POLICY)
    with engine_for(local_settings).session() as session:
        groups = allowed_groups(session, query, all_combinations(query.keys, None))
    rows = [tuple(row.values()) for row in groups.to_pylist()]
    assert [row if len(row) > 1 else row[0] for row in rows] == expected


def test_an_excluded_group_cannot_come_first(curator):
    table = {"region": ["north", "south", "east"] * 200, "x": [1.0, 2.0, 3.0] * 200}
    columns = {"region": {"values": ["north", "south", "east", "west"]}, "x": {"bounds": [0, 99]}}
    name = curator.upload(table, policy={"columns": columns})
    sql = f"SELECT region FROM {name} WHERE region IN ('north', 'south') GROUP BY 1"
    assert curator.query(f"{sql} ORDER BY AVG(x) DESC", epsilon=50).rows == [
        {"region": "south"},
        {"region": "north"},
    ]
    sql = f"SELECT region, COUNT(*) FROM {name} WHERE region = 'up' GROUP BY 1"
    assert curator.query(sql, epsilon=1).rows == []


def test_public_months_are_crossed_only_with_the_selected_years_that_have_them(curator):
    days = [datetime.date(2020, 12, 24), datetime.date(2021, 2, 1)] * 200
    name = curator.upload({"day": days}, policy={})
    answer = curator.query(
        f"SELECT YEAR(day) AS y, MONTH(day) AS m, COUNT(*) FROM {name}"
        " WHERE day BETWEEN '2020-12-01' AND '2021-02-28' GROUP BY 1, 2 ORDER BY 1, 2",
        epsilon=10,
    )
    assert [(row["y"], row["m"]) for row in answer.rows] == [(2020, 12), (2021, 1), (2021, 2)]

"""Functions of numbers, text and times have DuckDB's values, and no row can make one fail."""

import datetime

import duckdb
import pyarrow as pa
import pytest
from sqlglot import exp

from tests.support.local_release import policy_for, store
from tests.veilstat.dp.queries.test_differential import comparable
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.sql import query_from_sql
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.engines.abilities import EngineKind
from veilstat.engines.expressions import ExpressionCompiler
from veilstat.engines.session import Statement
from veilstat.privacy.plan.spans import span
from veilstat_server.datasets.storage import open_version

TIMES = ["2024-01-31 23:30", "2024-03-31 01:00", "1969-12-31 23:59:59", "2023-10-29 00:59"]
TIMES += ["9999-12-31 23:59:59", "0001-01-01 00:00"]
ORDINARY = 4  # the other rows are extreme
TABLE = pa.table(
    {
        "id": range(7),
        "n": [7, -7, 0, 12, 2**63 - 1, -(2**63), None],
        "x": [2.5, 0.04, 9.0, 1.005, -1e308, float("inf"), None],
        "s": ["a%b", "a_b!", "Łódź", "ab\nab", "x" * 9000, "%", None],
        "at": [*map(datetime.datetime.fromisoformat, TIMES), None],
        "day": [*(datetime.date.fromisoformat(time[:10]) for time in TIMES), None],
    }
)
SAME = [
    *("n % 3", "(n + 1) % 5", "FLOOR(x) % 2", "LN(x)", "SQRT(x)", "EXP(x)", "POWER(x, 0.5)"),
    *("POWER(2, n)", "LENGTH(s)", "RIGHT(s, 2)", "LEFT(s, 3)", "SUBSTRING(s, 2)", "s LIKE 'a%b%b'"),
    *("s LIKE 'a!%_' ESCAPE '!'", "s NOT LIKE '%!!' ESCAPE '!'", "s ILIKE 'ł_D%'"),
    *("CONTAINS(s, '%')", "STARTS_WITH(s, 'a_')", "ENDS_WITH(s, 'b')", "CAST(n > 0 AS INTEGER)"),
    *(
        '"at" + INTERVAL 1 MONTH',
        '"at" - INTERVAL 90 MINUTE',
        "day + 30",
        "day - DATE '2000-01-01'",
    ),
    *("DATE(day - INTERVAL 1 YEAR)", "day + INTERVAL 5 HOUR", "CAST(day AS TIMESTAMP)"),
    *("DATE_DIFF('month', day, DATE '2024-02-01')", "DATE_DIFF('hour', day, \"at\")"),
    "\"at\" AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Oslo'",
]
OWN = {
    "LN(n)": [pytest.approx(1.9459101), None, None],
    "SQRT(n + 2)": [3, None, pytest.approx(2**0.5)],
    "POWER(n, 0.5) IS NULL": [False, True, False],
    "CAST(x AS DECIMAL(9, 1))": [2.5, 0, 9],
    "CAST(x AS INTEGER)": [3, 0, 9],
    "HOUR(\"at\" AT TIME ZONE 'Asia/Tokyo')": [8, 10, 8],
}


@pytest.fixture(scope="module")
def version(local_settings):
    return store(local_settings, TABLE)


def expression(version, text):
    query = query_from_sql(parse_select(f"SELECT COUNT({text}) FROM t"), policy_for(version))
    return query.aggregates[0].value


def values(settings, version, texts):
    compiler = ExpressionCompiler(version.columns)
    cells = [compiler.compile(expression(version, text)) for text in texts]
    with open_version(settings, version) as session:
        select = exp.select(*cells).from_(session.rows()).order_by("c0")
        found = session.run(Statement(select, compiler.parameters))
    return [list(map(comparable, column.to_pylist())) for column in found.columns]


def test_each_has_duckdbs_value(local_settings, version):
    with duckdb.connect(config={"threads": 1}) as plain:
        plain.register("t", TABLE.slice(0, ORDINARY))
        expected = zip(*plain.execute(f"SELECT {', '.join(SAME)} FROM t").fetchall(), strict=True)
    for text, found, wanted in zip(
        SAME, values(local_settings, version, SAME), expected, strict=True
    ):
        assert (text, found[:ORDINARY], found[-1]) == (text, list(map(comparable, wanted)), None)


def test_what_has_no_value_is_missing(local_settings, version):
    found = values(local_settings, version, OWN)
    assert [column[:3] for column in found] == list(OWN.values())
    later, earlier = values(local_settings, version, ["day + 1", '"at" - INTERVAL 1 SECOND'])
    assert (later[4:6], earlier[4:6]) == ([None, "0001-01-02"], ["9999-12-31T23:59:58", None])


@pytest.mark.parametrize("text", ["LN(x)", "SQRT(x)", "EXP(x)", "POWER(x, -0.5)", "n % 5"])
def test_bounds_follow_through(local_settings, version, text):
    known = {column: {"x": (0.04, 9), "n": (-7, 12)}.get(column.name) for column in version.columns}
    low, high = span(expression(version, text), known)
    [found] = values(local_settings, version, [text])
    assert -5 < low - 1e-9 <= min(found[:ORDINARY]) <= max(found[:ORDINARY]) <= high + 1e-9 < 1e4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x % 2", "whole number"),
        ("n % id", "whole constant"),
        ("\"at\" AT TIME ZONE 'BST'", "no time zone"),
        ("IF(id = 1, \"at\", NULL) AT TIME ZONE 'Asia/Tokyo'", "takes a column"),
        ("day + INTERVAL 99999 YEAR", "outside the years"),
        ("day + 9000000000000000000", "outside the years"),
        ("s LIKE 'a!' ESCAPE '!'", "ends with its ESCAPE"),
    ],
)
def test_a_refusal_names_its_cause(version, text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        expression(version, text)


def test_spark_refuses_what_it_is_not_held_to(version):
    with pytest.raises(InvalidRequest, match="On Spark there is no"):
        EngineKind.SPARK.check_nesting(policy_for(version), [expression(version, "1 + n % 2")])

"""A value that the noise hides is SQL's null, and an open end stays open through arithmetic."""

from math import inf, nan

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from veilstat.core.columns import Column, ColumnType
from veilstat.dp.queries.parsing.sql import query_from_sql
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.engines.duck import engine_for
from veilstat.engines.presentation import present
from veilstat.privacy.plan.query import aggregate_column, key_column
from veilstat.privacy.plan.spans import span
from veilstat.privacy.policy import Rules, bind_policy

POLICY = bind_policy(
    Rules(privacy_unit=None), (Column("k", ColumnType.INTEGER), Column("x", ColumnType.NUMBER))
)
KEYS, SUMS = [1, 2, 3, 4], [5.0, nan, -2.0, nan]


def parsed(sql):
    return query_from_sql(parse_select(sql), POLICY)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k, SUM(x) FROM t GROUP BY k",
        "SELECT k, SUM(x) * 0, COALESCE(SUM(x), 7), SUM(x) IS NULL FROM t GROUP BY k ORDER BY k",
        "SELECT k FROM t GROUP BY k HAVING SUM(x) > 0",
        "SELECT k FROM t GROUP BY k HAVING NOT SUM(x) > 0",
        "SELECT k FROM t GROUP BY k HAVING SUM(x) IS NULL OR SUM(x) <> 5 ORDER BY k",
        "SELECT k FROM t GROUP BY k ORDER BY SUM(x), k",
        "SELECT k FROM t GROUP BY k ORDER BY SUM(x) DESC, k LIMIT 3",
        "SELECT k FROM t GROUP BY k ORDER BY SUM(x) DESC NULLS FIRST, k",
    ],
)
def test_a_hidden_value_is_treated_as_null(local_settings, sql):
    query = parsed(sql)
    results = {key_column(0, query.keys[0]): pa.array(KEYS), aggregate_column(0): pa.array(SUMS)}
    with engine_for(local_settings).session() as session:
        _, columns = present(session, results, query.presentation)
    table = pa.table({"k": KEYS, "x": pa.array(SUMS, from_pandas=True)})
    with duckdb.connect() as plain:
        order = "" if "ORDER" in sql else " ORDER BY k"
        expected = plain.register("t", table).execute(sql + order).fetchall()
    assert list(zip(*(column.to_pylist() for column in columns), strict=True)) == expected


@pytest.mark.parametrize(
    ("output", "first", "second", "expected"),
    [
        ("SUM(x) + AVG(x)", (1, inf), (2, 3), (3, inf)),
        ("SUM(x) - AVG(x)", (1, 2), (2, inf), (-inf, 0)),
        ("SUM(x) * AVG(x)", (0, 5), (1, inf), (0, inf)),
        ("SUM(x) / AVG(x)", (1, inf), (1, inf), (0, inf)),
        ("SUM(x) / AVG(x)", (4, 6), (2, inf), (0, 3)),
        ("ABS(SUM(x)) + AVG(x)", (nan, nan), (1, 2), (1, inf)),
        ("ROUND(SUM(x) + AVG(x), 1)", (1.26, inf), (0, 1), (1.3, inf)),
        ("COALESCE(SUM(x), AVG(x))", (nan, nan), (1, 2), (-inf, inf)),
    ],
)
def test_an_open_end_stays_open_and_the_other_stays_known(output, first, second, expected):
    [(_, expression)] = parsed(f"SELECT {output} FROM t").presentation.outputs
    known = {
        aggregate_column(i): tuple(np.array([ends]).T) for i, ends in enumerate([first, second])
    }
    assert tuple(end.item() for end in span(expression, known)) == expected

"""Generated statements on generated tables give DuckDB's results, before the noise."""

import datetime
from decimal import Decimal

import duckdb
import pytest
from sqlglot import exp

from tests.support.local_release import local_release, meter_for, policy_for, store
from tests.veilstat.dp.queries.generated_sql import COLUMNS, Generator, generated_table
from veilstat.dp.queries.measure import measure
from veilstat.dp.queries.parsing.sql import query_from_sql
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest
from veilstat.dp.queries.results import answer_from
from veilstat.engines.allowed_groups import allowed_groups
from veilstat.engines.expressions import ExpressionCompiler
from veilstat.engines.groups import all_combinations
from veilstat.engines.session import Statement
from veilstat_server.datasets.storage import open_version


class Tables:
    """The same rows as an upload and in plain DuckDB, where NaN is made missing as on upload."""

    def __init__(self, settings, plain, seed):
        table = generated_table(seed, rows=300)
        self.settings, self.version = settings, store(settings, table)
        self.policy = policy_for(self.version, columns=COLUMNS)
        self._plain = plain.register("given", table)
        plain.execute("CREATE TABLE t AS SELECT * REPLACE (NULLIF(x, 'NaN') AS x) FROM given")

    def expected(self, sql):
        return [list(map(comparable, row)) for row in self._plain.execute(sql).fetchall()]

    def query(self, sql):
        return query_from_sql(parse_select(sql), self.policy)

    def session(self):
        return open_version(self.settings, self.version)


@pytest.fixture(scope="module", params=range(2))
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def tables(local_settings, seed):
    with duckdb.connect(config={"threads": 1}) as plain:
        yield Tables(local_settings, plain, seed)


def comparable(value):
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None).isoformat()
    if isinstance(value, datetime.date):
        return value.isoformat()
    return float(value) if isinstance(value, Decimal) else value


def on_grid(value):
    return pytest.approx(value, rel=1e-5, abs=2e-3) if type(value) in (int, float) else value


def test_every_expression_has_duckdbs_value_on_every_row(tables, seed):
    draw = Generator(seed)
    texts = [draw.any(depth) for depth in (1, 2, 2, 3) * 20]
    compiler = ExpressionCompiler(tables.policy.columns)
    values = [
        compiler.compile(tables.query(f"SELECT COUNT({text}) FROM t").aggregates[0].value)
        for text in texts
    ]
    with tables.session() as session:
        select = exp.select(*values, copy=False).from_(session.rows(), copy=False)
        found = session.run(Statement(select.order_by("c0", copy=False), compiler.parameters))
    expected = zip(*tables.expected(f"SELECT {', '.join(texts)} FROM t ORDER BY id"), strict=True)
    for text, column, wanted in zip(texts, found.columns, expected, strict=True):
        assert tuple(map(comparable, column.to_pylist())) == wanted, text


def test_no_group_that_has_a_matching_row_is_left_out(tables, seed):
    draw, left_out = Generator(seed), 0
    with tables.session() as session:
        for _ in range(30):
            keys = list(dict.fromkeys(draw.public_key() for _ in range(draw.pick([1, 2]))))
            related = f"{draw.pick(keys)} IS {draw.pick(['', 'NOT'])} NULL"
            condition = f"{draw.test(2)} {draw.pick(['AND', 'OR'])} {related} AND {draw.test(0)}"
            rest = f"FROM t WHERE {condition} GROUP BY {', '.join(keys)}"
            query = tables.query(f"SELECT COUNT(*) {rest}")
            if len(query.keys) < len(keys) or any(key.values is None for key in query.keys):
                continue
            groups = all_combinations(query.keys, None)
            kept = allowed_groups(session, query, groups)
            left_out += len(groups) - len(kept)
            expected = set(map(tuple, tables.expected(f"SELECT {', '.join(keys)} {rest}")))
            assert expected <= {tuple(row.values()) for row in kept.to_pylist()}, rest
    assert left_out


def test_statements_give_duckdbs_rows_before_noise(tables, seed, monkeypatch):
    monkeypatch.setattr("veilstat.privacy.meter.add_noise", lambda _, exact: exact)
    draw, rows = Generator(seed), 0
    for _ in range(20):
        sql = draw.statement()
        design = prepare(QueryRequest(sql=sql, epsilon=1))[1](tables.policy)
        meter = meter_for(epsilon=10_000, selects_keys=design.selects_keys)
        with local_release(tables.settings, tables.version, tables.policy, meter) as release:
            answer = answer_from(design, measure(design, release), release)
        found = [list(map(comparable, row.values())) for row in answer.rows]
        assert found == [list(map(on_grid, row)) for row in tables.expected(sql)], sql
        rows += len(found)
    assert rows > 10

"""Before noise, Spark and DuckDB must give the very same integers, on any rows."""

import random

import numpy as np
import pytest
import shapely
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.spark.support import INTEGERS, MOMENTS, NUMBERS, TEXTS, awkward_table, on_both
from tests.support.local_release import RecordingMeter, meter_for, policy_for
from tests.veilstat.dp.heatmaps.support import MAP, SITE
from tests.veilstat.dp.queries.generated_sql import Generator, generated_table
from veilstat.core.columns import ColumnType
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.dp.queries.measure import measure
from veilstat.dp.queries.parsing.sql import query_from_sql
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest
from veilstat.dp.release import Release
from veilstat.engines.points import PointScan
from veilstat.engines.scan import Scan
from veilstat.privacy.budgets import Charged
from veilstat.privacy.plan import operations as build
from veilstat.privacy.plan.expressions import Operation, Period
from veilstat.privacy.plan.terms import OnGrid, Rows
from veilstat_server.datasets.storage import open_rows

SEEDS = st.integers(0, 2**32)
COMPARISONS = [Operation(name) for name in ("=", "!=", "<", "<=", ">", ">=")]
CONSTANTS = {
    ColumnType.NUMBER: [x for x in NUMBERS if abs(x) < 1e100],
    ColumnType.INTEGER: INTEGERS[:-1],
    ColumnType.TEXT: TEXTS,
    ColumnType.BOOLEAN: [True, False],
    ColumnType.DATE: [moment.date() for moment in MOMENTS],
    ColumnType.TIMESTAMP: MOMENTS,
}


def few(examples):
    """A statement takes Spark half a second, so each example is large and none is shrunk."""
    return settings(max_examples=examples, phases=[Phase.generate])


class Expressions:
    """Draws well-typed expressions from every operation that a query can use."""

    def __init__(self, columns, seed):
        self.columns, self.pick = columns, random.Random(seed).choice

    def of(self, kind, depth):
        if depth == 0:
            return self.pick([column for column in self.columns if column.type is kind])
        return self.pick(self.makers(kind, lambda other: self.of(other, depth - 1)))()

    def constant(self, kind):
        return build.constant(self.pick(CONSTANTS[kind]))

    def makers(self, kind, operand):
        pick, any_kind = self.pick, self.pick(list(ColumnType))
        numeric = pick([ColumnType.NUMBER, ColumnType.INTEGER])
        time = pick([ColumnType.DATE, ColumnType.TIMESTAMP])

        def either(kind):
            return pick([operand, self.constant])(kind)

        def arithmetic(names, *operands):
            return build.arithmetic(Operation(pick(names)), *operands)

        def pattern():
            text = pick([text for text in TEXTS if text and "%" not in text])[:2]
            return pick(["{}%", "%{}", "%{}%"]).format(text)

        own = {
            ColumnType.BOOLEAN: [
                lambda: build.compare(pick(COMPARISONS), operand(any_kind), either(any_kind)),
                lambda: build.compare(
                    pick(COMPARISONS), operand(numeric), either(ColumnType.NUMBER)
                ),
                lambda: build.is_in(operand(any_kind), CONSTANTS[any_kind][:: pick([1, 3])]),
                lambda: build.is_null(operand(any_kind)),
                lambda: build.like(operand(ColumnType.TEXT), pattern()),
                lambda: build.logical(Operation(pick(["and", "or"])), operand(kind), operand(kind)),
                lambda: build.logical(Operation.NOT, operand(kind)),
            ],
            ColumnType.NUMBER: [
                lambda: arithmetic("+-*/", operand(numeric), either(kind)),
                lambda: arithmetic(["floor", "ceil", "round", "abs"], operand(kind)),
                lambda: arithmetic(["floor", "ceil"], arithmetic(["ceil"], operand(numeric))),
                lambda: build.rounded(operand(numeric), pick([-1, 1, 15])),
            ],
            ColumnType.INTEGER: [
                lambda: build.date_part(pick(list(Period)), operand(time)),
                lambda: build.bucket(operand(numeric), -2.5, pick([2.5, 1e19]), pick([5, 10_000])),
            ],
            ColumnType.TEXT: [
                lambda: build.change_case(Operation(pick(["lower", "upper"])), operand(kind))
            ],
            ColumnType.DATE: [
                lambda: build.start_of(
                    pick(["year", "quarter", "month", "week", "day"]), operand(time)
                )
            ],
            ColumnType.TIMESTAMP: [lambda: build.start_of(pick(["hour", "minute"]), operand(time))],
        }[kind]
        return [
            *own * 3,
            lambda: build.case([operand(ColumnType.BOOLEAN)], [operand(kind), either(kind)]),
            lambda: build.coalesce([operand(kind), either(kind)]),
        ]


@few(10)
@given(SEEDS)
def test_every_expression_has_the_same_value_on_every_row(both_engines, lake, seed):
    versions = on_both(both_engines, lake, awkward_table(seed, 600))
    policy = policy_for(versions[0])
    draw = Expressions(policy.columns, seed)
    numbers = [draw.of(ColumnType.NUMBER, depth) for depth in (0, 1, 2)]
    keys = [
        *policy.columns,
        *(draw.of(kind, depth) for kind in ColumnType for depth in (1, 1, 1, 2, 2, 3)),
    ]
    terms = [OnGrid.from_low(number, -2.5, 2**30 - 2.5) for number in numbers]
    terms += [OnGrid.from_zero(number, -7.3, 11) for number in numbers]

    def values(version):
        with open_rows(both_engines, version) as session:
            columns = Scan(session, policy, Rows()).each_row(keys, terms)
        return [column.take(np.argsort(columns[0])).to_pylist() for column in columns]

    for asked, embedded, clustered in zip([*keys, *terms], *map(values, versions), strict=True):
        assert clustered == embedded, asked


def test_decimal_arithmetic_has_the_same_value_on_every_row(both_engines, lake):
    versions = on_both(both_engines, lake, generated_table(0, rows=600))
    policy, draw = policy_for(versions[0]), Generator(0)
    texts = ["FLOOR(price * 100)", "WIDTH_BUCKET(price, 0.1, 0.4, 30)", "price * 1 = price + rate"]
    texts += [draw.decimal(depth) for depth in (1, 2) * 8]
    keys = [policy.column("id")]
    for text in texts:
        query = query_from_sql(parse_select(f"SELECT COUNT({text}) FROM t"), policy)
        keys.append(query.aggregates[0].value)

    def values(version):
        with open_rows(both_engines, version) as session:
            columns = Scan(session, policy, Rows()).each_row(keys, [])
        return [column.take(np.argsort(columns[0])).to_pylist() for column in columns]

    embedded, clustered = map(values, versions)
    assert clustered == embedded
    assert 1999 in clustered[1]


COLUMNS = {
    "x": {"bounds": [-3, 20]},
    "flag": {"values": [True, None]},
    "w": {"bounds": [0, 50]},
    "name": {"values": [*TEXTS[4:20], "red", None]},
}
POLICIES = {
    "rows": {},
    "people": {"privacy_unit": "who", "max_rows_per_unit": 3},
    "weighted, censored people with no cap": {
        "privacy_unit": "who",
        "weight": "w",
        "censor": {"latitude": "lat", "longitude": "lon", "area": SITE},
    },
}
QUERIES = [
    "SELECT COUNT(*), SUM(x), AVG(single), COUNT(born) FILTER (WHERE flag) AS b FROM t",
    "SELECT name, flag, COUNT(*), VARIANCE(x) FROM t WHERE seen > '2021-03-28' GROUP BY 1, 2",
    "SELECT flag, COUNT(*), SUM(single), STDDEV(single) FROM t GROUP BY 1",
    "SELECT name, QUANTILE(x, [0.1, 0.5]) FROM t WHERE n != 7 OR x IS NULL GROUP BY 1",
    "SELECT HOUR(zoned), MEDIAN(n), COUNT(*) AS c FROM t GROUP BY 1 HAVING c > 1 ORDER BY c",
]
DISTINCT = "SELECT UPPER(name) = 'GREEN', COUNT(DISTINCT who) FROM t WHERE n < 9 GROUP BY 1"


@pytest.mark.parametrize("rules", POLICIES)
@few(2)
@given(SEEDS)
def test_queries_measure_the_same_integers(both_engines, lake, rules, seed):
    versions = on_both(both_engines, lake, awkward_table(seed, 2000))
    policy = policy_for(versions[0], columns=COLUMNS, **POLICIES[rules])
    with open_rows(both_engines, versions[0]) as duck, open_rows(both_engines, versions[1]) as far:
        for sql in [*QUERIES, *[DISTINCT] * bool(policy.unit)]:
            design = prepare(QueryRequest(sql=sql, epsilon=50))[1](policy)
            embedded, clustered = (meter_for(epsilon=50, kind=RecordingMeter) for _ in range(2))
            clustered.script = embedded.records
            for meter, session in ((embedded, duck), (clustered, far)):
                measure(design, Release("test", 1, policy, meter, Charged(), session))
            assert any(exact.any() for exact, _, _ in embedded.records)
            for first, second in zip(embedded.records, clustered.records, strict=True):
                assert np.array_equal(first[0], second[0]), sql


@few(2)
@given(SEEDS)
def test_the_same_keys_are_candidates_with_the_same_counts(both_engines, lake, seed):
    versions = on_both(both_engines, lake, awkward_table(seed, 3000))

    def votes(version, names, **rules):
        policy = policy_for(version, **rules)
        with open_rows(both_engines, version) as session:
            keys, counts = Scan(session, policy, Rows()).candidate_keys(
                list(map(policy.column, names)), 1
            )
        return dict(zip(map(repr, keys.to_pylist()), counts.values.tolist(), strict=True))

    for names, rules in [
        (["name", "x"], {}),
        (["zoned", "born", "flag"], {"privacy_unit": "id"}),
        (["who"], {"privacy_unit": "who"}),
    ]:
        embedded, clustered = (votes(version, names, **rules) for version in versions)
        assert clustered == embedded
    # Each engine's own hash picks among a unit's several keys. Either way it counts once.
    embedded, clustered = (votes(version, ["name"], privacy_unit="who") for version in versions)
    assert sum(clustered.values()) == sum(embedded.values())
    assert len(clustered) > 5


LAKE = shapely.geometry.mapping(shapely.Point(10.3, 50.7).buffer(0.2, quad_segs=40))
BERLIN = {"start": "2021-01-01", "end": "2022-01-01", "time_zone": "Europe/Berlin"}
MAPS = [
    {"censor": LAKE, "where": [{"column": "n", "op": "<", "value": 15}]},
    {"time": {"column": "seen", "step": "P1M", **BERLIN}, "measure": "people", "censor": LAKE},
    {"time": {"column": "born", "step": "P7D", **BERLIN}, "bbox": [-1, -1, 11, 51]},
    {
        "time": {"column": "zoned", "repeat": "hour_of_day", "time_zone": "Australia/Lord_Howe"},
        "measure": "time",
        "max_gap_seconds": 86400,
    },
]


@pytest.mark.parametrize("rules", ["rows", "weighted, censored people with no cap"])
@few(2)
@given(SEEDS)
def test_heat_maps_measure_the_same_integers(both_engines, lake, rules, seed):
    versions = on_both(both_engines, lake, awkward_table(seed, 6000))
    policy = policy_for(versions[0], columns=COLUMNS, **POLICIES[rules])
    with open_rows(both_engines, versions[0]) as duck, open_rows(both_engines, versions[1]) as far:
        for fields in MAPS:
            plan = plan_map(HeatmapRequest(**MAP | fields), policy)
            embedded, clustered = (PointScan(s, policy, plan.binning) for s in (duck, far))
            cap = plan.design.cap or 6 * plan.design.amount_per_point
            assert embedded.weights(cap).values.any()
            assert np.array_equal(clustered.weights(cap).values, embedded.weights(cap).values), (
                fields
            )
            assert sorted(zip(*clustered.unit_sizes(), strict=True)) == sorted(
                zip(*embedded.unit_sizes(), strict=True)
            )

"""One more privacy unit, with any rows, moves no exact vector by more than its sensitivity."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.local_release import RecordingMeter, meter_for, policy_for, store
from tests.veilstat.dp.queries.local import measurer
from veilstat.engines.scan import Scan
from veilstat.privacy.plan.terms import Rows
from veilstat_server.datasets.storage import open_version

pytestmark = pytest.mark.slow

SCHEMA = pa.schema({"u": pa.int64(), "k": pa.int64(), "x": pa.float64(), "w": pa.float64()})
NUMBERS = st.one_of(
    st.floats(-12, 12), st.sampled_from([None, math.nan, math.inf, -math.inf, 1e308, -0.0, 5e-324])
)
ROW = st.fixed_dictionaries({"k": st.sampled_from([0, 1, 2, 3, None]), "x": NUMBERS, "w": NUMBERS})
OTHERS = st.lists(st.tuples(st.integers(1, 6), ROW), max_size=25)
AGGREGATES = [
    "COUNT(*)",
    "COUNT(x) FILTER (WHERE k > 0)",
    "SUM(x)",
    "SUM(x * w - 1)",
    "AVG(x)",
    "AVG(w / x)",
    "VARIANCE(x)",
    "MEDIAN(x)",
    "QUANTILE(x, 0.9)",
    "MEDIAN(k)",
]
TAILS = ["", "GROUP BY k", "WHERE x IS NULL OR x < 9 GROUP BY CASE WHEN k < 2 THEN 0 ELSE 1 END"]


def table_of(rows):
    return pa.Table.from_pylist([{"u": unit} | row for unit, row in rows], SCHEMA)


def exact_vectors(local_settings, tables, sql, rules):
    """For each measurement: the exact vector on either table, and the stated sensitivity."""
    meters = [meter_for(epsilon=20, kind=RecordingMeter) for _ in tables]
    meters[1].script = meters[0].records
    for table, meter in zip(tables, meters, strict=True):
        measurer(local_settings, store(local_settings, table), sql, rules)(meter)
    assert len(meters[0].records) == len(meters[1].records) > 0
    for (first, stated, _), (second, also_stated, _) in zip(
        *(m.records for m in meters), strict=True
    ):
        assert stated == also_stated
        yield first.astype(object), second.astype(object), stated


@st.composite
def neighbours(draw):
    is_user_level = draw(st.booleans())
    others = draw(OTHERS)
    newcomer = draw(st.lists(ROW, min_size=1, max_size=12 if is_user_level else 1))
    rows = draw(st.permutations(others + [(0, row) for row in newcomer]))
    columns = {"k": {"values": [0, 1, 2, None]}, "w": {"bounds": [0.5, 3]}}
    if bounds := draw(st.sampled_from([None, [-3, 7], [2, 2.1], [-9, -1]])):
        columns["x"] = {"bounds": bounds}
    rules = {"columns": columns, "weight": draw(st.sampled_from([None, "w"]))}
    choices = AGGREGATES
    if is_user_level:
        rules |= {"privacy_unit": "u", "max_rows_per_unit": draw(st.sampled_from([None, 1, 3, 7]))}
        choices = [*AGGREGATES, "COUNT(DISTINCT u)", "COUNT(DISTINCT u) FILTER (WHERE x > 0)"]
    chosen = draw(st.lists(st.sampled_from(choices), min_size=1, max_size=4, unique=True))
    selected = ", ".join(f"{aggregate} AS a{i}" for i, aggregate in enumerate(chosen))
    sql = f"SELECT {selected} FROM t {draw(st.sampled_from(TAILS))}"
    return (table_of(others), table_of(rows)), sql, rules


@settings(max_examples=80)
@given(neighbours())
def test_a_unit_moves_each_measurement_by_at_most_its_sensitivity(local_settings, case):
    for without, with_unit, sensitivity in exact_vectors(local_settings, *case):
        assert np.abs(with_unit - without).sum() <= sensitivity


@pytest.mark.parametrize("rows", [7, 1_000_000])
def test_a_unit_with_very_many_rows_comes_close_to_the_sensitivity_and_no_further(
    local_settings, rows
):
    values = np.resize([math.inf, 1e308, 7.0], rows)
    heavy = pa.table([np.zeros(rows, int), np.arange(rows) % 3, values, values], schema=SCHEMA)
    others = table_of([(1, {"k": 1, "x": 1.0, "w": 1.0})])
    columns = {"k": {"values": [0, 1, 2]}, "x": {"bounds": [-3, 7]}, "w": {"bounds": [0, 2]}}
    rules = {"privacy_unit": "u", "max_rows_per_unit": 3, "columns": columns}
    sql = "SELECT COUNT(*), VARIANCE(x), SUM(x), SUM(w), MEDIAN(x) FROM t GROUP BY k"
    tables = (others, pa.concat_tables([heavy, others]))
    for without, with_unit, sensitivity in exact_vectors(local_settings, tables, sql, rules):
        assert 0.99 * sensitivity < np.abs(with_unit - without).sum() <= sensitivity


def test_the_order_of_rows_changes_nothing_before_the_noise(local_settings):
    random, rows = np.random.default_rng(7), 200_000
    columns = [
        random.zipf(1.5, rows),
        random.integers(0, 3, rows),
        *random.lognormal(0, 9, (2, rows)),
    ]
    table = pa.table(columns, schema=SCHEMA)
    rules = {"privacy_unit": "u", "columns": {"k": {"values": [0, 1, 2]}}}
    sql = "SELECT SUM(x), VARIANCE(w), MEDIAN(x), COUNT(DISTINCT u) FROM t GROUP BY k"
    tables = (table, table.take(random.permutation(rows)))
    for first, second, _ in exact_vectors(local_settings, tables, sql, rules):
        assert (first == second).all()


@settings(max_examples=25)
@given(OTHERS, st.lists(ROW, min_size=1, max_size=8))
def test_a_unit_casts_one_vote_for_one_of_its_own_keys(local_settings, others, newcomer):
    def votes(rows):
        version = store(local_settings, table_of(rows))
        policy = policy_for(version, privacy_unit="u")
        with open_version(local_settings, version) as session:
            keys, counts = Scan(session, policy, Rows()).candidate_keys(policy.columns[1:3], 1)
        return dict(
            zip((tuple(key.values()) for key in keys.to_pylist()), counts.values, strict=True)
        )

    before, after = votes(others), votes([(0, row) for row in newcomer] + others)
    [(key, gain)] = [
        (k, after.get(k, 0) - before.get(k, 0))
        for k in before | after
        if after.get(k) != before.get(k)
    ]
    assert gain == 1
    assert key in [(row["k"], row["x"] if row["x"] == row["x"] else None) for row in newcomer]


def test_keys_with_equal_hashes_get_the_same_vote_in_any_order(local_settings):
    hashes_like_null = -2930909409056394622
    winners = []
    for keys in ([hashes_like_null, None], [None, hashes_like_null]):
        version = store(local_settings, {"u": [1, 1], "k": keys})
        policy = policy_for(version, privacy_unit="u")
        with open_version(local_settings, version) as session:
            winners.append(Scan(session, policy, Rows()).candidate_keys(policy.columns[1:], 1)[0])
    assert winners[0] == winners[1]


def test_grouping_in_parts_gives_the_same_integers(local_settings, monkeypatch):
    random = np.random.default_rng(8)
    version = store(local_settings, {"u": random.zipf(1.5, 5000), "k": random.integers(0, 3, 5000)})
    rules = {"privacy_unit": "u", "max_rows_per_unit": 2, "columns": {"k": {"values": [0, 1, 2]}}}
    sql = "SELECT COUNT(*), COUNT(DISTINCT u) FROM t WHERE u > 1 GROUP BY k"
    run = measurer(local_settings, version, sql, rules, max_groups_per_unit=2)
    run(whole := meter_for(kind=RecordingMeter))
    monkeypatch.setattr(
        "veilstat.engines.duck._BYTES_TO_GROUP_A_ROW", local_settings.query_memory // 999
    )
    run(in_parts := meter_for(kind=RecordingMeter))
    assert [r[0].tolist() for r in whole.records] == [r[0].tolist() for r in in_parts.records]

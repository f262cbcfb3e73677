"""The empirical audit of queries, on neighbouring tables that differ as much as they can.

Each table is cloned into many groups, so that one query gives many independent draws. Choices that
a query makes once for all groups (bounds, caps) are audited on whole queries.
"""

import dataclasses
from fractions import Fraction

import numpy as np
import pytest

from tests.support.audit import EFFORT, epsilon_lower_bound
from tests.support.local_release import meter_for, store
from tests.veilstat.dp.queries.local import measurer
from veilstat.engines.expressions import ExpressionCompiler
from veilstat.privacy.contributions import median_scores, unit_counts
from veilstat.privacy.meter import Meter

pytestmark = pytest.mark.slow

GROUPS, EPSILON, CAP = 4000, 1, 4
MECHANISMS = ["laplace", "gaussian"]


class HalfTheNoise(Meter):
    def calibrate(self, sensitivity, share):
        noise = super().calibrate(sensitivity, share)
        return dataclasses.replace(noise, scale=noise.scale / 2)


class ThresholdOneTooLow(Meter):
    def threshold(self, *shares):
        return super().threshold(*shares) - 1


@pytest.fixture(scope="module")
def clones(local_settings):
    """By level: groups of ordinary people, and the same with one extreme person in each."""

    def version(values, users):
        keys = np.repeat(np.arange(GROUPS), len(values))
        units = keys * 1000 + np.tile(users, GROUPS)
        table = {"k": keys, "u": units, "x": np.tile(values, GROUPS), "w": np.full(len(keys), 99.0)}
        return store(local_settings, table)

    values, users = [0.0] * 10 + [1.0] * 10, list(range(20))
    return {
        "rows": (version(values, users), version([*values, 5.0], [*users, 20])),
        "users": (version(values, users), version(values + [5.0] * 9, users + [20] * 9)),
    }


def audit(settings, clones, aggregate, level, mechanism="laplace", meter=Meter, runs=1, **rules):
    columns = {
        "k": {"values": list(range(GROUPS))},
        "x": {"bounds": [0, 1]},
        "w": {"bounds": [0, 2]},
    }
    if level == "users":
        rules |= {"privacy_unit": "u", "max_rows_per_unit": CAP}
    sql = f"SELECT {aggregate} FROM t GROUP BY k"
    scores = []
    for version in clones[level]:
        run = measurer(settings, version, sql, rules | {"columns": columns}, max_groups_per_unit=1)
        meters = (meter_for(mechanism, EPSILON, kind=meter) for _ in range(runs * EFFORT))
        draws = [run(one).estimates for one in meters]
        scores.append(np.concatenate([sum(e.values for e in draw.values()) for draw in draws]))
    return epsilon_lower_bound(*scores, delta=1e-6)


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("level", ["rows", "users"])
@pytest.mark.parametrize(
    "aggregate",
    ["COUNT(*)", "COUNT(x)", "SUM(x)", "AVG(x)", "COUNT(*), SUM(x)", "VARIANCE(x)", "MEDIAN(x)"],
)
def test_an_aggregate_leaks_no_more_than_its_charge(
    local_settings, clones, aggregate, level, mechanism
):
    assert audit(local_settings, clones, aggregate, level, mechanism) <= EPSILON


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_distinct_and_weighted_totals_leak_no_more_than_their_charge(
    local_settings, clones, mechanism
):
    assert audit(local_settings, clones, "COUNT(DISTINCT u)", "users", mechanism) <= EPSILON
    assert audit(local_settings, clones, "SUM(x)", "users", mechanism, weight="w") <= EPSILON


@pytest.mark.parametrize("level", ["rows", "users"])
@pytest.mark.parametrize("aggregate", ["COUNT(*)", "SUM(x)"])
def test_the_audit_catches_half_the_noise(local_settings, clones, aggregate, level):
    assert audit(local_settings, clones, aggregate, level, meter=HalfTheNoise, runs=4) > EPSILON


def test_the_audit_catches_a_missing_clamp(local_settings, clones, monkeypatch):
    monkeypatch.setattr(ExpressionCompiler, "clamp", lambda _self, value, _low, _high: value)
    assert audit(local_settings, clones, "SUM(x)", "rows") > EPSILON


def audit_selection(settings, mechanism, unit, meter):
    """Whether a key appears, with one person and with two. The delta is large, to be seen."""
    keys, epsilon, delta = 20_000 * EFFORT, 3, 0.05
    appears = []
    for people in (1, 2):
        table = {"k": np.repeat(np.arange(keys), people), "u": np.arange(keys * people)}
        sql, scores = "SELECT COUNT(*) FROM t GROUP BY k", np.zeros(keys)
        run = measurer(settings, store(settings, table), sql, {"privacy_unit": unit})
        measured = run(meter_for(mechanism, epsilon, delta, selects_keys=True, kind=meter))
        scores[measured.selected.keys.column(0).to_numpy()] = 1
        appears.append(scores)
    return epsilon_lower_bound(*appears, delta=delta) / epsilon


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("unit", [None, "u"])
def test_selection_leaks_no_more_than_its_charge(local_settings, mechanism, unit):
    assert audit_selection(local_settings, mechanism, unit, Meter) <= 1


def test_the_audit_catches_a_threshold_one_too_low(local_settings):
    assert audit_selection(local_settings, "laplace", None, ThresholdOneTooLow) > 1


def audit_ladder(settings, aggregate, unit, mechanism="laplace", meter=Meter, runs=4):
    """The newcomer's size lies on the top rung, where it stands out most."""
    groups, scores = 150, []
    for people in (60, 61):
        keys = np.repeat(np.arange(groups), people)
        table = {"k": keys, "u": np.arange(len(keys)), "x": np.full(len(keys), 4.0)}
        rules = {"privacy_unit": unit, "columns": {"k": {"values": list(range(groups))}}}
        run = measurer(
            settings, store(settings, table), f"SELECT {aggregate} FROM t GROUP BY k", rules
        )
        meters = [meter_for(mechanism, 2, kind=meter) for _ in range(runs * EFFORT)]
        draws = [run(one).estimates.values() for one in meters]
        scores.append(np.nan_to_num(np.concatenate([sum(e.values for e in d) for d in draws])))
    return epsilon_lower_bound(*scores, delta=1e-6) / 2


@pytest.mark.parametrize(
    ("aggregate", "unit", "mechanism"),
    [
        ("COUNT(*)", "u", "laplace"),
        ("SUM(x)", None, "gaussian"),
        ("SUM(x), AVG(x)", "u", "laplace"),
    ],
)
def test_a_ladder_leaks_no_more_than_its_charge(local_settings, aggregate, unit, mechanism):
    assert audit_ladder(local_settings, aggregate, unit, mechanism) <= 1


def test_the_audit_catches_a_ladder_with_too_little_noise(local_settings):
    class QuarterOfTheNoise(HalfTheNoise):
        def calibrate(self, sensitivity, share):
            return super().calibrate(sensitivity // 2, share)

    assert audit_ladder(local_settings, "SUM(x)", "u", meter=QuarterOfTheNoise, runs=12) > 1


@pytest.mark.parametrize(("understated", "is_private"), [(1, True), (4, False)])
def test_the_choice_of_a_median_leaks_no_more_than_its_charge(understated, is_private):
    def choices(cells):
        histograms = np.tile(cells, (2000 * EFFORT, 1)) * understated
        return meter_for().choose_each(median_scores(unit_counts(histograms)), Fraction(1))

    leak = epsilon_lower_bound(choices([6, 0, 5]), choices([6, 0, 6]))
    assert (leak <= EPSILON) == is_private

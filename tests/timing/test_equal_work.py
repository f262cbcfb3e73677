"""The engine's plans, and the rows that pass through them. No clock is read."""

import json

import pytest

from tests.support.local_release import meter_for, policy_for, store
from tests.timing.neighbours import IS_TARGET, JAGGED_AREA, MAP, PROBES, RULES, Probe, neighbours
from tests.veilstat.dp.queries.local import measurer
from veilstat.core.spatial.hexagons import Hexagons
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.engines import duck
from veilstat.engines.points import PointScan
from veilstat_server.datasets.storage import open_version

ROWS = 5000
PROBED = ["one_person", "capped", "zone_maps", "outlier_key", "ruled_out_groups", "selected_keys"]
PROBED += ["joined", "exists"]


@pytest.fixture(scope="module")
def versions(local_settings):
    return {size: store(local_settings, table) for size, table in neighbours(ROWS).items()}


@pytest.fixture
def work(monkeypatch):
    """Runs an action, and gives each operator's name and the number of rows that it made."""
    operators, sessions, written = [], [], duck._sql
    read_rows = duck.DuckSession.rows

    def rows(session):
        sessions.append(session)
        return read_rows(session)

    def note(node):
        operators.append((node["type"], node["intermediate_rows"]))
        for child in node.get("children", []):
            note(child)

    def explained(statement):
        sql = written(statement)
        if sessions and "FROM given" not in sql:
            explain = f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}"
            [(_, plan)] = sessions[-1].connection.execute(explain, statement.parameters).fetchall()
            for root in json.loads(plan).get("operator", []):
                note(root)
        return sql

    def work(action, *arguments):
        operators.clear()
        sessions.clear()
        action(*arguments)
        return list(operators)

    monkeypatch.setattr(duck.DuckSession, "rows", rows)
    monkeypatch.setattr(duck, "_sql", explained)
    return work


def differs(one, other):
    """Whether the plans differ, or an operator's rows by more than a few."""
    return len(one) != len(other) or any(
        name != other_name or abs(rows - other_rows) > 20
        for (name, rows), (other_name, other_rows) in zip(one, other, strict=True)
    )


def query(settings, version, probe):
    rules = RULES | {"privacy_unit": probe.unit}
    meter = meter_for(epsilon=0.001, delta=1e-12, selects_keys="DISTINCT" in probe.sql)
    measurer(settings, version, probe.sql, rules, **probe.options)(meter)


@pytest.mark.parametrize("name", PROBED)
def test_a_unit_changes_no_plan_and_adds_only_its_rows(local_settings, versions, work, name):
    without, *others = (work(query, local_settings, v, PROBES[name]) for v in versions.values())
    assert max(rows for _, rows in without) >= ROWS
    assert not any(differs(without, other) for other in others)


@pytest.mark.parametrize("masks_rows", [True, False])
@pytest.mark.parametrize("unit", ["uid", None])
@pytest.mark.parametrize("aggregate", ["COUNT(*)", "SUM(n)", "AVG(n)"])
def test_a_filter_that_passes_nobody_saves_no_work(
    local_settings, versions, work, monkeypatch, aggregate, unit, masks_rows
):
    monkeypatch.setattr(duck.DuckSession, "masks_rows", masks_rows)
    nobody, everybody = (
        work(query, local_settings, versions[0], Probe(sql, unit=unit))
        for sql in (f"SELECT {aggregate} FROM t WHERE {no} {IS_TARGET}" for no in ("", "NOT"))
    )
    totals = [sum(rows for _, rows in operators) for operators in (nobody, everybody)]
    assert (totals[0] > 0.9 * totals[1]) == masks_rows


@pytest.mark.parametrize("measure", ["presence", "people"])
@pytest.mark.parametrize(
    "cells",
    [{}, {"grid": None, "h3": 3}, {"censor": JAGGED_AREA}, {"latitude": "salary"}],
    ids=["grid", "h3", "censored", "no fix"],
)
def test_an_empty_map_takes_the_work_of_any_other(local_settings, versions, work, cells, measure):
    def weigh(version):
        policy = policy_for(version, privacy_unit="uid")
        plan = plan_map(HeatmapRequest(**MAP | cells, measure=measure, epsilon=1), policy)
        with open_version(local_settings, version) as session:
            PointScan(session, policy, plan.binning).weights(1)

    without, *others = (work(weigh, version) for version in versions.values())
    assert sum(rows >= ROWS for _, rows in without) > 3
    assert not any(differs(without, other) for other in others)


def test_every_position_is_looked_up_in_h3_wherever_the_box_is(
    local_settings, versions, monkeypatch
):
    asked, locate = [], Hexagons.locate

    def counting(self, longitudes, latitudes):
        asked.extend(latitudes)
        return locate(self, longitudes, latitudes)

    monkeypatch.setattr(Hexagons, "locate", counting)
    policy = policy_for(versions[0], privacy_unit="uid")
    plan = plan_map(HeatmapRequest(**MAP | {"grid": None, "h3": 3}, epsilon=1), policy)
    with open_version(local_settings, versions[0]) as session:
        assert not PointScan(session, policy, plan.binning).weights(1).values.any()
    assert len(asked) == ROWS

"""The risk of tracks, from the library and the service."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import veilstat
from veilstat.sdc.risk.tracks import grid_cells

FIELDS = {"privacy_unit": "who", "latitude": "lat", "longitude": "lon", "time": "at"}


@pytest.fixture(scope="module")
def table():
    """Six stops 222 m apart, each with five people. No two people have the same two stops."""
    pairs = enumerate(combinations(range(6), 2))
    rows = [(who, 0.01 + stop / 500, 0.01) for who, pair in pairs for stop in pair]
    stops = pd.DataFrame(rows, columns=["who", "lat", "lon"])
    return stops.assign(at=pd.Timestamp("2024-03-05 00:30"))


def shares(result):
    points = result["tracks"]["points"]
    return {(one["cell_metres"], one["period_hours"]): one["singled_out"] for one in points}


def test_tracks_that_meet_k_are_singled_out_by_two_points_until_cells_are_wide(table):
    done = veilstat.risk(table, **FIELDS)
    found = done.result
    assert (found["k"], found["tone"]) == (5, "danger")
    assert found["verdict"].startswith("To within 100 m and 1 h, 2 known points single out 100")
    assert (shares(found)[100, 1], shares(found)[10_000, 1]) == ([0, 1, 1, 1, 1], [0] * 5)
    homes = {one["cell_metres"]: one["singled_out"] for one in found["tracks"]["home_and_work"]}
    assert (homes[100], homes[10_000]) == (1, 0)
    assert "Singled out by home and work" in done._repr_html_()


def test_times_tell_people_apart_only_in_short_periods(table):
    hourly = table.assign(at=table["at"] + pd.to_timedelta(table["who"], "h"))
    found = shares(veilstat.risk(hourly, **FIELDS, cell_metres=[10_000]).result)
    assert {hours: one[0] for (_, hours), one in found.items()} == {1: 1, 24: 0, 168: 0, None: 0}


def test_rows_with_no_position_are_left_out_and_counted(table):
    gaps = table.assign(lat=table["lat"].where(table["who"] > 0))
    found = veilstat.risk(gaps, **FIELDS | {"time": None}).result
    assert (found["tracks"]["people"], found["tracks"]["rows_left_out"]) == (14, 2)
    assert [*shares(found)] == [(100, None), (1000, None), (10_000, None)]


@pytest.mark.parametrize("latitude", [0, 60, -75])
def test_cells_have_their_width_at_every_latitude(latitude):
    ten_km = 10_000 / 111_195 / np.cos(np.radians(latitude))
    cells = grid_cells(np.full(500, float(latitude)), np.linspace(20, 20 + ten_km, 500), 1000)
    assert cells.size in (10, 11)


@pytest.mark.parametrize(
    ("fields", "columns", "message"),
    [
        ({"privacy_unit": None}, {}, "whose each point is"),
        ({"longitude": None}, {}, "both latitude and longitude"),
        ({"longitude": "lat"}, {}, "different columns"),
        ({}, {"lat": "north"}, "column of numbers"),
        ({}, {"at": 3}, "dates or timestamps"),
        ({}, {"lat": 91.0}, "outside -90 to 90"),
        ({}, {"lon": np.nan}, "no tracks to assess"),
    ],
)
def test_bad_tracks_are_refused_with_the_cause(table, fields, columns, message):
    with pytest.raises(veilstat.InvalidRequest, match=message):
        veilstat.risk(table.assign(**columns), **FIELDS | fields)


def test_the_service_takes_the_unit_from_the_policy_and_agrees_with_the_library(
    table, curator, tmp_path
):
    table.to_csv(file := tmp_path / "stops.csv", index=False)
    name = curator.upload(file, policy={"privacy_unit": "who"})
    job = curator.risk.assess(name, latitude="lat", longitude="lon", time="at")
    assert job.result["tracks"] == veilstat.risk(table, **FIELDS).result["tracks"]
    options = [f"--{field.replace('_', '-')}={column}" for field, column in FIELDS.items()]
    printed = curator.cli("risk", file, *options, "--cell-metres", 50, "--out", tmp_path).stdout
    assert "To within 50 m and 1 h" in printed
    assert "home and work" in printed.lower().split("5 points")[1]

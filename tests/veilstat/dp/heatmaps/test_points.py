from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import h3
import numpy as np
import pytest

from tests.veilstat.dp.heatmaps.support import (
    MONTHS,
    SITE,
    before_noise,
    joined,
    planned,
    rows,
    tracks,
)
from veilstat.privacy.plan.terms import GRID

POLICY_SITE = {"censor": {"latitude": "lat", "longitude": "lon", "area": SITE}}
MEASURES = [
    {"measure": "presence"},
    {"measure": "people", "max_per_unit": 3},
    {"measure": "time", "max_per_unit": 0.2},
]


@pytest.fixture
def exact(local_settings):
    return lambda table, rules=None, **fields: before_noise(local_settings, table, rules, **fields)


def nonzero(maps):
    return {tuple(at): round(maps[tuple(at)], 4) for at in np.argwhere(maps).tolist()}


def test_each_person_weighs_one_over_the_points_that_count(exact):
    table = rows(
        (1, "2020-01-05", 50.01, 10.01),
        (1, "2020-03-05", 50.99, 10.2),
        (1, "2020-03-06", 51.0, 10.2),
        (1, "2020-04-01", 50.01, 10.01),
        (1, "2020-01-05", 52.0, 10.01),
        (1, "2020-01-05", 50.5, 10.5),
        (1, None, 50.01, 10.01),
        (2, "2020-02-01", 50.0, 11.0),
        (None, "2020-02-01", 50.0, 11.0),
    )
    found = nonzero(exact(table, time=MONTHS, censor=SITE))
    assert found == {(0, 0, 0): 0.3333, (2, 7, 1): 0.6667, (1, 0, 7): 1}


def test_the_filter_applies_before_the_weights(exact):
    table = rows((1, None, 50.01, 10.01), (1, "2020-01-01", 50.9, 10.9)) | {"speed": [1, 9]}
    assert nonzero(exact(table, where=[{"column": "speed", "op": "<", "value": 5}])) == {
        (0, 0, 0): 1
    }


def test_people_count_once_in_a_cell_and_are_scaled_down_past_the_cap(exact):
    stays = [(1, "2020-01-01", 50.01, 10.01)] * 5
    roams = [(2, "2020-01-01", 50.01, 10.01 + column / 8) for column in range(4)]
    found = exact(rows(*stays, *roams), measure="people", max_per_unit=2)
    assert found[0, 0, :5].round(4).tolist() == [1.5, 0.5, 0.5, 0.5, 0]


def test_time_spent_does_not_depend_on_how_fast_a_device_logs(exact):
    def hour_at_home_then_at_work(every):
        seconds = np.arange(0, 7200, every)
        return {
            "user": np.ones(len(seconds), int),
            "at": np.datetime64("2020-01-01") + seconds.astype("timedelta64[s]"),
            "lat": np.full(len(seconds), 50.01),
            "lon": np.where(seconds < 3600, 10.01, 10.99),
        }

    for every in (2, 60):
        table = hour_at_home_then_at_work(every)
        found = exact(
            table, measure="time", time={"column": "at"}, max_gap_seconds=60, max_per_unit=3
        )
        assert found[0, 0, [0, 7]] == pytest.approx([1, 1], abs=0.02)


def test_a_stay_ends_at_the_next_point_anywhere_or_after_the_longest_gap(exact):
    table = rows(
        (1, "2020-01-01T00:00", 50.01, 10.01),
        (1, "2020-01-01T00:06", 20.0, 20.0),
        (1, "2020-01-01T01:00", 50.01, 10.2),
        (1, "2020-01-01T09:00", 20.0, 20.0),
    )
    found = exact(
        table, measure="time", time={"column": "at"}, max_gap_seconds=1800, max_per_unit=5
    )
    assert nonzero(found) == {(0, 0, 0): 0.1, (0, 0, 1): 0.5}


@pytest.mark.parametrize("measure", MEASURES, ids=lambda fields: fields["measure"])
@pytest.mark.parametrize(
    ("rules", "area"), [(None, SITE), (POLICY_SITE, None)], ids=["request", "policy"]
)
def test_people_planted_in_a_censored_area_change_nothing(exact, measure, rules, area):
    public = tracks(200)
    newcomers = tracks(100, seed=1, spread=0.02, first_unit=1000)
    secret_visits = tracks(100, seed=2, spread=0.02)
    fields = measure | {"time": MONTHS, "censor": area}
    without = exact(public, rules, **fields)
    assert without.any()
    assert np.array_equal(exact(joined(public, newcomers, secret_visits), rules, **fields), without)


def test_a_policys_area_binds_a_map_of_other_columns(exact):
    table = {"user": [1, 2, 3], "lat": [50.5, 50.1, 50.1], "lon": [10.5, 10.1, 10.1]}
    table |= {"y": [50.9, 50.5, 50.01], "x": [10.9, 10.5, 10.01]}
    assert nonzero(exact(table, POLICY_SITE, latitude="y", longitude="x")) == {(0, 0, 0): 1}


@pytest.mark.parametrize("measure", MEASURES, ids=lambda fields: fields["measure"])
@pytest.mark.parametrize("cells", [{}, {"grid": None, "h3": 5}], ids=["grid", "h3"])
def test_one_person_adds_at_most_one_unit_of_mass_whatever_the_order(
    local_settings, measure, cells
):
    def masses(table):
        with planned(local_settings, table, time=MONTHS, **measure, **cells) as (points, plan):
            return points.weights(plan.design.cap or plan.design.amount_per_point).values

    others, person = tracks(50), tracks(1, 700, seed=5, first_unit=-1)
    person["at"][:300] = person["at"][0]
    both = joined(others, person)
    change = masses(both) - masses(others)
    assert change.min() == 0
    assert 0.999 * GRID < change.sum() <= GRID
    assert np.array_equal(
        masses({name: column[::-1] for name, column in both.items()}), masses(both)
    )


@pytest.mark.parametrize("measure", ["presence", "people", "time"])
def test_without_a_privacy_unit_each_row_is_a_person(exact, measure):
    table = rows(*[(1, "2020-01-01", 50.01, 10.01)] * 3)
    found = exact(table, {"privacy_unit": None}, measure=measure, time=MONTHS, max_gap_seconds=3600)
    assert nonzero(found) == {(0, 0, 0): 3}


def test_h3_cells_hold_their_own_points(local_settings):
    table = tracks(40, 1, spread=0.1)
    with planned(local_settings, table, grid=None, h3=6) as (points, plan):
        people = points.weights(1).values.ravel() // GRID
    named = plan.binning.tiling.names(np.repeat(np.arange(len(people)), people))["cell"]
    assert sorted(named) == sorted(map(h3.latlng_to_cell, table["lat"], table["lon"], [6] * 40))


def test_longitudes_wrap_and_a_box_may_cross_the_antimeridian(exact):
    longitudes = [179.2, -180.096, 180.0, -179.7, 180.7, -178.0]
    table = {"user": range(6), "lat": [-16.5] * 6, "lon": longitudes}
    assert exact(table, bbox=[179, -17, -179, -16], grid=[4, 1]).ravel().tolist() == [1, 1, 2, 1]


def test_rows_that_are_no_place_or_time_fail_nothing_and_count_nowhere(exact):
    odd = [None, float("inf"), -float("inf"), 1e308, 0.0]
    table = {
        "user": range(7),
        "lat": [*odd, 0.5, 0.5],
        "lon": [*odd, 0.5, 0.5],
        "at": [datetime(2020, 1, 1)] * 5 + [datetime(1, 1, 1), datetime(9999, 12, 31, 23)],
    }
    cycle = {"column": "at", "repeat": "hour_of_week", "time_zone": "Pacific/Honolulu"}
    for fields in (
        {"grid": [2, 2]},
        {"grid": None, "h3": 3, "measure": "people", "max_per_unit": 1},
    ):
        assert exact(table, bbox=[-1, -1, 1, 1], time=cycle, **fields).sum() == 2


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_frames_agree_with_pythons_clock(exact, zone):
    table = tracks(1500, 1, spread=0.01)
    table["at"] += np.timedelta64(30, "D")
    clock = [t.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)) for t in table["at"].tolist()]
    days = {"start": "2020-01-01", "end": "2020-06-01", "step": "P1D"}
    new_year = datetime(2020, 1, 1, tzinfo=ZoneInfo(zone)).timestamp()
    for timeline, expected in [
        ({"repeat": "hour_of_day"}, [t.hour for t in clock]),
        ({"repeat": "day_of_week"}, [t.weekday() for t in clock]),
        (days, [t.timetuple().tm_yday - 1 for t in clock]),
        (days | {"step": "PT100H"}, [(t.timestamp() - new_year) // 360_000 for t in clock]),
    ]:
        found = exact(
            table, grid=[1, 1], time=timeline | {"column": "at", "time_zone": zone}
        ).ravel()
        assert found.tolist() == np.bincount(np.int64(expected), minlength=len(found)).tolist()


def test_a_date_is_a_day_of_the_named_zone(exact):
    table = {"user": [1], "lat": [50.01], "lon": [10.01], "at": [date(2020, 2, 1)]}
    zone = {"time_zone": "America/Los_Angeles"}
    assert nonzero(exact(table, time=MONTHS | zone)) == {(1, 0, 0): 1}
    assert nonzero(exact(table, time={"column": "at", "repeat": "day_of_week"} | zone)) == {
        (5, 0, 0): 1
    }

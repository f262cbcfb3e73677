"""Where the service chooses the cap, maps estimate what everybody adds, or say that they cannot."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.support.local_release import quick_meters
from tests.veilstat.dp.heatmaps.support import MAP, MONTHS, SITE, joined, planned, tracks
from veilstat.dp.heatmaps.checks.simulation import CachedPoints, exact_maps
from veilstat.dp.heatmaps.mechanism import release_maps

RESIDENTS = tracks(5000, 2, centre=(10.25, 50.5), spread=0.08)
# Few people, who make most of the points, in another part of town and in one month.
COURIERS = tracks(300, 100, centre=(10.8, 50.5), spread=0.06, seed=1, first_unit=10_000)
COURIERS["at"] = np.datetime64("2020-03-01") + (COURIERS["at"] - np.datetime64("2020-01-01")) // 3
EAST = np.s_[..., 32:]


def draws(settings, table, count, mechanism="laplace", **fields):
    with planned(settings, table, **fields) as (points, plan):
        points = CachedPoints(points)
        meters = quick_meters(count, mechanism)
        released = [release_maps(points, plan.design, meter) for meter in meters]
        return exact_maps(points, plan), released


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("measure", ["people", "time"])
def test_what_the_cap_cuts_off_comes_back_where_and_when_it_was(local_settings, measure, mechanism):
    fields = {"measure": measure, "grid": [64, 64], "time": MONTHS}
    exact, released = draws(local_settings, joined(RESIDENTS, COURIERS), 2, mechanism, **fields)
    for maps in released:
        assert maps.cap < exact.sum() / 5000, "the couriers must be capped for this to be a test"
        assert maps.values.sum() == pytest.approx(exact.sum(), rel=0.15)
        assert maps.values[EAST].sum() == pytest.approx(exact[EAST].sum(), rel=0.25)
        assert maps.values[2].sum() == pytest.approx(exact[2].sum(), rel=0.25)


def test_plain_maps_and_their_intervals_cover_the_uncapped_values(local_settings):
    fields = {"measure": "time", "method": "plain", "time": {"column": "at"}}
    exact, released = draws(local_settings, joined(RESIDENTS, COURIERS), 100, **fields)
    errors = [np.abs(maps.values - exact) / maps.cell_deviation for maps in released]
    assert np.mean(np.less(errors, 2.2), axis=0).min() > 0.85
    assert np.mean([maps.interval[0] <= exact.sum() <= maps.interval[1] for maps in released]) > 0.9


@pytest.mark.parametrize("cells", [{}, {"grid": None, "h3": 5}], ids=["grid", "h3"])
def test_points_in_withheld_cells_are_not_spread_over_the_others(local_settings, cells):
    beside_the_site = tracks(3000, 3, centre=(10.39, 50.5), spread=0.002, first_unit=10_000)
    far_away = tracks(3000, 3, centre=(10.1, 50.1), spread=0.01)
    fields = {"measure": "time", "time": MONTHS, "censor": SITE, **cells}
    _, [maps] = draws(local_settings, joined(far_away, beside_the_site), 1, **fields)
    assert maps.values.sum() == pytest.approx(9000 * 300 / 3600, rel=0.05)


def test_a_stated_cap_is_kept(local_settings):
    fields = {"measure": "people", "grid": [32, 32], "max_per_unit": 2}
    _, [maps] = draws(local_settings, COURIERS, 1, **fields)
    assert (maps.cap, maps.interval) == (2, None)
    assert maps.values.sum() == pytest.approx(600, rel=0.3)


def test_the_result_gives_the_total_with_its_interval(curator):
    name = curator.upload(RESIDENTS, policy={"privacy_unit": "user"})
    job = curator.geo.heatmap(name, **MAP | {"measure": "time", "time": MONTHS, "epsilon": 20})
    low, high = job.result["total_interval"]
    assert low < job.result["total"] < high
    assert job.result["total"] == pytest.approx(10_000 * 300 / 3600, rel=0.1)
    assert "95% interval" in job.read("report.html").decode()


def test_too_few_people_give_only_lower_bounds_in_every_format(curator):
    name = curator.upload(tracks(3, 500), policy={"privacy_unit": "user"})
    body = MAP | {"measure": "people", "time": MONTHS, "epsilon": 0.01}
    job = curator.geo.heatmap(name, **body)
    if job.result["total"] is not None:  # noise alone passes for a crowd a few times in a million
        job = curator.geo.heatmap(name, **body, fresh=True)
    assert job.result["total"] is job.result["total_interval"][1] is None
    assert {frame["total"] for frame in job.result["frames"]} == {None}
    assert job.result["legend"].startswith("At least")
    assert "Only lower bounds" in job.read("report.html").decode()
    features = [
        feature["properties"] for feature in json.loads(job.read("map.geojson"))["features"]
    ]
    tables = [pd.read_csv(io.BytesIO(job.read(file))) for file in ("cells.csv", "timeline.csv")]
    for table in (*tables, pd.DataFrame(features)):
        assert table["value"].isna().all()
        assert table["value_at_least"].notna().all()
    assert {feature["frame_001"] for feature in features} == {None}

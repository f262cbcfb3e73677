"""The numbers of real trips, in all and between zones, with nobody cut off."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.support.local_release import quick_meters
from tests.veilstat.dp.heatmaps.support import TRACKS, anchors, joined, journeys, real_trips
from veilstat.dp.trajectories.counts import count_flows, count_trips
from veilstat.dp.trajectories.measurement import measure_trips

STOPS = [(10.1, 50.1), (10.9, 50.1), (10.9, 50.9), (10.1, 50.9)]


def daily(people_by_day, *stops, first_unit=0):
    days = enumerate(people_by_day)
    return joined(*(journeys(n, *stops, first_unit=first_unit, hour=24 * day) for day, n in days))


# Most people make one trip, and the busiest hundreds.
SKEWED = daily((3000 / np.arange(1, 300) ** 1.3).astype(int), *STOPS[:2])
WITH_COURIERS = joined(journeys(8000, *STOPS[:2]), daily([300] * 50, *STOPS[2:], first_unit=9000))


def models(settings, table, count, **fields):
    trips, plan = real_trips(settings, table, anchors=anchors(*STOPS), **fields)
    return trips, [measure_trips(trips, plan, meter) for meter in quick_meters(count)]


def real_flows(trips, model):
    zones, size = model.zones.of_site[model.zones.sites.locate(trips.positions)], len(model.zones)
    return np.bincount(zones[trips.first] * size + zones[trips.last], minlength=size**2)


def test_the_number_of_trips_includes_the_busiest_people(local_settings):
    trips, drawn = models(local_settings, SKEWED, 20)
    counts = [count_trips(model) for model in drawn]
    assert max(model.people * model.cap for model in drawn) < 0.6 * len(trips)
    assert np.median([c.estimates for c in counts]) == pytest.approx(len(trips), rel=0.25)
    assert np.mean([c.lows <= len(trips) <= c.highs for c in counts]) >= 0.85
    for model, count in zip(drawn, counts, strict=True):
        assert count_flows(model).estimates.sum() == pytest.approx(count.estimates[0])


def test_the_trips_of_a_busy_few_are_counted_in_their_own_flow(local_settings):
    trips, drawn = models(local_settings, WITH_COURIERS, 10)
    covered = []
    for model in drawn:
        real, flows = real_flows(trips, model), count_flows(model)
        assert model.cap < 50
        assert flows.estimates[real > 0] == pytest.approx(real[real > 0], rel=0.3)
        covered += list((flows.lows <= real) & (real <= flows.highs))
    assert np.mean(covered) > 0.9


def test_a_stated_cap_is_kept(local_settings):
    _, [model] = models(local_settings, WITH_COURIERS, 1, max_trips=2)
    assert count_trips(model).estimates[0] == pytest.approx(8600, rel=0.1)
    assert count_flows(model).estimates.sum() == pytest.approx(8600, rel=0.1)


def test_too_few_people_leave_the_counts_open_in_every_format(curator):
    name = curator.upload(daily([3] * 200, *STOPS), policy={"privacy_unit": "user"})
    body = TRACKS | {"grid": [4, 4], "tracks": 5, "epsilon": 0.01}
    job = curator.geo.tracks(name, **body)
    if job.result["estimated_trips"] is not None:  # a few times in a million
        job = curator.geo.tracks(name, **body, fresh=True)
    assert job.result["estimated_trips"] is job.result["trips_interval"][1] is None
    flows = pd.read_csv(io.BytesIO(job.read("flows.csv")))
    assert flows[["trips", "high"]].isna().all(axis=None)
    assert "At least" in job.read("report.html").decode()

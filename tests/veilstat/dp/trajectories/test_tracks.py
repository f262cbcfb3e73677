"""Trips, and what the generators make of them."""

from collections import Counter
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from benchmarks.commuters import BBOX, commuters, markov_chain
from tests.support.local_release import QuickMeter, meter_for
from tests.veilstat.dp.heatmaps.support import anchors, joined, journeys, real_trips
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.trajectories import scores
from veilstat.dp.trajectories.bands import hour_of_day
from veilstat.dp.trajectories.generation import generate
from veilstat.dp.trajectories.measurement import measure_trips
from veilstat.dp.trajectories.trips import cut_into_trips, to_degrees


def cut(*points, gap=100):
    units, seconds, positions = map(np.array, zip(*points, strict=True))
    trips = cut_into_trips(units, seconds, positions.astype(complex), gap)
    return [part.tolist() for part in np.split(trips.seconds, trips.first[1:])]


def synthetic(settings, table, count=400, epsilon=20, **fields):
    real, plan = real_trips(settings, table, **fields)
    model = measure_trips(real, plan, meter_for(epsilon=epsilon, kind=QuickMeter))
    trips, sites = generate(model, count, plan.binning.frames, np.random.default_rng(1))
    return trips, [tuple(way) for way in np.split(sites, trips.first[1:])]


def test_a_silence_or_another_person_ends_a_trip_and_a_lone_point_is_none():
    points = [(1, 0, 0), (1, 100, 900), (1, 201, 0), (1, 400, 0), (1, 450, 900), (2, 460, 0)]
    assert cut(*points) == [[0, 100], [400, 450]]


def test_a_long_rest_ends_a_trip_though_the_logger_keeps_running():
    resting = [(1, second, 5000 + second % 7) for second in range(50, 501, 50)]
    assert cut((1, 0, 0), *resting, (1, 550, 0)) == [[0, 50], [500, 550]]


def test_longer_contexts_keep_routes_apart_where_they_cross(local_settings):
    """Two flows share their ends and a middle stop. Only the stop before tells them apart."""
    start, middle, end = (10.1, 50.5), (10.5, 50.5), (10.9, 50.5)
    north, south = [(10.3, 50.6), (10.7, 50.6)], [(10.3, 50.4), (10.7, 50.4)]
    table = joined(
        journeys(500, start, north[0], middle, north[1], end),
        journeys(500, start, south[0], middle, south[1], end, first_unit=500),
    )

    def real_share(order):
        stops = anchors(start, middle, end, *north, *south)
        ways = Counter(synthetic(local_settings, table, anchors=stops, order=order)[1])
        return (ways[0, 2, 3, 5, 6] + ways[0, 1, 3, 4, 6]) / ways.total()

    assert real_share(order=2) > real_share(order=1) + 0.15


@pytest.mark.parametrize("generator", ["ngram", "graph"])
def test_no_step_goes_against_a_one_way_ring(local_settings, generator):
    ring = [(10.1, 50.1), (10.1, 50.9), (10.9, 50.1), (10.9, 50.9)]
    edges = [[0, 1], [1, 3], [3, 2], [2, 0]]
    fields = {"anchors": anchors(*ring), "edges": edges, "directed": True, "generator": generator}
    _, ways = synthetic(local_settings, journeys(300, ring[1], ring[0]), **fields)
    assert Counter(ways).most_common(1)[0][0] == (1, 3, 2, 0)
    assert all([a, b] in edges for way in ways for a, b in pairwise(way))


def test_the_graph_walk_stays_long_where_people_do(local_settings):
    line = [(10.1, 50.5), (10.4, 50.5), (10.7, 50.5)]
    table = journeys(1000, line[0], *[line[1]] * 12, line[2], minutes=5)
    fields = {"anchors": anchors(*line), "edges": [[0, 1], [1, 2]], "generator": "graph"}
    trips, ways = synthetic(local_settings, table, **fields)
    first = trips.first[[way == (0, 1, 2) for way in ways]]
    before, after = (np.median(np.diff(trips.seconds)[first + step]) for step in (0, 1))
    assert after > 5 * before
    assert before + after == pytest.approx(65 * 60, rel=0.5)


def test_tracks_keep_to_the_period_and_to_the_local_hour_of_departure(local_settings):
    zone = ZoneInfo("Asia/Kolkata")
    period = {"column": "at", "start": "2020-01-06", "end": "2020-01-09", "time_zone": zone.key}
    trips, _ = synthetic(local_settings, journeys(900, (10.2, 50.2), (10.3, 50.3)), time=period)
    start, end = (datetime(2020, 1, day, tzinfo=zone).timestamp() for day in (6, 9))
    assert start <= trips.seconds.min() < trips.seconds.max() < end
    assert (hour_of_day(trips.seconds[trips.first], zone) == 13).mean() > 0.9


@pytest.mark.parametrize("generator", ["ngram", "graph"])
def test_commuters_come_out_twice_as_well_as_from_a_markov_chain(local_settings, generator):
    real, plan = real_trips(
        local_settings, commuters(8000, 6, seed=3), bbox=BBOX, generator=generator
    )
    random, bands = np.random.default_rng(1), scores.bands_for(real)
    model = measure_trips(real, plan, meter_for(kind=QuickMeter))
    ours, chain = (
        scores.divergences(*(scores.profile(one, plan.box, bands) for one in (real, trips)))
        for trips in (
            generate(model, 3000, plan.binning.frames, random)[0],
            markov_chain(real, plan.box, 6, 3000, 1, random),
        )
    )
    assert ours.trip_lengths < chain.trip_lengths / 2
    assert ours.flows < chain.flows / 2


def test_with_little_noise_the_density_of_ends_is_near_the_truth(local_settings):
    real, plan = real_trips(local_settings, commuters(8000, 2, seed=3), bbox=BBOX)
    model = measure_trips(real, plan, meter_for(epsilon=12, kind=QuickMeter))
    cells = Grid(plan.box, 16, 16).locate(*to_degrees(plan.box, plan.sites.centres))
    ends = cells[plan.sites.locate(real.positions)]
    exact = np.bincount(ends, minlength=256) / len(ends)
    assert scores.divergence(exact, np.bincount(cells, model.zones.density)) < 0.007

"""Synthetic tracks: each measurement's sensitivity, and the empirical privacy audit."""

import numpy as np
import pytest

from tests.support.audit import EFFORT, epsilon_lower_bound
from tests.support.local_release import RecordingMeter, meter_for
from tests.veilstat.dp.heatmaps.support import (
    SITE,
    anchors,
    joined,
    journeys,
    real_trips,
    rows,
    tracks,
)
from veilstat.dp.trajectories.generation import generate
from veilstat.dp.trajectories.measurement import measure_trips
from veilstat.privacy.meter import Meter

pytestmark = pytest.mark.slow

EPSILON = 1
STOPS = [(10.1, 50.1), (10.9, 50.1), (10.9, 50.9), (10.1, 50.9)]
CROWD = journeys(1, STOPS[0], STOPS[1])
# One person who makes one trip, which nobody else makes, so often that no cap makes them lighter.
DAYS = 1024
TARGET = joined(
    *(journeys(1, STOPS[2], STOPS[3], first_unit=99, hour=24 * day + 20) for day in range(DAYS))
)
# On each table. Under the planted bug the scores lie far apart, which shows an epsilon of 1.39.
DRAWS = 130
KINDS = {
    "ngram": {"grid": [8, 8]},
    "graph": {"grid": [8, 8], "generator": "graph"},
    "anchors": {"anchors": anchors(*STOPS)},
    "roads": {"anchors": anchors(*STOPS), "edges": [[0, 1], [1, 2], [2, 3]], "generator": "graph"},
}


def measured(settings, table, script=None, **fields):
    meter = meter_for(epsilon=50, kind=RecordingMeter)
    meter.script = script
    measure_trips(*real_trips(settings, table, masked=True, **fields), meter)
    assert meter.remaining == 0
    return meter.records


def without_speed(table):
    return {name: column for name, column in table.items() if name != "speed"}


@pytest.mark.parametrize("kind", KINDS)
def test_one_person_moves_no_measurement_by_more_than_its_sensitivity(local_settings, kind):
    others = joined(without_speed(tracks(60, 60)), journeys(200, *STOPS, first_unit=100))
    # A wanderer with hundreds of trips, whose number falls among the others'.
    wanderer = without_speed(tracks(1, 3000, seed=1, spread=0.4, first_unit=80))
    without = measured(local_settings, others, **KINDS[kind])
    with_them = measured(local_settings, joined(wanderer, others), without, **KINDS[kind])
    moved = [
        np.abs(after - before).sum() / sensitivity
        for (before, sensitivity, _), (after, _, _) in zip(without, with_them, strict=True)
    ]
    assert max(moved) <= 1
    assert np.median(moved) > 0.99


@pytest.mark.parametrize("kind", ["graph", "roads"])
def test_points_that_are_left_out_take_the_same_path_and_weigh_nothing(local_settings, kind):
    table = journeys(50, *STOPS)
    filtered, abroad = journeys(70, *STOPS[::-1]), journeys(9, (-170, -80), (20, 5), (10, 89))
    marked = joined(
        *(t | {"n": np.full(len(t["at"]), t is filtered)} for t in (table, filtered, abroad))
    )
    fields = KINDS[kind] | {"where": [{"column": "n", "op": "=", "value": False}]}

    before = measured(local_settings, table, **KINDS[kind])
    after = measured(local_settings, marked, before, **fields)

    assert all(np.array_equal(a[0], b[0]) for a, b in zip(before, after, strict=True))
    trips, _ = real_trips(local_settings, marked, masked=True, **fields)
    assert (trips.units < 0).sum() >= len(filtered["at"])


def test_censored_points_and_the_order_of_rows_change_no_measurement(local_settings):
    table = without_speed(tracks(40, 200))
    planted = without_speed(tracks(50, 100, centre=(10.5, 50.5), spread=0.01, seed=2))
    order = np.random.default_rng(0).permutation(13_000)
    mixed = {name: column[order] for name, column in joined(table, planted).items()}
    before = measured(local_settings, table, censor=SITE)
    after = measured(local_settings, mixed, before, censor=SITE)
    assert all(np.array_equal(a[0], b[0]) for a, b in zip(before, after, strict=True))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "points",
    [
        [(1, "2020-01-01", 0.0, 0.0)],
        [(1, "2020-01-01", 50.5, 10.5), (None, "2020-01-01", 50.5, 10.5)],
        [(1, "0001-01-01", 50.0, 10.0), (1, "0001-01-01", 51.0, 11.0), (1, None, 50.5, 10.5)],
        [(1, "9999-12-31", 50.0, 10.0), (1, "9999-12-31", 50.0, 10.0), (1, None, np.nan, np.inf)],
    ],
)
def test_no_table_makes_a_release_fail(local_settings, kind, points):
    trips, plan = real_trips(local_settings, rows(*points), masked=True, **KINDS[kind])
    model = measure_trips(trips, plan, meter_for())
    made, _ = generate(model, 5, plan.binning.frames, np.random.default_rng())
    assert len(made) in (0, 5)


class NoiseForOneTrip(Meter):
    def calibrate(self, sensitivity, share):
        return super().calibrate(max(sensitivity // DAYS, 1), share)


def traces_of_the_target(trips, plan, meter):
    """The share of points in the north, where only the target goes, and of trips at their hour."""
    model = measure_trips(trips, plan, meter)
    made, _ = generate(model, 50, plan.binning.frames, np.random.default_rng())
    north = made.positions.imag > plan.box.height_metres / 2
    late = made.seconds[made.first] // 3600 % 24 == 20
    return north.sum() / max(len(north), 1) + late.sum() / max(len(late), 1)


@pytest.mark.parametrize("kind", [Meter, NoiseForOneTrip])
def test_the_generated_tracks_pass_unless_the_noise_is_meant_for_one_trip(local_settings, kind):
    """This audits generation. Smaller faults in the noise are caught in `test_loss_audit`."""

    def scores(table):
        trips, plan = real_trips(local_settings, table, grid=[2, 2], max_trips=1)
        meters = (meter_for("laplace", EPSILON, kind=kind) for _ in range(DRAWS * EFFORT))
        return [traces_of_the_target(trips, plan, meter) for meter in meters]

    epsilon = epsilon_lower_bound(scores(CROWD), scores(joined(CROWD, TARGET)))
    assert (epsilon <= EPSILON) == (kind is Meter)

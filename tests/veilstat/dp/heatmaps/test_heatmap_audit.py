"""The empirical privacy audit, from the engine's masses to the released values."""

import numpy as np
import pytest

from tests.support.audit import EFFORT, epsilon_lower_bound
from tests.support.local_release import meter_for
from tests.veilstat.dp.heatmaps.support import MONTHS, planned, rows
from veilstat.dp.heatmaps.checks.simulation import CachedPoints
from veilstat.dp.heatmaps.mechanism import release_maps
from veilstat.privacy.meter import Meter

EPSILON = 1
CROWD = [(user, "2020-01-10", 50.1, 10.1) for user in range(40)]
# As much as one person can add to one cell.
TARGET = [(99, f"2020-01-10T{hour:02}:00", 50.1, 10.1) for hour in range(24)]


class TooLittleNoise(Meter):
    def calibrate(self, sensitivity, share):
        return super().calibrate(sensitivity // 24, share)


def audited_epsilon(settings, draws, mechanism="laplace", kind=Meter, **fields):
    def scores(points_of_people):
        with planned(settings, rows(*points_of_people), grid=[2, 1], **fields) as (points, plan):
            points = CachedPoints(points)
            meters = (meter_for(mechanism, EPSILON, kind=kind) for _ in range(draws * EFFORT))
            return np.array([release_maps(points, plan.design, m).values[0, 0, 0] for m in meters])

    delta = 1e-6 if mechanism == "gaussian" else 0
    return epsilon_lower_bound(scores(CROWD), scores(CROWD + TARGET), delta)


@pytest.mark.parametrize(
    "fields",
    [
        {"mechanism": "laplace"},
        {"mechanism": "gaussian"},
        {"measure": "people", "time": MONTHS},
        {"measure": "time", "time": MONTHS, "max_per_unit": 0.5},
    ],
    ids=["laplace", "gaussian", "people", "time"],
)
def test_plain_maps_keep_their_epsilon(local_settings, fields):
    assert audited_epsilon(local_settings, 600, method="plain", **fields) <= EPSILON


@pytest.mark.parametrize("time", [None, MONTHS], ids=["one frame", "three frames"])
def test_adaptive_maps_keep_their_epsilon(local_settings, time):
    assert audited_epsilon(local_settings, 130, time=time) <= EPSILON


@pytest.mark.parametrize("method", ["plain", "adaptive"])
def test_the_audit_catches_noise_meant_for_one_point_and_not_one_person(local_settings, method):
    assert audited_epsilon(local_settings, 130, kind=TooLittleNoise, method=method) > EPSILON

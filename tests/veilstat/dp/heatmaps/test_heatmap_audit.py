"""The empirical privacy audit, from the engine's weights to the released values.

Each audit takes enough draws to catch its planted bug. Maps with more rounds, and Gaussian noise,
need more draws than whole releases can give: `test_loss_audit` covers them round by round.
"""

import dataclasses

import numpy as np
import pytest

from tests.support.audit import EFFORT, epsilon_lower_bound
from tests.support.local_release import meter_for
from tests.veilstat.dp.heatmaps.support import MONTHS, planned, rows
from veilstat.dp.heatmaps.checks.simulation import CachedPoints
from veilstat.dp.heatmaps.mechanism import release_maps
from veilstat.privacy.meter import Meter

pytestmark = pytest.mark.slow

EPSILON = 1
CROWD = [(user, "2020-01-10", 50.1, 10.1) for user in range(40)]
# As much as one person can add to one cell.
TARGET = [(99, f"2020-01-10T{hour:02}:00", 50.1, 10.1) for hour in range(24)]


def audited_epsilon(settings, draws, factor, **fields):
    class Scaled(Meter):
        def _add(self, noise, exact):
            return super()._add(dataclasses.replace(noise, scale=noise.scale * factor), exact)

    def scores(points_of_people):
        with planned(settings, rows(*points_of_people), grid=[2, 1], **fields) as (points, plan):
            points = CachedPoints(points)
            meters = (meter_for("laplace", EPSILON, kind=Scaled) for _ in range(draws * EFFORT))
            return np.array([release_maps(points, plan.design, m).values[0, 0, 0] for m in meters])

    return epsilon_lower_bound(scores(CROWD), scores(CROWD + TARGET))


@pytest.mark.parametrize("factor", [1, 1 / 2], ids=["honest", "half the noise"])
@pytest.mark.parametrize(
    "fields",
    [{}, {"measure": "time", "time": MONTHS, "max_per_unit": 0.5}],
    ids=["presence", "time"],
)
def test_a_plain_map_passes_unless_its_noise_is_halved(local_settings, fields, factor):
    epsilon = audited_epsilon(local_settings, 3000, factor, method="plain", **fields)
    assert (epsilon <= EPSILON) == (factor == 1)


@pytest.mark.parametrize("factor", [1, 1 / 4], ids=["honest", "a quarter of the noise"])
def test_an_adaptive_map_passes_unless_its_noise_is_quartered(local_settings, factor):
    assert (audited_epsilon(local_settings, 700, factor) <= EPSILON) == (factor == 1)

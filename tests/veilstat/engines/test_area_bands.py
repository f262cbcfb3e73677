"""A request's censored area, tested by bands, against Shapely."""

import numpy as np
import pytest
import shapely

from tests.veilstat.dp.heatmaps.support import planned, rows
from veilstat.core.errors import InvalidRequest


def star(random, longitude):
    """A jagged polygon with a hole, drawn in either direction."""
    turns = np.exp(2j * np.pi * np.arange(60) / 60)[:: random.choice([1, -1])]
    centre = complex(longitude, 50.5) + complex(*random.uniform(-0.1, 0.1, 2))
    shell, hole = centre + turns * random.uniform(0.1, 0.3, 60), centre + turns[::10] * 0.05
    return shapely.Polygon(np.c_[shell.real, shell.imag], [np.c_[hole.real, hole.imag]])


@pytest.mark.parametrize("longitude", [10.5, 180])
def test_overlapping_polygons_censor_what_they_cover_with_their_outlines(local_settings, longitude):
    random = np.random.default_rng(0)
    stars = shapely.MultiPolygon([star(random, longitude) for _ in range(3)])
    scattered = random.uniform(-0.4, 0.4, (3000, 2)) + np.array([longitude, 50.5])
    x, y = np.concatenate([scattered, shapely.get_coordinates(stars)]).T
    seconds = np.arange(len(x)).astype("datetime64[s]")
    table = {"user": np.ones(len(x), int), "at": seconds, "lat": y, "lon": x - 360 * (x > 180.2)}
    fields = {"bbox": [longitude - 1, 49, longitude + 1, 52], "time": {"column": "at"}}

    with planned(local_settings, table, censor=stars.__geo_interface__, **fields) as (points, _):
        counts = points.in_order()[-1]

    covered = np.any([shapely.intersects_xy(polygon, x, y) for polygon in stars.geoms], axis=0)
    assert 0.2 < covered.mean() < 0.8
    assert np.array_equal(counts, ~covered)


def test_an_area_with_very_many_edges_side_by_side_is_refused(local_settings):
    row = shapely.MultiPolygon(
        [shapely.box(10 + n / 500, 50, 10.001 + n / 500, 50.01) for n in range(101)]
    )
    table = rows((1, "2020-01-01", 50.5, 10.5))
    with (
        pytest.raises(InvalidRequest, match="over 200 of its edges"),
        planned(local_settings, table, censor=row.__geo_interface__),
    ):
        pass

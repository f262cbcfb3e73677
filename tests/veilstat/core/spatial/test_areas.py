import duckdb
import numpy as np
import pyarrow as pa
import pytest
import shapely
from pydantic import ValidationError
from sqlglot import exp

from veilstat.core.spatial.areas import MAX_VERTICES, Area
from veilstat.engines.censoring import outside

SQUARE = [[10, 50], [11, 50], [11, 51], [10, 51], [10, 50]]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings)}


def star(rng, corners, jaggedness):
    angles = np.sort(rng.uniform(0, 2 * np.pi, corners))
    radii = rng.uniform(1 - jaggedness, 1, corners)
    return np.column_stack([-74 + radii * np.cos(angles), 40 + radii * np.sin(angles)])


def kept(longitudes, latitudes, *geometries):
    areas = [Area.model_validate(geometry) for geometry in geometries]
    predicate = outside(exp.column("lat"), exp.column("lon"), areas).sql("duckdb")
    with duckdb.connect() as connection:
        connection.register("points", pa.table({"lon": longitudes, "lat": latitudes}))
        return [row[0] for row in connection.sql(f"SELECT {predicate} FROM points").fetchall()]


def test_every_geojson_wrapping_gives_the_same_hashable_area():
    feature = {"type": "Feature", "properties": {"name": "x"}, "geometry": polygon(SQUARE)}
    forms = [
        polygon(SQUARE),
        polygon(SQUARE[:-1]),
        polygon([[*position, 120.5] for position in SQUARE]),
        {"type": "MultiPolygon", "coordinates": [[SQUARE]]},
        feature,
        {"type": "FeatureCollection", "features": [feature]},
        {"type": "GeometryCollection", "geometries": [polygon(SQUARE)]},
    ]
    (area,) = {Area.model_validate(form) for form in forms}
    assert Area.model_validate_json(area.model_dump_json()) == area


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ({"type": "Point", "coordinates": [1, 2]}, "Buffer points"),
        ({"type": "Feature", "geometry": None}, "must be a GeoJSON Polygon"),
        ({"type": "FeatureCollection", "features": []}, "empty"),
        ({"type": "Polygon", "coordinates": SQUARE}, "wrongly nested"),
        (polygon([[0, 0], [1, 1], [0, 0]]), "three distinct corners"),
        (polygon([[0, 0], [1, 1], [1, 0], [0, 1]]), "Self-intersection"),
        (polygon([[35, 139], [36, 139], [36, 140]]), "longitude, then latitude"),
        (polygon([[179, 0], [-179, 0], [-179, 1], [179, 1]]), "either way round"),
        (polygon([[0, 0], [1, float("nan")], [1, 0]]), "finite"),
        (polygon(star(np.random.default_rng(0), MAX_VERTICES + 1, 0).tolist()), "limit is 2,000"),
    ],
)
def test_a_bad_area_is_refused_with_its_cause(geometry, cause):
    with pytest.raises(ValidationError, match=cause):
        Area.model_validate(geometry)


@pytest.mark.parametrize(("corners", "jaggedness"), [(7, 0.5), (60, 0.9), (200, 0.05)])
def test_the_predicate_agrees_with_shapely_and_takes_in_the_outline(corners, jaggedness):
    rng = np.random.default_rng(corners)
    ring = star(rng, corners, jaggedness)
    x, y = rng.uniform([-75.1, 38.9], [-72.9, 41.1], (3000, 2)).T
    inside = shapely.intersects_xy(shapely.Polygon(ring), x, y)
    assert kept(x, y, polygon(ring.tolist())) == (~inside).tolist()

    along = ring + rng.uniform(size=(corners, 1)) * (np.roll(ring, 1, axis=0) - ring)
    assert not any(kept(*np.vstack([ring, along]).T, polygon(ring.tolist())))


def test_holes_are_open_and_overlaps_stay_closed():
    hole = [[10.2, 50.2], [10.8, 50.2], [10.8, 50.8], [10.2, 50.8]]
    assert kept([10.5, 10.2, 10.1], [50.5] * 3, polygon(SQUARE, hole)) == [True, False, False]
    twice = {"type": "MultiPolygon", "coordinates": [[SQUARE], [hole]]}
    assert kept([10.5], [50.5], twice) == [False]


def test_longitudes_wrap_on_both_sides():
    across = polygon([[179.5, 0], [180.5, 0], [180.5, 1], [179.5, 1]])
    longitudes = [179.9, -179.9, -180.096, 180.0, -180.0, 539.9, -179.4, 179.4]
    assert kept(longitudes, [0.5] * 8, across) == [False] * 6 + [True] * 2
    polar_cap = polygon([[-180, 80], [180, 80], [180, 90], [-180, 90]])
    assert kept([-180.0, 0.0, 180.0], [90.0, 85.0, 80.0], polar_cap) == [False] * 3


def test_the_predicate_is_total():
    odd = [None, float("inf"), float("-inf"), float("nan"), 1.7e308, -1.7e308]
    assert kept(odd, [50.5] * 6, polygon(SQUARE)) == [True] * 6
    assert kept([10.5] * 6, odd, polygon(SQUARE)) == [True] * 6
    assert kept([10, 2**63 - 1, 12], [50, -(2**63), 50], polygon(SQUARE)) == [False, True, True]
    assert kept([10.5], [50.5]) == [True]

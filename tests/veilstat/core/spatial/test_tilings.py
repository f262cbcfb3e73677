import h3
import numpy as np
import pytest

from veilstat.core.spatial.areas import Area
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.hexagons import Hexagons, estimated_count
from veilstat.core.spatial.tilings import Grid, Tiling


def rectangle(west, south, east, north):
    ring = [[west, south], [east, south], [east, north], [west, north]]
    return Area.model_validate({"type": "Polygon", "coordinates": [ring]})


def test_a_cell_that_shares_only_a_corner_with_an_area_is_touched():
    touched = Grid(Box(0, 0, 5, 5), 5, 5).touching([rectangle(1, 1, 2, 2)])
    assert np.argwhere(touched).tolist() == [
        [row, column] for row in range(3) for column in range(3)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_grid_withholds_the_cells_that_a_test_of_each_would(seed):
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    rings = [4 + circle * random.uniform(2, 5, (30, 1)), 4 + 1.5 * circle]
    areas = [Area.model_validate({"type": "Polygon", "coordinates": [r.tolist() for r in rings]})]
    grid = Grid(Box(0, 0, 10, 7), *random.integers(20, 40, 2))
    assert 0.1 < grid.touching(areas).mean() < 0.9
    assert np.array_equal(grid.touching(areas), Tiling.touching(grid, areas))


@pytest.mark.parametrize("west", [-179.8, 180.2, -539.8])
def test_an_area_is_found_across_the_antimeridian_by_any_of_its_longitudes(west):
    grid = Grid(Box.from_bbox(178, 0, -178, 1), 4, 1)
    assert grid.touching([rectangle(west, 0.2, west + 0.5, 0.8)]).tolist() == [[0, 0, 1, 0]]


@pytest.mark.parametrize(
    "bbox", [(0, 1, 1, 0), (5, 0, 5, 1), (40, -100, 41, -99), (-200, 0, 200, 1)]
)
def test_a_box_must_have_an_inside_on_the_globe(bbox):
    with pytest.raises(ValueError, match="west, south, east, north"):
        Box.from_bbox(*bbox)


@pytest.mark.parametrize(
    ("bbox", "resolution"),
    [
        pytest.param((-74.05, 40.69, -73.89, 40.81), 8, id="city"),
        pytest.param((179.5, -17.2, -179.6, -16.4), 6, id="antimeridian"),
        pytest.param((9.5, 64.2, 11.5, 65.2), 5, id="pentagon"),
        pytest.param((13.4, 52.5, 13.4001, 52.5001), 4, id="within one cell"),
    ],
)
def test_every_point_of_the_box_lies_in_its_own_h3_cell(bbox, resolution):
    box = Box.from_bbox(*bbox)
    tiling = Hexagons(box, resolution)
    x, y = (
        np.random.default_rng(1).uniform([box.west, box.south], [box.east, box.north], (2000, 2)).T
    )
    named = tiling.names(tiling.locate(x, y))["cell"].tolist()
    assert named == [h3.latlng_to_cell(*point, resolution) for point in zip(y, x, strict=True)]
    assert 0.4 < tiling.present.sum() / estimated_count(box, resolution) < 2.5

"""Locations from devices: the staircase's guarantee, and the maps."""

import json
import math

import numpy as np
import pytest
from scipy.stats import chisquare

from tests.support.service import unique_name
from tests.veilstat.dp.heatmaps.test_routes import cells
from veilstat.dp.heatmaps.checks.transport import earth_movers_distance
from veilstat.dp.heatmaps.locations import cell_shares
from veilstat.dp.ldp.simulation import SimulatedDevices
from veilstat.dp.ldp.staircase import probability_table, usual_steps
from veilstat.dp.ldp.tally import Tally
from veilstat_client.cells import CellGrid
from veilstat_client.errors import InvalidRequest
from veilstat_client.randomizers import Dictionary, Staircase, from_config

BBOX = (10, 50, 11, 51)
GRID = {"bbox": BBOX, "columns": 6, "rows": 4}


@pytest.mark.parametrize("epsilon", [0.01, 1, 4, 30])
@pytest.mark.parametrize(("columns", "rows"), [(2, 1), (1, 9), (7, 5), (20, 20)])
def test_the_whole_table_shows_the_stated_epsilon(epsilon, columns, rows):
    grid, random = CellGrid(BBOX, columns, rows), np.random.default_rng(0)
    any_steps = tuple(random.integers(1, grid.size, 5).tolist())
    for steps in (usual_steps(grid.size, epsilon), any_steps):
        table = probability_table(Staircase(epsilon, grid, steps))
        assert table.sum(axis=1) == pytest.approx(1)
        assert np.log(table.max(axis=0) / table.min(axis=0)).max() == pytest.approx(epsilon)


def test_a_nearer_cell_is_never_less_likely():
    grid = CellGrid(BBOX, 7, 5)
    table = probability_table(Staircase(1, grid, (3, 6, 10)))
    for cell in range(grid.size):
        distances = [math.dist(divmod(cell, 7), divmod(other, 7)) for other in range(grid.size)]
        chances = table[cell, np.argsort(distances, kind="stable")]
        assert (np.diff(chances) <= 0).all()
        assert len(set(chances)) == 4


def test_a_device_draws_from_that_table_and_not_from_a_laxer_one():
    random, grid = np.random.default_rng(0), CellGrid(BBOX, 4, 3)
    staircase, draws = Staircase(1, grid, (1, 3, 6)), iter(random.random(3 * 13 * 4000).tolist())
    reports = [[staircase.respond(v, draws)["values"][0] for _ in range(4000)] for v in grid.values]
    counts = np.concatenate([np.bincount(row, minlength=13) for row in reports])

    def fit(epsilon):
        expected = 4000 * probability_table(Staircase(epsilon, grid, staircase.steps))
        return chisquare(counts, expected.ravel(), ddof=12).pvalue

    assert fit(1) > 1e-6 > fit(1.2)


def test_the_staircase_maps_a_town_better_than_randomized_response():
    grid, (north, east) = CellGrid(BBOX, 16, 16), np.indices((16, 16))
    town = np.exp(-np.hypot(north - 4, east - 11)) + np.exp(-np.hypot(north - 10, east - 5) / 2) / 8
    town /= town.sum()

    def error(randomizer):
        crowd = SimulatedDevices(randomizer, grid.values, seed=0)
        crowd.shares = [*town.ravel() * 0.8, 0.2]
        tally = Tally.of_positions(randomizer, np.array(next(crowd.batches(50_000))["values"]))
        shares = cell_shares(randomizer, grid, tally, 1)
        found = shares[:-1].reshape(16, 16) / shares[:-1].sum()
        return earth_movers_distance(town, found, 1, 1), shares[-1]

    distance, outside = error(Staircase(1, grid, usual_steps(grid.size, 1)))
    assert distance < error(Dictionary("rr", 1, grid.values))[0] / 2
    assert outside == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize("mechanism", ["staircase", "rr", "oue", "rappor"])
def test_every_mechanism_gives_a_map_of_where_devices_are(curator, mechanism):
    name, grid = unique_name("places"), CellGrid(**GRID)
    config = curator.collections.create(name, mechanism=mechanism, epsilon=3, grid=GRID)
    crowd = SimulatedDevices(from_config(config), grid.values, seed=0)
    home = grid.value_at(50.3, 10.9)
    crowd.shares = [{home: 0.7, "outside": 0.3}.get(value, 0) for value in grid.values]
    curator.collections.add_reports(name, next(crowd.batches(10_000)))
    job = curator.collections.heatmap(name)
    fullest = max(cells(job), key=lambda cell: float(cell["value"]))
    assert (fullest["row"], fullest["column"], job.result["notes"]) == ("1", "5", [])
    assert [float(fullest["value"]), job.result["outside"]] == pytest.approx([7000, 3000], abs=700)


def test_the_command_line_maps_a_collection_and_says_when_it_is_noise(curator, tmp_path):
    name, run = unique_name("places"), curator.cli
    options = ["--epsilon", 0.01, "--bbox", "10,50,11,51", "--grid", "8x8", "--json"]
    assert (
        json.loads(run("collections", "create", name, *options).stdout)["mechanism"] == "staircase"
    )
    assert "no reports" in curator.collections.heatmap(name).result["notes"][0]
    run("collections", "simulate", name, "--devices", 2000, "--seed", 0)
    assert "noise" in run("collections", "heatmap", name, "--out", tmp_path).stderr
    assert json.loads((tmp_path / "map.geojson").read_text())["features"]


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        ({"mechanism": "staircase"}, "with a grid"),
        ({"grid": GRID | {"rows": 1000}}, "4,096 cells"),
        ({"grid": GRID, "values": ["a", "b"]}, "Remove values"),
        ({"grid": GRID, "steps": [24]}, "1 to 23 cells"),
        ({"grid": GRID, "steps": [2], "mechanism": "rr"}, "Remove steps"),
        ({"grid": GRID, "epsilon": None}, "epsilon"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(curator, design, cause):
    with pytest.raises(InvalidRequest, match=cause):
        curator.collections.create("refused", **{"epsilon": 1} | design)


def test_a_map_needs_a_grid_and_its_owner(curator, analyst):
    name = unique_name("poll")
    curator.collections.create(name, epsilon=1, values=["a", "b"])
    with pytest.raises(InvalidRequest, match="no grid"):
        curator.collections.heatmap(name)
    assert analyst.http.post(f"/v1/collections/{name}/heatmap").status_code == 404


def test_deleting_a_collection_deletes_its_maps_and_no_others(service, curator):
    grid = {"bbox": [0, 0, 1, 1], "columns": 2, "rows": 2}
    deleted, kept = unique_name("places"), unique_name("places")
    for name in (deleted, kept):
        curator.http.post("/v1/collections", json={"name": name, "epsilon": 1, "grid": grid})
    maps = [who.collections.heatmap(deleted).wait() for who in (curator, service.admin)]
    other = curator.collections.heatmap(kept).wait()

    curator.collections.delete(deleted)

    for job in maps:
        assert service.admin.http.get(f"/v1/jobs/{job.id}").status_code == 404
        assert not service.files(f"jobs/results/{job.id}")
    assert other.read("cells.csv")

import csv
import io
import json
from datetime import date

import h3
import numpy as np
import pytest
import shapely
from PIL import Image

from tests.veilstat.dp.heatmaps.support import MAP, MONTHS, SITE, joined, rectangle, tracks
from veilstat_client.errors import VeilstatError

TABLE = tracks(1500)
POLICY = {"privacy_unit": "user", "columns": {"speed": {"hidden": True}}}


def cells(job):
    return list(csv.DictReader(io.StringIO(job.read("cells.csv").decode())))


def spent(caller, name):
    return caller.http.get(f"/v1/datasets/{name}/budgets/{caller.name}").json()["epsilon_spent"]


def shared_with(analyst, curator, table=TABLE, **policy):
    name = curator.upload(table, policy=POLICY | policy)
    budget = {"epsilon": 500, "delta": 1e-4}
    curator.http.put(f"/v1/datasets/{name}/budgets/{analyst.name}", json=budget).raise_for_status()
    return name


@pytest.fixture(scope="module")
def dataset(analyst, curator):
    return shared_with(analyst, curator)


def test_a_sequence_costs_one_charge_and_asking_again_none(analyst, dataset):
    before = spent(analyst, dataset)
    body = MAP | {
        "time": MONTHS | {"start": date(2020, 1, 1)},
        "censor": shapely.geometry.shape(SITE),
    }
    job = analyst.geo.heatmap(dataset, **body)
    assert [frame["label"] for frame in job.result["frames"]] == ["2020-01", "2020-02", "2020-03"]
    assert job.result["total"] == pytest.approx(1350, rel=0.2)
    assert job.result["charged"] == {"epsilon": 1, "delta": 0}
    assert analyst.geo.heatmap(dataset, **body).id == job.id
    assert spent(analyst, dataset) == before + 1

    assert job.read("cells.csv").startswith(b"frame,row,column,value\n")
    found = cells(job)
    assert not [cell for cell in found if cell["row"] in "34" and cell["column"] in "34"]
    assert sum(float(cell["value"]) for cell in found) == pytest.approx(job.result["total"])
    assert Image.open(io.BytesIO(job.read("frame_002.png"))).height > 768
    assert (
        len(json.loads(job.read("withheld.geojson"))["features"])
        == job.result["withheld_cells"]
        == 4
    )
    assert job.read("timeline.csv").splitlines()[1].startswith(b"2020-01-01T00:00:00+00:00,50.")

    features = json.loads(job.read("map.geojson"))["features"]
    by_place = {(f["properties"]["row"], f["properties"]["column"]): f for f in features}
    for cell in found:
        row, column = int(cell["row"]), int(cell["column"])
        feature = by_place[row, column]
        assert feature["properties"][f"frame_00{cell['frame']}"] == float(cell["value"])
        outline = shapely.geometry.shape(feature["geometry"])
        assert outline.bounds[:2] == (10 + column / 8, 50 + row / 8)
        assert outline.exterior.is_ccw


def test_a_policys_area_is_withheld_and_a_request_only_adds_to_it(analyst, curator):
    crowd = tracks(5000, 1, seed=1, spread=0.01, first_unit=10_000)
    censor = {"latitude": "lat", "longitude": "lon", "area": SITE}
    name = shared_with(analyst, curator, joined(TABLE, crowd), censor=censor)
    corner = rectangle(10.01, 50.01, 10.02, 50.02)
    job = analyst.geo.heatmap(name, **MAP, censor=corner, method="plain", mechanism="gaussian")
    assert job.result["withheld_cells"] == 5
    assert len(cells(job)) == 64 - 5
    assert job.result["total"] < 1800
    assert job.result["charged"]["delta"] > 0
    unpriced = {field: value for field, value in MAP.items() if field != "epsilon"}
    assert curator.geo.check(name, **unpriced).result["censored"] > 5000


def test_h3_cells_across_the_antimeridian(analyst, curator):
    name = shared_with(analyst, curator, tracks(500, centre=(180, -17), spread=0.1))
    fields = {"bbox": [179.5, -17.5, -179.5, -16.5], "grid": None, "h3": 5, "measure": "people"}
    job = analyst.geo.heatmap(name, **MAP | fields | {"epsilon": 5})
    assert "Distinct people" in job.result["legend"]
    assert "Distinct people" in job.read("report.html").decode()
    assert {h3.get_resolution(cell["cell"]) for cell in cells(job)} == {5}
    features = json.loads(job.read("map.geojson"))["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert {shape.geom_type for shape in shapes} == {"Polygon", "MultiPolygon"}
    assert abs(shapely.get_coordinates(shapes)[:, 0]).max() == 180
    for feature, shape in zip(features, shapes, strict=True):
        assert shape.area == pytest.approx(shapes[0].area, rel=0.05)
        centre = max(shapely.get_parts(shape), key=shapely.area).centroid
        assert h3.latlng_to_cell(centre.y, centre.x, 5) == feature["properties"]["cell"]


def test_swapped_coordinates_are_told_to_the_curator_and_not_to_an_analyst(analyst, curator):
    table = tracks(300, spread=0.05)
    table["lat"][:10] = table["lon"][:10] = 0
    name = shared_with(analyst, curator, table)
    swapped = MAP | {"latitude": "lon", "longitude": "lat", "method": "plain", "epsilon": 100}
    told = curator.geo.check(name, **swapped).result
    assert (told["inside_if_swapped"], told["no_fix"], told["used"]) == (1190, 10, 0)
    assert "swapped: 1,190 rows" in told["warnings"][0]

    job = analyst.geo.heatmap(name, **swapped)
    assert abs(job.result["total"]) < 1
    assert len(cells(job)) > 55
    assert "1190" not in json.dumps(job.result["notes"]).replace(",", "")


@pytest.mark.parametrize("route", ["check", "quality", "comparison", "audit"])
def test_exact_checks_are_for_the_owner_alone(service, analyst, dataset, route):
    groups = {"a": {}, "b": {"where": [{"column": "lat", "op": ">", "value": 50}]}}
    body = MAP | {"censor": SITE} | (groups if route == "comparison" else {})
    url = f"/v1/datasets/{dataset}/heatmaps/{route}"
    assert analyst.http.post(url, json=body).status_code == 403
    assert service.new_caller("curator").http.post(url, json=body).status_code == 404


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"latitude": "speed"}, "no column 'speed'"),
        ({"where": [{"column": "speed", "op": ">", "value": 1}]}, "no column 'speed'"),
        ({"latitude": "at"}, "column of degrees"),
        ({"latitude": "lon"}, "two different columns"),
        ({"bbox": [10, 51, 11, 50]}, "south below north"),
        ({"h3": 5}, "not both"),
        ({"grid": [2048, 2048]}, "over the limit"),
        ({"grid": None, "h3": 12}, "Lower the resolution"),
        ({"grid": [1, 1], "censor": SITE}, "Every cell touches"),
        ({"measure": "time"}, "needs a time column"),
        ({"time": {"column": "lat"}}, "column of timestamps"),
        ({"time": {"column": "at", "step": "P1D"}}, "start and an end"),
        ({"time": MONTHS | {"start": 2020}}, "Write a time as in"),
        ({"time": MONTHS | {"end": "2019-01-01"}}, "start before it ends"),
        ({"time": MONTHS | {"time_zone": "Mars/Olympus"}}, "IANA"),
    ],
)
def test_a_bad_request_is_refused_for_free(analyst, dataset, fields, cause):
    before = spent(analyst, dataset)
    with pytest.raises(VeilstatError, match=cause):
        analyst.geo.heatmap(dataset, **MAP | fields)
    assert spent(analyst, dataset) == before


def test_quality_rises_with_epsilon(curator, dataset):
    low, high = (
        curator.geo.quality(dataset, **MAP | {"epsilon": epsilon}, time=MONTHS, trials=1).result
        for epsilon in (0.001, 50)
    )
    assert high["adaptive"]["l1_error"] < 0.02 < 0.2 < low["adaptive"]["l1_error"]
    assert high["adaptive"]["correlation"] > 0.999
    assert high["points"]["used"] > 5000


def test_the_ab_check_finds_a_real_move_only_with_enough_epsilon(curator):
    before, after = tracks(400, centre=(10.3, 50.5)), tracks(400, seed=1, centre=(10.7, 50.5))
    after["at"] += np.timedelta64(366, "D")
    name = curator.upload(joined(before, after), policy={"privacy_unit": "user"})
    periods = {"a": {"end": "2021-01-01"}, "b": {"start": "2021-01-01"}, "time": {"column": "at"}}
    job = curator.geo.compare(name, **MAP, **periods, epsilons=[0.005, 50], zones=4, method="plain")
    faint, clear = job.result["by_epsilon"]
    assert job.result["zones_that_differ"] >= 8
    assert clear["power"] > 0.9 > 0.7 > faint["power"]
    assert clear["agreement"] > 0.9
    assert "Epsilon 50 for each map" in job.read("report.html").decode()


@pytest.mark.parametrize("in_policy", [False, True])
def test_the_audit_clears_a_release_and_flags_the_leaky_control(curator, in_policy):
    censor = {"latitude": "lat", "longitude": "lon", "area": SITE} if in_policy else None
    name = curator.upload(TABLE, policy=POLICY | {"censor": censor})
    fields = {"method": "plain", "time": MONTHS} if in_policy else {"censor": SITE}
    result = curator.geo.audit(name, **MAP, **fields, trials=40).result
    assert result["values_unchanged"]
    assert all(attack["p_value"] > 1e-7 for attack in result["attacks"])
    assert result["control"]["leaks"]
    assert not result["control"]["values_unchanged"]
    assert result["control"]["attacks"][1]["recovered"] > 0.8


def test_the_command_line_turns_the_gowalla_file_into_a_monthly_sequence(
    curator, reference, tmp_path
):
    names = ["user", "at", "latitude", "longitude", "venue"]
    file = reference / "data" / "gowalla_nyc.tsv.gz"
    name = curator.upload(file, names=names, policy={"privacy_unit": "user"})
    (tmp_path / "site.geojson").write_text(json.dumps(rectangle(-73.99, 40.755, -73.98, 40.762)))
    command = (
        f"heatmap release {name} --bbox -74.05,40.69,-73.892,40.81 --grid 64x64 --epsilon 1 "
        "--time at --start 2009-11-01 --end 2010-11-01 --step P1M --time-zone America/New_York "
        "--censor site.geojson --where venue>0 --out maps"
    )
    printed = curator.cli(*command.split(), cwd=tmp_path).stdout
    assert "2010-10" in printed
    assert len(list((tmp_path / "maps").glob("frame_*.png"))) == 12

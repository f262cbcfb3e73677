import io
import json
from itertools import pairwise
from xml.etree import ElementTree

import pandas as pd
import pytest
import shapely

from tests.veilstat.dp.heatmaps.support import SITE, TRACKS, anchors, joined, journeys, rectangle
from tests.veilstat.dp.heatmaps.test_routes import spent
from veilstat_client.errors import VeilstatError

# Half of them go straight through the site.
TABLE = joined(
    journeys(400, *[(10.1 + step / 10, 50.5) for step in range(9)]),
    journeys(400, (10.1, 50.1), (10.5, 50.2), (10.9, 50.1), first_unit=400, hour=17),
)
SMALL = TRACKS | {"grid": [20, 20], "tracks": 200, "epsilon": 5}


def table(job, name="tracks.csv"):
    return pd.read_csv(io.BytesIO(job.read(name)))


@pytest.fixture(scope="module")
def dataset(analyst, curator):
    censor = {"latitude": "lat", "longitude": "lon", "area": SITE}
    name = curator.upload(TABLE, policy={"privacy_unit": "user", "censor": censor})
    budget = {"epsilon": 500}
    curator.http.put(f"/v1/datasets/{name}/budgets/{analyst.name}", json=budget).raise_for_status()
    return name


def test_one_charge_buys_the_same_tracks_in_three_formats(analyst, dataset):
    before = spent(analyst, dataset)
    job = analyst.geo.tracks(dataset, **SMALL)
    points = table(job)
    assert analyst.geo.tracks(dataset, **SMALL).id == job.id
    assert spent(analyst, dataset) == before + 5
    assert list(points) == ["track", "time", "latitude", "longitude"]
    assert (points["track"].nunique(), len(points)) == (200, job.result["points"])
    assert points.sort_values(["track", "time"]).index.is_monotonic_increasing
    assert job.result["estimated_trips"] == pytest.approx(800, rel=0.25)
    assert table(job, "flows.csv")["tracks"].sum() == 200
    assert len(table(job, "zones.csv")) == job.result["zones"]

    lines = json.loads(job.read("tracks.geojson"))["features"]
    corners = [corner for line in lines for corner in line["geometry"]["coordinates"]]
    assert corners == points[["longitude", "latitude"]].to_numpy().tolist()
    gpx = ElementTree.fromstring(job.read("tracks.gpx"))
    assert len(gpx.findall("{*}trk")) == 200
    assert [time.text for time in gpx.findall(".//{*}time")] == points["time"].tolist()


def test_no_point_lies_in_the_policys_area_or_the_requests(analyst, dataset):
    own = rectangle(10.45, 50.15, 10.55, 50.25)
    job = analyst.geo.tracks(dataset, **SMALL | {"censor": own, "generator": "graph"})
    points = shapely.points(table(job)[["longitude", "latitude"]].to_numpy())
    assert shapely.box(10, 50, 11, 51).covers(points).all()
    assert not any(shapely.geometry.shape(area).intersects(points).any() for area in (own, SITE))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"time": {"column": "lat"}}, "timestamps"),
        ({"edges": [[0, 1]]}, "anchors"),
        ({"anchors": anchors((10.1, 50.1), (50.2, 10.2))}, "Anchor 1 is outside"),
        ({"anchors": anchors((10.1, 50.1), (10.5, 50.5))}, "two different anchors"),
        ({"anchors": anchors((10.1, 50.5), (10.9, 50.5)), "edges": [[0, 1]]}, "keeps out"),
        ({"anchors": anchors((10.1, 50.5), (10.9, 50.5)), "edges": [[0, 2]]}, "names no anchor"),
        ({"bbox": [10.45, 50.45, 10.55, 50.55]}, "censored"),
    ],
)
def test_a_bad_request_is_refused_for_free(analyst, dataset, fields, cause):
    before = spent(analyst, dataset)
    with pytest.raises(VeilstatError, match=cause):
        analyst.geo.tracks(dataset, **SMALL | fields)
    assert spent(analyst, dataset) == before


def test_rows_that_are_their_own_units_make_no_tracks(curator):
    name = curator.upload(TABLE, policy={"privacy_unit": None})
    with pytest.raises(VeilstatError, match="each row its own"):
        curator.geo.tracks(name, **SMALL)


def test_only_the_owner_sees_the_comparison(analyst, dataset):
    job = analyst.geo.tracks(dataset, **SMALL).wait()
    route = f"/v1/datasets/{dataset}/tracks/quality"
    assert analyst.http.post(route, json={"job": job.id}).status_code == 403


def test_tracks_cross_the_antimeridian(curator):
    name = curator.upload(
        journeys(500, (179.9, 0.5), (-179.9, 0.5)), policy={"privacy_unit": "user"}
    )
    job = curator.geo.tracks(name, **SMALL | {"bbox": [179.5, 0, -179.5, 1]})
    ends = table(job).groupby("track")["longitude"].agg(["first", "last"]).median()
    assert ends.tolist() == pytest.approx([179.9, -179.9], abs=0.1)

    features = json.loads(job.read("tracks.geojson"))["features"]
    cut = [feature for feature in features if feature["geometry"]["type"] == "MultiLineString"]
    assert len(cut) > len(features) / 2
    for feature in features:
        lines = feature["geometry"]["coordinates"]
        for line in lines if feature in cut else [lines]:
            assert all(abs(start[0] - end[0]) < 1 for start, end in pairwise(line))
    lines, times = cut[0]["geometry"]["coordinates"], cut[0]["properties"]["coordTimes"]
    assert list(map(len, lines)) == list(map(len, times))
    assert (abs(lines[0][-1][0]), lines[1][0]) == (180, [-lines[0][-1][0], lines[0][-1][1]])
    assert times[0][-2] <= times[0][-1] == times[1][0] <= times[1][1]


def test_the_command_line_keeps_to_roads_and_scores_the_tracks(curator, dataset, tmp_path):
    roads = [[[10.1, 50.5], [10.1, 50.1], [10.5, 50.2], [10.9, 50.1], [10.9, 50.5]]]
    (tmp_path / "roads.json").write_text(
        json.dumps({"type": "MultiLineString", "coordinates": roads})
    )
    options = "--latitude lat --longitude lon --time at --bbox 10,50,11,51 --epsilon 5 --tracks 99"
    arguments = [*options.split(), "--anchors", "roads.json", "--out", "made", "--json"]
    job = json.loads(curator.cli("synthesize-tracks", dataset, *arguments, cwd=tmp_path).stdout)
    lines = json.loads((tmp_path / "made" / "tracks.geojson").read_text())["features"]
    steps = [sorted(step) for line in lines for step in pairwise(line["geometry"]["coordinates"])]
    assert len(lines) == 99
    assert all(step in map(sorted, pairwise(roads[0])) for step in steps)

    scored = curator.cli("score-tracks", dataset, job["id"], "--out", "scored", cwd=tmp_path)
    assert "800" in scored.stdout
    assert "do not publish" in (tmp_path / "scored" / "report.html").read_text()

import gzip
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow.parquet
import pytest

from tests.support.service import unique_name
from tests.veilstat.dp.heatmaps.support import MAP
from tests.veilstat.ingest.test_timestamps import PLT
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.tracks import TrackFile, write_tracks

TIMES = ["2020-01-01T10:00:00Z", "2020-01-01T12:00:30.5+02:00"]
INSTANTS = [datetime(2020, 1, 1, 10, tzinfo=UTC), datetime(2020, 1, 1, 10, 0, 30, 500_000, UTC)]
POSITIONS = [[10.25, 50.5], [10.5, 50.75]]
EXPECTED = [("ana", at, lat, lon) for at, (lon, lat) in zip(INSTANTS, POSITIONS, strict=True)]


def gpx(version="1/1", prefix="", positions=POSITIONS, times=TIMES, extra=""):
    tag = prefix and f"{prefix}:"
    points = "".join(
        f'<{tag}trkpt lat="{lat}" lon="{lon}">{at and f"<{tag}time>{at}</{tag}time>"}</{tag}trkpt>'
        for (lon, lat), at in zip(positions, times, strict=True)
    )
    namespace = f'xmlns{prefix and ":"}{prefix}="http://www.topografix.com/GPX/{version}"'
    track = f"<{tag}trk><{tag}trkseg>{points}</{tag}trkseg></{tag}trk>"
    return f"<{tag}gpx {namespace}>{extra}{track}</{tag}gpx>"


def feature(kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})


@pytest.fixture
def read(tmp_path):
    def read(content, unit="ana", unit_property=None, zone=None):
        source, target = tmp_path / "upload", tmp_path / "tracks.parquet"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        files = [TrackFile(source, "walk", unit)]
        notes = write_tracks(files, target, unit_property=unit_property, zone=zone)
        return [
            tuple(row.values()) for row in pyarrow.parquet.read_table(target).to_pylist()
        ], notes

    return read


FORMS = {
    "GPX 1.1": gpx(),
    "GPX 1.0": gpx("1/0"),
    "namespace prefix": gpx(prefix="ns2"),
    "UTF-16": gpx().encode("utf-16"),
    "byte order mark": gpx().encode("utf-8-sig"),
    "blank first line": '\n<?xml version="1.0"?>' + gpx(),
    "gzip": gzip.compress(gpx().encode(), mtime=0),
    "points": collection(
        *(feature("Point", p, Time=t) for p, t in zip(POSITIONS, TIMES, strict=True))
    ),
    "coordTimes": collection(feature("LineString", POSITIONS, coordTimes=TIMES, time=TIMES[0])),
    "nested times": collection(
        feature(
            "MultiLineString",
            [[position] for position in POSITIONS],
            coordinateProperties={"times": [[time] for time in TIMES]},
        )
    ),
    "fourth number": collection(
        feature("LineString", [[*POSITIONS[0], 0, 1577872800], [*POSITIONS[1], 0, 1577872830500]])
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_instants_and_points(read, form):
    assert read(FORMS[form]) == (EXPECTED, [])


def test_the_curator_is_told_what_is_missing_or_left_out(read):
    positions, times = [[-180.096, -17], [0, 0], [10, 50]], [TIMES[0], "", "2020-01-01T10:00:00"]
    rows, notes = read(gpx(positions=positions, times=times, extra='<wpt lat="1" lon="1"/>'))
    assert [row[1] for row in rows] == [INSTANTS[0], None, INSTANTS[0]]
    assert rows[0][3] == pytest.approx(179.904)
    told = (
        "no time for 1 point of 3",
        "without an offset as UTC",
        "1 point at (0, 0)",
        "waypoint (1)",
    )
    assert all(part in note for part, note in zip(told, notes, strict=True))


def test_local_times_are_read_in_the_named_zone(read):
    content = gpx(times=["2020-01-01T11:00:00", TIMES[1]])
    assert read(content, zone=ZoneInfo("Europe/Berlin")) == (EXPECTED, [])


def test_a_property_can_say_whose_each_feature_is(read):
    content = collection(*(feature("Point", [1, 2], who=who) for who in ("007", 8, 8.0)))
    assert [row[0] for row in read(content, None, "who")[0]] == ["007", "8", "8"]
    with pytest.raises(InvalidRequest, match="no name or number in 'whom'"):
        read(content, None, "whom")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gpx()[:-9], "not well-formed XML"),
        ("lat,lon\n1,2\n", "not GPX, Geolife or JSON"),
        ('{"type": "Feature"}', "not valid GeoJSON"),
        (collection(feature("Linestring", POSITIONS)), "has the type 'Linestring'"),
        (collection(feature("Polygon", [])), "no track points"),
        (collection(feature("Point", [35.7, 139.7])), "Are they swapped"),
        (gpx(positions=[["10,25", "50,5"]] * 2), "with a decimal point"),
        (gpx(times=["01/02/2020 10:00", ""]), "has the time '01/02/2020 10:00' at point 1"),
        (collection(feature("LineString", POSITIONS, times=TIMES[:1])), "2 positions and 1 times"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_by_name_with_its_cause(read, content, cause):
    with pytest.raises(InvalidRequest, match=f"'walk'.*{cause}"):
        read(content)


def test_recorded_tracks_are_read_whole(read, reference):
    for file in (reference / "data" / "gpx").iterdir():
        assert len(read(file.read_bytes())[0]) == file.read_text().count("<trkpt") > 100


def test_files_of_one_person_are_one_privacy_unit(curator, tmp_path):
    name, files = unique_name("tracks"), [tmp_path / f"{day}.gpx" for day in range(4)]
    for file in files:
        file.write_text(gpx(times=[TIMES[0], ""]))
    reply = curator.geo.upload_tracks(name, dict(zip(files, ["007", "007", "7"], strict=False)))
    assert reply["rows"] == 6
    assert "'2.gpx': no time for 1 point" in reply["reading"]["notes"][2]
    assert "8" in curator.cli("tracks", name, f"ben={files[3]}", "--mode", "append").stdout

    curator.policies.set(name, privacy_unit="unit", budget={"epsilon": 100})
    fields = {"latitude": "latitude", "longitude": "longitude", "epsilon": 100, "grid": [1, 1]}
    assert curator.geo.heatmap(name, **MAP | fields).result["total"] == pytest.approx(3, abs=0.3)


def test_a_thousand_files_may_each_name_their_unit(curator):
    data = {"name": unique_name("tracks"), "unit": [f"u{n}" for n in range(1000)]}
    files = [("file", ("a.gpx", gpx()))] * 1000
    assert curator.http.post("/v1/track-files", data=data, files=files).status_code == 201


def test_whose_a_file_is_has_no_default_and_analysts_upload_nothing(curator, analyst):
    form = {"data": {"name": unique_name("tracks")}, "files": [("file", ("a.gpx", gpx()))]}
    assert "Say whose each file is" in curator.http.post("/v1/track-files", **form).json()["detail"]
    assert analyst.http.post("/v1/track-files", **form).status_code == 403


def test_geolife_times_are_in_utc_whatever_the_time_zone(read):
    rows, _ = read(PLT, zone=ZoneInfo("Asia/Shanghai"))
    assert rows[0] == ("ana", datetime(2021, 4, 23, 22, 15, tzinfo=UTC), 39.5, 116.25)
    with pytest.raises(InvalidRequest, match="in line 8, which is not a point"):
        read(PLT[:-5])


def test_all_the_tracks_in_a_folder_belong_to_its_unit(curator, tmp_path):
    (tmp_path / "monday.plt").write_text(PLT)
    (tmp_path / "tuesday.gpx.gz").write_bytes(gzip.compress(gpx().encode()))
    name = unique_name("rides")
    assert curator.geo.upload_tracks(name, {tmp_path: "ana"})["rows"] == 4
    [unit] = curator.datasets.profile(name, columns=["unit"])["columns"]
    assert unit["distinct"] == 1

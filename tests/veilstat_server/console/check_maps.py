"""Heat maps, synthetic tracks and locations from devices, in Chromium. `.ci/console` runs them."""

import csv
import json
import re
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect
from shapely import Point, box
from shapely.geometry import shape

from tests.support.service import unique_name
from tests.veilstat_server.console.browser import PHONE
from veilstat.dp.ldp.simulation import SimulatedDevices
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import from_config
from veilstat_server.cli.demo import tables

# Little enough noise that a thousand people always give tracks.
AMPLE_EPSILON = 50


@pytest.fixture
def checkins(curator):
    table = tables.checkins(1000, np.random.default_rng(0))
    return curator.upload(table, policy={"privacy_unit": "user_id"})


def draw_area(person, left, top, right, bottom):
    """The edges are shares of the map's width and height."""
    pad = person.field("Censored areas")
    size = pad.bounding_box()
    for across, down in [(left, top), (right, top), (right, bottom), (left, bottom)]:
        pad.click(position={"x": across * size["width"], "y": down * size["height"]})


def downloaded_rows(person, name):
    return list(csv.DictReader(person.download(name).splitlines()))


def test_a_curator_censors_an_area_and_plays_a_heat_map(visit, curator, checkins):
    person = visit(curator)
    person.open(f"datasets/{checkins}/heatmap")
    person.fill_edges(tables.CITY)
    person.fill({"Cells a side": 10})
    person.choose("Frames", "Each day of the week")
    person.press("Check for free")
    person.sees("rows would be on the map")
    draw_area(person, 0.05, 0.05, 0.25, 0.15)
    person.press("Pay and release")
    person.sees(re.compile("^6cells withheld"))
    expect(person.page.get_by_alt_text(re.compile("Heat map: Mon"))).to_be_visible()
    person.press("Play")
    expect(person.page.get_by_alt_text(re.compile("Heat map: (?!Mon)"))).to_be_visible()

    person.press("Add the areas to the policy")
    person.sees("Grey areas are in the policy")
    area = shape(curator.policies.get(checkins)["censor"]["area"])
    assert area.bounds == pytest.approx([9.91, 53.602, 9.95, 53.614], abs=0.002)


def test_a_heat_map_can_have_hexagons(visit, curator, checkins):
    person = visit(curator)
    person.open(f"datasets/{checkins}/heatmap")
    west, south, east, north = tables.CITY
    person.fill_edges([east, south, west, north])
    person.press("Pay and release")  # and declines to map the rest of the globe
    person.is_told("West", "Swap")
    person.fill_edges(tables.CITY)
    person.fill({"Cells a side": "", "Epsilon (ε) to pay": AMPLE_EPSILON})
    person.choose("Cells", "H3 hexagons")
    person.choose("Resolution", "7: 2.4 km")
    person.press("Pay and release")
    assert {row["cell"][:2] for row in downloaded_rows(person, "cells.csv")} == {"87"}


def test_a_curator_releases_tracks_and_compares_them_with_the_real_ones(visit, curator, checkins):
    person = visit(curator)
    person.open(f"datasets/{checkins}/tracks")
    person.fill_edges(tables.CITY)
    person.click(person.page.get_by_text("Period, number and roads"))
    person.fill({"Tracks to make": 2000, "Epsilon (ε) to pay": AMPLE_EPSILON})
    draw_area(person, 0.4, 0.4, 0.55, 0.55)  # the busiest offices
    person.press("Pay and release")
    rows = downloaded_rows(person, "tracks.csv")
    offices = box(9.982, 53.556, 10.008, 53.570)
    assert not any(
        offices.contains(Point(float(r["longitude"]), float(r["latitude"]))) for r in rows
    )
    drawn = min(len({row["track"] for row in rows}), 1500)
    assert drawn > 100
    expect(person.field(f"Map of {drawn:,} of the tracks").locator("polyline")).to_have_count(drawn)

    person.press("Compare with the real trips")
    expect(person.card("Synthetic and real tracks")).to_contain_text("Trip lengths: 0.")
    assert curator.budgets.list(checkins)["total"]["epsilon_spent"] == AMPLE_EPSILON


def test_an_analysts_tracks_keep_to_the_roads_given(visit, curator, analyst, checkins, tmp_path):
    curator.budgets.grant(checkins, analyst.name, epsilon=AMPLE_EPSILON)
    centre, ends = (10.0, 53.56), [(9.94, 53.59), (10.06, 53.6), (10.0, 53.51)]
    roads, empty = tmp_path / "roads.geojson", tmp_path / "empty.geojson"
    lines = [[end, centre] for end in ends]
    roads.write_text(json.dumps({"type": "MultiLineString", "coordinates": lines}))
    empty.write_text("{}")
    person = visit(analyst, PHONE)
    person.open(f"datasets/{checkins}/tracks")
    person.fill_edges(tables.CITY)
    person.choose("Generator", "Graph walk, for dense GPS")
    person.click(person.page.get_by_text("Period, number and roads"))
    person.fill({"Tracks to make": 200, "Epsilon (ε) to pay": AMPLE_EPSILON})
    person.field("Stations or roads").set_input_files(empty)
    person.press("Pay and release")
    person.is_told("Stations or roads", "no GeoJSON point or line")

    person.field("Stations or roads").set_input_files(roads)
    person.press("Pay and release")
    person.sees("of the tracks, from longitude")
    tracks = json.loads(person.download("tracks.geojson"))["features"]
    steps = {
        frozenset(map(tuple, step))
        for track in tracks
        for step in pairwise(track["geometry"]["coordinates"])
    }
    assert set() < {step for step in steps if len(step) == 2} <= set(map(frozenset, lines))
    expect(person.button("Compare with the real trips")).to_have_count(0)
    assert person.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.parametrize(
    ("label", "mechanism"),
    [("Staircase response", "staircase"), ("Randomized response", "rr"), ("RAPPOR", "rappor")],
)
def test_a_curator_collects_locations_and_sees_where_they_are(visit, curator, label, mechanism):
    name, person = unique_name("places"), visit(curator)
    person.follow("Collections")
    person.choose("Answers", "A location")
    person.choose("Mechanism", label)
    person.fill_edges(tables.CITY)
    person.fill({"Name": name, "Cells across": 6000, "Cells up": 4, "Epsilon (ε) of a report": 3})
    person.press("Create")
    person.is_told("Cells across", "4,096 cells")
    person.fill({"Cells across": 6})
    person.press("Create")
    person.sees("shown this once")
    person.follow(name)
    person.sees("No reports yet.")

    collection = curator.collections.get(name)
    assert collection["mechanism"] == mechanism
    grid = CellGrid.from_config(collection)
    crowd = SimulatedDevices(from_config(collection), grid.values, seed=0)
    crowd.shares = [float(cell == grid.value_at(53.57, 10.05)) for cell in grid.values]
    curator.collections.add_reports(name, next(crowd.batches(5000)))
    expect(person.page.get_by_alt_text("Heat map: 5,000 reports")).to_be_visible()
    busiest = max(downloaded_rows(person, "cells.csv"), key=lambda row: float(row["value"]))
    assert (busiest["row"], busiest["column"]) == ("2", "4")


def test_a_map_of_locations_says_when_it_is_out_of_date(visit, curator):
    name, person = unique_name("places"), visit(curator)
    curator.collections.create(name, epsilon=3, grid={"bbox": tables.CITY, "columns": 8, "rows": 8})
    curator.collections.add_reports(name, {"values": [9] * 200})
    person.open(f"collections/{name}")
    expect(person.page.get_by_alt_text("Heat map: 200 reports")).to_be_visible()
    curator.collections.add_reports(name, {"values": [9] * 50})
    person.sees("Draw the map again to add 50 new reports.")
    person.press("Draw the map")
    expect(person.page.get_by_alt_text("Heat map: 250 reports")).to_be_visible()

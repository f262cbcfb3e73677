"""What the demo puts into the service, all through the public API."""

from collections import Counter
from typing import Any

import numpy as np

from veilstat.dp.ldp.simulation import SimulatedDevices
from veilstat_client import Client
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import from_config
from veilstat_server.cli.demo import tables

PEOPLE = 30_000
QUERIES = (
    ("SELECT education, COUNT(*) AS people, AVG(income) AS mean_income"
     " FROM census GROUP BY education", 0.5),
    ("SELECT region, COUNT(*) AS unemployed"
     " FROM census WHERE work = 'Unemployed' GROUP BY region", 0.1),
)  # fmt: skip

_KEYS = ["age", "sex", "region", "education"]
_BROWSERS = ["Chrome", "Safari", "Edge", "Firefox", "Opera", "Other"]
_CLINIC = [[9.93, 53.57], [9.955, 53.57], [9.955, 53.585], [9.93, 53.585], [9.93, 53.57]]
_DAY: Any = {"column": "time", "start": "2026-06-01", "end": "2026-06-02"}
_PLACE: dict[str, Any] = {
    "latitude": "latitude",
    "longitude": "longitude",
    "bbox": tables.CITY,
    "censor": {"type": "Polygon", "coordinates": [_CLINIC]},
}


def add_census(curator: Client) -> None:
    curator.datasets.upload("census", tables.census(PEOPLE, np.random.default_rng(1)))
    curator.policies.set(
        "census",
        privacy_unit=None,
        budget={"epsilon": 20, "delta": 1e-5},
        columns={
            "age": {"bounds": [18, 90]},
            "sex": {"values": tables.SEXES},
            "region": {"values": tables.REGIONS},
            "education": {"values": tables.EDUCATION},
            "work": {"values": tables.WORK},
            "hours": {"bounds": [0, 80]},
            "income": {"bounds": [0, 150_000]},
        },
    )
    curator.budgets.grant("census", "analyst", epsilon=5, delta=1e-6)


def add_checkins(curator: Client) -> None:
    curator.datasets.upload("checkins", tables.checkins(20_000, np.random.default_rng(2)))
    west, south, east, north = tables.CITY
    curator.policies.set(
        "checkins",
        privacy_unit="user_id",
        budget={"epsilon": 20, "delta": 1e-5},
        columns={"latitude": {"bounds": [south, north]}, "longitude": {"bounds": [west, east]}},
    )
    curator.budgets.grant("checkins", "analyst", epsilon=5, delta=1e-6)


def add_collections(curator: Client) -> None:
    _add_browsers(curator)
    _add_places(curator)


def add_results(curator: Client, analyst: Client) -> None:
    """So that the console's pages open on something. The jobs finish in the background."""
    curator.query("SELECT work, AVG(age) AS mean_age FROM census GROUP BY work", epsilon=0.1)
    for client in (curator, analyst):
        client.query("SELECT COUNT(DISTINCT user_id) AS people FROM checkins", epsilon=0.1)
        client.geo.heatmap(
            "checkins",
            **_PLACE,
            grid=[48, 48],
            time=_DAY | {"step": "PT2H"},
            epsilon=2,
        )
    curator.risk.assess("census", _KEYS, sensitive=["work"])
    curator.anonymization.search("census", _KEYS, target={"k": 5})
    curator.synthesis.run("census", method="dp", epsilon=1)
    for client in (curator, analyst):
        client.geo.tracks("checkins", **_PLACE, time=_DAY, tracks=3000, epsilon=1)


def _add_browsers(curator: Client) -> None:
    collection = curator.collections.create("browser", epsilon=2, values=_BROWSERS, other="Other")
    for batch in SimulatedDevices(from_config(collection), _BROWSERS, seed=3).batches(20_000):
        curator.collections.add_reports("browser", batch)


def _add_places(curator: Client) -> None:
    grid = CellGrid(tuple(tables.CITY), columns=16, rows=16)
    collection = curator.collections.create(
        "places", epsilon=3, grid={"bbox": grid.bbox, "columns": grid.columns, "rows": grid.rows}
    )
    points = tables.checkins(2000, np.random.default_rng(4)).to_pydict()
    visits = Counter(map(grid.value_at, points["latitude"], points["longitude"]))
    crowd = SimulatedDevices(from_config(collection), grid.values, seed=4)
    crowd.shares = [visits[cell] / visits.total() for cell in grid.values]
    for batch in crowd.batches(100_000):
        curator.collections.add_reports("places", batch)

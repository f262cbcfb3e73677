"""Small track tables, and maps of them without a server."""

from contextlib import contextmanager
from datetime import datetime

import numpy as np

from tests.support.local_release import policy_for, store
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.dp.trajectories.plans import plan_tracks
from veilstat.dp.trajectories.schemas import TracksRequest
from veilstat.engines.points import PointScan
from veilstat.privacy.plan.terms import GRID
from veilstat_server.datasets.storage import open_version

MAP = {
    "latitude": "lat",
    "longitude": "lon",
    "bbox": [10, 50, 11, 51],
    "grid": [8, 8],
    "epsilon": 1,
}
MONTHS = {"column": "at", "start": "2020-01-01", "end": "2020-04-01", "step": "P1M"}


def rectangle(west, south, east, north):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Polygon", "coordinates": [ring]}


# On the 8 by 8 grid it touches rows 3 and 4 of columns 3 and 4.
SITE = rectangle(10.4, 50.4, 10.6, 50.6)


def tracks(people, points_each=4, *, seed=0, centre=(10.5, 50.5), spread=0.2, first_unit=0):
    random = np.random.default_rng(seed)
    size = people * points_each
    lon, lat = random.normal(centre, spread, (size, 2)).T
    seconds = random.integers(0, 91 * 86400, size).astype("timedelta64[s]")
    return {
        "user": first_unit + random.permutation(size) // points_each,
        "at": np.datetime64("2020-01-01") + seconds,
        "lat": lat.copy(),
        "lon": lon.copy(),
        "speed": random.integers(0, 10, size),
    }


def joined(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def rows(*points):
    """From (user, time, latitude, longitude)."""
    user, at, lat, lon = zip(*points, strict=True)
    at = [datetime.fromisoformat(text) if isinstance(text, str) else text for text in at]
    return {"user": user, "at": at, "lat": lat, "lon": lon}


@contextmanager
def planned(settings, table, rules=None, **fields):
    """Yields the table's points and the plan of a map of them."""
    version = store(settings, table)
    policy = policy_for(version, **{"privacy_unit": "user"} | (rules or {}))
    plan = plan_map(HeatmapRequest(**MAP | fields), policy)
    with open_version(settings, version) as session:
        yield PointScan(session, policy, plan.binning), plan


def before_noise(settings, table, rules=None, **fields):
    """In the map's own unit."""
    with planned(settings, table, rules, **fields) as (points, plan):
        cap = plan.design.cap or int(points.unit_sizes()[0].max(initial=1))
        return points.weights(cap).values * (cap / GRID / plan.design.amount_per_value)


TRACKS = {
    "latitude": "lat",
    "longitude": "lon",
    "time": {"column": "at"},
    "bbox": [10, 50, 11, 51],
    "epsilon": 1,
}


def journeys(people, *stops, first_unit=0, hour=8, minutes=10):
    """So many people, who each visit these (longitude, latitude) in turn."""
    lon, lat = np.tile(np.array(stops, float), (people, 1)).T.copy()
    since_midnight = np.tile(60 * hour + minutes * np.arange(len(stops)), people)
    return {
        "user": first_unit + np.arange(people).repeat(len(stops)),
        "at": np.datetime64("2020-01-06T00:00:00") + since_midnight.astype("timedelta64[m]"),
        "lat": lat,
        "lon": lon,
    }


def real_trips(settings, table, rules=None, *, masked=False, **fields):
    """The table's trips, and the plan of a release of tracks."""
    version = store(settings, table)
    policy = policy_for(version, **{"privacy_unit": "user"} | (rules or {}))
    plan = plan_tracks(TracksRequest(**TRACKS | fields), policy)
    with open_version(settings, version) as session:
        return (plan.masked_trips if masked else plan.real_trips)(session, policy), plan


def anchors(*stops):
    return [{"longitude": longitude, "latitude": latitude} for longitude, latitude in stops]

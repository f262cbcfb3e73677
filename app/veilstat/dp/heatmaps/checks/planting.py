"""Made-up people inside the censored areas, as a table that the real engine reads."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import shapely

from veilstat.core.arrays import Floats
from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.spatial.frames import Frames
from veilstat.core.spatial.tilings import shapes_around_the_globe
from veilstat.dp.heatmaps.plans import MapPlan
from veilstat.engines.connection import ROWS_TABLE, storage_name
from veilstat.engines.duck import DuckSession
from veilstat.engines.points import Binning
from veilstat.privacy.policy import Censoring, Policy, Rules, bind_policy

_POINTS_EACH = 10
_COLUMNS = _, _LATITUDE, _LONGITUDE, _TIME = (
    Column("unit", ColumnType.INTEGER),
    Column("latitude", ColumnType.NUMBER),
    Column("longitude", ColumnType.NUMBER),
    Column("time", ColumnType.TIMESTAMP),
)


def plant(
    session: DuckSession, policy: Policy, plan: MapPlan, people: int
) -> tuple[DuckSession, Policy, Binning]:
    """The planted table, with the dataset's censoring and the map's binning carried over to it."""
    random = np.random.default_rng()
    units = np.arange(people).repeat(_POINTS_EACH if policy.unit else 1)
    longitudes, latitudes = _places(plan, len(units), random).T
    columns = [units, latitudes, longitudes, _times(plan.binning.frames, len(units), random)]
    table = pa.table(columns, names=[storage_name(i) for i in range(len(columns))])
    session.connection.register(ROWS_TABLE, table)

    censor = policy.rules.censor
    rules = Rules(
        privacy_unit="unit" if policy.unit else None,
        censor=censor and Censoring(latitude="latitude", longitude="longitude", area=censor.area),
    )
    binning = replace(
        plan.binning, latitude=_LATITUDE, longitude=_LONGITUDE, time=_TIME, filter=None
    )
    return (
        DuckSession(session.connection, ("temp",), session.memory_bytes),
        bind_policy(rules, _COLUMNS),
        binning,
    )


def _places(plan: MapPlan, count: int, random: np.random.Generator) -> Floats:
    """Evenly over the censored part of the box."""
    box = plan.binning.tiling.box
    censored = shapely.intersection(
        shapely.union_all(shapes_around_the_globe(plan.areas)),
        shapely.box(box.west, box.south, box.east, box.north),
    )
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(censored))
    areas = shapely.area(triangles)
    if not areas.sum():
        raise InvalidRequest("No censored area lies in the box. Check both.", field="censor")
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    chosen = corners[random.choice(len(areas), count, p=areas / areas.sum())]
    return np.asarray(np.einsum("pc,pcx->px", random.dirichlet(np.ones(3), count), chosen))


def _times(frames: Frames, count: int, random: np.random.Generator) -> pa.Array:
    weeks = timedelta(weeks=4)
    start = frames.start or (frames.end or datetime.now(UTC)) - weeks
    end = frames.end or start + weeks
    seconds = random.uniform(start.timestamp(), end.timestamp(), count)
    return pa.array((seconds * 1e6).astype(np.int64), pa.timestamp("us"))

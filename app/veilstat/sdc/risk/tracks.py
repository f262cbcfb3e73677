"""The risk of tracks, at several resolutions of space and time."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded, code_column, combine
from veilstat.core.conversion import to_numbers
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk.microdata import CodedVariable, Microdata
from veilstat.sdc.risk.schemas import HomeAndWork, RiskRequest, TrackRisk, TrackUnicity
from veilstat.sdc.risk.unicity import home_and_work_unicity, unicity

_METRES_PER_DEGREE = 111_195
_SECONDS_PER_HOUR = 3600


def track_risk(
    data: Microdata, request: RiskRequest, on_resolution: Callable[[], None]
) -> TrackRisk | None:
    if not data.track or data.units is None:
        return None
    latitude, longitude = (
        checked_degrees(_numbers(data.track[field]), data.track[field].name, field)
        for field in ("latitude", "longitude")
    )
    seconds = _numbers(data.track["time"]) if request.time else np.zeros(len(latitude))
    is_point = np.isfinite(latitude + longitude + seconds)
    if not is_point.any():
        raise InvalidRequest(
            f"No row has a value in all of {', '.join(map(repr, request.track_columns()))}, so "
            "there are no tracks to assess."
        )
    people = data.units.take(is_point)
    periods: dict[float | None, Coded] = {
        hours: _floored(seconds[is_point] / (hours * _SECONDS_PER_HOUR))
        for hours in (sorted({*request.period_hours}) if request.time else ())
    }
    periods[None] = Coded.alike(len(people.codes))
    points, homes = [], []
    for metres in sorted({*request.cell_metres}):
        cells = grid_cells(latitude[is_point], longitude[is_point], metres)
        homes.append(
            HomeAndWork(cell_metres=metres, singled_out=home_and_work_unicity(people, cells))
        )
        for hours, period in periods.items():
            on_resolution()
            found = unicity(people, combine([cells, period]))
            points.append(TrackUnicity(**dict(found), cell_metres=metres, period_hours=hours))
    return TrackRisk(
        people=int(np.count_nonzero(people.counts())),
        rows_left_out=int(np.count_nonzero(~is_point)),
        points=points,
        home_and_work=homes,
    )


def grid_cells(latitude: Floats, longitude: Floats, metres: float) -> Coded:
    """Each band of latitude has its own width in degrees, so cells are square everywhere."""
    side = metres / _METRES_PER_DEGREE
    band = np.floor(latitude / side)
    shrink = np.cos(np.radians(((band + 0.5) * side).clip(-90, 90)))
    return combine([_floored(band), _floored(longitude * shrink / side)])


def _floored(values: Floats) -> Coded:
    return code_column(pa.array(np.floor(values).astype(np.int64)))


def _numbers(variable: CodedVariable) -> Floats:
    return to_numbers(variable.values)[variable.coded.codes]


def checked_degrees(degrees: Floats, name: str, field: str) -> Floats:
    most = 90 if field == "latitude" else 180
    if (np.abs(degrees) > most).any():
        raise InvalidRequest(
            f"{name!r} has values outside -{most} to {most}, so it is not a {field} in "
            "degrees. Name another column, or empty the cells that stand for no position.",
            field=field,
        )
    return degrees

"""Checks a request against the policy. It reads no rows, so every refusal here is free."""

from dataclasses import dataclass
from functools import lru_cache
from zoneinfo import ZoneInfo

from veilstat.core.arrays import Flags
from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.spatial import hexagons
from veilstat.core.spatial.areas import Area
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.frames import HOUR, Cycle, Frames
from veilstat.core.spatial.tilings import Grid, Tiling
from veilstat.dp.heatmaps.schemas import HeatmapRequest, Method, Timeline
from veilstat.engines.area_bands import MAX_BAND_EDGES, AreaBands
from veilstat.engines.points import Binning
from veilstat.privacy.plan.json_filters import filter_from
from veilstat.privacy.policy import Policy

MAX_VALUES = 2**21
MAX_HEXAGONS = 50_000
MAX_H3_LATITUDE = 80

_LEGENDS = {
    "presence": "Presence: each person counts as 1 over the whole period",
    "people": "Distinct people in each cell and frame",
    "time": "Time spent, in person-hours",
}
_FEW_VALUES = 4


@dataclass(frozen=True)
class MapDesign:
    """How weights are to be measured."""

    open_cells: Flags
    frames: int
    method: Method
    cap: int | None
    """The size at which a unit is capped, or None for the service to choose one privately."""
    amount_per_value: int = 1
    """The cells, or milliseconds, that a value of 1 stands for."""
    amount_per_point: int = 1
    """The most that one point adds to its unit's size."""


@dataclass(frozen=True)
class MapPlan:
    binning: Binning
    design: MapDesign
    areas: tuple[Area, ...]
    """The request's and the policy's."""
    withheld: Flags
    legend: str

    @property
    def summary(self) -> str:
        binning = self.binning
        return (
            f"Heat map of {binning.measure} at {binning.latitude.name}, {binning.longitude.name}: "
            f"{binning.tiling.present.sum():,} cells by {len(binning.frames):,} frames"
        )


def plan_map(request: HeatmapRequest, policy: Policy) -> MapPlan:
    latitude = _coordinate(policy, request.latitude, "latitude")
    longitude = _coordinate(policy, request.longitude, "longitude")
    if latitude == longitude:
        raise InvalidRequest("Name two different columns as coordinates.", field="longitude")
    time, frames = None, Frames(ZoneInfo("UTC"))
    if request.time:
        time, frames = _time(policy, request.time, request.measure), request.time.frames()
    condition = filter_from(request.where, policy)
    tiling = _tiling(request, len(frames))

    own: tuple[Area, ...] = (request.censor,) if request.censor else ()
    if own and AreaBands(own).edges_a_point > MAX_BAND_EDGES:
        raise InvalidRequest(
            f"The censored area is too intricate: over {MAX_BAND_EDGES} of its edges lie at about "
            "one latitude. Simplify its outline, or ask the owner to put it in the policy.",
            field="censor",
        )
    areas = own
    if censor := policy.rules.censor:
        areas = (*own, censor.area)
        if (censor.latitude, censor.longitude) != (latitude.name, longitude.name):
            own = areas
    withheld = tiling.touching(areas)
    open_cells = tiling.present & ~withheld
    if not open_cells.any():
        raise InvalidRequest(
            "Every cell touches a censored area. Use a larger box or smaller cells.", field="bbox"
        )

    binning = Binning(
        latitude=latitude,
        longitude=longitude,
        time=time,
        filter=condition,
        areas=own,
        tiling=tiling,
        left_out=None if request.measure == "presence" or not withheld.any() else withheld,
        frames=frames,
        measure=request.measure,
        max_gap_seconds=request.max_gap_seconds,
    )
    design = _design(request, policy, open_cells, len(frames))
    return MapPlan(binning, design, areas, withheld, _LEGENDS[request.measure])


def _coordinate(policy: Policy, name: str, field: str) -> Column:
    column = policy.column(name, field=field)
    if not column.type.is_numeric:
        raise InvalidRequest(
            f"{name!r} is of type {column.type}. Name a column of degrees.", field=field
        )
    return column


def _time(policy: Policy, timeline: Timeline, measure: str) -> Column:
    column = policy.column(timeline.column, field="time.column")
    shorter_than_days = "T" in (timeline.step or "") or measure == "time"
    needs_clock = shorter_than_days or timeline.repeat not in (None, Cycle.DAY_OF_WEEK)
    if column.type is ColumnType.TIMESTAMP or (column.type is ColumnType.DATE and not needs_clock):
        return column
    raise InvalidRequest(
        f"{column.name!r} is of type {column.type}. Name a column of timestamps"
        f"{'' if needs_clock else ' or dates'}.",
        field="time.column",
    )


def _tiling(request: HeatmapRequest, frames: int) -> Tiling:
    box = Box.from_bbox(*request.bbox)
    if request.grid:
        columns, rows = request.grid
        _check_size(columns * rows, frames, "grid")
        return Grid(box, columns, rows)
    if max(-box.south, box.north) > MAX_H3_LATITUDE:
        raise InvalidRequest(
            f"H3 maps reach to latitude {MAX_H3_LATITUDE}. Use a grid nearer the poles.", field="h3"
        )
    resolution = int(request.h3 or 0)
    if (cells := hexagons.estimated_count(box, resolution)) > MAX_HEXAGONS:
        raise InvalidRequest(
            f"The box holds about {cells:,} H3 cells and the limit is {MAX_HEXAGONS:,}. Lower the "
            "resolution.",
            field="h3",
        )
    _check_size(cells, frames, "h3")
    return _hexagons(box, resolution)


_hexagons = lru_cache(maxsize=4)(hexagons.Hexagons)


def _check_size(cells: int, frames: int, field: str) -> None:
    if cells * frames > MAX_VALUES:
        raise InvalidRequest(
            f"{cells:,} cells in {frames:,} frames are over the limit of {MAX_VALUES:,} values. "
            "Use larger cells or fewer frames.",
            field=field,
        )


def _design(request: HeatmapRequest, policy: Policy, open_cells: Flags, frames: int) -> MapDesign:
    per_value = per_point = 1
    if request.measure == "time":
        per_value, per_point = HOUR * 1000, request.max_gap_seconds * 1000
    cap, values = None, int(open_cells.sum()) * frames
    if request.max_per_unit is not None:
        cap = round(request.max_per_unit * per_value)
    elif request.measure == "presence" or policy.unit is None:
        cap = per_point
    elif request.measure == "people" and values <= _FEW_VALUES:
        cap = values  # nobody can be in more
    return MapDesign(open_cells, frames, request.method, cap, per_value, per_point)

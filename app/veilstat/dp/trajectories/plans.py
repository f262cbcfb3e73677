"""Checks a request against the policy. It reads no rows, so every refusal here is free."""

from dataclasses import dataclass

import numpy as np
import shapely

from veilstat.core.arrays import Flags, Integers
from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.spatial.areas import Area
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.tilings import Grid, shapes_around_the_globe
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest, Timeline
from veilstat.dp.trajectories.schemas import TracksRequest
from veilstat.dp.trajectories.sites import Anchors, CellSites, Sites
from veilstat.dp.trajectories.trips import Trips, cut_into_trips, to_degrees, to_plane
from veilstat.engines.points import Binning, PointScan
from veilstat.engines.session import Session
from veilstat.privacy.policy import Policy

_SMALLEST_CELL_METRES = 1


@dataclass(frozen=True)
class TracksPlan:
    request: TracksRequest
    binning: Binning
    sites: Sites
    edges: Integers | None
    """The only steps allowed, as pairs of sites from and to."""

    @property
    def box(self) -> Box:
        return self.binning.tiling.box

    @property
    def summary(self) -> str:
        request = self.request
        return f"Synthetic tracks at {request.latitude}, {request.longitude}: {request.generator}"

    def masked_trips(self, session: Session, policy: Policy) -> Trips:
        """Exact. The real trips, and then trips with no weight, of the points that are left out.

        Those take the same work, so that time does not show how many points count. A point in a
        cell that touches a censored area is left out too.
        """
        scan = PointScan(session, policy, self.binning)
        units, seconds, longitudes, latitudes, counts = scan.in_order()
        positions = to_plane(self.box, longitudes, latitudes)
        del longitudes, latitudes
        if isinstance(self.sites, CellSites):
            counts = counts & (self.sites.locate(positions) >= 0)
        order = np.argsort(~counts, kind="stable")
        units = np.where(counts, units, -units)[order]
        seconds, positions = seconds[order], positions[order]
        del order
        return cut_into_trips(units, seconds, positions, self.request.max_gap_seconds)

    def real_trips(self, session: Session, policy: Policy) -> Trips:
        """Exact, for the owner's scores."""
        trips = self.masked_trips(session, policy)
        return trips.points(trips.units >= 0)


def plan_tracks(request: TracksRequest, policy: Policy) -> TracksPlan:
    if policy.unit is None:
        raise InvalidRequest(
            "Tracks join the points of a privacy unit, and this policy makes each row its own. "
            "The owner must name the column that says whose a point is."
        )
    time = policy.column(request.time.column, field="time.column")
    if time.type is not ColumnType.TIMESTAMP:
        raise InvalidRequest(
            f"{time.name!r} is of type {time.type}. Name a column of timestamps.",
            field="time.column",
        )
    shared = {name: value for name, value in request if name in HeatmapRequest.model_fields}
    shared |= {"time": Timeline(**dict(request.time)), "max_gap_seconds": 1}
    as_map = plan_map(HeatmapRequest(**shared), policy)
    grid = Grid(as_map.binning.tiling.box, *request.grid)
    if request.anchors:
        return TracksPlan(request, as_map.binning, *_network(request, grid.box, as_map.areas))
    if min(grid.spacing_metres) < _SMALLEST_CELL_METRES:
        raise InvalidRequest(
            "The cells are under a metre wide. Use a larger box or fewer cells.", field="grid"
        )
    return TracksPlan(request, as_map.binning, CellSites(grid, as_map.design.open_cells), None)


def _network(
    request: TracksRequest, box: Box, areas: tuple[Area, ...]
) -> tuple[Anchors, Integers | None]:
    """Without the anchors and edges that touch a censored area. Anchors in one spot are one."""
    given = np.array([(anchor.longitude, anchor.latitude) for anchor in request.anchors or ()])
    given[:, 0] = box.wrapped(given[:, 0])
    astray = ((given < (box.west, box.south)) | (given > (box.east, box.north))).any(axis=1)
    if astray.any():
        raise InvalidRequest(
            f"Anchor {astray.argmax()} is outside the box. Widen the box, or check that latitude "
            "and longitude are not swapped.",
            field="anchors",
        )
    centres, spot = np.unique(to_plane(box, *given.T), return_inverse=True)
    corners = np.column_stack(to_degrees(box, centres))
    is_open = _clear_of(areas, shapely.points(corners))
    if is_open.sum() < 2:
        raise InvalidRequest(
            "Give at least two different anchors outside the censored areas.", field="anchors"
        )
    if request.edges is None:
        return Anchors(centres[is_open]), None

    edges = spot[np.array(request.edges)]
    edges = edges[(edges[:, 0] != edges[:, 1]) & is_open[edges].all(axis=1)]
    edges = edges[_clear_of(areas, shapely.linestrings(corners[edges]))]
    if not len(edges):
        raise InvalidRequest(
            "Give an edge between two different anchors that keeps out of the censored areas.",
            field="edges",
        )
    joined, numbers = np.unique(edges, return_inverse=True)
    edges = numbers.reshape(edges.shape)
    return Anchors(centres[joined]), edges if request.directed else np.r_[edges, edges[:, ::-1]]


def _clear_of(areas: tuple[Area, ...], shapes: np.ndarray) -> Flags:
    clear = np.ones(len(shapes), bool)
    if areas:
        hits = shapely.STRtree(shapes).query(shapes_around_the_globe(areas), predicate="intersects")
        clear[hits[1]] = False
    return clear

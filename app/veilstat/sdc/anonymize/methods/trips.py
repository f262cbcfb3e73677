"""Cutting tracks into trips, and finding the points near a trip's ends."""

from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded

_EARTH_RADIUS_METRES = 6_371_009


@dataclass(frozen=True)
class TripEnds:
    first: Integers
    """For each row, the row that starts its trip."""
    last: Integers


def split_trips(people: Coded, seconds: Floats, gap_minutes: float) -> TripEnds:
    """A longer pause than `gap_minutes` ends a trip. A row with no time is a trip by itself."""
    order = np.lexsort((seconds, people.codes))
    goes_on = (np.diff(people.codes[order]) == 0) & (np.diff(seconds[order]) <= 60 * gap_minutes)
    is_first, is_last = np.append(True, ~goes_on), np.append(~goes_on, True)
    trip = np.empty(len(order), np.intp)
    trip[order] = np.cumsum(is_first) - 1
    return TripEnds(order[is_first][trip], order[is_last][trip])


def near_ends(trips: TripEnds, latitude: Floats, longitude: Floats, radius: Floats) -> Flags:
    """The rows within their `radius`, in metres, of their trip's first or last point."""
    north, east = np.radians(latitude), np.radians(longitude)

    def metres_to(rows: Integers) -> Floats:
        across = np.cos(north) * np.cos(north[rows]) * np.sin((east - east[rows]) / 2) ** 2
        haversine = np.sin((north - north[rows]) / 2) ** 2 + across
        metres: Floats = 2 * _EARTH_RADIUS_METRES * np.arcsin(np.sqrt(haversine.clip(0, 1)))
        return metres

    near: Flags = np.minimum(metres_to(trips.first), metres_to(trips.last)) <= radius
    return near

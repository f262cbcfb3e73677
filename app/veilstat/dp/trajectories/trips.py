"""Trips on a plane, in metres east and north of the box's south-western corner."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.spatial.boxes import Box

Positions = NDArray[np.complex128]
"""East is the real part and north the imaginary one."""

_RESTING_METRES = 200


def to_plane(box: Box, longitudes: Floats, latitudes: Floats) -> Positions:
    """Longitudes are wrapped as the box's are."""
    positions = np.empty(len(longitudes), np.complex128)
    positions.real = (longitudes - box.west) * (box.width_metres / box.width)
    positions.imag = (latitudes - box.south) * (box.height_metres / box.height)
    return positions


def to_degrees(box: Box, positions: Positions) -> tuple[Floats, Floats]:
    """Longitudes, wrapped as the box's are, and latitudes."""
    return (
        box.west + positions.real * (box.width / box.width_metres),
        box.south + positions.imag * (box.height / box.height_metres),
    )


def changes(values: NDArray[Any]) -> Flags:
    """True for the first value, and for each that differs from the one before it."""
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


@dataclass(frozen=True)
class Trips:
    """Each field has a value for every point. A trip's points are together and in order."""

    opens: Flags
    """Whether the point is the first of its trip."""
    units: Integers
    """Only for telling whose trips belong together. A trip of a negative one has no weight."""
    positions: Positions
    seconds: Integers

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def first(self) -> Integers:
        return np.flatnonzero(self.opens)

    @cached_property
    def last(self) -> Integers:
        return np.asarray(np.append(self.first, len(self.opens))[1:] - 1)

    @cached_property
    def of_point(self) -> Integers:
        return np.cumsum(self.opens) - 1

    @cached_property
    def lengths(self) -> Floats:
        """Summed in whole millimetres, so that no trip's rounding depends on another."""
        steps = _millimetres(np.diff(self.positions, prepend=0)) * ~self.opens
        return np.asarray(np.add.reduceat(steps, self.first) / 1000)

    @cached_property
    def spans(self) -> Floats:
        """From origin to destination, as the crow flies."""
        return _millimetres(self.positions[self.last] - self.positions[self.first]) / 1000

    def points(self, wanted: Flags | Integers) -> "Trips":
        fields = (self.opens, self.units, self.positions, self.seconds)
        return Trips(*(field[wanted] for field in fields))  # type: ignore[arg-type]

    def points_of(self, trips: Integers) -> Integers:
        sizes = (self.last - self.first + 1)[trips]
        shifts = self.first[trips] - (np.cumsum(sizes) - sizes)
        return np.asarray(np.arange(sizes.sum()) + np.repeat(shifts, sizes))


def cut_into_trips(units: Integers, seconds: Integers, positions: Positions, gap: int) -> Trips:
    """From points in order of unit and time. A unit's trips depend on its own points alone."""
    opens = changes(units) | (np.diff(seconds, prepend=0) > gap)
    opens |= _resting(Trips(opens, units, positions, seconds), gap)
    trips = Trips(opens, units, positions, seconds)
    is_trip = trips.last > trips.first
    return trips.points(is_trip[trips.of_point])


def _resting(tracks: Trips, gap: int) -> Flags:
    """The points that are reached by staying in one spot for longer than `gap`."""
    clock = np.cumsum(np.where(tracks.opens, gap + 1, np.diff(tracks.seconds, prepend=0)))
    later = np.searchsorted(clock, clock + gap, side="right")
    start = np.flatnonzero(later <= tracks.last[tracks.of_point])
    end = later[start]
    for quarters in (4, 2, 1, 3):
        between = tracks.positions[start + (end - start) * quarters // 4]
        stayed = np.abs(between - tracks.positions[start]) <= _RESTING_METRES
        start, end = start[stayed], end[stayed]
    size = len(clock) + 1
    rests = np.bincount(start + 1, minlength=size) - np.bincount(end + 1, minlength=size)
    return np.cumsum(rests[:-1]) > 0


def _millimetres(steps: Positions) -> Integers:
    return (np.sqrt(steps.real**2 + steps.imag**2) * 1000).astype(np.int64)

"""The extent of a map."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

if TYPE_CHECKING:
    from veilstat.core.arrays import Floats

METRES_PER_DEGREE = 111_195.0


@dataclass(frozen=True)
class Box:
    """Edges included. `east` exceeds `west`, and passes 180 across the antimeridian."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def from_bbox(cls, west: float, south: float, east: float, north: float) -> "Box":
        """From GeoJSON's form, in which west > east crosses the antimeridian."""
        if max(abs(south), abs(north)) > 90 or max(abs(west), abs(east)) > 360:
            raise ValueError(
                "The box is not on the globe. Give [west, south, east, north] in degrees."
            )
        box = cls(west, south, east + 360 * (east < west), north)
        if not (1e-6 <= box.width <= 360 and box.height >= 1e-6):
            raise ValueError(
                "The box is empty or wider than the globe. Give [west, south, east, north], with "
                "south below north."
            )
        return box

    @property
    def width(self) -> float:
        return self.east - self.west

    @property
    def height(self) -> float:
        return self.north - self.south

    @property
    def seam(self) -> float:
        """Longitudes are wrapped to run east from here, the meridian opposite the box."""
        return (self.west + self.east) / 2 - 180

    def wrapped(self, longitudes: "Floats") -> "Floats":
        return longitudes - 360 * ((longitudes - self.seam) // 360)

    @property
    def width_metres(self) -> float:
        """Along the middle latitude."""
        middle = math.radians((self.south + self.north) / 2)
        return self.width * METRES_PER_DEGREE * math.cos(middle)

    @property
    def height_metres(self) -> float:
        return self.height * METRES_PER_DEGREE


def _check_box(bbox: list[float]) -> list[float]:
    Box.from_bbox(*bbox)
    return bbox


Bbox = Annotated[
    list[Annotated[float, Field(strict=True)]],
    Field(min_length=4, max_length=4),
    AfterValidator(_check_box),
]


def turns(longitudes: "Floats") -> "Floats":
    """What to take off each to bring it between -180 and 180."""
    return (longitudes + 180) // 360 * 360

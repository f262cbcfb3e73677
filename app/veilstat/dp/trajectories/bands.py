"""Public bands of length, straightness and duration."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.frames import DAY, HOUR, offset_changes


@dataclass(frozen=True)
class Bands:
    """Values beyond the outer edges count in the outer bands."""

    edges: Floats

    def __len__(self) -> int:
        return len(self.edges) - 1

    def of(self, values: Floats | Integers) -> Integers:
        return np.searchsorted(self.edges[1:-1], values, side="right")

    def draw(self, bands: Integers, random: np.random.Generator) -> Floats:
        return np.asarray(random.uniform(self.edges[bands], self.edges[bands + 1]))


# A trip's span over its length. The last band holds the trips of one straight step.
STRAIGHTNESS = Bands(np.array([0, 0.25, 0.55, 0.75, 0.9, 0.9999, 1]))
DURATIONS = Bands(np.append(10, np.geomspace(120, DAY, 10)))
STAYS = Bands(np.append(1, np.geomspace(30, 30 * 4**5, 6)))


def length_bands(box: Box, count: int) -> Bands:
    """From a thousandth of the box's diagonal to four times it, in equal ratios."""
    diagonal = np.hypot(box.width_metres, box.height_metres)
    return Bands(np.append(0, np.geomspace(diagonal / 1000, 4 * diagonal, count)))


def hour_of_day(seconds: Integers, zone: ZoneInfo) -> Integers:
    changes, offsets = offset_changes(zone)
    clock = seconds + np.array(offsets)[np.searchsorted(changes, seconds, side="right")]
    return np.asarray(clock // HOUR % 24)

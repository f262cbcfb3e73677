"""What the pictures and the page share: which cell each pixel shows, the colours and the scales."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.reports import formats
from veilstat.core.spatial.frames import Frames
from veilstat.core.spatial.tilings import Tiling

_LONGER_SIDE = 768
_SHORTEST_SIDE = 48
_DECADES = 3
_RAMP = ("f6efcf", "f7d277", "f39b45", "dd5240", "a21d5b", "55156b", "1c0f3d")

# Shades below FIRST_SHADE are not values. The greys from PAPER to INK smooth the lettering.
EMPTY, WITHHELD, HATCH, PAPER, INK, FIRST_SHADE = 0, 1, 2, 3, 18, 19
_COLOURS = {EMPTY: "f7f7f4", WITHHELD: "c3c8cf", HATCH: "7d8591", PAPER: "ffffff", INK: "1b2430"}


@dataclass(frozen=True)
class Atlas:
    """A released sequence of maps, with all that is needed to draw it."""

    values: Floats
    """Frames by rows by columns. Withheld cells hold 0."""
    tiling: Tiling
    frames: Frames
    withheld: Flags
    legend: str
    is_lower_bound: bool = False
    """Whether the true values may be any amount higher."""

    @property
    def by_cell(self) -> Floats:
        """Frames by cells."""
        return self.values.reshape(len(self.values), -1)

    def frame_name(self, index: int) -> str:
        return f"frame_{index:03}"


@dataclass(frozen=True)
class Mark:
    """A label at `position`, from 0 to 1 along a legend or across the map."""

    position: float
    label: str


class Canvas:
    """North is up, and distances are true along the middle latitude."""

    def __init__(self, atlas: Atlas) -> None:
        self.atlas = atlas
        box = atlas.tiling.box
        pixel = max(box.width_metres, box.height_metres) / _LONGER_SIDE
        self.width = max(round(box.width_metres / pixel), _SHORTEST_SIDE)
        self.height = max(round(box.height_metres / pixel), _SHORTEST_SIDE)
        # One logarithmic scale serves all frames, so that they can be compared.
        positive = atlas.values[atlas.values > 0]
        self._high = float(positive.max()) if positive.size else 1.0
        least = float(positive.min(initial=self._high))
        self._low = min(max(least, self._high / 10**_DECADES), self._high / 10)

    @cached_property
    def cell_of_pixel(self) -> Integers:
        """The top row comes first."""
        box = self.atlas.tiling.box
        longitudes, latitudes = np.meshgrid(
            box.west + (np.arange(self.width) + 0.5) * box.width / self.width,
            box.north - (np.arange(self.height) + 0.5) * box.height / self.height,
        )
        cells = self.atlas.tiling.locate(longitudes.ravel(), latitudes.ravel())
        return cells.clip(0).reshape(self.height, self.width)

    @cached_property
    def shades(self) -> NDArray[np.uint8]:
        """Frames by cells, as positions in the palette."""
        values = self.atlas.by_cell
        shades = FIRST_SHADE + self._position(values) * (255 - FIRST_SHADE)
        shades[values < self._low / 2] = EMPTY
        shades[:, self.atlas.withheld.ravel()] = WITHHELD
        return shades.round().astype(np.uint8)

    @cached_property
    def palette(self) -> NDArray[np.uint8]:
        """256 rows of red, green and blue."""
        shades = [*_COLOURS, *np.linspace(FIRST_SHADE, 255, len(_RAMP))]
        colours = np.array([list(bytes.fromhex(code)) for code in (*_COLOURS.values(), *_RAMP)])
        channels = [np.interp(np.arange(256), shades, channel) for channel in colours.T]
        return np.column_stack(channels).round().astype(np.uint8)

    @property
    def ticks(self) -> list[Mark]:
        steps = (1, 3) if self._high > 30 * self._low else (1, 2, 5)
        values = np.array([v for v in _round_numbers(self._low, steps) if v <= self._high])
        return list(map(Mark, self._position(values).tolist(), map(formats.number, values)))

    @property
    def scale_bar(self) -> Mark:
        across = self.atlas.tiling.box.width_metres
        metres = _round_numbers(across / 8, (1, 2, 5))[0]
        label = f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
        return Mark(metres / across, label)

    def _position(self, values: Floats) -> Floats:
        clipped = values.clip(self._low, self._high)
        return np.asarray(np.log(clipped / self._low) / math.log(self._high / self._low))


def _round_numbers(least: float, steps: tuple[int, ...]) -> list[float]:
    """Ascending from `least`, over more decades than a legend has."""
    first = math.floor(math.log10(least))
    numbers = (step * 10.0**power for power in range(first, first + _DECADES + 2) for step in steps)
    return [number for number in numbers if number >= least]

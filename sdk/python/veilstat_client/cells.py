"""The grid of a collection of locations. The other device libraries find the same cells."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from veilstat_client.checks import as_object, as_tuple, is_number, is_whole, require

MAX_CELLS = 4096
OUTSIDE = "outside"


@dataclass(frozen=True)
class CellGrid:
    """Cells are numbered from 0 in the south-west, row by row."""

    bbox: tuple[float, ...]
    """West, south, east and north. With west > east it crosses the antimeridian."""
    columns: int
    rows: int

    def __post_init__(self) -> None:
        whole = all(is_whole(side, 1, MAX_CELLS) for side in (self.columns, self.rows))
        rule = f"The grid must have from 2 to {MAX_CELLS:,} cells."
        require(whole and 2 <= self.size <= MAX_CELLS, rule)
        limits = zip(self.bbox, (360, 90, 360, 90), strict=False)
        on_globe = len(self.bbox) == 4 and all(
            is_number(edge, -most, most) for edge, most in limits
        )
        require(on_globe, "The grid's box is not on the globe.")
        require(self._width > 0 and self.bbox[3] > self.bbox[1], "The grid's box is empty.")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "CellGrid | None":
        if config.get("grid") is None:
            return None
        grid = as_object(config["grid"], "grid")
        return cls(as_tuple(grid.get("bbox"), "bbox"), grid.get("columns", 0), grid.get("rows", 0))

    @property
    def size(self) -> int:
        return self.columns * self.rows

    @property
    def values(self) -> tuple[str, ...]:
        return (*map(str, range(self.size)), OUTSIDE)

    @property
    def _width(self) -> float:
        west, _, east, _ = self.bbox
        return east - west + 360 * (east < west)

    def value_at(self, latitude: float, longitude: float) -> str:
        """The cell's number, or OUTSIDE: staying silent there would give the place away."""
        west, south, _, north = self.bbox
        east_of = longitude - west - 360 * math.floor((longitude - west) / 360)
        north_of, width, height = latitude - south, self._width, north - south
        cell = str(
            _band(north_of, height, self.rows) * self.columns + _band(east_of, width, self.columns)
        )
        is_inside = (south <= latitude) & (latitude <= north) & (east_of >= 0) & (east_of <= width)
        return cell if is_inside else OUTSIDE

    def nearest(self, cell: int, rank: int) -> int:
        """The cell that is so many places down the list by distance, with ties in their own order.

        It walks every offset, so the work is the same for every cell and rank.
        """
        (row, column), found, passed = divmod(cell, self.columns), 0, 0
        for up, across in self._offsets:
            y, x = row + up, column + across
            is_cell = (y >= 0) & (y < self.rows) & (x >= 0) & (x < self.columns)
            found += (is_cell & (passed == rank)) * (y * self.columns + x)
            passed += is_cell
        return found

    @cached_property
    def _offsets(self) -> list[tuple[int, int]]:
        offsets = product(range(1 - self.rows, self.rows), range(1 - self.columns, self.columns))
        return sorted(offsets, key=lambda offset: offset[0] ** 2 + offset[1] ** 2)


def _band(offset: float, length: float, bands: int) -> int:
    return min(int(min(max(offset, 0.0), length) / length * bands), bands - 1)

"""The grid of a collection of locations. The other device libraries find the same cells."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
        whole = all(isinstance(side, int) and side >= 1 for side in (self.columns, self.rows))
        if not (whole and 2 <= self.size <= MAX_CELLS):
            raise ValueError(f"The grid must have from 2 to {MAX_CELLS:,} cells.")
        _, south, _, north = self.bbox
        if not (self._width > 0 and north > south):
            raise ValueError("The grid's box is empty.")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "CellGrid | None":
        grid = config.get("grid")
        return cls(tuple(grid["bbox"]), grid["columns"], grid["rows"]) if grid else None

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
        if not (south <= latitude <= north and 0 <= east_of <= self._width):
            return OUTSIDE
        column = min(int(east_of / self._width * self.columns), self.columns - 1)
        row = min(int((latitude - south) / (north - south) * self.rows), self.rows - 1)
        return str(row * self.columns + column)

    def by_distance(self, cell: int) -> list[int]:
        """All cells, the nearest first, and in their own order where equally near."""
        row, column = divmod(cell, self.columns)
        return sorted(
            range(self.size),
            key=lambda other: (
                (other // self.columns - row) ** 2 + (other % self.columns - column) ** 2
            ),
        )

"""The grid on which quantiles are found."""

import math
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.columns import ColumnType
from veilstat.privacy.estimate import Estimate
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.terms import GRID, OnGrid
from veilstat.privacy.quantiles import Histogram, find_quantiles


@dataclass(frozen=True)
class Positions:
    """Whole numbers keep a position each, so that their quantiles are whole numbers too."""

    grid: OnGrid
    size: int

    @classmethod
    def of(cls, value: Expression, low: float, high: float) -> "Positions":
        if value.type is ColumnType.INTEGER and high - low < GRID and max(-low, high) < 2**52:
            low, high = float(math.floor(low)), float(math.ceil(high))
            return cls(OnGrid(value, low, high, low, 1.0), int(high - low) + 1)
        return cls(OnGrid.from_low(value, low, high), GRID + 1)

    def quantiles(
        self, histogram: Histogram, shares: tuple[float, ...], groups: int
    ) -> list[Estimate]:
        found = find_quantiles(histogram, np.array(shares), groups=groups, size=self.size)
        return [estimate.mapped(self._value) for estimate in found]

    def _value(self, position: Floats) -> Floats:
        return np.minimum(self.grid.low + np.floor(position) / self.grid.scale, self.grid.high)

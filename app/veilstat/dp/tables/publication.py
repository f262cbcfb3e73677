"""The tables that are published, with their intervals. All of this is post-processing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.columns import ColumnType
from veilstat.core.values import Value
from veilstat.dp.tables.design import Quantity, SetDesign
from veilstat.dp.tables.fitting import fit, rounded
from veilstat.dp.tables.margins import WantedTable, outer
from veilstat.dp.tables.measure import MeasuredSet, NoisyMargins
from veilstat.dp.tables.variables import TableVariable
from veilstat.privacy.estimate import Estimate, Interval

_FALSE_REMAINDER = 1e-3  # how often an empty remainder is shown
_SPARE_DIGITS = 3  # whole numbers end in zeros only where the noise is this much longer still


@dataclass(frozen=True, eq=False)
class Publication:
    design: SetDesign
    measured: MeasuredSet

    def labels(self, variable: TableVariable) -> list[Value | None]:
        labels = self.measured.layout.categories(variable).labels
        return [labels[index] for index in self._shown_categories(variable)]

    def shows_remainder(self, variable: TableVariable) -> bool:
        """Whether its last label stands for the rows that no other category has."""
        last = len(self.measured.layout.categories(variable).labels) - 1
        return not variable.ranges and last in self._shown_categories(variable)

    def values(self, variables: Sequence[TableVariable], quantity: int = 0) -> Floats:
        """With an axis for each variable."""
        whole = self._table(variables).of(self._whole[quantity])
        cells = _shifted(self._ordered(whole, variables), -self.decimal_places(quantity))
        return np.asarray(cells * np.nan if math.isnan(self.measured.lost_rows) else cells)

    def unbiased(self, variables: Sequence[TableVariable], quantity: int = 0) -> Floats:
        """The same before the fit. The intervals are centred on these."""
        return self._ordered(self._table(variables).of(self._unbiased[quantity]), variables)

    def estimate(self, variables: Sequence[TableVariable], quantity: int = 0) -> Estimate:
        """Flat, with the last variable changing fastest."""
        table, noisy = self._table(variables), self.measured.quantities[quantity]
        values = self.values(variables, quantity).ravel()
        centres = self.unbiased(variables, quantity).ravel()
        errors = np.sqrt(self._ordered(noisy.least_squares.variances(table), variables)).ravel()
        own, places = self.design.quantities[quantity], self.decimal_places(quantity)
        (least, most), (lost_below, lost_above) = _limits(own), self._lost(own)

        def interval(alpha: float) -> Interval:
            half_width = noisy.noise.sum_margin(alpha) * errors
            low = _shifted(np.floor(_shifted(centres - half_width + lost_below, places)), -places)
            high = _shifted(np.ceil(_shifted(centres + half_width + lost_above, places)), -places)
            return np.fmin(low, values).clip(least, most), np.fmax(high, values).clip(least, most)

        return Estimate(values, interval)

    def standard_error(self, variables: Sequence[TableVariable], quantity: int = 0) -> float:
        least_squares = self.measured.quantities[quantity].least_squares
        return least_squares.standard_error(self._table(variables))

    def decimal_places(self, quantity: int = 0) -> int:
        """Counts have none. Amounts have enough for the rounding to be small beside the noise."""
        own = self.design.quantities[quantity]
        finest = min(self.measured.quantities[quantity].least_squares.noise.values())
        places = 1 - math.floor(math.log10(finest))
        if own.amount is None or own.amount.type is ColumnType.INTEGER or places < 0:
            return min(0, places + _SPARE_DIGITS)
        return places

    def _lost(self, quantity: Quantity) -> tuple[float, float]:
        """How far down and up the rows that a chosen cap cut off could move a cell."""
        rows = math.inf if math.isnan(self.measured.lost_rows) else self.measured.lost_rows
        weight = self.design.row_weight(quantity, 1)
        rows *= weight.worth * weight.of_whole_row
        low, high = quantity.bounds
        return rows * low if low < 0 else 0, rows * high if high > 0 else 0

    @cached_property
    def _unbiased(self) -> list[Floats]:
        return [noisy.least_squares.joint(noisy.cells) for noisy in self.measured.quantities]

    @cached_property
    def _is_shown(self) -> list[Flags]:
        """For each axis, by cell. A remainder is left out unless it stands out from the noise."""
        pairs = list(zip(self.measured.quantities, self._unbiased, strict=True))
        return [
            ~dimension.is_remainder
            | np.any([self._stands_out(position, *pair) for pair in pairs], axis=0)
            for position, dimension in enumerate(self.measured.layout.dimensions)
        ]

    def _stands_out(self, position: int, noisy: NoisyMargins, joint: Floats) -> Flags:
        axes = self.measured.layout.margins.axes
        levels = tuple((len(axis.blocks) - 1) * (i == position) for i, axis in enumerate(axes))
        margin = WantedTable(
            [axis.sums[own] for axis, own in zip(axes, levels, strict=True)], levels
        )
        errors = np.sqrt(noisy.least_squares.variances(margin))
        is_clear = np.abs(margin.of(joint)) > noisy.noise.sum_margin(_FALSE_REMAINDER) * errors
        return np.ravel(is_clear)

    @cached_property
    def _whole(self) -> list[Integers]:
        """For each quantity, the joint table in units of its last decimal place."""
        layout, is_shown, joints = self.measured.layout, outer(self._is_shown) > 0, []
        for index, quantity in enumerate(self.design.quantities):
            low, high = (np.where(is_shown, limit, 0) for limit in _limits(quantity))
            precisions = self.measured.quantities[index].least_squares.precisions
            joint = fit(layout.margins, self._unbiased[index], precisions, low, high)
            joint = _shifted(joint, self.decimal_places(index))
            joints.append(rounded(layout.margins, joint, [table.levels for table in layout.tables]))
        return joints

    def _shown_categories(self, variable: TableVariable) -> Integers:
        categories = self.measured.layout.categories(variable)
        is_shown = self._is_shown[self.measured.layout.position(variable)]
        return np.union1d(categories.expected, np.flatnonzero(categories.members @ is_shown))

    def _table(self, variables: Sequence[TableVariable]) -> WantedTable:
        return self.measured.layout.table(variables, list(map(self._shown_categories, variables)))

    def _ordered(self, cells: Floats, variables: Sequence[TableVariable]) -> Floats:
        """From the joint table's axes to the variables'."""
        positions = list(map(self.measured.layout.position, variables))
        cells = np.moveaxis(cells, positions, range(len(positions)))
        return cells.reshape(cells.shape[: len(positions)])


def _shifted(values: Floats, places: int) -> Floats:
    """Times 10 to that power. No negative power is exact in binary, so none is used."""
    return np.asarray(values * 10.0**places if places >= 0 else values / 10.0**-places)


def _limits(quantity: Quantity) -> tuple[float, float]:
    """Of a cell, from the signs that its rows can have."""
    low, high = quantity.bounds
    return -math.inf if low < 0 else 0, math.inf if high > 0 else 0

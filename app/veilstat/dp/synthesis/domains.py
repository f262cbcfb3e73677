"""Each column's levels: declared in the policy, fixed by its type, or estimated and paid for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.coding import Coded
from veilstat.core.columns import Column, ColumnType
from veilstat.core.values import Value
from veilstat.dp.histograms import Measurer
from veilstat.dp.synthesis.bins import locate, make_bins
from veilstat.dp.synthesis.ranges import Span, find_span
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.policy import Policy
from veilstat.sdc.synthesis.variables import Variable, to_amounts, whole_limits

_MOST_CODES = 25
"""Up to this many numbers may well be codes, so neighbours are not taken to be alike."""
_LEAST_UNLISTED_AMOUNTS = 0.2


@dataclass(frozen=True)
class Domain:
    """A column's levels, which are public or paid for, and each real row's level, which is not."""

    variable: Variable
    rows: Coded
    """A row whose value has no level gets one more code, the last."""
    source: Literal["declared", "estimated"]
    undeclared: list[int] = field(default_factory=list)
    """Levels that the data may well lack, such as the empty cell."""


@dataclass(frozen=True)
class DomainFinder:
    """Given what is public or noisy, a row's level depends on that row's value alone."""

    policy: Policy
    measurer: Measurer
    select_values: Callable[[Column, Fraction], list[Value | None]]
    share: Fraction
    """For one undeclared column, which spends at most 2.5 times that."""
    total: float
    """The noisy number of rows."""

    def find(self, column: Column, cells: pa.ChunkedArray) -> Domain:
        cells = cells.cast(ARROW_TYPES[column.type])
        if column in self.policy.values:
            return _listed(column, cells, self.policy.values[column], declared=True)
        if column.type is ColumnType.BOOLEAN:
            return _listed(column, cells, [False, True], declared=False)
        if column in self.policy.bounds:
            return self._binned(column, cells, Span(*self.policy.bounds[column], True), [])
        if column.type is ColumnType.TEXT:
            return self._text(column, cells)
        span = find_span(self.measurer, to_amounts(cells), self.share)
        return (
            self._binned(column, cells, span, [])
            if span
            else _listed(column, cells, [], declared=False)
        )

    def _text(self, column: Column, cells: pa.ChunkedArray) -> Domain:
        """Selected values, unless they show amounts among markers, such as `0.0` and `N`."""
        values = [value for value in self.select_values(column, self.share) if value is not None]
        selected = pa.array(values, cells.type)
        numbers = to_amounts(selected)
        if any(
            n == 0 or "." in str(v) for v, n in zip(values, numbers, strict=True) if not np.isnan(n)
        ):
            amounts = to_amounts(cells)
            unlisted = ~np.isnan(amounts) & ~pc.is_in(cells, selected).to_numpy()
            exact = self.measurer.exact([Coded(unlisted.astype(np.intp), 2)])[1:]
            noisy = self.measurer.measure(exact, self.share / 4)
            if noisy.counts[0] > _LEAST_UNLISTED_AMOUNTS * self.total + 2 * noisy.deviation and (
                span := find_span(self.measurer, amounts, self.share * 5 / 8)
            ):
                return self._binned(
                    column, cells, span, selected.filter(np.isnan(numbers)).to_pylist()
                )
        return _listed(column, cells, values, declared=False)

    def _binned(
        self, column: Column, cells: pa.ChunkedArray, span: Span, markers: list[Value]
    ) -> Domain:
        limits = whole_limits(cells.type)
        low, high = np.clip([span.low, span.high], *(limits or (-np.inf, np.inf)))
        # The less noise, the more ranges can be told apart.
        count = np.clip(self.total / self.measurer.deviation(Fraction(1, 100)) / 10, 10, 200)
        whole = limits is not None or (column.type is ColumnType.TEXT and high - low > 100)
        if are_codes := bool(whole and high - low < _MOST_CODES):
            count = _MOST_CODES
        scale = make_bins(low, high, whole=whole, count=int(count), skewed=span.near_zero)
        labels = pa.array([None, *markers], cells.type)
        numbers = to_amounts(cells)
        labelled = pc.index_in(cells, labels).fill_null(0).to_numpy()
        codes = np.where(np.isnan(numbers), labelled, len(labels) + locate(scale, numbers))

        size = len(labels) + len(scale.lows)
        variable = Variable(column.name, labels, np.arange(size), not are_codes, scale)
        if column in self.policy.bounds:
            return Domain(variable, Coded(codes, size + 1), "declared", [0])
        # Estimated bounds overshoot, and a code between two others need not exist.
        doubtful = are_codes | (scale.lows > max(high / 2, 0)) | (scale.highs < min(low / 2, 0))
        levels = np.flatnonzero(doubtful & (are_codes or span.near_zero)) + len(labels)
        return Domain(variable, Coded(codes, size + 1), "estimated", [0, *levels.tolist()])


def _listed(
    column: Column, cells: pa.ChunkedArray, values: Sequence[Value | None], *, declared: bool
) -> Domain:
    """A value outside a declared list has no level. One that was not selected is an empty cell."""
    labels = pa.array(values if declared else [None, *values], cells.type)
    labels = labels.take(np.argsort(np.nan_to_num(to_amounts(labels), nan=-np.inf), kind="stable"))
    ordered = column.type is not ColumnType.TEXT and len(labels) > _MOST_CODES
    variable = Variable(column.name, labels, np.arange(len(labels)), ordered)
    codes = pc.index_in(cells, labels).fill_null(len(labels) if declared else 0).to_numpy()
    rows = Coded(codes, len(labels) + 1)
    if declared:
        return Domain(variable, rows, "declared")
    return Domain(
        variable, rows, "declared" if column.type is ColumnType.BOOLEAN else "estimated", [0]
    )

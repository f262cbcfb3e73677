"""Each column's levels: declared in the policy, fixed by its type, or estimated and paid for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded
from veilstat.core.columns import Column, ColumnType
from veilstat.core.values import Value
from veilstat.dp.histograms import Measurer, NoisyCounts
from veilstat.dp.synthesis.bins import MOST_CODES, Rounding, Span, SteppedScale, make_scale
from veilstat.dp.synthesis.ranges import HINTED, count_by_step, find_span, read_rounding
from veilstat.dp.synthesis.stated import OrderedPair, StatedHierarchy
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.policy import Policy
from veilstat.sdc.synthesis.variables import Variable, from_amounts, to_amounts, whole_limits

_MOST_TEXTS, _MOST_HEAPS = 2_000, 200
_LEAST_UNLISTED_AMOUNTS = 0.2
_WORTH_A_SECOND_LOOK = 0.02


@dataclass(frozen=True)
class Domain:
    """A column's levels, which are public or paid for, and each real row's level, which is not."""

    variable: Variable
    rows: Coded
    """A row whose value has no level gets one more code, the last."""
    source: Literal["declared", "estimated"]
    undeclared: dict[int, float] = field(default_factory=dict)
    """Levels that the data may lack, and how far each lies beyond the span, in spans."""
    counted: NoisyCounts | None = None
    """By code, the rows that partition selection has counted already, and NaN for the others."""
    ancestors: list[Integers] = field(default_factory=list)
    """For each ever coarser level of a stated hierarchy, each level's group."""


@dataclass(frozen=True)
class FrequentValues:
    """What partition selection found."""

    keys: pa.Array
    """The empty cell may be one."""
    rows: NoisyCounts | None
    """Of each key, if every unit is one row with no weight."""


@dataclass(frozen=True)
class DomainFinder:
    """Given what is public or noisy, a row's level depends on that row's value alone."""

    policy: Policy
    measurer: Measurer
    select_values: Callable[[Column, Fraction, int], FrequentValues]
    """Partition selection: at most so many of a column's frequent values, for a share."""
    total: float
    """The noisy number of rows."""

    def of_hierarchy(self, hierarchy: StatedHierarchy, cells: pa.ChunkedArray) -> Domain:
        """Its codes are public, so this spends nothing."""
        column, values = hierarchy.column, hierarchy.codes.to_pylist()
        domain = _listed(column, cells.cast(ARROW_TYPES[column.type]), values, declared=True)
        variable = replace(domain.variable, ordered=False)
        undeclared = {} if column in self.policy.values else {0: 0.0}  # the empty cell
        ancestors = hierarchy.ancestors(variable)
        return replace(domain, variable=variable, undeclared=undeclared, ancestors=ancestors)

    def of_pair(
        self, pair: OrderedPair, earlier: pa.ChunkedArray, later: pa.ChunkedArray, share: Fraction
    ) -> list[Domain]:
        """Of the gap and, if enough rows have no earlier value, of the later one in those."""
        gaps, alone = pair.split(earlier, later)
        # A gap is not in the table, so partition selection cannot look for its frequent values.
        zero = FrequentValues(from_amounts(np.zeros(1), gaps.type), None)
        domains = [self._estimate(pair.gap, gaps, zero, share, gap_of=pair.later)]
        is_alone = Coded(alone.is_valid().to_numpy().astype(np.intp), 2)
        if self.measurer.measure(self.measurer.exact([is_alone]), share / 8).above(3)[1]:
            domain = self.find(pair.later, alone, min(share, self.measurer.meter.remaining / 12))
            variable = replace(domain.variable, name=pair.alone.name)
            # Partition selection has counted all of the column's rows, not these alone.
            domains.append(replace(domain, variable=variable, counted=None))
        return domains

    def find(self, column: Column, cells: pa.ChunkedArray, share: Fraction) -> Domain:
        """Spends nothing on declared values and booleans, and otherwise at most 5 times `share`."""
        cells = cells.cast(ARROW_TYPES[column.type])
        if column in self.policy.values:
            return _listed(column, cells, self.policy.values[column], declared=True)
        if column.type is ColumnType.BOOLEAN:
            return _listed(column, cells, [False, True], declared=False)
        return self._estimate(column, cells, self._frequent_values(column, share), share)

    def _estimate(
        self,
        column: Column,
        cells: pa.ChunkedArray,
        frequent: FrequentValues,
        share: Fraction,
        gap_of: Column | None = None,
    ) -> Domain:
        is_text = column.type is ColumnType.TEXT
        recorded_as = (gap_of or column).type  # a gap between times is in whole days if they are
        selected = frequent.keys.drop_null().cast(cells.type)
        values, heaps = selected.to_pylist(), to_amounts(selected)
        if is_text and not _show_amounts(values, heaps):
            return _selected(column, cells, self._with_rarer_texts(column, frequent, share))

        numbers, span = to_amounts(cells), self._declared_span(column)
        others = np.where(np.isin(numbers, heaps), np.nan, numbers)
        by_step = count_by_step(self.measurer, others, recorded_as, share * 2 / 5)
        if span is None and self._has_more(by_step, values, is_text=is_text):
            span = find_span(self.measurer, others, column.type, share * 13 / 20)
        if span is None and by_step.above(HINTED).any() and not is_text:
            span = find_span(self.measurer, others, column.type, share * 19 / 20)
        if span is None:
            return _selected(column, cells, frequent)

        rounding = read_rounding(by_step, recorded_as, span)
        if column not in self.policy.bounds:
            # The span was found among the other numbers, which may be a small part of the column.
            span = span.joined(heaps[~np.isnan(heaps)], rounding.step)
        if gap_of:
            span = replace(span, low=max(span.low, 0))
        scale = self._scale(column, span, rounding, heaps)
        markers = selected.filter(np.isnan(heaps) & is_text).to_pylist()
        labels = pa.array([None, *markers], cells.type)
        size = len(labels) + len(scale.lows)
        are_codes = span.value_count(heaps, rounding.step) <= MOST_CODES
        variable = Variable(column.name, labels, np.arange(size), not are_codes, scale)
        if column in self.policy.bounds:
            numbers = numbers.clip(scale.lows[0], scale.highs[-1])
        labelled = pc.index_in(cells, labels).fill_null(size if is_text else 0).to_numpy()
        codes = np.where(np.isnan(numbers), labelled, len(labels) + scale.locate(numbers))
        if column in self.policy.bounds:
            return Domain(variable, Coded(codes, size + 1), "declared", {0: 0})
        # An estimated span overshoots, and a code between two others need not exist.
        outlying = (scale.highs < span.core[0]) | (scale.lows > span.core[1])
        doubtful = (are_codes | outlying) & ~np.isin(scale.lows, heaps)
        width = span.high - span.low + float(scale.rounding.step)
        beyond = np.maximum(scale.lows - span.high, span.low - scale.highs) / width
        levels = {len(labels) + i: max(beyond[i], 0) for i in np.flatnonzero(doubtful).tolist()}
        return Domain(variable, Coded(codes, size + 1), "estimated", {0: 0} | levels)

    def _frequent_values(self, column: Column, share: Fraction) -> FrequentValues:
        """Mostly it is text and integers that hold codes."""
        if column.type is ColumnType.TEXT:
            return self.select_values(column, share * 3 / 4, _MOST_TEXTS)
        part = share if column.type is ColumnType.INTEGER else share / 2
        return self.select_values(column, part, _MOST_HEAPS)

    def _with_rarer_texts(
        self, column: Column, first: FrequentValues, share: Fraction
    ) -> FrequentValues:
        """A second, closer look, if the first has found some values and left many rows over."""
        if first.rows is None or not len(first.keys.drop_null()):
            return first
        left_over = self.total - first.rows.counts.sum()
        noise = first.rows.standard_deviation * (len(first.keys) + 3) ** 0.5
        if left_over < max(2 * noise, _WORTH_A_SECOND_LOOK * self.total):
            return first
        return self.select_values(column, share * 9 / 4, _MOST_TEXTS)

    def _declared_span(self, column: Column) -> Span | None:
        if column not in self.policy.bounds:
            return None
        low, high = np.clip(self.policy.bounds[column], *_limits(column))
        return Span(low, high, near_zero=True)

    def _has_more(self, others: NoisyCounts, values: list[Value], *, is_text: bool) -> bool:
        """Whether the numbers that were not selected are worth ranges."""
        if is_text:
            return bool(others.above(3).sum() > _LEAST_UNLISTED_AMOUNTS * self.total)
        return not values or bool(others.above(HINTED).any())

    def _scale(self, column: Column, span: Span, rounding: Rounding, heaps: Floats) -> SteppedScale:
        is_declared = column in self.policy.bounds
        least, most = (span.low, span.high) if is_declared else _limits(column)
        heaps = np.unique(heaps[(heaps >= least) & (heaps <= most)])
        if not is_declared:  # noise must not pass for numbers of the other sign
            least, most = (0 if span.low >= 0 else least), (0 if span.high <= 0 else most)
        # The less noise, the more ranges can be told apart.
        count = np.clip(
            self.total / self.measurer.standard_deviation(Fraction(1, 100)) / 10, 10, 200
        )
        return make_scale(span, rounding, heaps, count=int(count), limits=(least, most))


def _limits(column: Column) -> tuple[float, float]:
    return whole_limits(ARROW_TYPES[column.type]) or (-1e300, 1e300)


def _show_amounts(texts: list[Value], numbers: Floats) -> bool:
    """Whether a column's frequent texts look like amounts among markers, as `0.0` and `N` do."""
    pairs = zip(texts, numbers, strict=True)
    return any(number == 0 or "." in str(text) for text, number in pairs if not np.isnan(number))


def _selected(column: Column, cells: pa.ChunkedArray, frequent: FrequentValues) -> Domain:
    domain = _listed(column, cells, frequent.keys.drop_null().to_pylist(), declared=False)
    if frequent.rows is None:
        return domain
    counts = np.full(domain.rows.size, np.nan)
    levels = pc.index_in(frequent.keys.cast(cells.type), domain.variable.labels).to_numpy()
    counts[levels] = frequent.rows.counts
    return replace(domain, counted=replace(frequent.rows, counts=counts))


def _listed(
    column: Column, cells: pa.ChunkedArray, values: Sequence[Value | None], *, declared: bool
) -> Domain:
    """A value that is not in the list has no level."""
    labels = pa.array(values if declared else [None, *values], cells.type)
    numbers = to_amounts(labels)
    labels = labels.take(np.argsort(np.nan_to_num(numbers, nan=-np.inf), kind="stable"))
    ordered = bool(np.sum(~np.isnan(numbers)) > MOST_CODES)
    variable = Variable(column.name, labels, np.arange(len(labels)), ordered)
    rows = Coded(pc.index_in(cells, labels).fill_null(len(labels)).to_numpy(), len(labels) + 1)
    if declared:
        return Domain(variable, rows, "declared")
    return Domain(
        variable, rows, "declared" if column.type is ColumnType.BOOLEAN else "estimated", {0: 0}
    )

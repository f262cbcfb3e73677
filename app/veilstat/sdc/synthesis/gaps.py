"""Draws a column that follows another closely as that one plus a gap, which has a model of its own.

A model of the column itself knows only which of twenty classes a date is in, so it cannot tell a
stay of two days from one of twenty.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.sdc.synthesis.amounts import COMMON, Precision
from veilstat.sdc.synthesis.constraints import Allowed, Constraint, RuleConstraint, allowed_by
from veilstat.sdc.synthesis.encoding import Encoded, Encoder
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.relations.evidence import LEAST_HOUSEHOLDS
from veilstat.sdc.synthesis.steps import Step
from veilstat.sdc.synthesis.variables import Frame, Variable

_CLOSE = 0.75
"""A gap is modelled if its spread is under this share of the column's own."""
_TIES = 0.05
"""It is also modelled if the two columns are equal in this share of the rows."""
_DOMINANT = 0.1
_FAR = 10


@dataclass(frozen=True)
class Gap:
    """As a constraint, it turns the bounds of the target into bounds of the gap."""

    target: Variable
    withheld: Flags
    grid: Precision
    anchor: str
    order: RuleConstraint
    constraints: list[Constraint]
    """All that bear on the target."""
    codes: tuple[Floats, Floats]
    """Numbers of the target and of the anchor, such as 0 or 9999-12-31, from which no gap runs."""

    @classmethod
    def choose(
        cls, target: Encoded, constraints: list[Constraint], frame: Frame, layout: Layout
    ) -> Self | None:
        """The gap to the column that the target follows most closely, if any does."""
        variable, name = target.variable, target.variable.name
        if not variable.scale and variable.size <= variable.class_count:
            return None  # the model tells each number from the next
        best, least = None, _CLOSE
        for order in constraints:
            if not (isinstance(order, RuleConstraint) and order.bounds(name)):
                continue
            then = order.rule.then.condition
            if then.other is None:
                continue
            anchor = then.other if name == then.column else then.column
            codes = _codes(target.cells.numbers), _codes(frame[anchor].numbers)
            gap = cls(
                variable, target.withheld, target.reserved.grid, anchor, order, constraints, codes
            )
            rows = gap.examples(frame, layout)
            if np.count_nonzero(layout.sum(rows)) < LEAST_HOUSEHOLDS:
                continue
            sizes = gap.sizes(frame)[rows]
            spread = _spread(sizes) / max(_spread(target.cells.numbers[rows]), 1e-300)
            if np.mean(sizes == 0) >= _TIES:
                spread = min(spread, _CLOSE * np.mean(sizes > 0))
            if spread < least:
                best, least = gap, spread
        return best

    @property
    def name(self) -> str:
        return f"{self.target.name}\0gap"  # no column can be called that

    @property
    def columns(self) -> set[str]:
        return {self.name}

    @property
    def sign(self) -> int:
        return 1 if self.order.is_floor(self.target.name) else -1

    def sizes(self, frame: Frame) -> Floats:
        return self.sign * (frame[self.target.name].numbers - frame[self.anchor].numbers)

    def applies(self, frame: Frame) -> Flags:
        rows = ~np.isnan(self.sizes(frame))
        for name, codes in zip((self.target.name, self.anchor), self.codes, strict=True):
            rows &= ~np.isin(frame[name].numbers, codes)
        return rows & self.order.applies(frame, np.arange(len(rows)))

    def examples(self, frame: Frame, layout: Layout) -> Flags:
        return self.applies(frame) & ~self.order.broken(frame, layout)

    def encode(self, frame: Frame, layout: Layout, encoder: Encoder) -> Encoded:
        sizes = self.grid.number(self.grid.index(self.sizes(frame)))
        column = pa.chunked_array([pa.array(sizes, mask=~self.examples(frame, layout))])
        gaps = encoder.amounts(self.name, column)
        return replace(gaps, withheld=np.isnan(gaps.variable.lows))

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        return ~self.examples(frame, layout)

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        target = self.target
        extent = Allowed(lows=np.nanmin(target.lows), highs=np.nanmax(target.highs))
        bounds = extent & allowed_by(self.constraints, target, frame, layout, rows)
        anchors = frame[self.anchor].numbers[rows]
        ends = [self.sign * (end - anchors) for end in (bounds.lows, bounds.highs)]
        return Allowed() & Allowed(None, *ends[:: self.sign])


@dataclass(frozen=True)
class GapStep:
    gap: Gap
    step: Step

    @property
    def variable(self) -> Variable:
        return self.gap.target

    def draw(self, frame: Frame, layout: Layout, rng: np.random.Generator) -> None:
        gap, cells = self.gap, frame[self.variable.name]
        self.step.draw(frame, layout, rng)
        numbers = frame[gap.anchor].numbers + gap.sign * frame.pop(gap.name).numbers
        rows = np.flatnonzero(gap.applies(frame))
        bounds = allowed_by(gap.constraints, gap.target, frame, layout, rows)
        numbers = gap.grid.within(numbers[rows], bounds.lows, bounds.highs)
        cells.put(rows, gap.target.locate(numbers, gap.withheld))


def _spread(numbers: Floats) -> float:
    return float(np.ptp(np.quantile(numbers, [0.1, 0.9])))


def _codes(numbers: Floats) -> Floats:
    """The heaps that hold much of a column, or that lie far from the rest of it."""
    distinct, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if not len(distinct):
        return distinct
    is_far = np.abs(distinct - np.median(distinct)) > _FAR * _spread(distinct)
    codes: Floats = distinct[(counts >= COMMON) & (is_far | (counts >= _DOMINANT * counts.sum()))]
    return codes

"""Finds how much older or younger than the head each kind of member is, such as a child."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.sdc.synthesis.constraints import Allowed
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.relations.evidence import LEAST_HOLDERS, LEAST_HOUSEHOLDS, Evidence
from veilstat.sdc.synthesis.variables import Frame, Variable

_MOST_KINDS = 40
_MARKS_HEADS = 0.98


@dataclass(frozen=True)
class AgeGaps:
    """The bounds of a member's age less the head's, by the level of a column of kinship."""

    age: str
    kinship: Variable
    lows: Floats
    highs: Floats
    """Infinite for a kind of member that few households have."""

    @property
    def columns(self) -> set[str]:
        return {self.age, self.kinship.name}

    def __str__(self) -> str:
        labels = self.kinship.labels.to_pylist()
        bounds = [
            f"{labels[level]}: {self.lows[level]:+g} to {self.highs[level]:+g}"
            for level in np.flatnonzero(np.isfinite(self.lows))
        ]
        return f"{self.age} less the head's, by {self.kinship.name} ({'; '.join(bounds)})"

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        gaps = _gaps(frame[self.age].numbers, layout, np.arange(len(layout.of_row)))
        kinds = frame[self.kinship.name].levels
        return (gaps < self.lows[kinds]) | (gaps > self.highs[kinds])

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        ages = frame[self.age].numbers
        if variable.name == self.age:
            heads, kinds = _head_ages(ages, layout, rows), frame[self.kinship.name].levels[rows]
            bounds = Allowed(lows=heads + self.lows[kinds], highs=heads + self.highs[kinds])
            return Allowed() & bounds
        gaps = _gaps(ages, layout, rows)[:, None]
        return Allowed(~((gaps < self.lows) | (gaps > self.highs)))


@dataclass(frozen=True)
class AnyKinship:
    """Ages are drawn before kinship, so each must suit some kind of member."""

    gaps: AgeGaps

    @property
    def columns(self) -> set[str]:
        return {self.gaps.age}

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        gaps = _gaps(frame[self.gaps.age].numbers, layout, np.arange(len(layout.of_row)))
        return ~self._suits(gaps, gaps)

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        heads, of_row = np.unique(
            _head_ages(frame[variable.name].numbers, layout, rows), return_inverse=True
        )
        suits = self._suits(variable.lows - heads[:, None], variable.highs - heads[:, None])
        return Allowed(suits[of_row])

    def _suits(self, least: Floats, most: Floats) -> Flags:
        suits: Flags = np.isnan(least)
        for level in np.flatnonzero(np.isfinite(self.gaps.lows)):
            suits |= (most >= self.gaps.lows[level]) & (least <= self.gaps.highs[level])
        return suits


def find_age_gaps(evidence: Evidence, age: str) -> Iterator[AgeGaps]:
    """For each column in which one value marks the heads."""
    layout = evidence.layout
    gaps = _gaps(evidence.frame[age].numbers, layout, np.arange(len(layout.of_row)))
    for name, column in evidence.columns.items():
        variable, levels = column.variable, column.cells.levels
        if name == age or variable.scale or variable.size > _MOST_KINDS:
            continue
        head = np.bincount(levels[layout.heads]).argmax()
        marked = levels == head
        if np.mean((layout.sum(marked) == 1) & marked[layout.heads]) < _MARKS_HEADS:
            continue
        lows, highs = np.full(variable.size, -np.inf), np.full(variable.size, np.inf)
        for level in range(variable.size):
            rows = (levels == level) & ~np.isnan(gaps)
            if evidence.households(rows) >= LEAST_HOUSEHOLDS:
                lows[level] = _shared_least(gaps[rows], layout.of_row[rows])
                highs[level] = -_shared_least(-gaps[rows], layout.of_row[rows])
        if not marked[layout.positions > 0].any():
            lows[head] = np.inf  # no age makes a second head
        if np.isfinite(lows).any():
            yield AgeGaps(age, variable, lows, highs)


def _shared_least(gaps: Floats, households: Integers) -> float:
    """The least gap that several households reach. The very least would be one household's."""
    least = np.full(households.max() + 1, np.inf)
    np.minimum.at(least, households, gaps)
    return float(np.sort(least)[LEAST_HOLDERS - 1])


def _head_ages(ages: Floats, layout: Layout, rows: Integers) -> Floats:
    """NaN for the heads themselves."""
    return np.where(layout.positions[rows] > 0, ages[layout.heads[layout.of_row[rows]]], np.nan)


def _gaps(ages: Floats, layout: Layout, rows: Integers) -> Floats:
    return ages[rows] - _head_ages(ages, layout, rows)

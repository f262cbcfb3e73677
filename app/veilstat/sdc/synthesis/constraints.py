"""What a stated rule or a found relation leaves open to the column that is being drawn."""

from dataclasses import dataclass
from functools import reduce
from typing import Protocol, Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers, Singles
from veilstat.sdc.synthesis.amounts import Amounts
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.rules import BoundRule
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable

_ORDERINGS = ("<", "<=", ">", ">=")
_LEAST_OVERLAP = 0.01
_TRIES = 4


@dataclass(frozen=True)
class Allowed:
    """For some rows, the levels that each may have, and the bounds of its number."""

    levels: Flags | None = None
    lows: Floats | float = -np.inf
    highs: Floats | float = np.inf

    def __and__(self, other: Self) -> Self:
        masks = [mask for mask in (self.levels, other.levels) if mask is not None]
        return type(self)(
            reduce(np.logical_and, masks) if masks else None,
            np.fmax(self.lows, other.lows),
            np.fmin(self.highs, other.highs),
        )

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.lows).any() or np.isfinite(self.highs).any())

    def shares(self, variable: Variable, rows: int) -> Singles:
        """How much of each level is open to each row. Bounds do not bear on an empty cell."""
        shares = np.ones((rows, variable.size), dtype=np.float32)
        if self.is_bounded:
            inside = np.minimum(np.reshape(self.highs, (-1, 1)), variable.highs)
            inside = inside - np.maximum(np.reshape(self.lows, (-1, 1)), variable.lows)
            widths = variable.highs - variable.lows
            part = np.maximum(inside / np.where(widths > 0, widths, 1), _LEAST_OVERLAP)
            shares *= np.where(inside < 0, 0, np.where(widths > 0, part, 1))
        if self.levels is not None:
            shares *= self.levels
        return shares

    def draw(self, variable: Variable, levels: Integers, rng: np.random.Generator) -> CodedCells:
        """A number within each row's level and, as far as the level allows, within its bounds."""
        cells = variable.draw(levels, rng)
        if not isinstance(variable.scale, Amounts) or not self.is_bounded:
            return cells
        lows, highs = (np.broadcast_to(bound, len(levels)) for bound in (self.lows, self.highs))
        rows = np.flatnonzero((cells.numbers < lows) | (cells.numbers > highs))
        # Drawing again keeps the level's heaps and its tail, which an even draw would not.
        for _ in range(_TRIES):
            cells.put(rows, variable.draw(levels[rows], rng))
            rows = rows[(cells.numbers[rows] < lows[rows]) | (cells.numbers[rows] > highs[rows])]
        least = np.maximum(lows[rows], variable.lows[levels[rows]])
        most = np.minimum(highs[rows], variable.highs[levels[rows]])
        cells.numbers[rows] = variable.scale.between(least, np.maximum(least, most), rng)
        return cells


class Constraint(Protocol):
    """It bears on whichever of its columns is drawn last."""

    @property
    def columns(self) -> set[str]: ...

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        """The rows that break it."""

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        """What `rows` may hold in `variable`, given the other columns and earlier members."""


def allowed_by(
    constraints: list[Constraint], variable: Variable, frame: Frame, layout: Layout, rows: Integers
) -> Allowed:
    each = (constraint.allowed(variable, frame, layout, rows) for constraint in constraints)
    return reduce(Allowed.__and__, each, Allowed())


def broken_by(constraints: list[Constraint], frame: Frame, layout: Layout) -> Flags:
    each = (constraint.broken(frame, layout) for constraint in constraints)
    return reduce(np.logical_or, each, np.zeros(len(layout.of_row), dtype=np.bool_))


@dataclass(frozen=True)
class RuleConstraint:
    """A rule that the request states, or an order that was found."""

    rule: BoundRule

    @property
    def columns(self) -> set[str]:
        return self.rule.columns

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        return ~self.rule.holds(frame)

    def bounds(self, name: str) -> bool:
        """Whether it sets the column a lower or an upper bound, in rows that others select."""
        then, given = self.rule.then.condition, [check.condition for check in self.rule.given]
        selects = any(name in (condition.column, condition.other) for condition in given)
        return (
            then.op in _ORDERINGS and (name == then.column) != (name == then.other) and not selects
        )

    def is_floor(self, name: str) -> bool:
        """Whether the bound that it sets the column is a lower one."""
        then = self.rule.then.condition
        return then.op.startswith(">") == (name == then.column)

    def applies(self, frame: Frame, rows: Integers) -> Flags:
        selected = np.ones(len(rows), dtype=np.bool_)
        for check in self.rule.given:
            names = {check.condition.column, check.condition.other or check.condition.column}
            selected &= check.holds({name: frame[name].take(rows) for name in names})
        return selected

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        others = self.columns - {variable.name}
        if not self.bounds(variable.name):
            known = {name: frame[name].take(rows) for name in others}
            return Allowed(self.rule.open_levels(known, variable))
        then = self.rule.then.condition
        if then.other is None:
            bound = np.full(len(rows), self.rule.then.numbers[0])
        else:
            bound = frame[then.other if variable.name == then.column else then.column].numbers[rows]
        is_floor = self.is_floor(variable.name)
        inwards = np.inf if is_floor else -np.inf
        if not then.op.endswith("="):
            bound = np.nextafter(bound, inwards)
        bound = np.where(self.applies(frame, rows) & ~np.isnan(bound), bound, -inwards)
        return Allowed(lows=bound) if is_floor else Allowed(highs=bound)

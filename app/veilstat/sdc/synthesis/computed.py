"""Steps that settle a column after a model has drawn it: by a formula, or by a real row's code."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine
from veilstat.sdc.synthesis.encoding import Encoded
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.relations.formulas import Formula
from veilstat.sdc.synthesis.variables import Frame, Variable


@dataclass(frozen=True)
class FormulaStep:
    variable: Variable
    formula: Formula

    def draw(self, frame: Frame, layout: Layout, rng: np.random.Generator) -> None:
        cells, numbers = frame[self.variable.name], self.formula.compute(frame)
        rows = ~np.isnan(numbers) & ~np.isnan(cells.numbers)
        cells.put(rows, self.variable.locate(numbers[rows]))


@dataclass(frozen=True)
class CodeStep:
    """Draws one of very many codes, as often as the real rows that agree on the keys have it.

    The first key is the class of codes that a model drew, and the others are columns that
    determine the code or depend on it. Where no real row agrees on all, the first ones yield.
    """

    variable: Variable
    keys: list[str]
    per_household: bool
    key_levels: list[Integers]
    levels: Integers
    weights: Floats
    """The last three have an entry for each combination of keys and code that may be drawn."""

    @classmethod
    def fit(
        cls, column: Encoded, keys: list[str], frame: Frame, weights: Floats, *, per_household: bool
    ) -> Self:
        usable: Flags = ~column.withheld[column.cells.levels]
        usable |= not usable.any()
        columns = [frame[name].levels[usable] for name in [*keys, column.variable.name]]
        kinds = _combined(columns)
        *key_levels, levels = (each[kinds.representatives()] for each in columns)
        totals = np.bincount(kinds.codes, weights[usable]).astype(np.float64)
        return cls(column.variable, keys, per_household, key_levels, levels, totals)

    def draw(self, frame: Frame, layout: Layout, rng: np.random.Generator) -> None:
        rows = np.arange(len(layout.of_row))
        levels = np.zeros(len(rows), dtype=np.int32)
        for first in range(len(self.keys) + 1):
            pairs = zip(self.key_levels[first:], self.keys[first:], strict=True)
            stacked = [np.append(real, frame[name].levels[rows]) for real, name in pairs]
            groups = _combined([np.zeros(len(self.levels) + len(rows), np.int32), *stacked])
            real, wanted = np.split(groups.codes, [len(self.levels)])
            totals = np.bincount(real, self.weights, groups.size)
            left = totals[wanted] == 0
            order = np.argsort(real, kind="stable")
            points = np.cumsum(totals)[wanted] - totals[wanted] * rng.random(len(rows))
            chosen = np.searchsorted(np.cumsum(self.weights[order]), points)
            ends = (np.searchsorted(real[order], wanted, side) for side in ("left", "right"))
            levels[rows] = self.levels[order[chosen.clip(next(ends), next(ends) - 1)]]
            if not len(rows := rows[left]):
                break
        if self.per_household:
            levels = levels[layout.heads[layout.of_row]]
        frame[self.variable.name] = self.variable.draw(levels, rng)


def _combined(columns: list[Integers]) -> Coded:
    return combine(Coded(levels, int(levels.max()) + 1) for levels in columns)

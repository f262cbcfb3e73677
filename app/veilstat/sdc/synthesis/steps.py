"""One column's model: how it is fitted to the real rows, and how the column is drawn from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, sum_by
from veilstat.sdc.synthesis.constraints import Allowed, Constraint, allowed_by, broken_by
from veilstat.sdc.synthesis.draws import Probabilities, draw_balanced, draw_evenly
from veilstat.sdc.synthesis.encoding import Encoded
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.learners import (
    Adjustment,
    Examples,
    Learner,
    fit_probabilities,
    fit_regression,
)
from veilstat.sdc.synthesis.predictors import POSITION, SIZE, Predictor
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable
from veilstat.sdc.synthesis.zeros import Zeros

_MAX_EXAMPLES = 200_000
_MAX_PROBABILITIES = 4_000_000
"""The most entries in one matrix of probabilities, which bounds memory."""
_BALANCED_ROWS = range(400, 50_000)
"""Fewer rows leave nothing to balance, and more have little sampling noise."""
_FLOOR = np.float32(1e-6)


@dataclass(frozen=True)
class Step:
    variable: Variable
    predictors: list[Predictor]
    """The first is the stratum."""
    per_household: bool
    model: Callable[[list[Integers]], Probabilities]
    zeros: Zeros
    shares: Probabilities
    """Of each level in the population, and 0 for those that are withheld."""
    constraints: list[Constraint]
    adjustment: Adjustment | None = None

    def draw(self, frame: Frame, layout: Layout, rng: np.random.Generator) -> None:
        """Add this column to `frame`, for each household's first member, then its second..."""
        cells = frame[self.variable.name] = CodedCells.blank(len(layout.of_row))
        for position in range(1 if self.per_household else int(layout.positions.max()) + 1):
            members = np.flatnonzero(layout.positions == position)
            for rows in np.array_split(
                members, 1 + len(members) * self.variable.size // _MAX_PROBABILITIES
            ):
                levels = [predictor.levels(frame, layout, rows) for predictor in self.predictors]
                allowed = allowed_by(self.constraints, self.variable, frame, layout, rows)
                probabilities = self.probabilities(levels, allowed)
                groups = self._groups(levels)
                if len(members) in _BALANCED_ROWS:
                    outcomes = draw_balanced(probabilities, self.variable.classes, groups, rng)
                else:
                    outcomes = draw_evenly(probabilities, groups, rng)
                cells.put(rows, allowed.draw(self.variable, outcomes, rng))
        if self.per_household:
            frame[self.variable.name] = cells.take(layout.heads[layout.of_row])

    def probabilities(self, levels: list[Integers], allowed: Allowed) -> Probabilities:
        probabilities = self.model(levels)
        probabilities += _FLOOR * self.shares
        if self.adjustment:
            probabilities *= self.adjustment.factors(levels)
        if not self.constraints:
            probabilities *= self.zeros.possible(levels, self.shares > 0)
            return probabilities
        open_shares = allowed.shares(self.variable, len(probabilities))
        probabilities *= open_shares * self.zeros.possible(levels, open_shares * self.shares > 0)
        # Where a constraint leaves only withheld codes the cell stays empty, and a row that
        # nothing can save is drawn again later.
        stuck = np.flatnonzero(~probabilities.any(axis=1))
        for fallback in (self.shares, self.variable.is_empty):
            probabilities[stuck] = fallback * open_shares[stuck]
            stuck = stuck[~probabilities[stuck].any(axis=1)]
        probabilities[stuck] = self.shares
        return probabilities

    def _groups(self, levels: list[Integers]) -> list[Coded]:
        """The predictors' classes: the stratum's, and then the latest first."""
        variables = (predictor.variable for predictor in self.predictors)
        stratum, *others = (
            Coded(variable.classes[column], variable.class_count)
            for variable, column in zip(variables, levels, strict=True)
        )
        return [stratum, *reversed(others)]


@dataclass(frozen=True)
class Trainer:
    learner: Learner
    regression: bool
    frame: Frame
    layout: Layout
    weights: Floats

    def fit(
        self,
        target: Encoded,
        predictors: list[Predictor],
        constraints: list[Constraint],
        rng: np.random.Generator,
        *,
        per_household: bool,
        among: Flags | None = None,
    ) -> Step:
        variable = target.variable
        rows = self.layout.heads if per_household else np.arange(len(self.weights))
        rows = rows if among is None else rows[among[rows]]
        weights = self.weights[rows] / self.weights[rows].mean()
        outcomes = target.cells.levels[rows]
        variables = [predictor.variable for predictor in predictors]
        levels = [predictor.levels(self.frame, self.layout, rows) for predictor in predictors]
        totals = sum_by(outcomes, weights, variable.size)

        most = min(_MAX_EXAMPLES, 10 * _MAX_PROBABILITIES // variable.size)
        some = rng.choice(len(rows), most, replace=False) if len(rows) > most else slice(None)
        seed = int(rng.integers(2**31))
        examples = Examples(variables, [column[some] for column in levels], weights[some], seed)
        if self.regression and variable.scale:
            model = fit_regression(self.learner, examples, variable, outcomes[some])
        else:
            model = self._fit_classes(examples, variable, outcomes[some], totals)
        step = Step(
            variable,
            predictors,
            per_household,
            model,
            Zeros.learn(variables, levels, variable, outcomes, structural={SIZE, POSITION}),
            shares=(totals * ~target.withheld / totals.sum()).astype(np.float32),
            constraints=constraints,
        )
        # The model is raked as it will be used, within the constraints, so they shift no total.
        # Real rows that break a constraint would have it raked towards what it may not draw.
        rows, outcomes = rows[some], outcomes[some]
        if constraints:
            sound = ~broken_by(constraints, self.frame, self.layout)[rows]
            rows, outcomes, examples = rows[sound], outcomes[sound], examples.take(sound)
        if not len(rows):
            return step
        allowed = allowed_by(constraints, variable, self.frame, self.layout, rows)
        probabilities = step.probabilities(examples.levels, allowed)
        return replace(step, adjustment=Adjustment.fit(probabilities, examples, variable, outcomes))

    def _fit_classes(
        self, examples: Examples, variable: Variable, outcomes: Integers, totals: Floats
    ) -> Callable[[list[Integers]], Probabilities]:
        classes = variable.classes
        of_class = fit_probabilities(
            self.learner, examples, classes[outcomes], variable.class_count
        )
        within = (totals / np.bincount(classes, totals + 1e-300)[classes]).astype(np.float32)
        return lambda levels: of_class(levels).take(classes, axis=1) * within

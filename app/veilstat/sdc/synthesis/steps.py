"""The model of one column, given those before it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import sum_by
from veilstat.sdc.synthesis.adjustment import Adjustment
from veilstat.sdc.synthesis.draws import Chances, draw_outcomes, even_shares
from veilstat.sdc.synthesis.encoding import Encoded
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.learners import Examples, Learner, fit_chances
from veilstat.sdc.synthesis.predictors import Predictor
from veilstat.sdc.synthesis.regression import fit_regression
from veilstat.sdc.synthesis.rules import BoundRule
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable
from veilstat.sdc.synthesis.zeros import Zeros

_MAX_EXAMPLES = 200_000
_MAX_CHANCES = 4_000_000
"""The most entries in one matrix of chances, which bounds memory."""
_FLOOR = np.float32(1e-6)


@dataclass(frozen=True)
class Step:
    variable: Variable
    predictors: list[Predictor]
    """The first is the stratum."""
    per_household: bool
    model: Callable[[list[Integers]], Chances]
    zeros: Zeros
    shares: Chances
    """Of each level in the population, and 0 for those that are withheld."""
    rules: list[BoundRule]
    adjustment: Adjustment | None = None

    def draw(self, frame: Frame, layout: Layout, rng: np.random.Generator) -> None:
        """Add this column to `frame`, for each household's first member, then its second..."""
        cells = frame[self.variable.name] = CodedCells.blank(len(layout.of_row))
        for position in range(1 if self.per_household else int(layout.positions.max()) + 1):
            members = np.flatnonzero(layout.positions == position)
            for rows in np.array_split(
                members, 1 + len(members) * self.variable.size // _MAX_CHANCES
            ):
                levels = [predictor.levels(frame, layout, rows) for predictor in self.predictors]
                chances = self._within_rules(self.chances(levels), frame, rows)
                shares = even_shares(self._keys(levels), len(rows), rng)
                cells.put(rows, self.variable.draw(draw_outcomes(chances, shares), rng))
        if self.per_household:
            frame[self.variable.name] = cells.take(layout.heads[layout.of_row])

    def chances(self, levels: list[Integers]) -> Chances:
        chances = self.model(levels)
        chances += _FLOOR * self.shares
        if self.adjustment:
            chances *= self.adjustment.factors(levels)
        chances *= self.zeros.possible(levels, self.shares > 0)
        return chances

    def _within_rules(self, chances: Chances, frame: Frame, rows: Integers) -> Chances:
        if not self.rules:
            return chances
        allowed = np.ones(chances.shape, dtype=np.bool_)
        for rule in self.rules:
            known = {name: frame[name].take(rows) for name in rule.columns - {self.variable.name}}
            allowed &= rule.open_levels(known, self.variable)
        # A rule outranks the data. A row that nothing can save is drawn again later.
        for fallback in (self.shares * allowed, np.broadcast_to(self.shares, chances.shape)):
            stuck = ~(chances * allowed).any(axis=1)
            chances[stuck], allowed[stuck] = fallback[stuck], True
        return chances * allowed

    def _keys(self, levels: list[Integers]) -> list[Integers]:
        """Rows that agree on these have their draws spread evenly: the stratum, then the latest."""
        pairs = zip(self.predictors, levels, strict=True)
        stratum, *others = (predictor.variable.classes[column] for predictor, column in pairs)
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
        rules: list[BoundRule],
        rng: np.random.Generator,
        *,
        per_household: bool,
    ) -> Step:
        variable = target.variable
        rows = self.layout.heads if per_household else np.arange(len(self.weights))
        weights = self.weights[rows] / self.weights[rows].mean()
        outcomes = target.cells.levels[rows]
        variables = [predictor.variable for predictor in predictors]
        levels = [predictor.levels(self.frame, self.layout, rows) for predictor in predictors]
        masses = sum_by(outcomes, weights, variable.size)

        most = min(_MAX_EXAMPLES, 10 * _MAX_CHANCES // variable.size)
        some = rng.choice(len(rows), most, replace=False) if len(rows) > most else slice(None)
        seed = int(rng.integers(2**31))
        examples = Examples(variables, [column[some] for column in levels], weights[some], seed)
        if self.regression and variable.scale:
            model = fit_regression(self.learner, examples, variable, outcomes[some])
        else:
            model = self._fit_classes(examples, variable, outcomes[some], masses)
        step = Step(
            variable,
            predictors,
            per_household,
            model,
            Zeros.learn(variables, levels, variable, outcomes),
            shares=(masses * ~target.withheld / masses.sum()).astype(np.float32),
            rules=rules,
        )
        chances = step.chances(examples.levels)
        return replace(step, adjustment=Adjustment.fit(chances, examples, variable, outcomes[some]))

    def _fit_classes(
        self, examples: Examples, variable: Variable, outcomes: Integers, masses: Floats
    ) -> Callable[[list[Integers]], Chances]:
        classes = variable.classes
        of_class = fit_chances(self.learner, examples, classes[outcomes], variable.class_count)
        within = (masses / np.bincount(classes, masses + 1e-300)[classes]).astype(np.float32)
        return lambda levels: of_class(levels).take(classes, axis=1) * within

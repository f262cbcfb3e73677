"""Sequential synthesis: a chain of models, each of one column given those before it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import sum_by
from veilstat.sdc.synthesis.draws import Probabilities, draw_outcomes, even_shares
from veilstat.sdc.synthesis.encoding import Encoded, Encoder, Splitter
from veilstat.sdc.synthesis.households import LAST_POSITION, Layout
from veilstat.sdc.synthesis.learners import (
    LEARNERS,
    Adjustment,
    Examples,
    Learner,
    fit_probabilities,
    fit_regression,
    fitting_threads,
)
from veilstat.sdc.synthesis.rules import BoundRule
from veilstat.sdc.synthesis.schemas import Model, ModelRequest
from veilstat.sdc.synthesis.survey import Survey
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable, group_neighbours
from veilstat.sdc.synthesis.zeros import Zeros

SIZE = "\0size"
POSITION = "\0position"
_MAX_EXAMPLES = 200_000
_MAX_PROBABILITIES = 4_000_000
"""The most entries in one matrix of probabilities, which bounds memory."""
_FLOOR = np.float32(1e-6)
Progress = Callable[[float], None]


class Whose(Enum):
    OWN = auto()
    HEAD = auto()
    PREVIOUS = auto()
    LAST = auto()


@dataclass(frozen=True)
class Predictor:
    source: Variable
    whose: Whose = Whose.OWN

    @property
    def variable(self) -> Variable:
        """Another member's value has one more level, the first, for the head, who has none."""
        if self.whose in (Whose.OWN, Whose.LAST):
            return self.source
        source = self.source
        labels = pa.concat_arrays([pa.nulls(1, source.labels.type), source.labels])
        classes = np.append(0, source.classes + 1)
        return Variable(source.name, labels, classes, source.ordered, source.scale)

    def levels(self, frame: Frame, layout: Layout, rows: Integers) -> Integers:
        levels = frame[self.source.name].levels
        if self.whose is Whose.OWN:
            return levels[rows]
        households, positions = layout.of_row[rows], layout.positions[rows]
        heads = layout.heads[households]
        if self.whose is Whose.LAST:
            return levels[heads + layout.sizes[households] - 1]
        others = heads if self.whose is Whose.HEAD else heads + positions - 1
        return np.where(positions > 0, levels[others] + 1, 0)


def layout_variables(layout: Layout) -> tuple[Variable, Variable]:
    """A household's size, and a member's position in it."""
    sizes, counts = np.unique(layout.sizes, return_counts=True)
    positions = np.arange(LAST_POSITION + 1)
    return (
        Variable(SIZE, pa.array(sizes), group_neighbours(counts, 20), ordered=True),
        Variable(POSITION, pa.array(positions), positions, ordered=True),
    )


def choose_predictors(
    target: Variable,
    earlier: list[Variable],
    members: list[Variable],
    position: Variable | None,
    *,
    per_household: bool,
) -> list[Predictor]:
    """`members` are those of the `earlier` variables that describe a household: age and sex."""
    predictors = [Predictor(variable) for variable in earlier]
    if position is None:
        return predictors
    if per_household:
        return predictors + [Predictor(variable, Whose.LAST) for variable in members[:1]]
    predictors.append(Predictor(position))
    predictors += [Predictor(variable, Whose.HEAD) for variable in [*members, target]]
    predictors += [Predictor(variable, Whose.LAST) for variable in members[:1]]
    return [*predictors, Predictor(target, Whose.PREVIOUS)]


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
    rules: list[BoundRule]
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
                probabilities = self._within_rules(self.probabilities(levels), frame, rows)
                shares = even_shares(self._keys(levels), len(rows), rng)
                cells.put(rows, self.variable.draw(draw_outcomes(probabilities, shares), rng))
        if self.per_household:
            frame[self.variable.name] = cells.take(layout.heads[layout.of_row])

    def probabilities(self, levels: list[Integers]) -> Probabilities:
        probabilities = self.model(levels)
        probabilities += _FLOOR * self.shares
        if self.adjustment:
            probabilities *= self.adjustment.factors(levels)
        probabilities *= self.zeros.possible(levels, self.shares > 0)
        return probabilities

    def _within_rules(
        self, probabilities: Probabilities, frame: Frame, rows: Integers
    ) -> Probabilities:
        if not self.rules:
            return probabilities
        allowed = np.ones(probabilities.shape, dtype=np.bool_)
        for rule in self.rules:
            known = {name: frame[name].take(rows) for name in rule.columns - {self.variable.name}}
            allowed &= rule.open_levels(known, self.variable)
        # A rule outranks the data. A row that nothing can save is drawn again later.
        for fallback in (self.shares * allowed, np.broadcast_to(self.shares, probabilities.shape)):
            stuck = ~(probabilities * allowed).any(axis=1)
            probabilities[stuck], allowed[stuck] = fallback[stuck], True
        return probabilities * allowed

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
            Zeros.learn(variables, levels, variable, outcomes),
            shares=(totals * ~target.withheld / totals.sum()).astype(np.float32),
            rules=rules,
        )
        probabilities = step.probabilities(examples.levels)
        return replace(
            step, adjustment=Adjustment.fit(probabilities, examples, variable, outcomes[some])
        )

    def _fit_classes(
        self, examples: Examples, variable: Variable, outcomes: Integers, totals: Floats
    ) -> Callable[[list[Integers]], Probabilities]:
        classes = variable.classes
        of_class = fit_probabilities(
            self.learner, examples, classes[outcomes], variable.class_count
        )
        within = (totals / np.bincount(classes, totals + 1e-300)[classes]).astype(np.float32)
        return lambda levels: of_class(levels).take(classes, axis=1) * within


@dataclass(frozen=True)
class Chain:
    stratum: Variable
    size: Variable
    steps: list[Step]
    splitters: list[tuple[Splitter, bool]]
    """Each with whether its components are the household's."""

    def draw(self, strata: Integers, layout: Layout, rng: np.random.Generator) -> Frame:
        frame = start_frame(self.stratum, self.size, strata, layout)
        for step in self.steps:
            step.draw(frame, layout, rng)
        for splitter, per_household in self.splitters:
            totals, patterns = frame[splitter.total.total], frame[splitter.pattern_name]
            parts = splitter.split(totals.numbers, patterns.levels, rng)
            for name, cells in zip(splitter.total.components, parts, strict=True):
                frame[name] = cells.take(layout.heads[layout.of_row]) if per_household else cells
        return frame


def start_frame(stratum: Variable, size: Variable, strata: Integers, layout: Layout) -> Frame:
    """What is known of people before any model: their stratum, household size and position."""
    levels = {
        stratum.name: strata[layout.of_row],
        SIZE: np.searchsorted(size.lows, layout.sizes)[layout.of_row],
        POSITION: layout.positions.copy(),
    }
    frame = {name: CodedCells(column, column.astype(np.float64)) for name, column in levels.items()}
    frame[stratum.name].numbers[:] = stratum.lows[levels[stratum.name]]
    return frame


def fit_chain(
    survey: Survey,
    request: ModelRequest,
    method: Model,
    rules: list[BoundRule],
    weights: Floats,
    rng: np.random.Generator,
    progress: Progress,
) -> Chain:
    sample, layout = survey.sample, survey.sample.layout
    size, position = layout_variables(layout)
    stratum = survey.stratum
    frame = survey.frame | start_frame(stratum, size, survey.strata, layout)
    targets = [(survey.columns[name], name in survey.shared) for name in _order(survey, stratum)]

    splitters = []
    encoder = Encoder(sample.households, weights, rng)
    for total in request.totals:
        splitter = Splitter.fit(sample.table, total, survey.columns[total.total].reserved)
        per_household = survey.shared.issuperset(total.components)
        patterns = pa.chunked_array([splitter.patterns])
        pattern = encoder.encode(splitter.pattern_name, patterns, categorical=True)
        frame[splitter.pattern_name] = pattern.cells
        # Straight after its total, so that later columns can depend on the sources.
        after = next(i for i, (c, _) in enumerate(targets) if c.variable.name == total.total)
        targets.insert(after + 1, (pattern, per_household))
        splitters.append((splitter, per_household))

    trainer = Trainer(LEARNERS[method], request.amounts == "regression", frame, layout, weights)
    generators = rng.spawn(len(targets))

    def fit(index: int) -> Step:
        target, per_household = targets[index]
        variable = target.variable
        earlier = [stratum, size, *(column.variable for column, _ in targets[:index])]
        members = [known for known in earlier if known.name in survey.member_columns]
        predictors = choose_predictors(
            variable,
            earlier,
            members,
            position if layout.has_families else None,
            per_household=per_household,
        )
        known = {each.name for each in [*earlier, variable]}
        due = [rule for rule in rules if variable.name in rule.columns and rule.columns <= known]
        return trainer.fit(target, predictors, due, generators[index], per_household=per_household)

    # Every model learns from real columns, so none waits for another.
    steps = []
    with fitting_threads() as pool:
        for step in pool.map(fit, range(len(targets))):
            steps.append(step)
            progress(len(steps) / len(targets))
    return Chain(stratum, size, steps, splitters)


def _order(survey: Survey, stratum: Variable) -> list[str]:
    """Age and sex, what the household shares, categories, and amounts last."""
    first = survey.member_columns

    def place(name: str) -> tuple[int, bool, bool]:
        rank = first.index(name) if name in first else len(first)
        return rank, name not in survey.shared, survey.columns[name].variable.scale is not None

    return sorted((name for name in survey.columns if name != stratum.name), key=place)

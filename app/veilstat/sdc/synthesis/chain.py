"""Sequential synthesis: a chain of models, each of one column given those before it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded
from veilstat.sdc.synthesis.computed import CodeStep, FormulaStep
from veilstat.sdc.synthesis.constraints import Constraint, RuleConstraint, broken_by
from veilstat.sdc.synthesis.encoding import Encoded, Encoder, Splitter
from veilstat.sdc.synthesis.gaps import Gap, GapStep
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.learners import LEARNERS, fitting_threads
from veilstat.sdc.synthesis.predictors import (
    MAX_PREDICTORS,
    POSITION,
    SIZE,
    Associations,
    Predictor,
    choose_predictors,
    layout_variables,
)
from veilstat.sdc.synthesis.relations.dependencies import FunctionalDependency
from veilstat.sdc.synthesis.relations.formulas import Formula
from veilstat.sdc.synthesis.rules import BoundRule
from veilstat.sdc.synthesis.schemas import Model, ModelRequest
from veilstat.sdc.synthesis.sequence import DrawingOrder
from veilstat.sdc.synthesis.steps import Step, Trainer
from veilstat.sdc.synthesis.survey import Survey
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable

Progress = Callable[[float], None]
Link = Step | GapStep | FormulaStep | CodeStep


@dataclass(frozen=True)
class Chain:
    stratum: Variable
    size: Variable
    steps: list[Link]
    splitters: list[tuple[Splitter, bool]]
    """Each with whether its components are the household's."""
    relations: list[Constraint]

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

    def until(self, names: Collection[str]) -> Self:
        """The first steps, as far as it takes to draw those columns."""
        last = max(i for i, step in enumerate(self.steps) if step.variable.name in names)
        return replace(self, steps=self.steps[: last + 1], splitters=[])

    def without_relations(self) -> Self:
        """For the few households that cannot keep both the stated rules and the relations."""
        found = {*map(id, self.relations)}
        steps: list[Link] = []
        for step in self.steps:
            if isinstance(step, Step):
                stated = [each for each in step.constraints if id(each) not in found]
                steps.append(replace(step, constraints=stated))
            elif isinstance(step, CodeStep):
                steps.append(step)
        return replace(self, steps=steps, relations=[])

    def implausible(self, frame: Frame, layout: Layout) -> Flags:
        """The rows that break a found relation, or have a computed number beyond the real ones."""
        rows = broken_by(self.relations, frame, layout)
        for step in self.steps:
            if isinstance(step, FormulaStep):
                variable, numbers = step.variable, frame[step.variable.name].numbers
                rows |= (numbers < np.nanmin(variable.lows)) | (numbers > np.nanmax(variable.highs))
        return rows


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


@dataclass(frozen=True)
class _Target:
    column: Encoded
    per_household: bool

    @property
    def name(self) -> str:
        return self.column.variable.name

    @cached_property
    def modelled(self) -> Encoded:
        """What models draw and are given: the column or, of very many codes, only their classes."""
        return self.column.by_class() if self.column.has_many_codes else self.column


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
    found = [each for relation in survey.relations for each in relation.constraints]
    constraints = [*map(RuleConstraint, rules), *found]
    order = DrawingOrder(survey, constraints).columns()
    targets = [_Target(survey.columns[name], name in survey.shared) for name in order]

    splitters = []
    encoder = Encoder(sample.households, weights, rng)
    for total in request.totals:
        splitter = Splitter.fit(sample.table, total, survey.columns[total.total].reserved)
        per_household = survey.shared.issuperset(total.components)
        patterns = pa.chunked_array([splitter.patterns])
        pattern = encoder.encode(splitter.pattern_name, patterns, categorical=True)
        # Straight after its total, so that later columns can depend on the sources.
        after = [target.name for target in targets].index(total.total)
        targets.insert(after + 1, _Target(pattern, per_household))
        splitters.append((splitter, per_household))

    frame = survey.frame | start_frame(stratum, size, survey.strata, layout)
    frame |= {target.modelled.variable.name: target.modelled.cells for target in targets}
    variables = [stratum, size, *(target.modelled.variable for target in targets)]
    associations = Associations(variables, frame, rng) if len(variables) > MAX_PREDICTORS else None
    trainer = Trainer(LEARNERS[method], request.amounts == "regression", frame, layout, weights)
    generators = rng.spawn(len(targets))
    due = _due(constraints, [target.name for target in targets], stratum.name)

    def fit(index: int) -> list[Link]:
        target, earlier = targets[index], variables[: index + 2]
        if associations and len(earlier) > MAX_PREDICTORS:
            needed = {stratum.name, SIZE, *survey.member_columns}
            needed.update(*(constraint.columns for constraint in due[index]))
            earlier = associations.strongest(target.modelled.variable, earlier, needed)

        def predictors(variable: Variable) -> list[Predictor]:
            return choose_predictors(
                variable,
                earlier,
                [known for known in earlier if known.name in survey.member_columns],
                position if layout.has_families else None,
                per_household=target.per_household,
            )

        return _fit_links(target, due[index], trainer, predictors, generators[index])

    # Every model learns from real columns, so none waits for another.
    steps = []
    with fitting_threads() as pool:
        for done, links in enumerate(pool.map(fit, range(len(targets))), start=1):
            steps += links
            progress(done / len(targets))
    return Chain(stratum, size, steps, splitters, found)


def _due(constraints: list[Constraint], order: list[str], stratum: str) -> list[list[Constraint]]:
    """For each column, the constraints of which it is the last. A total's components come later."""
    places = {stratum: -1} | {name: place for place, name in enumerate(order)}
    due: list[list[Constraint]] = [[] for _ in order]
    for constraint in constraints:
        if 0 <= (last := max(places.get(n, len(order)) for n in constraint.columns)) < len(order):
            due[last].append(constraint)
    return due


def _fit_links(
    target: _Target,
    constraints: list[Constraint],
    trainer: Trainer,
    predictors: Callable[[Variable], list[Predictor]],
    rng: np.random.Generator,
) -> list[Link]:
    """The column's model, and whatever settles the column after it."""
    frame, layout, shared = trainer.frame, trainer.layout, target.per_household
    column, modelled = target.column, target.modelled
    own = [] if column.has_many_codes else constraints
    step = trainer.fit(modelled, predictors(modelled.variable), own, rng, per_household=shared)
    related = [
        each.columns - {target.name}
        for each in constraints
        if isinstance(each, FunctionalDependency)
    ]
    if column.has_many_codes:
        keys = [modelled.variable.name, *dict.fromkeys(name for (name,) in related)]
        return [step, CodeStep.fit(column, keys, frame, trainer.weights, per_household=shared)]
    if formula := next((each for each in constraints if isinstance(each, Formula)), None):
        return [step, FormulaStep(column.variable, formula)]
    # A gap could lead to a code that goes with other values than those drawn.
    if related or not (gap := Gap.choose(column, constraints, frame, layout)):
        return [step]
    among = gap.examples(frame, layout)
    if shared and not among[layout.heads].any():
        return [step]
    households = Coded(layout.of_row, len(layout.sizes))
    gaps = gap.encode(frame, layout, Encoder(households, trainer.weights, rng))
    trainer = replace(trainer, frame=frame | {gap.name: gaps.cells})
    of_gap = trainer.fit(
        gaps, predictors(gaps.variable), [gap], rng, per_household=shared, among=among
    )
    return [step, GapStep(gap, of_gap)]

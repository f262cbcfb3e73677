"""Fits the chain of column models, and draws the members of given households from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats, Integers
from veilstat.sdc.synthesis.components import Splitter
from veilstat.sdc.synthesis.encoding import Encoder
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.learners import LEARNERS, fitting_threads
from veilstat.sdc.synthesis.predictors import POSITION, SIZE, choose_predictors, layout_variables
from veilstat.sdc.synthesis.rules import BoundRule
from veilstat.sdc.synthesis.schemas import Model, ModelRequest
from veilstat.sdc.synthesis.steps import Step, Trainer
from veilstat.sdc.synthesis.survey import Survey
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable

Progress = Callable[[float], None]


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

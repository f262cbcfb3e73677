"""The predictors of a column: a person's earlier columns, and those of their household."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Integers
from veilstat.sdc.synthesis.households import LAST_POSITION, Layout
from veilstat.sdc.synthesis.variables import Frame, Variable, group_neighbours

SIZE = "\0size"
POSITION = "\0position"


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

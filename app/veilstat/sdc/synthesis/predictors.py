"""What each model is given: earlier columns, of the person and of others in the household."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Integers, Singles
from veilstat.sdc.synthesis.households import LAST_POSITION, Layout
from veilstat.sdc.synthesis.variables import Frame, Variable, group_neighbours

SIZE = "\0size"
POSITION = "\0position"
MAX_PREDICTORS = 32

_COMPARED_ROWS = 3_000
_COMPARED_GROUPS = 6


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


class Associations:
    """Chooses among the columns of a wide table, so that time grows only with their number."""

    def __init__(self, variables: list[Variable], frame: Frame, rng: np.random.Generator) -> None:
        rows = rng.permutation(len(frame[SIZE].levels))[:_COMPARED_ROWS]
        self._places = {variable.name: place for place, variable in enumerate(variables)}
        self._indicators = np.vstack(
            [_indicators(v, frame[v.name].levels[rows]) for v in variables]
        )

    def strongest(
        self, target: Variable, earlier: list[Variable], needed: set[str]
    ) -> list[Variable]:
        """Those `needed`, and those with the greatest chi-squared, in their order."""
        start = self._places[target.name] * _COMPARED_GROUPS
        own = self._indicators[start : start + _COMPARED_GROUPS]
        squares = np.square(self._indicators[:start] @ own.T).reshape(-1, _COMPARED_GROUPS**2)
        scores = squares.sum(axis=1)[[self._places[variable.name] for variable in earlier]]
        scores[[variable.name in needed for variable in earlier]] = np.inf
        chosen = np.argsort(-scores, kind="stable")[:MAX_PREDICTORS]
        return [earlier[index] for index in np.sort(chosen)]


def _indicators(variable: Variable, levels: Integers) -> Singles:
    """A standardised row for each of a few groups of levels."""
    counts = np.bincount(levels, minlength=variable.size)
    if variable.ordered and variable.size > _COMPARED_GROUPS:
        ranks = (np.cumsum(counts) - counts / 2) / len(levels)
        groups = (ranks * _COMPARED_GROUPS).astype(np.intp)
    else:
        groups = np.argsort(np.argsort(-counts, kind="stable"))
    members = groups.clip(max=_COMPARED_GROUPS - 1)[levels] == np.arange(_COMPARED_GROUPS)[:, None]
    shares = members.mean(axis=1, keepdims=True)
    indicators: Singles = ((members - shares) / np.sqrt(shares + 1e-9)).astype(np.float32)
    return indicators

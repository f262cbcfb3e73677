"""Chooses marginals adaptively, in the manner of AIM (McKenna and others 2022).

Each round finds, privately, a table that the model so far gets badly wrong, measures it, and
fits the model again. A table may have its columns' classes in a few groups, which shows a weak
relation that noise would hide in the whole table, and a small table takes a smaller share.
"""

from collections.abc import Iterable
from fractions import Fraction
from functools import cache, lru_cache
from itertools import combinations, product

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded
from veilstat.dp.histograms import Measurer
from veilstat.dp.synthesis.estimation import (
    FittedMarginals,
    Grouping,
    MarginalView,
    Measurement,
    ModelSample,
    estimate,
)
from veilstat.dp.synthesis.grouping import group_classes
from veilstat.dp.synthesis.junction import Clique, cell_count, triangulate
from veilstat.privacy.contributions import Bounded

_CHOICE = Fraction(1, 10)
_MODEL_CELLS = (100_000, 150_000)
_MAX_TABLE_CELLS = 5_000
_MAX_CANDIDATES = 400
_GUESS_ROWS = 30_000
_ROUND_ITERATIONS = 12
_FINAL_ITERATIONS = 150
_TYPICAL_CELLS = 50
_SLIGHT_NOISE = 1 / 6  # of a table's mean cell
_LEAST_PART, _MOST_PART = 0.25, 3


_view = lru_cache(maxsize=2_000)(MarginalView)  # each keeps its projection


def round_count(columns: int) -> int:
    """How many tables of typical size the budget is divided among."""
    return 1 if columns == 1 else columns + min(3 * columns // 2, 20)


def fit_marginals(
    measurer: Measurer,
    columns: list[Coded],
    positions: list[Floats],
    singles: list[Measurement],
    total: float,
    rng: np.random.Generator,
) -> tuple[FittedMarginals, list[Measurement]]:
    """Spends all that is left. Only `measurer` may look into the codes of `columns`."""
    sizes = [column.size for column in columns]
    measured = {measurement.view: measurement for measurement in singles}
    model = estimate(singles, total, None, _FINAL_ITERATIONS)
    sample = ModelSample.draw(model, _GUESS_ROWS, rng)
    exact: dict[Clique, Bounded] = {}
    typical = measurer.meter.remaining / round_count(len(sizes))
    standard_deviation = measurer.standard_deviation(typical)
    affordable_cells = total / standard_deviation
    groupings: list[Grouping | None] = [None] * len(sizes)
    changed: Iterable[int] = range(len(sizes))
    while measurer.meter.remaining:
        sample = sample.following(model, rng)
        cliques = [view.clique for view in measured]
        for column in changed:
            related = {other for clique in cliques if column in clique for other in clique}
            others = sorted(related - {column})
            groupings[column] = group_classes(sample, column, others, positions[column])
        views, tables, guesses = [], [], []
        for clique in _candidates(cliques, sizes, affordable_cells, rng):
            if not (useful := _views(clique, sizes, groupings, affordable_cells)):
                continue
            if clique not in exact:
                exact[clique] = measurer.exact([columns[column] for column in clique])
            guess = sample.counts(clique).ravel() * total / _GUESS_ROWS
            views += useful
            tables += [exact[clique].merged(view.add_up) for view in useful]
            guesses += [view.projection.down(guess) for view in useful]
        parts, errors = _parts_and_errors(guesses, standard_deviation, affordable_cells)
        chosen = measurer.choose(tables, guesses, errors, typical * _CHOICE)

        share, left = typical * Fraction(round(100 * parts[chosen]), 100), measurer.meter.remaining
        noisy = measurer.measure(tables[chosen], share if left - share > typical / 2 else left)
        view, variance = views[chosen], np.full(len(noisy.counts), noisy.standard_deviation**2)
        new = Measurement(view, noisy.counts, variance)
        measured[view] = measured[view].pooled(new) if view in measured else new
        model = estimate(list(measured.values()), total, model, _ROUND_ITERATIONS)
        changed = view.clique
    measurements = list(measured.values())
    return estimate(measurements, total, model, _FINAL_ITERATIONS), measurements


def _parts_and_errors(
    guesses: list[Floats], standard_deviation: float, affordable_cells: float
) -> tuple[Floats, Floats]:
    """For each table, how many typical shares it would take, and its absolute noise after that.

    Cells that the model keeps near empty count for less. Shares that follow the number of cells
    to the power of 2/3 give the least summed error. But where noise is slight beside the counts,
    more tables do more good than surer ones.
    """
    cells = np.array([np.sum(guess / (guess + standard_deviation / 2)) for guess in guesses])
    most = np.clip((cells / (_SLIGHT_NOISE * affordable_cells)) ** (2 / 3), 1, _MOST_PART)
    parts = np.clip((cells / _TYPICAL_CELLS) ** (2 / 3), _LEAST_PART, most)
    return parts, np.sqrt(2 / np.pi / parts) * standard_deviation * cells


def _views(
    clique: Clique, sizes: list[int], groupings: list[Grouping | None], affordable_cells: float
) -> list[MarginalView]:
    """The whole table and those with some columns grouped, unless noise would drown them."""
    if len(clique) == 1:
        return [_view(clique, (tuple(range(sizes[clique[0]])),))]
    choices = (filter(None, [tuple(range(sizes[c])), groupings[c]]) for c in clique)
    views = (_view(clique, each) for each in product(*choices))
    return [view for view in views if view.size <= affordable_cells]


def _candidates(
    measured: list[Clique], sizes: list[int], affordable_cells: float, rng: np.random.Generator
) -> list[Clique]:
    """Tables with which the model stays small enough to fit."""
    varying = [column for column, size in enumerate(sizes) if size > 1]
    wider = {
        tuple(sorted({*clique, column}))
        for clique in measured
        if len(clique) == 2
        for column in varying
    }
    pool = [
        c
        for c in sorted({*combinations(varying, 2), *wider})
        if cell_count(c, sizes) <= _MAX_TABLE_CELLS
    ]
    nodes = triangulate(measured, sizes)
    room = np.clip(50 * affordable_cells, *_MODEL_CELLS) + sum(sizes)

    linked, direct = ({p for c in each for p in combinations(c, 2)} for each in (nodes, measured))

    @cache
    def has_room(links: tuple[Clique, ...]) -> bool:
        grown = triangulate([*measured, *links], sizes)
        return bool(sum(cell_count(node, sizes) for node in grown) <= room)

    def fits(clique: Clique) -> bool:
        pairs = list(combinations(clique, 2))
        return linked.issuperset(pairs) or has_room(tuple(p for p in pairs if p not in direct))

    some = [pool[index] for index in rng.permutation(len(pool))[:_MAX_CANDIDATES]]
    return [(column,) for column in range(len(sizes))] + [clique for clique in some if fits(clique)]

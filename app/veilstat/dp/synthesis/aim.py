"""Chooses marginals adaptively, in the manner of AIM (McKenna and others 2022).

Each round finds, privately, a table that the model so far gets badly wrong, measures it, and
fits the model again.
"""

from fractions import Fraction
from itertools import combinations

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.coding import Coded, cross_tabulate
from veilstat.dp.histograms import Measurer
from veilstat.dp.synthesis.estimation import FittedMarginals, Measurement, estimate
from veilstat.dp.synthesis.junction import Clique, cell_count, triangulate
from veilstat.privacy.contributions import Bounded

_CHOICE = Fraction(1, 10)
_MODEL_CELLS = (40_000, 150_000)
_MAX_TABLE_CELLS = 5_000
_MAX_CANDIDATES = 400
_GUESS_ROWS = 30_000
_ROUND_ITERATIONS = 20
_FINAL_ITERATIONS = 200


def round_count(columns: int) -> int:
    return 1 if columns == 1 else columns + min(columns, 20)


def fit_marginals(
    measurer: Measurer,
    columns: list[Coded],
    singles: list[Measurement],
    total: float,
    rng: np.random.Generator,
) -> tuple[FittedMarginals, list[Measurement]]:
    """Spends all that is left. Only `measurer` may look into the codes of `columns`."""
    sizes = [column.size for column in columns]
    measured = {measurement.clique: measurement for measurement in singles}
    model = estimate(singles, total, None, _FINAL_ITERATIONS)
    exact: dict[Clique, Bounded] = {}
    rounds = round_count(len(sizes))
    share = measurer.meter.remaining / rounds
    for _ in range(rounds):
        standard_deviation = measurer.standard_deviation(share * (1 - _CHOICE))
        candidates = _candidates(list(measured), sizes, total / standard_deviation, rng)
        for clique in set(candidates) - set(exact):
            exact[clique] = measurer.exact([columns[column] for column in clique])
        guesses = _guesses(model, candidates, sizes, total, rng)
        penalties = np.array(
            [_error_after_measuring(guess, standard_deviation) for guess in guesses]
        )
        tables = [exact[clique] for clique in candidates]
        clique = candidates[measurer.choose(tables, guesses, penalties, share * _CHOICE)]

        noisy = measurer.measure(exact[clique], share * (1 - _CHOICE))
        new = Measurement(
            clique, noisy.counts, np.full(len(noisy.counts), noisy.standard_deviation**2)
        )
        measured[clique] = measured[clique].pooled(new) if clique in measured else new
        model = estimate(list(measured.values()), total, model, _ROUND_ITERATIONS)
    measurements = list(measured.values())
    return estimate(measurements, total, model, _FINAL_ITERATIONS), measurements


def _error_after_measuring(guess: Floats, standard_deviation: float) -> float:
    """The mean absolute noise of each cell, but less for cells that the model keeps near empty."""
    return float(
        np.sqrt(2 / np.pi) * standard_deviation * np.sum(guess / (guess + standard_deviation / 2))
    )


def _candidates(
    measured: list[Clique], sizes: list[int], affordable_cells: float, rng: np.random.Generator
) -> list[Clique]:
    """Tables that noise would not drown, and with which the model stays small enough to fit."""
    varying = [column for column, size in enumerate(sizes) if size > 1]
    wider = {
        tuple(sorted({*clique, column}))
        for clique in measured
        if len(clique) == 2
        for column in varying
    }
    limit = min(affordable_cells, _MAX_TABLE_CELLS)
    pool = [c for c in sorted({*combinations(varying, 2), *wider}) if cell_count(c, sizes) <= limit]
    nodes = triangulate(measured, sizes)
    room = np.clip(50 * affordable_cells, *_MODEL_CELLS) + sum(sizes)

    def fits(clique: Clique) -> bool:
        if any(set(clique) <= set(node) for node in nodes):
            return True
        grown = triangulate([*measured, clique], sizes)
        return bool(sum(cell_count(node, sizes) for node in grown) <= room)

    some = [pool[index] for index in rng.permutation(len(pool))[:_MAX_CANDIDATES]]
    return [(column,) for column in range(len(sizes))] + [clique for clique in some if fits(clique)]


def _guesses(
    model: FittedMarginals,
    cliques: list[Clique],
    sizes: list[int],
    total: float,
    rng: np.random.Generator,
) -> list[Floats]:
    """The model's counts for each clique, tallied from a sample of it."""
    sample = model.sample(_GUESS_ROWS, rng)
    guesses = []
    for clique in cliques:
        counts = cross_tabulate([Coded(sample[column], sizes[column]) for column in clique])
        guesses.append(counts.ravel() * total / _GUESS_ROWS)
    return guesses

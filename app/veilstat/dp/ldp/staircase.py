"""The staircase's probability table, and the shares of cells that explain its reports."""

import math

import numpy as np

from veilstat.core.arrays import Floats, on_one_thread
from veilstat.core.spatial.rasters import ratio
from veilstat.dp.ldp.tally import Counts
from veilstat_client.randomizers import Staircase

_MOST_ROUNDS = 400
_PARTS = (0.3, 0.6, 1)
_FOLDS = 5
_LEAST_GAIN = 2  # in log-likelihood: with less, the shares stay even
_PATIENCE = 15
_RATE = 1.0


def usual_steps(cells: int, epsilon: float) -> tuple[int, ...]:
    """A report says most if about 1 / (e^epsilon + 1) of all answers are favoured.

    That is the widest step. The narrower ones keep some of the detail that it blurs.
    """
    return tuple(sorted({math.ceil(part * cells / (math.exp(epsilon) + 1)) for part in _PARTS}))


def is_worthwhile(cells: int, epsilon: float) -> bool:
    """With steps of only a few cells, plain randomized response and its decoder do better."""
    return cells >= 8 * (math.exp(epsilon) + 1)


def probability_table(staircase: Staircase) -> Floats:
    """A row for each true value and a column for each report. The last of both is outside."""
    size, steps = staircase.grid.size, np.array(staircase.steps)
    rows, columns = np.divmod(np.arange(size), staircase.grid.columns)
    gain, width = math.expm1(staircase.epsilon), steps.mean()
    by_rank = 1 + gain * (np.arange(size)[:, None] < steps).mean(axis=1)
    table = np.ones((size + 1, size + 1))
    for cell in range(size):
        distances = (rows - rows[cell]) ** 2 + (columns - columns[cell]) ** 2
        table[cell, np.argsort(distances, kind="stable")] = by_rank
    table[:, size] = width
    table[size, size] += gain * width
    table /= size + width + gain * width
    return table


@on_one_thread
def unmix(table: Floats, counts: Counts, devices: float) -> Floats:
    """By expectation-maximisation from even shares, stopped before it fits the noise.

    The reports are split at random. The fit to four fifths goes on while it explains the other
    fifth better, and the fit to all of them takes as many rounds.
    """
    size = len(table)
    if not counts.any():
        return np.full(size, 1 / size)
    # Seeded, so that the same reports give the same map. The reports are private already.
    independent = np.round(counts * devices / counts.sum()).astype(np.int64)
    held = np.random.default_rng(0).multinomial(independent, np.full(_FOLDS, 1 / _FOLDS))
    fitted = np.column_stack([counts, independent[:, None] - held])
    fitted = fitted / np.maximum(fitted.sum(axis=0), 1)

    shares = np.full((size, 1 + _FOLDS), 1 / size)
    best, since = shares[:, 0], 0
    best_score = held.sum(axis=1) @ np.log(table.mean(axis=0)) + _LEAST_GAIN
    rate, last_fit = np.full(1 + _FOLDS, _RATE), np.full(1 + _FOLDS, -np.inf)
    for _ in range(_MOST_ROUNDS):
        expected = table.T @ shares
        score, fit = (held * np.log(expected[:, 1:])).sum(), (fitted * np.log(expected)).sum(axis=0)
        best, since = (shares[:, 0], 0) if score > best_score else (best, since + 1)
        best_score = max(score, best_score)
        if since > _PATIENCE:
            break
        # EM's own direction in longer strides: it would need thousands at a small epsilon.
        rate, last_fit = np.where(fit > last_fit, np.minimum(rate * 1.2, _RATE), rate / 2), fit
        pull = np.log(np.maximum(table @ (fitted / expected), 1e-9))
        shares = shares * np.exp(rate * ratio(pull, np.abs(pull).max(axis=0)))
        shares /= shares.sum(axis=0)
    return best

"""Random draws whose totals stay close to their expectations."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array

from veilstat.core.arrays import Floats, Integers, Singles
from veilstat.core.coding import Coded, cross_tabulate

Probabilities = Singles
"""A row for each record and a column for each outcome. Rows need not sum to one."""

BATCH_ROWS = 100_000
"""People are drawn and written this many at a time."""

_STRATIFIED_BITS = 11
_PARTS = 0.7, 0.92
_BALANCED_GROUPINGS = 6
_SLACK = 0.5


def even_shares(keys: list[Integers], rows: int, rng: np.random.Generator) -> Floats:
    """A uniform number for each row, spread evenly over any rows that agree on the first keys.

    Each is uniform whatever its keys, so draws are unbiased; they only lose sampling noise.
    """
    packed, room = np.zeros(rows, dtype=np.int64), 2**62
    for key in keys:
        size = int(key.max(initial=0)) + 1
        if size > room:
            break
        packed, room = packed * size + key, room // size
    shuffled = rng.permutation(rows)
    order = shuffled[np.argsort(packed[shuffled], kind="stable")]
    shares = np.empty(rows)
    shares[order] = _stratified(rows, rng)
    return shares


def _stratified(rows: int, rng: np.random.Generator) -> Floats:
    """Numbers of which every aligned run of 2, 4, 8... has one in each half, quarter, eighth...

    A fixed sequence would do that too, but would tie one column's draws to the next one's.
    """
    run = 2 ** min(_STRATIFIED_BITS, rows.bit_length())
    ranks = np.zeros((-(-rows // run) * run, 1), dtype=np.int32)
    while (length := ranks.shape[1]) < run:
        # Two runs merge, and a coin says which takes the lower half of each interval.
        pairs = ranks.reshape(-1, 2, length)
        coins = rng.integers(2, size=len(pairs) * length, dtype=np.int8)
        lower = coins[pairs + length * np.arange(len(pairs))[:, None, None]]
        ranks = (2 * pairs + (lower ^ np.array([[0], [1]], dtype=np.int8))).reshape(-1, 2 * length)
    shares: Floats = (ranks.ravel()[:rows] + rng.random(rows)) / run
    return shares


def draw_outcomes(probabilities: Probabilities, shares: Floats) -> Integers:
    """Inverse transform sampling, at each row's share. No outcome of probability 0 is drawn."""
    cumulative = np.cumsum(probabilities, axis=1)
    points = (shares * (1 - 1e-6)).astype(np.float32) * cumulative[:, -1]
    outcomes: Integers = (cumulative > points[:, None]).argmax(axis=1).astype(np.int32)
    return outcomes


def draw_evenly(
    probabilities: Probabilities, groups: list[Coded], rng: np.random.Generator
) -> Integers:
    keys = [group.codes for group in groups]
    return draw_outcomes(probabilities, even_shares(keys, len(probabilities), rng))


def draw_balanced(
    probabilities: Probabilities, classes: Integers, groups: list[Coded], rng: np.random.Generator
) -> Integers:
    """Outcomes whose classes, in their tables with `groups`, are close to expectation.

    Rows are drawn in ever smaller parts. After each, the probabilities of those that are left are
    raked to what the tables still lack, so that only the last part's sampling noise remains.
    """
    count, order = int(classes.max()) + 1, rng.permutation(len(probabilities))
    groups = [group.take(order) for group in groups]
    # The finest tables have the most noise. The stratum's is always among them.
    balanced = sorted(groups[1:], key=lambda group: np.square(group.counts()).sum())
    balanced = [group for group in [*balanced[:_BALANCED_GROUPINGS], groups[0]] if group.size > 1]
    start = (probabilities @ np.eye(count, dtype=np.float32)[classes])[order]
    left, ones = start / start.sum(axis=1, keepdims=True), np.ones(count, dtype=np.float32)

    def expected(group: Coded, first: int) -> Singles:
        entries = 1 / (left[first:] @ ones), group.codes[first:], np.arange(len(order) - first + 1)
        table: Singles = csc_array(entries, shape=(group.size, len(order) - first)) @ left[first:]
        return table

    lacking = [expected(group, 0) for group in balanced]
    outcomes = np.empty(len(order), dtype=np.int32)
    edges = [0, *(round(share * len(order)) for share in _PARTS), len(order)]
    for first, end in pairwise(edges):
        for group, table in zip(balanced, lacking, strict=True) if first else ():
            change = (np.maximum(table, 0) + _SLACK) / (expected(group, first) + _SLACK)
            left[first:] *= change.take(group.codes[first:], axis=0)
        rows, part = order[first:end], np.arange(first, end)
        tilts = np.divide(left[part], start[part], out=left[part], where=start[part] > 0)
        tilted = probabilities[rows] * tilts.take(classes, axis=1)
        outcomes[rows] = draw_evenly(tilted, [group.take(part) for group in groups], rng)
        drawn = Coded(classes[outcomes[rows]], count)
        for group, table in zip(balanced, lacking, strict=True):
            table -= cross_tabulate([group.take(part), drawn])
    return outcomes


def round_together(expected: Floats, rng: np.random.Generator) -> Integers:
    """Round each count up or down without bias, so that every running total is off by under one."""
    return np.diff(np.floor(np.cumsum(expected) + rng.random()), prepend=0).astype(np.int64)

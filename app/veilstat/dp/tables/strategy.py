"""Chooses the margins to measure, and the share of each, from the wanted tables alone."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.dp.tables.margins import Levels, Margins, WantedTable, finer_sums, outer
from veilstat.privacy.noise import Mechanism

_PARTS = 10_000
_LEAST_SHARE = 0.002
_ROUNDS = 200
_MOST_STARTS, _MOST_SHARES_TRIED = 200, 2**14


def choose_shares(
    margins: Margins, tables: Sequence[WantedTable], mechanism: Mechanism
) -> dict[Levels, Fraction]:
    """They add up to 1, and make the tables' weighted mean squared error small."""
    # A margin's precision grows with its share of rho, or with the square of its share of epsilon.
    power = 1 if mechanism is Mechanism.GAUSSIAN else 2
    needs = sum(table.weight * _needs(margins, table) for table in tables)
    shares = _best_shares(np.asarray(needs), margins.mean_block_sizes, power)
    shares[shares < _LEAST_SHARE] = 0
    for table in sorted(tables, key=lambda table: table.levels, reverse=True):
        if not finer_sums(shares, shares.ndim)[table.levels]:
            shares[table.levels] = _LEAST_SHARE
    parts = np.ceil(shares * _PARTS).astype(int)
    return {
        levels: Fraction(int(part), int(parts.sum()))
        for levels, part in np.ndenumerate(parts)
        if part
    }


def _needs(margins: Margins, table: WantedTable) -> Floats:
    """By levels, how much of that residual is in a cell of the table: its mean squared length."""
    lengths = []
    for axis, members in zip(margins.axes, table.members, strict=True):
        squares = [
            (means**2 @ sums.sum(axis=1)).mean()
            for means, sums in zip(axis.means(members), axis.sums, strict=True)
        ]
        lengths.append(np.diff(squares, prepend=0).clip(0))
    return outer(lengths)


def _best_shares(needs: Floats, block_sizes: Floats, power: int) -> Floats:
    """Each round minimises an upper bound on the error, so the error never rises.

    The problem is convex for a power of 1. Otherwise it has many minima, and needs many starts.
    """
    starts = 1 if power == 1 else min(_MOST_SHARES_TRIED // needs.size + 1, _MOST_STARTS)
    axes = tuple(range(1, needs.ndim + 1))
    # Seeded, so that a plan foretells the release. No rows and no noise play a part here.
    shares = np.random.default_rng(0).exponential(size=(starts, *needs.shape)) ** 2
    for _ in range(_ROUNDS):
        shares = np.maximum(shares / shares.sum(axes, keepdims=True), 1e-12)
        precisions = finer_sums(block_sizes * shares**power, needs.ndim)
        errors, gains = (needs / precisions).sum(axes), needs / precisions**2
        for axis in axes:
            gains = gains.cumsum(axis)
        shares = (shares ** (2 * power) * block_sizes * gains) ** (1 / (power + 1))
    best = shares[errors.argmin()]
    return np.asarray(best / best.sum())

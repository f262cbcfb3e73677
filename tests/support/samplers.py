"""Watches OpenDP's samplers, and works out privacy loss apart from the code that is audited.

A release runs on one table while every vector, scale and result is recorded. It then runs on a
neighbouring table and is handed the same results, so it takes the same turns. By sequential
composition, its loss is the sum over the draws of how far the vector moved, against the scale.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
import pytest
from scipy.stats import beta, norm

from tests.support.audit import FALSE_ALARM, epsilon_lower_bound
from veilstat.engines.scan import Scan
from veilstat.privacy import noise


@dataclass(frozen=True)
class Draw:
    sample: Callable
    scale: float
    exact: np.ndarray
    result: list | int
    """Noisy values, or the index that a noisy max chose."""


def record(release, script=None):
    """What `release()` returns, and its draws. With a `script` of draws, it gets their results."""
    draws = []

    def watched(make):
        def make_sampler(*arguments):
            sample = make(*arguments)

            def draw(exact):
                result = sample(exact) if script is None else script[len(draws)].result
                draws.append(Draw(sample, arguments[-1], exact.copy(), result))
                return result

            return draw

        return make_sampler

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "_CELLS_DRAWN_ALONE", math.inf)  # a vector is then one draw
        for cached in ("_sampler", "_chooser"):
            patch.setattr(noise, cached, getattr(noise, cached).__wrapped__)
        for name in ("make_laplace", "make_gaussian", "make_noisy_max"):
            patch.setattr(noise, name, watched(getattr(noise, name)))
        return release(), draws


def order_candidate_keys(monkeypatch):
    """Their order is the engine's, and no part of a measurement. A replay needs it fixed."""
    unordered = Scan.candidate_keys

    def ordered(scan, keys, fewest):
        candidates, counts = unordered(scan, keys, fewest)
        order = pc.sort_indices(candidates, [(key, "ascending") for key in candidates.column_names])
        return candidates.take(order), counts[order.to_numpy()]

    monkeypatch.setattr(Scan, "candidate_keys", ordered)


def privacy_loss(pairs, mechanism, *, concentrated=False):
    """Epsilon under Laplace noise, and rho under Gaussian noise, from pairs of draws.

    `concentrated` gives the loss if each change were gathered where it does most harm: in one
    cell, or in two scores that move apart. It is for releases in which no real unit can do that.
    """
    loss = 0
    for before, after in pairs:
        moved = (after.exact - before.exact) / before.scale
        if isinstance(before.result, int):
            epsilon = 2 * np.abs(moved).max() if concentrated else np.ptp(moved)
            loss += epsilon if mechanism == "laplace" else epsilon**2 / 8
        elif mechanism == "laplace":
            loss += np.abs(moved).sum()
        else:
            loss += np.linalg.norm(moved, 1 if concentrated else 2) ** 2 / 2
    return loss


def observed_loss(pairs, mechanism, repeats):
    """A lower confidence bound on the same loss, from the samplers' outputs and not their scales.

    Each cell that moved is drawn again and again from both of its exact values. Cells' noise is
    independent, so their bounds add up. Each is too high with a probability of FALSE_ALARM.
    """
    loss = 0
    for before, after in pairs:
        for cell in np.flatnonzero(after.exact != before.exact):
            values = sorted([before.exact[cell], after.exact[cell]])
            low, high = (np.array(before.sample(np.full(repeats, value))) for value in values)
            if mechanism == "laplace":
                loss += epsilon_lower_bound(low, high)
            else:
                loss += _separation(low, high, sum(values) / 2) ** 2 / 2
    return loss


def _separation(low, high, middle):
    """A lower bound on how many standard deviations apart two normal samples' means are."""
    right = np.count_nonzero(low < middle) + np.count_nonzero(high > middle)
    accuracy = beta.ppf(FALSE_ALARM, right, len(low) + len(high) - right + 1)
    return max(2 * norm.ppf(accuracy), 0)

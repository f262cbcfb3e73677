"""Finds the distribution that best explains noisy marginals. No real data here."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy.optimize import minimize

from veilstat.core.arrays import Floats, Integers, on_one_thread
from veilstat.dp.synthesis.junction import Clique, JunctionTree


@dataclass(frozen=True)
class Measurement:
    clique: Clique
    counts: Floats
    """Noisy, in rows, flattened."""
    variance: Floats
    """Of each count."""

    def pooled(self, other: Self) -> Self:
        """Two measurements of one clique as one, weighted by their precision."""
        variance = 1 / (1 / self.variance + 1 / other.variance)
        counts = (self.counts / self.variance + other.counts / other.variance) * variance
        return type(self)(self.clique, counts, variance)


@dataclass(frozen=True)
class FittedMarginals:
    tree: JunctionTree
    beliefs: list[Floats]
    effects: dict[Clique, Floats]
    """By measured clique, the log of each cell's departure from independence."""

    def sample(self, rows: int, rng: np.random.Generator) -> list[Integers]:
        return self.tree.sample(self.beliefs, rows, rng)


@on_one_thread
def estimate(
    measurements: list[Measurement], total: float, start: FittedMarginals | None, iterations: int
) -> FittedMarginals:
    """Least squares to the measurements, with a pull towards independent columns.

    The first measurements are the one-way tables, in order. The pull is a relative entropy, so the
    dual problem is smooth and needs one pass of inference a step. It is strongest on cells that
    are small beside their noise, which plain least squares would fill with that noise.
    """
    cliques = [measurement.clique for measurement in measurements]
    singles = [measurement for measurement in measurements if len(measurement.clique) == 1]
    shares = [np.maximum(one.counts, np.sqrt(one.variance) / 4) for one in singles]
    shares = [counts / counts.sum() for counts in shares]
    tree = JunctionTree(cliques, [len(column) for column in shares])
    cuts = np.cumsum([len(measurement.counts) for measurement in measurements])[:-1]

    observed = np.concatenate([measurement.counts for measurement in measurements])
    variance = np.concatenate([measurement.variance for measurement in measurements])
    independent = total * np.concatenate(
        [reduce(np.multiply.outer, [shares[c] for c in clique]).ravel() for clique in cliques]
    )
    base = np.zeros(len(observed))
    base[: sum(map(len, shares))] = np.log(np.concatenate(shares))
    standard_deviation = np.sqrt(variance)
    # About what a normal prior on each cell's log-departure, with a variance of one, would do.
    pull = np.maximum(variance / (independent + standard_deviation), 1e-3)
    steps = 1 / np.sqrt(np.maximum(observed, 0) + pull + standard_deviation / 5)

    def dual(scaled: Floats) -> tuple[float, Floats]:
        effects = scaled * steps
        beliefs, log_partition = tree.infer(np.split(base + effects, cuts))
        value = total * log_partition - effects @ observed + pull @ effects**2 / 2
        fitted = total * np.concatenate(tree.marginals(beliefs))
        return value, (fitted - observed + pull * effects) * steps

    known = start.effects if start else {}
    first = np.concatenate([known.get(m.clique, np.zeros(len(m.counts))) for m in measurements])
    options = {"maxiter": iterations, "ftol": 1e-12}
    best = minimize(dual, first / steps, jac=True, method="L-BFGS-B", options=options).x * steps
    beliefs, _ = tree.infer(np.split(base + best, cuts))
    return FittedMarginals(tree, beliefs, dict(zip(cliques, np.split(best, cuts), strict=True)))

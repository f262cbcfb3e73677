"""Finds the distribution that best explains noisy marginals. No real data here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy.optimize import minimize

from veilstat.core.arrays import Floats, Integers, on_one_thread
from veilstat.core.coding import Coded, cross_tabulate
from veilstat.dp.synthesis.junction import Clique, JunctionTree, Projection

Grouping = tuple[int, ...]
"""The group of each of a column's classes."""

_ONE_WAY_PULL, _WIDER_PULL = 4, 2
_LEAST_PULL = 0.05  # standard deviations
_MOST_WEIGHT_VARIANCE = 0.2


@dataclass(frozen=True)
class MarginalView:
    """A table of some columns, in which each column's classes may be joined into groups."""

    clique: Clique
    groupings: tuple[Grouping, ...]

    @classmethod
    def whole(cls, clique: Clique, sizes: Sequence[int]) -> Self:
        """`sizes` are those of the clique's columns."""
        return cls(clique, tuple(tuple(range(size)) for size in sizes))

    @cached_property
    def size(self) -> int:
        return math.prod(max(groups) + 1 for groups in self.groupings)

    @cached_property
    def projection(self) -> Projection:
        """From the table of classes to this one."""
        sizes = [max(groups) + 1 for groups in self.groupings]
        return Projection(np.ravel_multi_index(np.ix_(*self.groupings), sizes).ravel(), self.size)

    def add_up(self, weights: Integers) -> Integers:
        """The same in whole numbers, which floats would round."""
        sums = np.zeros(self.size, dtype=np.int64)
        np.add.at(sums, self.projection.cells, weights)
        return sums


@dataclass(frozen=True)
class Measurement:
    view: MarginalView
    counts: Floats
    """Noisy, in rows, flattened."""
    variance: Floats
    """Of each count."""

    def pooled(self, other: Self) -> Self:
        """Two measurements of one table as one, weighted by their precision."""
        variance = 1 / (1 / self.variance + 1 / other.variance)
        counts = (self.counts / self.variance + other.counts / other.variance) * variance
        return type(self)(self.view, counts, variance)


@dataclass(frozen=True)
class FittedMarginals:
    tree: JunctionTree
    beliefs: list[Floats]
    effects: dict[MarginalView, Floats]
    """By measured table, the log of each cell's departure from independence."""

    def sample(
        self, rows: int, rng: np.random.Generator, *, balanced: bool = False
    ) -> list[Integers]:
        return self.tree.sample(self.beliefs, rows, rng, balanced=balanced)


@dataclass(frozen=True)
class ModelSample:
    """Rows drawn from one model, and weighted to stand for a later one."""

    columns: list[Coded]
    drawn_with: Floats
    """The log of each row's probability in the model that it came from."""
    weights: Floats
    """Their mean is 1."""

    @classmethod
    def draw(cls, model: FittedMarginals, rows: int, rng: np.random.Generator) -> Self:
        columns = [*map(Coded, model.sample(rows, rng), model.tree.sizes)]
        return cls(columns, model.tree.log_shares(model.beliefs, columns), np.ones(rows))

    def following(self, model: FittedMarginals, rng: np.random.Generator) -> Self:
        """Drawing takes far longer than weighting, so it waits until the weights are uneven."""
        logs = model.tree.log_shares(model.beliefs, self.columns) - self.drawn_with
        weights = np.exp(logs - logs.max())
        weights /= weights.mean()
        if weights.var() > _MOST_WEIGHT_VARIANCE:
            return self.draw(model, len(weights), rng)
        return replace(self, weights=weights)

    def counts(self, clique: Sequence[int]) -> Floats:
        return cross_tabulate([self.columns[column] for column in clique], self.weights)


@on_one_thread
def estimate(
    measurements: list[Measurement], total: float, start: FittedMarginals | None, iterations: int
) -> FittedMarginals:
    """Least squares to the measurements, with a pull towards independent columns.

    The first measurements are the one-way tables, in order. The pull is a relative entropy, so the
    dual problem is smooth and needs one pass of inference a step. It is strongest on cells that
    are small beside their noise, which plain least squares would fill with that noise.
    """
    views = [measurement.view for measurement in measurements]
    cliques = [view.clique for view in views]
    singles = [measurement for measurement in measurements if len(measurement.view.clique) == 1]
    shares = [np.maximum(one.counts, np.sqrt(one.variance) / 4) for one in singles]
    shares = [counts / counts.sum() for counts in shares]
    tree = JunctionTree(cliques, [len(column) for column in shares])
    # All tables, end to end: from their cells of classes to their measured cells.
    starts = np.cumsum([0, *(view.projection.size for view in views)])
    cells = [view.projection.cells + first for view, first in zip(views, starts, strict=False)]
    joined = Projection(np.concatenate(cells), starts[-1])
    cuts = np.cumsum([len(each) for each in cells])[:-1]

    observed = np.concatenate([measurement.counts for measurement in measurements])
    variance = np.concatenate([measurement.variance for measurement in measurements])
    products = [
        reduce(np.multiply.outer, [shares[c] for c in clique]).ravel() for clique in cliques
    ]
    independent = total * joined.down(np.concatenate(products))
    base = np.zeros(len(joined.cells))
    base[: sum(map(len, shares))] = np.log(np.concatenate(shares))
    standard_deviation = np.sqrt(variance)
    # About what a normal prior on each cell's log-departure, with a variance of one, would do.
    pull = variance / (independent + standard_deviation)
    # With less, a cell whose noisy count is negative would get an effect that floats cannot hold.
    pull = np.maximum(pull, _LEAST_PULL * standard_deviation + 1e-3)
    pull[: starts[len(singles)]] *= _ONE_WAY_PULL  # they are in the base already
    pull[starts[len(singles)] :] *= _WIDER_PULL  # tables overlap, and share what they explain
    steps = 1 / np.sqrt(np.maximum(observed, 0) + pull + standard_deviation / 5)

    def dual(scaled: Floats) -> tuple[float, Floats]:
        effects = scaled * steps
        beliefs, log_partition = tree.infer(np.split(base + joined.up(effects), cuts))
        value = total * log_partition - effects @ observed + pull @ effects**2 / 2
        fitted = total * joined.down(np.concatenate(tree.marginals(beliefs)))
        return value, (fitted - observed + pull * effects) * steps

    known = start.effects if start else {}
    first = np.concatenate([known.get(m.view, np.zeros(len(m.counts))) for m in measurements])
    options = {"maxiter": iterations, "ftol": 1e-12}
    best = minimize(dual, first / steps, jac=True, method="L-BFGS-B", options=options).x * steps
    beliefs, _ = tree.infer(np.split(base + joined.up(best), cuts))
    return FittedMarginals(
        tree, beliefs, dict(zip(views, np.split(best, starts[1:-1]), strict=True))
    )

"""Models that predict a column from others: boosted trees, forests and logistic regression."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import xgboost
from scipy.sparse import csc_array, csr_array
from scipy.special import ndtri
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import ThreadpoolController

from veilstat.core.arrays import Flags, Floats, Integers, Singles
from veilstat.core.coding import Coded, combine, cross_tabulate, sum_by
from veilstat.sdc.synthesis.draws import Probabilities
from veilstat.sdc.synthesis.variables import Variable

Predict = Callable[[list[Integers]], Singles]
Design = Callable[[list[Integers]], Any]

_MAX_THREADS = 4
_LIBRARIES = ThreadpoolController()
_RESIDUAL_QUANTILES = np.linspace(0, 1, 201)
_SWEEPS = 3
_LEAST_RANKED = 3
_PRIOR = 10.0
"""Added to observed and expected counts alike, so that a small group is not learnt by heart."""


@dataclass(frozen=True)
class Examples:
    predictors: list[Variable]
    levels: list[Integers]
    weights: Floats
    """With a mean of one."""
    seed: int

    def take(self, rows: Flags) -> Self:
        levels = [column[rows] for column in self.levels]
        return replace(self, levels=levels, weights=self.weights[rows])


class Learner(Protocol):
    def classify(self, examples: Examples, classes: Integers) -> Predict:
        """Predicts the probability of each class. There are at least two, and all occur."""

    def regress(self, examples: Examples, scores: Floats) -> Predict:
        """Predicts the mean score."""


class Boosting:
    """XGBoost with one tree for all classes, which is quicker than a tree for each."""

    def classify(self, examples: Examples, classes: Integers) -> Predict:
        design = _ranked_design(examples, classes)
        shares = np.bincount(classes, examples.weights) / len(classes)
        start = np.log(shares).astype(np.float32)
        options = {
            "objective": "multi:softprob",
            "num_class": len(shares),
            "multi_strategy": "multi_output_tree",
            "base_score": start.tolist(),
            "eta": 0.8,
            "max_delta_step": 2,
        }
        # Many rows support more detail, and with few the penalty makes each round a small step.
        rounds = int(np.clip(max(np.sqrt(len(classes)) / 20, 40_000 / len(classes)), 6, 16))
        # Equal rows train the same trees as one row with their summed weight.
        equal = combine(Coded(c, int(c.max()) + 1) for c in [*examples.levels, classes])
        rows, weights = equal.representatives(), sum_by(equal.codes, examples.weights, equal.size)
        merged = replace(examples, levels=[c[rows] for c in examples.levels], weights=weights)
        return self._train(merged, design, classes[rows], options, rounds)

    def regress(self, examples: Examples, scores: Floats) -> Predict:
        design = _ranked_design(examples, _quintiles(scores))
        return self._train(examples, design, scores, {"eta": 0.2}, rounds=30)

    def _train(
        self,
        examples: Examples,
        design: Design,
        target: Integers | Floats,
        options: dict[str, Any],
        rounds: int,
    ) -> Predict:
        rows = xgboost.DMatrix(design(examples.levels), target, weight=examples.weights, nthread=1)
        limits = {"max_depth": 5, "reg_lambda": 10, "nthread": 1}
        booster = xgboost.train(options | limits, rows, rounds)
        return lambda levels: np.asarray(booster.inplace_predict(design(levels)), dtype=np.float32)


class Forest:
    """A random forest whose leaves are too large to give a record back."""

    def classify(self, examples: Examples, classes: Integers) -> Predict:
        design = _ranked_design(examples, classes)
        forest = RandomForestClassifier(**self._options(examples))
        forest.fit(design(examples.levels), classes, sample_weight=examples.weights)
        return lambda levels: forest.predict_proba(design(levels)).astype(np.float32)

    def regress(self, examples: Examples, scores: Floats) -> Predict:
        design = _ranked_design(examples, _quintiles(scores))
        forest = RandomForestRegressor(**self._options(examples))
        forest.fit(design(examples.levels), scores, sample_weight=examples.weights)
        return lambda levels: forest.predict(design(levels)).astype(np.float32)

    def _options(self, examples: Examples) -> dict[str, Any]:
        return {
            "n_estimators": 25,
            "min_samples_leaf": max(15, len(examples.weights) // 2_000),
            "max_features": 0.5,
            "random_state": examples.seed,
        }


class Logit:
    """Multinomial logistic regression, or linear regression, on an indicator for each class."""

    def classify(self, examples: Examples, classes: Integers) -> Predict:
        design = _indicator_design(examples)
        model = LogisticRegression(max_iter=100, tol=1e-3)
        model.fit(design(examples.levels), classes, sample_weight=examples.weights)
        return lambda levels: model.predict_proba(design(levels)).astype(np.float32)

    def regress(self, examples: Examples, scores: Floats) -> Predict:
        design = _indicator_design(examples)
        model = Ridge().fit(design(examples.levels), scores, sample_weight=examples.weights)
        return lambda levels: model.predict(design(levels)).astype(np.float32)


LEARNERS: dict[str, Learner] = {"xgboost": Boosting(), "forest": Forest(), "logit": Logit()}


@contextmanager
def fitting_threads() -> Iterator[ThreadPoolExecutor]:
    """Threads for fitting several models at once, which is quicker than threads within each."""
    with (
        _LIBRARIES.limit(limits=1),
        # What stopping early leaves in the totals is taken out by the column's adjustment.
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool,
    ):
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield pool


def fit_probabilities(
    learner: Learner, examples: Examples, classes: Integers, size: int
) -> Callable[[list[Integers]], Probabilities]:
    """`classify` for any classes in `range(size)`, even if one alone occurs."""
    seen, dense = np.unique(classes, return_inverse=True)
    shares = (np.bincount(dense, examples.weights) / len(dense)).astype(np.float32)
    informed = len(seen) > 1 and any(np.ptp(levels) for levels in examples.levels)
    predict = learner.classify(examples, dense) if informed else lambda _: shares

    def probabilities(levels: list[Integers]) -> Probabilities:
        result = np.zeros((len(levels[0]), size), dtype=np.float32)
        result[:, seen] = predict(levels)
        return result

    return probabilities


def _quintiles(scores: Floats) -> Integers:
    return np.searchsorted(np.quantile(scores, [0.2, 0.4, 0.6, 0.8]), scores)


def _ranked_design(examples: Examples, classes: Integers) -> Design:
    """Trees split on order, so categories are ranked by what they say about the target."""
    ranks = [
        np.arange(variable.size) if variable.ordered else _rank(variable, levels, classes)
        for variable, levels in zip(examples.predictors, examples.levels, strict=True)
    ]
    varying = [index for index, levels in enumerate(examples.levels) if np.ptp(levels)] or [0]
    return lambda levels: np.column_stack(
        [ranks[index].astype(np.float32)[levels[index]] for index in varying]
    )


def _rank(variable: Variable, levels: Integers, classes: Integers) -> Integers:
    """The order of the levels on the first axis of their correspondence analysis with `classes`."""
    table = cross_tabulate([Coded(levels, variable.size), Coded(classes, int(classes.max()) + 1)])
    sizes, shares = table.sum(axis=1, keepdims=True) + 5, table.sum(axis=0) / table.sum()
    profiles = ((table + 5 * shares) / sizes - shares) / np.sqrt(shares + 1e-12)
    # Else the rank of a rare level would hand the model what its one or two rows have.
    profiles[table.sum(axis=1) < _LEAST_RANKED] = 0
    _, axes = np.linalg.eigh((profiles * sizes).T @ profiles)
    return np.unique(profiles @ axes[:, -1], return_inverse=True)[1]


def _indicator_design(examples: Examples) -> Design:
    variables = examples.predictors
    offsets = np.cumsum([0] + [variable.class_count for variable in variables])

    def design(levels: list[Integers]) -> Any:
        classes = [v.classes[column] for v, column in zip(variables, levels, strict=True)]
        indices = (np.column_stack(classes) + offsets[:-1]).ravel().astype(np.int32)
        starts = np.arange(0, len(indices) + 1, len(variables), dtype=np.int32)
        ones = np.ones(len(indices))
        return csr_array((ones, indices, starts), shape=(len(levels[0]), offsets[-1]))

    return design


def fit_regression(
    learner: Learner, examples: Examples, variable: Variable, levels: Integers
) -> Callable[[list[Integers]], Probabilities]:
    """Predicts the probability of each level of an amount.

    The regression is on normal scores, which tame skew and allow negative amounts. Adding a real
    residual at random lands in each level with a probability given by their distribution,
    and in that form rules and structural zeros apply as they do to any column.
    """
    apart = np.isnan(variable.lows) | ((variable.lows == 0) & (variable.highs == 0))
    kinds = np.where(apart, np.cumsum(apart), 0)
    kind_probabilities = fit_probabilities(learner, examples, kinds[levels], int(kinds.max()) + 1)

    rows = ~apart[levels]
    if not rows.any():
        return lambda predictors: kind_probabilities(predictors)[:, kinds] * apart
    totals = np.bincount(levels[rows], examples.weights[rows], variable.size)[~apart]
    upto = np.cumsum(totals) / totals.sum()
    scores = np.zeros(variable.size)
    scores[~apart] = ndtri(np.clip(upto - totals / totals.sum() / 2, 1e-9, 1 - 1e-9))
    edges = ndtri(np.clip(upto[:-1], 0, 1))
    having = examples.take(rows)
    mean = learner.regress(having, scores[levels[rows]])
    residuals = np.quantile(scores[levels[rows]] - mean(having.levels), _RESIDUAL_QUANTILES)

    def probabilities(predictors: list[Integers]) -> Probabilities:
        below = np.interp(edges - mean(predictors)[:, None], residuals, _RESIDUAL_QUANTILES)
        result = kind_probabilities(predictors)[:, kinds]
        result[:, ~apart] *= np.diff(below, axis=1, prepend=0, append=1)
        return result

    return probabilities


@dataclass(frozen=True)
class Adjustment:
    """Corrects a model so that it reproduces the sample's two-way tables.

    Models that are held back from overfitting also fall short of plain totals, such as the women
    of a region. Raking their expected counts to the observed ones mends that.
    """

    classes: Integers
    by_predictor: list[Probabilities]
    """For each predictor, a factor for each of its levels and each class of the target."""
    by_level: Probabilities

    @classmethod
    def fit(
        cls, probabilities: Probabilities, examples: Examples, target: Variable, outcomes: Integers
    ) -> Self:
        """`probabilities` are the model's for the `examples`, and `outcomes` their true levels."""
        weights = examples.weights.astype(np.float32)
        count = target.class_count
        current = probabilities @ np.eye(count, dtype=np.float32)[target.classes]
        before = current.copy()
        # The stratum comes first and is raked last, level by level, so that it fits best.
        groupings = [np.arange(examples.predictors[0].size)]
        groupings += [predictor.classes for predictor in examples.predictors[1:]]
        groups = [of[levels] for of, levels in zip(groupings, examples.levels, strict=True)]
        factors = [np.ones((int(of.max()) + 1, count), dtype=np.float32) for of in groupings]
        true_classes = Coded(target.classes[outcomes], count)
        observed = [
            cross_tabulate([Coded(group, len(factor)), true_classes], examples.weights)
            for group, factor in zip(groups, factors, strict=True)
        ]
        starts, ones = np.arange(len(weights) + 1), np.ones(count, dtype=np.float32)
        for index in list(reversed(range(len(groups)))) * _SWEEPS:
            shape = len(factors[index]), len(weights)
            expected = (
                csc_array((weights / (current @ ones), groups[index], starts), shape) @ current
            )
            change = ((observed[index] + _PRIOR) / (expected + _PRIOR)).astype(np.float32)
            factors[index] *= change
            current *= change.take(groups[index], axis=0)

        gains = current / np.maximum(before, 1e-30) * (weights / (current @ ones))[:, None]
        expected = (gains.T @ probabilities)[target.classes, np.arange(target.size)]
        by_level = (np.bincount(outcomes, weights, target.size) + 1) / (expected + 1)
        by_predictor = [factor[of] for factor, of in zip(factors, groupings, strict=True)]
        return cls(target.classes, by_predictor, by_level.astype(np.float32))

    def factors(self, levels: list[Integers]) -> Probabilities:
        product = self.by_predictor[0].take(levels[0], axis=0)
        for table, column in zip(self.by_predictor[1:], levels[1:], strict=True):
            product *= table.take(column, axis=0)
        return product.take(self.classes, axis=1) * self.by_level

"""Corrects a model so that it reproduces the sample's two-way tables.

Models that are held back from overfitting also fall short of plain totals, such as the women of
a region. Raking their expected counts to the observed ones mends that.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from veilstat.core.arrays import Integers
from veilstat.core.coding import Coded, cross_tabulate
from veilstat.sdc.synthesis.draws import Probabilities
from veilstat.sdc.synthesis.learners import Examples
from veilstat.sdc.synthesis.variables import Variable

_SWEEPS = 3
_PRIOR = 10.0
"""Added to observed and expected counts alike, so that a small group is not learnt by heart."""


@dataclass(frozen=True)
class Adjustment:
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

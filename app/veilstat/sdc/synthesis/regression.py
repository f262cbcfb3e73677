"""Amounts in two steps: whether there is one, then a regression with a random residual."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from veilstat.core.arrays import Integers
from veilstat.sdc.synthesis.draws import Chances
from veilstat.sdc.synthesis.learners import Examples, Learner, fit_chances
from veilstat.sdc.synthesis.variables import Variable

_RESIDUAL_QUANTILES = np.linspace(0, 1, 201)


def fit_regression(
    learner: Learner, examples: Examples, variable: Variable, levels: Integers
) -> Callable[[list[Integers]], Chances]:
    """Predicts the chance of each level of an amount.

    The regression is on normal scores, which tame skew and allow negative amounts. Adding a real
    residual at random lands in each level with a chance that can be read off their distribution,
    and in that form rules and structural zeros apply as they do to any column.
    """
    apart = np.isnan(variable.lows) | ((variable.lows == 0) & (variable.highs == 0))
    kinds = np.where(apart, np.cumsum(apart), 0)
    kind_chances = fit_chances(learner, examples, kinds[levels], int(kinds.max()) + 1)

    rows = ~apart[levels]
    if not rows.any():
        return lambda predictors: kind_chances(predictors)[:, kinds] * apart
    masses = np.bincount(levels[rows], examples.weights[rows], variable.size)[~apart]
    upto = np.cumsum(masses) / masses.sum()
    scores = np.zeros(variable.size)
    scores[~apart] = ndtri(np.clip(upto - masses / masses.sum() / 2, 1e-9, 1 - 1e-9))
    edges = ndtri(np.clip(upto[:-1], 0, 1))
    having = replace(
        examples,
        levels=[column[rows] for column in examples.levels],
        weights=examples.weights[rows],
    )
    mean = learner.regress(having, scores[levels[rows]])
    residuals = np.quantile(scores[levels[rows]] - mean(having.levels), _RESIDUAL_QUANTILES)

    def chances(predictors: list[Integers]) -> Chances:
        below = np.interp(edges - mean(predictors)[:, None], residuals, _RESIDUAL_QUANTILES)
        result = kind_chances(predictors)[:, kinds]
        result[:, ~apart] *= np.diff(below, axis=1, prepend=0, append=1)
        return result

    return chances

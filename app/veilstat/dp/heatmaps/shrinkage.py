"""Empirical Bayes: learns from noisy values how a true count depends on its surroundings.

The prior is a log-linear model over a fixed support (Efron's g-modelling, with
covariates), fitted by marginal likelihood. It sees noisy values only, so it costs no privacy.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from veilstat.core.arrays import Floats, Singles, on_one_thread
from veilstat.privacy.noise import Mechanism

# All values here are in standard deviations of the noise. A value past `_CLEAR` needs no help.
_CLEAR = 9.0
_FAINT = 0.02
_SUPPORT = np.concatenate(
    [[0], np.geomspace(0.02, 0.7, 8), np.arange(1.05, 4, 0.4), np.arange(4.4, 11.5, 0.7)]
)
_FIT_SAMPLE = 6000
_CHUNK = 16384
_RIDGE = 0.8


def _prior_terms() -> tuple[Singles, Singles]:
    size = np.log(_SUPPORT + _FAINT) / 2
    basis = np.stack([size, size**2, _SUPPORT == 0, _SUPPORT > _CLEAR - 0.5], axis=1)
    return basis.astype(np.float32), np.log(np.gradient(size)).astype(np.float32)[:, None]


_BASIS, _BASE_LOGITS = _prior_terms()


@dataclass(frozen=True)
class CellPosterior:
    mean: Floats
    variance: Floats


@on_one_thread
def shrink(
    values: Floats,
    standard_deviation: float,
    noise: Mechanism,
    guesses: list[Floats],
    trait: Floats,
) -> CellPosterior:
    """The posterior of each true count, given its noisy value.

    `guesses` are rough predictions of the count and `trait` is one more covariate. Neither
    should rest on the value's own noise.
    """
    columns = [
        np.log(np.minimum(guess / standard_deviation, 4 * _CLEAR) + _FAINT) / 2 for guess in guesses
    ]
    columns += [trait, np.ones(values.size)]
    covariates = np.stack(columns, dtype=np.float32)
    scaled = values / standard_deviation
    capped = np.minimum(scaled, _CLEAR).astype(np.float32)

    # Which values the fit looks at is no secret.
    sample = np.random.default_rng(0).permutation(values.size)[:_FIT_SAMPLE]
    weights = _fit(_log_likelihood(capped[sample], noise), covariates[:, sample])

    moments = np.empty((2, values.size))
    powers = np.stack([_SUPPORT, _SUPPORT**2], dtype=np.float32)
    for start in range(0, values.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        logits = _logits(weights, covariates[:, part]) + _log_likelihood(capped[part], noise)
        moments[:, part] = powers @ _softmax(logits)[0]
    mean, variance = moments[0], np.maximum(moments[1] - moments[0] ** 2, 1e-6)
    clear = np.clip((scaled - (_CLEAR - 3)) / 3, 0, 1)
    mean += clear * (scaled - mean)
    variance += clear * (1 - variance)
    return CellPosterior(mean * standard_deviation, variance * standard_deviation**2)


def _log_likelihood(values: Singles, noise: Mechanism) -> Singles:
    errors = np.abs(values - _SUPPORT.astype(np.float32)[:, None])
    return np.asarray(
        errors * np.float32(-(2**0.5)) if noise is Mechanism.LAPLACE else -0.5 * errors**2
    )


def _logits(weights: Singles, covariates: Singles) -> Singles:
    return (_BASIS @ weights) @ covariates + _BASE_LOGITS


def _softmax(logits: Singles) -> tuple[Singles, float]:
    """Probabilities down each column, and the sum of the columns' log normalisers."""
    peak = logits.max(axis=0)
    odds = np.exp(np.maximum(logits - peak, -40))
    total = odds.sum(axis=0)
    return odds / total, float((np.log(total) + peak).sum(dtype=np.float64))


def _fit(log_likelihood: Singles, covariates: Singles) -> Singles:
    """Maximises the penalised marginal likelihood."""
    # Whitened, the terms of the prior and the covariates converge in a few dozen steps.
    left = _whitener(np.cov(_BASIS.T))
    right = _whitener(covariates @ covariates.T / covariates.shape[1])

    def weights_at(point: Floats) -> Singles:
        return np.asarray(left @ point.reshape(len(left), -1) @ right, np.float32)

    def loss(point: Floats) -> tuple[float, Floats]:
        weights = weights_at(point)
        logits = _logits(weights, covariates)
        prior, log_prior = _softmax(logits)
        posterior, log_joint = _softmax(logits + log_likelihood)
        gradient = _BASIS.T @ (prior - posterior) @ covariates.T + _RIDGE * weights
        penalty = _RIDGE / 2 * float(np.sum(weights**2))
        return log_prior - log_joint + penalty, (left @ gradient @ right).ravel()

    start = np.zeros(len(left) * len(right))
    options = {"maxiter": 50, "ftol": 1e-7, "maxcor": 20}
    return weights_at(
        optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    )


def _whitener(moments: NDArray[np.floating]) -> Floats:
    variances, axes = np.linalg.eigh(moments.astype(np.float64))
    return np.asarray(axes / np.sqrt(variances + 0.01) @ axes.T)

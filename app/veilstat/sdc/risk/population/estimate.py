"""The default estimate of population uniqueness, with its interval and each record's probabilities.

Only a sample unique can be unique in the population, so every model is asked which share of the
sample uniques stays unique. The estimate therefore cannot exceed the sample's uniqueness.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, combine, greatest_by, sum_by
from veilstat.core.equivalence import EquivalenceClasses, count_people
from veilstat.sdc.risk.population import latent_class, pitman_yor
from veilstat.sdc.risk.population.copula import Copula
from veilstat.sdc.risk.population.sample import (
    Dependency,
    KeyFrequencies,
    beyond_chance,
    determines,
    find_determined,
)

_CALIBRATION_PRIOR = 15  # sample uniques' worth of belief that the model needs no correction
_COPULA_PEOPLE = 100  # the copula's weight is that of so many people, beside the sample's
# The error in the log of all shares at once: for each factor e of extrapolation, and in the fit.
_LOG_ERROR_PER_STEP = 0.07
_LOG_ERROR_OF_FIT = 4  # over the root of the sample's size
_Z = 1.96
_LOG_ERROR = 1.5  # how far the model is off for a single record, as a standard deviation
_GRID = np.linspace(-30, 30, 1201)


@dataclass(frozen=True)
class SamplingDesign:
    """How the sample was drawn."""

    population: int
    weights: Floats | None = None
    """For each row. Only their ratios matter."""
    clusters: Coded | None = None
    """Groups, such as school classes, that were sampled whole."""


@dataclass(frozen=True)
class Uniqueness:
    estimate: float
    low: float
    high: float
    copula: float
    pitman_yor: float
    latent_class: float

    def at_most(self, share: float) -> "Uniqueness":
        """Capped at the sample's share, which is lower if a missing cell matches nothing."""
        if self.estimate <= share:
            return self
        return Uniqueness(*(min(value, share) for value in astuple(self)))


@dataclass(frozen=True)
class MatchProbabilities:
    unique: Floats
    """That nobody else in the population has the record's values."""
    correct_match: Floats
    """That a person picked from all who have them is the right one."""


class PopulationModel:
    """Models of the population behind `classes`, in which `sizes` people are known to match.

    `others` are records from outside the sample: a row of codes for each key, with -1 for a value
    that the sample lacks. MatchProbabilities are given for each class and then for each of them.
    """

    def __init__(
        self,
        keys: Sequence[Coded],
        ordered: Sequence[bool],
        classes: EquivalenceClasses,
        sizes: Integers,
        design: SamplingDesign,
        others: Integers | None = None,
    ) -> None:
        self._classes, self._design = classes, design
        rows = classes.of_row.representatives()
        by_class = [key.take(rows) for key in keys]
        self.determined: list[Dependency] = find_determined(by_class, classes.sizes)
        self.kept = kept = sorted(set(range(len(keys))) - {found.key for found in self.determined})
        self._others = np.zeros((len(kept), 0), np.intp) if others is None else others[kept]
        self._sizes = np.append(sizes, np.ones(self._others.shape[1], dtype=np.intp))

        # People of one cluster resemble each other, so a class is seen once in each cluster.
        sightings = count_people(classes.of_row, design.clusters or classes.units)
        sightings = np.minimum(sightings, classes.sizes)
        # Sorted by the kept keys, so that the others cannot even move the models' random starts.
        rank = combine(by_class[j] for j in kept)
        order = rank.representatives()
        self._places = np.append(rank.codes, np.arange(rank.size, len(self._sizes)))
        self._sample = KeyFrequencies(
            [by_class[j].take(order) for j in kept], [ordered[j] for j in kept], sightings[order]
        )
        self._growth = design.population / classes.people
        self.keys_fix_cluster = _fix_cluster(keys, classes, design.clusters)
        self._all_seen = self._growth == 1 or self.keys_fix_cluster

    @cached_property
    def uniqueness(self) -> Uniqueness:
        alone = (self._sizes == 1).astype(np.float64)
        ceiling = (
            self._classes.people_in(self._sizes[: self._classes.of_row.size] == 1)
            / self._classes.people
        )
        if self._all_seen:
            low = max(ceiling - _Z * self._standard_error(alone), 0)
            return Uniqueness(ceiling, low, ceiling, ceiling, ceiling, ceiling)
        sample, population = self._sample, self._sample.size * self._growth
        if ceiling == 0:  # the rule of three
            return Uniqueness(0, 0, min(3 / sample.size, 1) * (1 - 1 / self._growth), 0, 0, 0)

        def stays_unique(shift: float) -> Floats:
            return np.where(alone, np.exp(-np.exp(self._log_expected + shift)), 0)

        half_width = _Z * (
            _LOG_ERROR_PER_STEP * np.log(self._growth) + _LOG_ERROR_OF_FIT / np.sqrt(sample.size)
        )
        above, latent, below = (
            self._share(stays_unique(shift)) for shift in (-half_width, 0, half_width)
        )
        seen_once = np.count_nonzero(sample.counts == 1) / sample.size
        copula = ceiling * min(self._copula.unique_share(population) / seen_once, 1)
        trust = _COPULA_PEOPLE / (_COPULA_PEOPLE + sample.size)
        estimate = min(latent + trust * (copula - latent), ceiling)
        noise = _Z * self._standard_error(stays_unique(0))
        # One person more or less in the sample, which decides a share that is near 0.
        unnoticed = np.sqrt(1 - 1 / self._growth) / sample.size
        return Uniqueness(
            estimate=estimate,
            low=max(estimate - float(np.hypot(latent - below, noise) + unnoticed), 0),
            high=min(estimate + float(np.hypot(above - latent, noise) + unnoticed), ceiling),
            copula=copula,
            pitman_yor=ceiling * pitman_yor.stays_unique(sample.counts, population),
            latent_class=min(latent, ceiling),
        )

    def probabilities(self) -> MatchProbabilities:
        """Each record's probabilities, moved together so that they average to the estimate."""
        if self._all_seen:
            return self._probabilities_in_sample()
        alone, target = self._sizes == 1, self.uniqueness.estimate
        shift = solve(
            lambda shift: (
                self._share(alone * probability_of_nobody(self._log_expected + shift)) - target
            ),
            limit=2,
        )
        log_shares = self._log_shares + shift * alone
        return modelled_probabilities(log_shares, self._sizes, self._sample.size, self._unseen)

    def copula_probabilities(self) -> MatchProbabilities:
        if self._all_seen:
            return self._probabilities_in_sample()
        codes = np.hstack([np.array([key.codes for key in self._sample.keys]), self._others])
        shares = self._copula.probabilities(list(codes))[self._places]
        return copula_probabilities(shares, self._sizes, self._sample.size * self._growth)

    def _probabilities_in_sample(self) -> MatchProbabilities:
        """For when only sampled people can match. Other clusters' records get the mean."""
        probabilities = MatchProbabilities((self._sizes == 1).astype(np.float64), 1 / self._sizes)
        if self._growth > 1:
            for values in (probabilities.unique, probabilities.correct_match):
                values[self._classes.of_row.size :] = self._share(values)
        return probabilities

    @cached_property
    def _copula(self) -> Copula:
        return Copula.fit(self._sample)

    @cached_property
    def _log_shares(self) -> Floats:
        """The latent-class log-probabilities, calibrated to the number of sample uniques."""
        counts = self._sample.counts
        logs = latent_class.log_probabilities(self._sample, list(self._others))
        expected, uniques = counts.sum() * np.exp(logs[: len(counts)]), np.sum(counts == 1)

        def surplus(shift: float) -> float:
            predicted = counts @ np.exp(-expected * np.exp(shift))
            return float(predicted - uniques - _CALIBRATION_PRIOR * shift)

        calibrated: Floats = logs[self._places] + solve(surplus, limit=8)
        return calibrated

    @cached_property
    def _unseen(self) -> Floats:
        """For each record, the size of the rest of the population if all were sampled as it was."""
        growth = np.full(len(self._sizes), self._growth)
        if self._design.weights is not None:
            totals, sizes = self._classes.weighted_sizes(self._design.weights), self._classes.sizes
            growth[: len(sizes)] *= totals / sizes / (totals.sum() / sizes.sum())
        unseen: Floats = self._sample.size * np.maximum(growth - 1, 1e-12)
        return unseen

    @cached_property
    def _log_expected(self) -> Floats:
        return self._log_shares + np.log(self._unseen)

    @cached_property
    def _person_shares(self) -> Floats:
        """The share of the population that each person stands for."""
        weights, units = self._design.weights, self._classes.units
        if weights is None:
            weights = np.ones(len(self._classes.of_row.codes))
        weights = greatest_by(units, weights) if units else weights
        shares: Floats = weights / weights.sum()
        return shares

    def _share(self, by_class: Floats) -> float:
        return float(self._person_shares @ self._classes.worst_by_person(by_class))

    def _standard_error(self, by_class: Floats) -> float:
        errors = self._person_shares * (
            self._classes.worst_by_person(by_class) - self._share(by_class)
        )
        clusters, units = self._design.clusters, self._classes.units
        if clusters is not None:
            clusters = clusters.take(units.representatives()) if units else clusters
            errors = sum_by(clusters.codes, errors, clusters.size)
        return float(np.sqrt(errors @ errors * (1 - 1 / self._growth)))


def _fix_cluster(
    keys: Sequence[Coded], classes: EquivalenceClasses, clusters: Coded | None
) -> bool:
    """Whether a match can only come from one's own cluster, which the sample holds whole."""
    if clusters is None or not determines([classes.of_row], clusters):
        return False
    if any(determines([key], clusters) for key in keys):
        return True
    rows = combine([classes.of_row, *([classes.units] if classes.units else [])]).representatives()
    return beyond_chance(classes.of_row.take(rows), clusters.take(rows), np.ones_like(rows))


def _averaged(probability: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    """`probability` as a function of the expected count's log, averaged over the model's error."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)
    table = probability(np.exp(_GRID[:, None] + _LOG_ERROR * nodes)) @ weights / weights.sum()
    return lambda log_expected: np.interp(log_expected, _GRID, table.round(10))


probability_of_nobody = _averaged(lambda expected: np.exp(-expected))
_probability_of_right_pick = _averaged(lambda expected: special.exprel(-expected))


def modelled_probabilities(
    log_shares: Floats, sizes: Integers, seen: int, unseen: Floats
) -> MatchProbabilities:
    """For records shared by `sizes` of the `seen` sampled people, with `unseen` others."""
    # Matches in the sample update the model's share, which counts as one person.
    expected = unseen * sizes / (seen + np.exp(-np.maximum(log_shares, -500)))
    matches = sizes + expected
    log_expected = log_shares + np.log(unseen)
    alone = sizes == 1
    return MatchProbabilities(
        np.where(alone, probability_of_nobody(log_expected), 0),
        np.where(
            alone, _probability_of_right_pick(log_expected), 1 / (matches - expected / matches)
        ),
    )


def copula_probabilities(shares: Floats, sizes: Integers, population: float) -> MatchProbabilities:
    """The paper's formulas, bounded by what the sample itself shows."""
    unique = np.exp(special.xlog1py(population - 1, -shares))
    correct = -np.expm1(special.xlog1py(population, -shares)) / (population * shares)
    return MatchProbabilities(np.where(sizes == 1, unique, 0), np.minimum(correct, 1 / sizes))


def solve(decreasing: Callable[[float], float], limit: float) -> float:
    """The root of a decreasing function, or the nearer end of [-limit, limit]."""
    if decreasing(0) == 0:
        return 0.0
    if decreasing(-limit) <= 0:
        return -limit
    if decreasing(limit) >= 0:
        return limit
    return float(optimize.brentq(decreasing, -limit, limit, xtol=1e-4))

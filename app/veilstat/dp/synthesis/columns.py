"""What a column's noisy one-way table says: its levels' shares, and which levels to join."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.dp.histograms import NoisyCounts
from veilstat.dp.synthesis.domains import Domain
from veilstat.sdc.synthesis.variables import CodedCells, Variable

_MAX_CLASSES = 40
# Each is in standard deviations of the noise.
_LEAST_UNDECLARED = 4
_LEAST_TAIL, _TAIL_EVIDENCE = 1, 1.5
_LEAST_REPORTED = 2.75
_LEAST_CATEGORY = 3
_LEAST_RUN = 20


@dataclass(frozen=True)
class NoisyColumn:
    """A column has a code for each level, and one more, the last, for values that have none."""

    variable: Variable
    source: Literal["declared", "estimated"]
    noisy: NoisyCounts
    classes: Integers
    """For each code, the class that stands for it in wider tables."""
    within: Floats
    """For each class, the probability of each level.

    A value with no level becomes a declared one at random, or else an empty cell.
    """
    lost_share: float
    """Of the rows whose values cannot be output. It is 0 unless it stands out from the noise."""

    @classmethod
    def read(cls, domain: Domain, noisy: NoisyCounts, total: float, later_deviation: float) -> Self:
        variable, undeclared = domain.variable, domain.undeclared
        believed = _believed(domain, noisy.counts / noisy.standard_deviation)
        counts = _denoised(noisy.counts * believed, total)
        lost = _lost_rows(noisy, believed) / total
        classes = _classes(variable, counts, later_deviation)
        overall = counts[:-1].copy()
        if not overall.any():
            sure = np.setdiff1d(np.arange(variable.size), list(undeclared))
            overall[sure if len(sure) else 0] = 1
        within = np.zeros((int(classes.max()) + 1, variable.size))
        within[classes[:-1], np.arange(variable.size)] = counts[:-1]
        stand_ins = overall / overall.sum()
        if domain.source == "estimated":
            stand_ins = np.eye(1, variable.size)[0]
        within[classes[-1]] += counts[-1] * stand_ins
        within[~within.any(axis=1)] = overall
        within /= within.sum(axis=1, keepdims=True)
        return cls(variable, domain.source, noisy, classes, within, min(lost, 1))

    @property
    def levels(self) -> int:
        """How many of them can be output."""
        return int(self.within.any(axis=0).sum())

    def draw(self, classes: Integers, shares: Floats, rng: np.random.Generator) -> CodedCells:
        """For each row, the level at that share of its class, and a value of that level."""
        levels = np.empty(len(classes), dtype=np.int32)
        for index, upto in enumerate(np.cumsum(self.within, axis=1)):
            these = classes == index
            levels[these] = np.searchsorted(upto / upto[-1], shares[these], side="right")
        return self.variable.draw(levels, rng)


def _believed(domain: Domain, standardised: Floats) -> Flags:
    """Undeclared levels must stand out from the noise, or continue a tail that does.

    A tail is followed by a cumulative sum test, which asks more of ranges that lie further out.
    """
    variable, doubtful = domain.variable, [*domain.undeclared, domain.variable.size]
    believed = np.ones(len(standardised), bool)
    believed[doubtful] = standardised[doubtful] > _LEAST_UNDECLARED
    ranges = list(range(len(variable.labels), variable.size))
    for levels in (ranges, ranges[::-1]):
        evidence: float = -_TAIL_EVIDENCE
        run: list[int] = []
        for level in levels:
            if not believed[level]:
                least = _LEAST_TAIL * (1 + 2 * min(domain.undeclared[level], 1))
                evidence += standardised[level] - least
                run.append(level)
            if evidence < -_TAIL_EVIDENCE:
                evidence, run = -_TAIL_EVIDENCE, []
            if believed[level] or evidence > _TAIL_EVIDENCE:
                believed[run] = (standardised[run] > _LEAST_TAIL) & (evidence > _TAIL_EVIDENCE)
                evidence, run = 0, []
    return believed


def _lost_rows(noisy: NoisyCounts, believed: Flags) -> float:
    """Those with no level, and those whose level is not believed. The empty cell is neither."""
    lost = 0.0
    for counts in (noisy.counts[-1:], noisy.counts[1:-1][~believed[1:-1]]):
        if counts.sum() > _LEAST_REPORTED * noisy.standard_deviation * len(counts) ** 0.5:
            lost += float(counts.sum())
    return lost


def _denoised(counts: Floats, total: float) -> Floats:
    """Take the same from every count, so that those left above zero sum to no more than `total`."""
    excess = (np.cumsum(np.sort(counts)[::-1]) - total) / np.arange(1, len(counts) + 1)
    kept: Floats = np.maximum(counts - max(excess.max(), 0), 0)
    return kept


def _classes(variable: Variable, counts: Floats, standard_deviation: float) -> Integers:
    """Join the levels that would be lost in the noise of a wider table."""
    ranked = np.append(~np.isnan(variable.lows) & variable.ordered, False)
    least = max([_LEAST_CATEGORY * standard_deviation, *np.sort(counts)[::-1][_MAX_CLASSES:][:1]])
    alone = ~ranked & (counts > least)
    classes = np.zeros(len(counts), dtype=np.intp)
    classes[alone] = np.arange(alone.sum())
    if ranked.any():
        rows = counts[ranked].sum()
        least_run = np.clip(_LEAST_RUN * standard_deviation, rows / (2 * _MAX_CLASSES), rows / 8)
        classes[ranked] = alone.sum() + _runs(counts[ranked], least_run)
    if (taken := ranked | alone).any():
        # With next to nothing in it, the pool of small categories is not worth a class.
        worthwhile = counts[~taken].sum() > standard_deviation
        classes[~taken] = (
            classes.max() + 1 if worthwhile else classes[taken][counts[taken].argmax()]
        )
    return classes


def _runs(counts: Floats, least: float) -> Integers:
    """Join the smallest run to its smaller neighbour until each has more than `least`."""
    sizes, starts = list(counts), list(range(len(counts)))
    while len(sizes) > 1 and min(sizes) <= least:
        index = int(np.argmin(sizes))
        if index == len(sizes) - 1 or (index > 0 and sizes[index - 1] < sizes[index + 1]):
            index -= 1
        sizes[index : index + 2] = [sizes[index] + sizes[index + 1]]
        del starts[index + 1]
    return np.searchsorted(starts, np.arange(len(counts)), side="right") - 1

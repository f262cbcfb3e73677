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
_LEAST_RUN = 10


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
    most_lost_share: float
    """The upper end of its interval, which also covers a tail that the noise hides."""
    ancestors: list[Integers]

    @classmethod
    def read(
        cls,
        domain: Domain,
        noisy: NoisyCounts,
        counts: Floats,
        total: float,
        later_deviation: float,
    ) -> Self:
        """`counts` are the best estimates, from `noisy` and from whatever else was measured."""
        variable, undeclared = domain.variable, domain.undeclared
        believed = _believed(domain, noisy.counts / noisy.standard_deviation)
        if not domain.ancestors:
            counts = denoised(counts * believed, total)
        counts = np.maximum(counts, 0) * believed
        lost, most_lost = (min(rows / total, 1) for rows in _lost_rows(noisy, believed))
        classes = _classes(variable, counts, later_deviation, domain.ancestors)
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
        return cls(
            variable, domain.source, noisy, classes, within, lost, most_lost, domain.ancestors
        )

    @property
    def levels(self) -> int:
        """How many of them can be output."""
        return int(self.within.any(axis=0).sum())

    @property
    def positions(self) -> Floats:
        """For each class, where it lies among the others by what is public."""
        ranked = np.unique(self.classes[:-1][~np.isnan(self.variable.lows) & self.variable.ordered])
        ranks = np.zeros((len(self.within), 2))
        ranks[ranked] = np.column_stack([np.linspace(-1, 1, len(ranked)), np.ones(len(ranked))])
        members = self.within.argmax(axis=1)
        parents = [np.unique(level[members], return_inverse=True)[1] for level in self.ancestors]
        return np.hstack([ranks, *(np.eye(len(members))[level] for level in parents)])

    @property
    def ends(self) -> Floats | None:
        """The least and the greatest number that its ranges can give."""
        kept = self.within.any(axis=0) & ~np.isnan(self.variable.lows)
        if not self.variable.scale or not kept.any():
            return None
        return np.array([self.variable.lows[kept].min(), self.variable.highs[kept].max()])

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


def _lost_rows(noisy: NoisyCounts, believed: Flags) -> tuple[float, float]:
    """Those with no level, and those whose level is not believed. The empty cell is neither.

    It gives those that stand out from the noise, and how many there may be.
    """
    doubtful = np.append(noisy.counts[1:-1][~believed[1:-1]], noisy.counts[-1])
    most = max(doubtful.sum(), 0) + 2 * noisy.standard_deviation * len(doubtful) ** 0.5
    lost = 0.0
    for counts in (noisy.counts[-1:], noisy.counts[1:-1][~believed[1:-1]]):
        if counts.sum() > _LEAST_REPORTED * noisy.standard_deviation * len(counts) ** 0.5:
            lost += float(counts.sum())
    return lost, max(lost, float(most))


def denoised(counts: Floats, total: float) -> Floats:
    """Take the same from every count, so that those left above zero sum to no more than `total`."""
    excess = (np.cumsum(np.sort(counts)[::-1]) - total) / np.arange(1, len(counts) + 1)
    kept: Floats = np.maximum(counts - max(excess.max(), 0), 0)
    return kept


def _classes(
    variable: Variable, counts: Floats, standard_deviation: float, ancestors: list[Integers]
) -> Integers:
    """Join the levels that would be lost in the noise of a wider table."""
    ranked = np.append(~np.isnan(variable.lows) & variable.ordered, False)
    least = max([_LEAST_CATEGORY * standard_deviation, *np.sort(counts)[::-1][_MAX_CLASSES:][:1]])
    alone = ~ranked & (counts > least)
    classes = np.zeros(len(counts), dtype=np.intp)
    classes[alone] = np.arange(alone.sum())
    if ancestors:
        classes[:-1], alone[:-1] = _by_ancestors(counts[:-1], ancestors, standard_deviation)
        classes[-1], alone[-1] = 0, False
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


def _by_ancestors(
    counts: Floats, ancestors: list[Integers], standard_deviation: float
) -> tuple[Integers, Flags]:
    """Each code's class, and whether it has one: that of its finest group that is large enough.

    Groups are split from the top down and the largest first, while there is room for classes.
    """
    classes = np.full(len(counts), -1)
    for groups in [*reversed(ancestors), np.arange(len(counts))]:
        sums = np.bincount(groups, counts)
        room = max(_MAX_CLASSES - len(np.unique(classes)), 0)
        large = np.argsort(-sums, kind="stable")[:room]
        split = np.isin(groups, large[sums[large] > _LEAST_CATEGORY * standard_deviation])
        classes[split] = classes.max() + 1 + groups[split]
    taken = classes >= 0
    classes[taken] = np.unique(classes[taken], return_inverse=True)[1]
    return np.maximum(classes, 0), taken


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

"""Measures each column's one-way table, and pools it with what else is known of its counts."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, sum_by
from veilstat.dp.histograms import Measurer, NoisyCounts
from veilstat.dp.synthesis.columns import denoised
from veilstat.dp.synthesis.domains import Domain

_IF_COUNTED = Fraction(1, 2)


@dataclass(frozen=True)
class OneWayTable:
    noisy: NoisyCounts
    counts: Floats
    """The best estimates, which also use partition selection's counts or a hierarchy's totals."""
    variance: Floats


def measure_one_ways(
    measurer: Measurer, domains: list[Domain], most: Fraction
) -> list[OneWayTable]:
    """Spends less than `most` if partition selection has counted some columns."""
    # These shares give the least summed error over tables of unequal size.
    weights = [round(10 * domain.rows.size ** (2 / 3)) for domain in domains]
    return [
        _measure(measurer, domain, most * weight / sum(weights))
        for domain, weight in zip(domains, weights, strict=True)
    ]


def _measure(measurer: Measurer, domain: Domain, share: Fraction) -> OneWayTable:
    exact, counted = measurer.exact([domain.rows]), domain.counted
    share = share * (_IF_COUNTED if counted else 1) / (1 + len(domain.ancestors))
    noisy = measurer.measure(exact, share)
    counts, variance = noisy.counts.copy(), np.full(len(noisy.counts), noisy.standard_deviation**2)
    if counted:
        known = ~np.isnan(counted.counts)
        own = counted.standard_deviation**2 / (counted.standard_deviation**2 + variance[0])
        counts[known] = own * counts[known] + (1 - own) * counted.counts[known]
        variance[known] *= own
    if domain.ancestors:
        counts[:-1] = _top_down(measurer, domain, counts[:-1], share)
        # What was fitted to its parents' totals is surer, in sum, than its own noise.
        variance[:-1] /= np.bincount(domain.ancestors[0])[domain.ancestors[0]]
    return OneWayTable(noisy, counts, variance)


def _top_down(measurer: Measurer, domain: Domain, counts: Floats, share: Fraction) -> Floats:
    """Noise in many small codes would swamp their parents, so each level gets `share` too."""
    levels: list[tuple[Integers, Floats]] = [(np.arange(len(counts)), counts)]
    for groups in domain.ancestors:
        size = int(groups.max()) + 1
        rows = Coded(np.append(groups, size)[domain.rows.codes], size + 1)
        levels.append((groups, measurer.measure(measurer.exact([rows])[:-1], share).counts))
    parents, totals = levels.pop()
    totals = denoised(totals, max(totals.sum(), 0))
    for groups, noisy in reversed(levels):
        parent_of = np.zeros(len(noisy), dtype=np.intp)
        parent_of[groups] = parents
        # Children that fall short of their parent's total are raised alike, and the rest lowered.
        short = np.maximum(totals - sum_by(parent_of, noisy, len(totals)), 0)
        fitted = noisy + (short / np.bincount(parent_of, minlength=len(totals)).clip(1))[parent_of]
        order = np.argsort(parent_of, kind="stable")
        for children in np.split(order, np.flatnonzero(np.diff(parent_of[order])) + 1):
            fitted[children] = denoised(fitted[children], totals[parent_of[children[0]]])
        parents, totals = groups, fitted
    return totals

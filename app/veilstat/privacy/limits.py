"""Chooses where to cut off a long tail: bounds on values, and caps on rows per unit.

Each choice costs at most `share`, and `second_try` more if it sees nothing at first. The rest is
post-processing, so a poor guess here can cost accuracy but never privacy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from veilstat.core.arrays import Floats, Integers
from veilstat.privacy.contributions import Bounded, units_by_size
from veilstat.privacy.meter import Meter
from veilstat.privacy.noise import margin
from veilstat.privacy.policy import MAX_CAP

_SIZE_EDGES = np.unique(np.round(2 ** np.arange(0, np.log2(MAX_CAP) + 0.1, 0.5))).astype(np.int64)

_FALSE_ALARM = 1e-4  # the chance that any empty bin is taken for a full one
_LONGEST_TAIL, _STOPS_SHORT = 16, 0.1  # in bins; and the chance of an end at each
_REFINING = Fraction(1, 6)  # of the share for unit sizes

# What is assumed of values, as shares of their range, when a cap is chosen for a mean: their
# spread, and how far those of units with many rows lie from the others'.
_SPREAD, _HEAVY_UNIT_SHIFT = 1 / 6, 1 / 300


class Goal(Enum):
    TOTAL = auto()
    """Counts and sums, which lose all that a cap cuts off."""
    SHAPE = auto()
    """Means, variances and quantiles, for which a cap only reweighs the rows."""


@dataclass(frozen=True)
class Tail:
    """A cleaned noisy histogram: `counts[i]` lie above `edges[i - 1]`, up to `edges[i]`."""

    edges: Floats
    counts: Floats

    def points(self) -> tuple[Floats, Floats]:
        """Four values spread over each bin, and how many each stands for."""
        lower = np.concatenate([self.edges[:1], self.edges[:-1]])
        values = lower[:, None] + (self.edges - lower)[:, None] * np.array([1, 3, 5, 7]) / 8
        return values.ravel(), np.repeat(self.counts / 4, 4)

    def limit_for_totals(self, groups: float, noise: float) -> float:
        """The edge with the least squared error in a group's total. `noise` is for a limit of 1."""
        values, counts = self.points()
        excess = np.maximum(values - self.edges[:, None], 0)
        bias = (excess @ counts / groups) ** 2 + excess**2 @ counts * (groups - 1) / groups**2
        return float(self.edges[np.argmin(bias + (noise * self.edges) ** 2)])


@dataclass(frozen=True)
class UnitSizes:
    """A private picture of how many rows units have. It can choose any number of caps."""

    tail: Tail
    is_reliable: bool

    def cap(self, goal: Goal, groups: int, noise: float) -> int:
        """`noise` is the deviation that the measurement would have at a cap of 1."""
        if goal is Goal.TOTAL:
            return int(self.tail.limit_for_totals(groups, noise))
        sizes, units = self._sizes()
        caps, rows = self.tail.edges, sizes * units
        weights = np.minimum(1, caps[:, None] / sizes)
        kept = weights @ rows
        shift = weights / kept[:, None] - 1 / rows.sum()
        error = (
            (0.75 * noise * caps * groups / kept) ** 2
            + _SPREAD**2 * groups * (shift**2 @ rows)
            + (_HEAVY_UNIT_SHIFT * np.abs(shift) @ rows / 2) ** 2
        )
        return int(caps[np.argmin(error)])

    def dropped_share(self, cap: int) -> float | None:
        """The share of all rows' weight that `cap` takes away."""
        sizes, units = self._sizes()
        share = np.maximum(sizes - cap, 0) @ units / (sizes @ units)
        return float(share) if self.is_reliable else None

    def _sizes(self) -> tuple[Floats, Floats]:
        sizes, units = self.tail.points()
        return np.ceil(sizes), units


def measure_unit_sizes(
    meter: Meter, sizes: Integers, units: Integers, share: Fraction, second_try: Fraction
) -> UnitSizes:
    """`units[i]` units have `sizes[i]` rows each."""
    edges, first_share = _SIZE_EDGES, share * (1 - _REFINING)
    exact = units_by_size(sizes, units, edges[:-1])
    noisy = _Histogram.measure(meter, exact, (first_share, second_try), plausible=edges <= 32)
    counts = noisy.cleaned()
    last = int(np.flatnonzero(counts)[-1])
    finer = np.unique(np.linspace(edges[max(last - 1, 0)], edges[last], 6).round().astype(np.int64))
    if len(finer) > 2 and counts[last] > 50 * noisy.deviation:
        # The sizes stop short, as under a quota. It pays to know just where.
        parts = meter.noise(units_by_size(sizes, units, finer)[1:-1], share * _REFINING)
        within = np.where(parts.values > 3 * parts.deviation, parts.values, 0)
        if within.any():
            edges = np.concatenate([edges[:last], finer[1:], edges[last + 1 :]])
            counts = np.concatenate([counts[:last], within, counts[last + 1 :]])
    return UnitSizes(Tail(edges.astype(float), counts), noisy.is_reliable)


def units_by_cap(
    meter: Meter, sizes: Integers, units: Integers, caps: Sequence[int], share: Fraction
) -> Floats:
    """How many units each cap is the first to cover, without the counts that may be mere noise."""
    noisy = meter.noise(units_by_size(sizes, units, caps[:-1]), share)
    return np.where(noisy.values > 2.5 * noisy.deviation, noisy.values, 0)


@dataclass(frozen=True)
class _Histogram:
    counts: Floats
    deviation: float
    occupied: NDArray[np.bool_]
    is_reliable: bool

    @classmethod
    def measure(
        cls,
        meter: Meter,
        exact: Bounded,
        shares: tuple[Fraction, Fraction],
        *,
        plausible: NDArray[np.bool_],
    ) -> "_Histogram":
        """If no bin stands out from the noise, the fullest `plausible` one serves as a guess."""
        unit_mass, bins = exact.l1, len(exact.values)
        for share in shares:
            noisy = meter.noise(exact, share)
            occupied = noisy.values > margin(noisy.noise, 2 * _FALSE_ALARM / bins)
            if occupied.any():
                return cls(noisy.values / unit_mass, noisy.deviation / unit_mass, occupied, True)
        fullest = np.flatnonzero(plausible)[np.argmax(noisy.values[plausible])]
        counts = np.maximum(noisy.values / unit_mass, 1)
        return cls(counts, noisy.deviation / unit_mass, np.arange(bins) == fullest, False)

    def cleaned(self, side: slice = slice(None)) -> Floats:
        """The bins that are surely occupied and the slopes beside them, with no stray noise."""
        counts, kept = self.counts[side], self.occupied[side].copy()
        if not kept.any():
            return np.zeros(len(counts))
        last = int(np.flatnonzero(kept)[-1])
        for step in (1, -1):
            for index in range(last + 1)[::step][1:]:
                kept[index] |= kept[index - step] and counts[index] > 2 * self.deviation
        cleaned = np.where(kept, counts, 0)
        start = last
        while start > max(0, last - 3) and cleaned[start - 1] > cleaned[start]:
            start -= 1
        if self.is_reliable:
            cleaned[last + 1 :] = _likely_tail(counts[start:], self.deviation)[last + 1 - start :]
        return cleaned


def _likely_tail(counts: Floats, deviation: float) -> Floats:
    """The posterior mean of a tail that falls from `counts[0]` until the noise hides it.

    On a logarithmic scale it is taken to be a parabola, which may stop short at any bin.
    """
    seen = counts[:_LONGEST_TAIL]
    steps = np.arange(len(seen))
    slopes = -np.geomspace(0.05, 5, 24)[:, None, None]
    bends = -np.array([0, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2, 0.35, 0.6])[:, None]
    curves = (seen[0] * np.exp(slopes * steps + bends * steps**2)).reshape(-1, 1, len(seen))
    tails = curves * (steps <= steps[:, None])
    spread = np.sqrt((deviation**2 + tails + (0.1 * tails) ** 2) / 2)
    fit = -(np.abs(seen - tails) / spread + np.log(spread)).sum(axis=-1)
    fit += steps * np.log(1 - _STOPS_SHORT)
    mean = np.average(tails.reshape(-1, len(seen)), axis=0, weights=np.exp(fit - fit.max()).ravel())
    return np.pad(np.where(mean >= 0.5, mean, 0), (0, len(counts) - len(seen)))

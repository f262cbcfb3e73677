"""Spends one charge in shares, and cannot overdraw it."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Integers
from veilstat.privacy.accounting import Cost
from veilstat.privacy.contributions import Bounded
from veilstat.privacy.noise import Gaussian, Laplace, Mechanism, Noise, add_noise, noisy_max

ALL = Fraction(1)

# A key that one unit alone holds is never a candidate. That costs one unit of threshold, and
# spares a draw for every row when someone groups by an identifier.
FEWEST_UNITS = 2


class Overdrawn(RuntimeError):
    """A release tried to spend more than it was charged: a bug, stopped before any draw."""


@dataclass(frozen=True)
class Noisy:
    values: Integers
    noise: Noise

    @property
    def standard_deviation(self) -> float:
        return self.noise.standard_deviation


@dataclass(frozen=True)
class Selection:
    indices: Integers
    """Positions among the candidates. Publish the keys there, sorted, and never the positions."""
    counts: Noisy
    """The noisy number of units of each selected key."""
    threshold: int


class Meter:
    """Shares are of epsilon under Laplace noise and of rho under Gaussian noise.

    It is a privacy filter: sequential composition holds even when a share or a measurement depends
    on earlier noisy results (Rogers and others 2016; Whitehouse and others 2023).
    """

    def __init__(self, mechanism: Mechanism, cost: Cost) -> None:
        self.mechanism = mechanism
        self.cost = cost
        self.remaining = ALL
        self._remaining_delta = ALL

    def calibrate(self, sensitivity: int, share: Fraction) -> Noise:
        """The noise that `share` would buy. Spends nothing."""
        if sensitivity < 1:
            raise ValueError("A sensitivity is a whole number of at least 1.")
        family = Laplace if self.mechanism is Mechanism.LAPLACE else Gaussian
        return family.calibrated(int(sensitivity), self._amount(share))

    def noise(self, exact: Bounded, share: Fraction) -> Noisy:
        self._spend(share)
        noise = self.calibrate(exact.l1 if self.mechanism is Mechanism.LAPLACE else exact.l2, share)
        return Noisy(self._add(noise, exact.values), noise)

    def choose(self, scores: Bounded, share: Fraction) -> int:
        """The index of a high score. Here the bound need only hold for each score alone."""
        return int(self.choose_each(scores[None], share)[0])

    def choose_each(self, scores: Bounded, share: Fraction) -> Integers:
        """A choice in each row. The most that a unit moves a score, summed over rows, is bounded.

        Each choice then costs its row's part of the share or less: parallel composition.
        """
        self._spend(share)
        amount = self._amount(share)
        return np.array(
            [noisy_max(row, scores.l1, self.mechanism, amount) for row in scores.values]
        )

    def threshold(self, share: Fraction, delta_share: Fraction = ALL) -> int:
        """The noisy count that a key must reach. Spends nothing."""
        delta = float(self.cost.selection_delta * delta_share)
        return FEWEST_UNITS + self.calibrate(1, share).tail_point(delta)

    def select_keys(
        self, unit_counts: Bounded, share: Fraction, delta_share: Fraction = ALL
    ) -> Selection:
        """Which keys may be named. Each unit must count once, towards one key at most.

        A unit either moves one candidate's count by 1, which the noise covers, or lifts a key to
        FEWEST_UNITS and so makes it a candidate, which then passes with probability at most delta.
        """
        if not 0 < delta_share <= self._remaining_delta or self.cost.selection_delta == 0:
            raise Overdrawn
        self._remaining_delta -= delta_share
        candidates = np.flatnonzero(unit_counts.values >= FEWEST_UNITS)
        noisy = self.noise(unit_counts[candidates], share)
        threshold = self.threshold(share, delta_share)
        passed = noisy.values >= threshold
        return Selection(candidates[passed], Noisy(noisy.values[passed], noisy.noise), threshold)

    def _add(self, noise: Noise, exact: Integers) -> Integers:
        return add_noise(noise, exact)

    def _amount(self, share: Fraction) -> Fraction:
        return share * (self.cost.epsilon if self.mechanism is Mechanism.LAPLACE else self.cost.rho)

    def _spend(self, share: Fraction) -> None:
        if not isinstance(share, Fraction) or not 0 < share <= self.remaining:
            raise Overdrawn
        self.remaining -= share

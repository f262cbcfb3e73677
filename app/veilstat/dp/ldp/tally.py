"""Sums of reports: all that the service keeps of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilstat_client.randomizers import Randomizer, Rappor

Counts = NDArray[np.int64]


def shape(randomizer: Randomizer) -> tuple[int, int]:
    """Cohorts, and positions in a report. A dictionary has one cohort."""
    if isinstance(randomizer, Rappor):
        return randomizer.m, randomizer.k
    return 1, len(randomizer.values)


@dataclass(frozen=True)
class Tally:
    counts: Counts
    """A row for each cohort: its reports, then how many of them set each position."""
    excess_f: float = 0.0
    """The sum over reports of the sender's f less the collection's: Google's clients round f."""

    @classmethod
    def empty(cls, randomizer: Randomizer) -> Self:
        cohorts, positions = shape(randomizer)
        return cls(np.zeros((cohorts, 1 + positions), np.int64))

    @classmethod
    def of_positions(cls, randomizer: Randomizer, positions: Counts) -> Self:
        tally = cls.empty(randomizer)
        tally.counts[0, 0] = len(positions)
        tally.counts[0, 1:] = np.bincount(positions, minlength=shape(randomizer)[1])
        return tally

    @classmethod
    def of_bits(cls, randomizer: Randomizer, cohorts: Counts, packed: NDArray[np.uint8]) -> Self:
        """`packed` has a row of big-endian bytes for each report."""
        tally = cls.empty(randomizer)
        sizes = np.bincount(cohorts, minlength=len(tally.counts))
        ordered = packed[np.argsort(cohorts.astype(np.uint16), kind="stable")]
        ends = np.cumsum(sizes)
        tally.counts[:, 0] = sizes
        for cohort in np.flatnonzero(sizes):
            bits = np.unpackbits(ordered[ends[cohort] - sizes[cohort] : ends[cohort]], axis=1)
            tally.counts[cohort, 1:] = bits.sum(0, np.uint32)[::-1][: tally.ones.shape[1]]
        return tally

    @property
    def cohort_sizes(self) -> Counts:
        return self.counts[:, 0]

    @property
    def ones(self) -> Counts:
        return self.counts[:, 1:]

    @property
    def reports(self) -> int:
        return int(self.cohort_sizes.sum())

    def as_sent(self, rappor: Rappor) -> Rappor:
        """The parameters with the senders' mean f, which is exact as the rates are linear in f."""
        return replace(rappor, f=rappor.f + self.excess_f / max(self.reports, 1))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.counts + other.counts, self.excess_f + other.excess_f)

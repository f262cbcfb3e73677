"""Household structure: the members of each, and the number of each kind in a population."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pandas.util import hash_array

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import sum_by
from veilstat.sdc.synthesis.draws import round_together

LAST_POSITION = 11
"""Members are drawn in turn up to here. The rest of a larger household are drawn together."""


@dataclass(frozen=True)
class Layout:
    """Rows that are grouped by household, with each household's head first."""

    sizes: Integers

    @cached_property
    def heads(self) -> Integers:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def of_row(self) -> Integers:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def positions(self) -> Integers:
        positions: Integers = np.arange(len(self.of_row)) - self.heads[self.of_row]
        return positions.clip(max=LAST_POSITION)

    @property
    def has_families(self) -> bool:
        return bool(self.sizes.max(initial=0) > 1)

    def sum(self, amounts: Floats | Integers | Flags) -> Floats:
        return sum_by(self.of_row, amounts, len(self.sizes))

    def is_constant(self, codes: Integers) -> bool:
        return bool(np.array_equal(codes, codes[self.heads][self.of_row]))

    def select(self, households: Integers) -> tuple[Self, Integers]:
        """Those households in that order, and the rows of their members."""
        layout = type(self)(self.sizes[households])
        shift = np.repeat(self.heads[households] - layout.heads, layout.sizes)
        return layout, np.arange(len(shift)) + shift

    def signatures(self, columns: list[Integers]) -> Integers:
        """A hash of each household's members, whatever their order."""
        members = np.zeros(len(self.of_row), dtype=np.uint64)
        for codes in columns:
            members = hash_array(members + codes.astype(np.uint64) + np.uint64(1))
        return np.add.reduceat(members, self.heads).view(np.int64)


@dataclass(frozen=True)
class Structure:
    """The kinds of household, by stratum and size, and the weight that the sample gives each."""

    strata: Integers
    sizes: Integers
    weights: Floats

    @classmethod
    def estimate(cls, strata: Integers, sizes: Integers, weights: Floats) -> Self:
        """The Horvitz-Thompson estimate, from each sampled household's stratum, size and weight."""
        room = int(sizes.max()) + 1
        kinds, kind_of = np.unique(strata.astype(np.int64) * room + sizes, return_inverse=True)
        return cls(kinds // room, kinds % room, sum_by(kind_of, weights, len(kinds)))

    def kinds(self, strata: Integers, sizes: Integers) -> Integers:
        """The kind of each of the households that the estimate was made from."""
        room = int(self.sizes.max()) + 1
        return np.searchsorted(
            self.strata * room + self.sizes, strata.astype(np.int64) * room + sizes
        )

    @property
    def people(self) -> float:
        return float(self.weights @ self.sizes)

    def counts(self, people: int, rng: np.random.Generator) -> Integers:
        """Whole households for that many people, or as near as the sizes allow."""
        expected = self.weights * people / self.people
        counts = round_together(expected, rng)
        # Rounding households misses the number of people by a few.
        while missing := people - int(counts @ self.sizes):
            step = np.sign(missing)
            fits = (self.sizes <= abs(missing)) & (counts + step >= 0)
            if not fits.any():
                if missing > 0:
                    break
                fits = counts > 0
            counts[np.argmax(np.where(fits, step * (expected - counts), -np.inf))] += step
        if not counts.any():
            counts[self.sizes.argmin()] = 1
        return counts

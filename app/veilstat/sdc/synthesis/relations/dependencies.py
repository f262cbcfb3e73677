"""Finds functional dependencies, as of a region on a postcode, or of a band on an amount."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, combine
from veilstat.core.equivalence import count_people
from veilstat.sdc.description.vocabulary import AMOUNT, as_words
from veilstat.sdc.synthesis.amounts import COMMON
from veilstat.sdc.synthesis.constraints import Allowed
from veilstat.sdc.synthesis.encoding import Encoded
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.relations.evidence import (
    LEAST_HOLDERS,
    LEAST_HOUSEHOLDS,
    SLIPS,
    SURPRISE,
    Evidence,
    roundest,
)
from veilstat.sdc.synthesis.variables import Frame, Variable

_SCREENED_ROWS = 3_000
_SCREENED_PAIRS = 300
_SCREENED_SLIPS = 0.03
_FEW_CODES = 40
_MOST_RARE_AMOUNTS, _MOST_RARE_CODES = 1 / 3, 3 / 4
"""The shares of rows whose values may be withheld for the sake of a dependency."""
_MOST_BANDS = 200
_FREE = -1


@dataclass(frozen=True)
class FunctionalDependency:
    """Each code of the determinant goes with one value of the dependent."""

    determinant: str
    dependent: str
    outcomes: Integers
    """The dependent's level for each level of the determinant, or -1 if it may have any."""

    @classmethod
    def fit(cls, determinant: Encoded, dependent: Encoded, households: Coded) -> Self:
        codes = Coded(determinant.cells.levels, determinant.variable.size)
        outcomes, agreeing = _commonest(
            codes, Coded(dependent.cells.levels, dependent.variable.size)
        )
        outcomes[determinant.variable.inapplicable & (agreeing < codes.counts())] = _FREE
        outcomes[count_people(codes, households) < LEAST_HOLDERS] = _FREE
        return cls(determinant.variable.name, dependent.variable.name, outcomes)

    @property
    def columns(self) -> set[str]:
        return {self.determinant, self.dependent}

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        outcomes = self.outcomes[frame[self.determinant].levels]
        broken: Flags = (outcomes != _FREE) & (outcomes != frame[self.dependent].levels)
        return broken

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        if variable.name == self.dependent:
            outcomes = self.outcomes[frame[self.determinant].levels[rows], None]
            return Allowed((outcomes == _FREE) | (outcomes == np.arange(variable.size)))
        levels = frame[self.dependent].levels[rows, None]
        return Allowed((self.outcomes == _FREE) | (self.outcomes == levels))


@dataclass(frozen=True)
class Banding:
    """Each value of the dependent stands for one stretch of the determinant's numbers."""

    determinant: str
    dependent: str
    lows: Floats
    highs: Floats
    """By the dependent's level, with both ends included. NaN for a level that is no band."""

    @classmethod
    def fit(cls, evidence: Evidence, name: str, other: str) -> Self | None:
        """None unless `other` is a band of `name`, with enough households to show it."""
        numbers, column = evidence.frame[name].numbers, evidence.columns[other]
        known = ~np.isnan(numbers)
        numbers, bands = numbers[known], Coded(column.cells.levels[known], column.variable.size)
        least, most = np.full(bands.size, np.inf), np.full(bands.size, -np.inf)
        np.minimum.at(least, bands.codes, numbers)
        np.maximum.at(most, bands.codes, numbers)
        holders = count_people(bands, evidence.homes.take(known))
        order = np.argsort(least)[: np.count_nonzero(holders)]
        if (most[order[:-1]] >= least[order[1:]]).any():
            return None
        order = order[holders[order] >= LEAST_HOLDERS]
        held = holders[order]
        if held.sum() < LEAST_HOUSEHOLDS or held @ -np.log(held / held.sum()) < SURPRISE:
            return None
        lows, highs = np.full((2, bands.size), np.nan)
        lows[order[0]], highs[order[-1]] = -np.inf, np.inf
        for below, above in pairwise(order):
            # A round number is likely the true limit, and is nobody's own amount.
            limit = roundest(most[below], least[above])
            if limit == most[below]:
                highs[below], lows[above] = limit, np.nextafter(limit, np.inf)
            else:
                highs[below], lows[above] = np.nextafter(limit, -np.inf), limit
        return cls(name, other, lows, highs)

    @property
    def columns(self) -> set[str]:
        return {self.determinant, self.dependent}

    def __str__(self) -> str:
        return f"{self.dependent} is a band of {self.determinant}"

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        numbers, bands = frame[self.determinant].numbers, frame[self.dependent].levels
        return ~_within(numbers, self.lows[bands], self.highs[bands])

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        if variable.name == self.dependent:
            numbers = frame[self.determinant].numbers[rows, None]
            return Allowed(_within(numbers, self.lows, self.highs))
        bands = frame[self.dependent].levels[rows]
        levels = ~np.isnan(self.lows[bands, None]) | np.isnan(variable.lows)
        return Allowed() & Allowed(levels, self.lows[bands], self.highs[bands])


def _within(numbers: Floats, lows: Floats, highs: Floats) -> Flags:
    within: Flags = np.isnan(numbers) | ((numbers >= lows) & (numbers <= highs))
    return within


@dataclass(frozen=True)
class Determination:
    """A dependency as it is found, before its amounts are coded value by value."""

    determinant: str
    dependent: str
    rare: Flags
    """The rows whose code would give away what too few households have."""
    rare_values: Flags
    """The rows whose dependent is an amount that too few households have."""
    is_safe: bool
    """False if too much would have to be withheld to keep it."""


class DependencySearch:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._names = evidence, list(evidence.columns)
        self._households = evidence.homes
        self._codes = {name: _value_codes(column) for name, column in evidence.columns.items()}
        self._rows = evidence.some_rows(_SCREENED_ROWS)
        self._sample = np.column_stack([self._codes[n].codes[self._rows] for n in self._names])

    def bands(self) -> Iterator[Banding]:
        columns = self._evidence.columns
        sizes = np.array([self._codes[name].size for name in self._names])
        for name in self._evidence.numeric:
            if not columns[name].variable.ordered:
                continue
            numbers = columns[name].cells.numbers[self._rows]
            some = np.flatnonzero(~np.isnan(numbers))[:_SCREENED_PAIRS]
            in_order = self._sample[some[np.argsort(numbers[some])]]
            changes = np.count_nonzero(np.diff(in_order, axis=0), axis=0)
            fits = (changes < sizes) & (sizes <= min(_MOST_BANDS, self._codes[name].size / 2))
            for other in (self._names[index] for index in np.flatnonzero(fits)):
                if not columns[other].variable.scale and (
                    found := Banding.fit(self._evidence, name, other)
                ):
                    yield found

    def determinations(self) -> Iterator[Determination]:
        for index, name in enumerate(self._names):
            some = np.flatnonzero(self._filled(name)[self._rows])
            some = some[np.argsort(self._sample[some, index], kind="stable")]
            alike = np.flatnonzero(np.diff(self._sample[some, index]) == 0)
            alike = alike[:: 1 + len(alike) // _SCREENED_PAIRS]
            if not len(alike):
                continue
            differ = self._sample[some[alike]] != self._sample[some[alike + 1]]
            agree = differ.mean(axis=0) <= _SCREENED_SLIPS * self._may_slip(name)
            for other in (self._names[i] for i in np.flatnonzero(agree) if i != index):
                if found := self._determination(name, other):
                    yield found

    def _filled(self, name: str) -> Flags:
        column = self._evidence.columns[name]
        filled: Flags = ~column.variable.inapplicable[column.cells.levels]
        return filled

    def _rare(self, name: str, *, is_code: bool) -> Flags:
        """The rows with a value that too few households have. Amounts keep their stricter guard."""
        column, codes = self._evidence.columns[name], self._codes[name]
        is_code &= column.reserved.grid.exponent >= 0 and not AMOUNT.search(as_words(name))
        least = COMMON if column.variable.scale and not is_code else LEAST_HOLDERS
        return (count_people(codes, self._households) < least)[codes.codes] & self._filled(name)

    def _may_slip(self, name: str) -> bool:
        """Among a few codes, a model learns the rule and its exceptions, which may be true ones."""
        column = self._evidence.columns[name].variable
        return self._codes[name].size > _FEW_CODES and (bool(column.scale) or not column.ordered)

    def _determines(self, name: str, other: str) -> bool:
        codes, values = (self._codes[each].take(self._filled(name)) for each in (name, other))
        counts = codes.counts()
        slips = (counts - _commonest(codes, values)[1]).sum()
        telling = min(counts.sum() - np.count_nonzero(counts), counts.sum() - values.counts().max())
        return bool(slips <= SLIPS * telling * self._may_slip(name))

    def _determination(self, name: str, other: str) -> Determination | None:
        if not self._determines(name, other):
            return None
        filled = self._filled(name)
        codes, values = self._codes[name].take(filled), self._codes[other].take(filled)
        outcomes = _commonest(codes, values)[0]
        households = self._households.take(filled)
        holders = count_people(codes, households)
        # Whole numbers that determine something are codes, unless it determines them in turn.
        rare = self._rare(name, is_code=not self._determines(other, name))
        rare_values = self._rare(other, is_code=False)
        rare_values &= self._evidence.columns[other].variable.scale is not None
        rare = (rare | rare_values) & filled
        has_amounts = any(self._evidence.columns[each].variable.scale for each in (name, other))
        most = _MOST_RARE_AMOUNTS if has_amounts else _MOST_RARE_CODES
        is_safe = bool((rare | rare_values).sum() <= most * (filled | rare_values).sum())
        is_safe &= self._evidence.households(filled & ~rare) >= LEAST_HOUSEHOLDS
        shares = np.bincount(outcomes, holders)[outcomes[holders > 0]] / holders.sum()
        surprise = (holders[holders > 0] - 1) @ -np.log(shares)
        return (
            Determination(name, other, rare, rare_values, is_safe) if surprise >= SURPRISE else None
        )


def _commonest(codes: Coded, values: Coded) -> tuple[Integers, Integers]:
    """For each code, the value that most of its rows have, and how many do."""
    outcomes, agreeing = np.zeros((2, codes.size), dtype=np.intp)
    if len(codes.codes):
        pairs = combine([codes, values])
        order = np.argsort(pairs.counts(), kind="stable")
        rows = pairs.representatives()[order]
        outcomes[codes.codes[rows]] = values.codes[rows]
        agreeing[codes.codes[rows]] = pairs.counts()[order]
    return outcomes, agreeing


def _value_codes(column: Encoded) -> Coded:
    """A code for each value, where the level of an amount is only its range."""
    levels = Coded(column.cells.levels, column.variable.size)
    if not column.variable.scale:
        return levels
    distinct, codes = np.unique(column.cells.numbers, return_inverse=True)
    return combine([levels, Coded(codes, len(distinct))])

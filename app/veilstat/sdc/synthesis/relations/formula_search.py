"""Finds the columns that follow from others within their rounding.

A sum is a linear regression that leaves only rounding error, and a product of powers is one on
logarithms. Either is proposed from a sample, given round coefficients, and tested on every row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache, partial
from itertools import permutations

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.conversion import SECONDS_PER_DAY
from veilstat.sdc.synthesis.amounts import COMMON
from veilstat.sdc.synthesis.relations.evidence import LEAST_HOUSEHOLDS, SLIPS, Evidence, roundest
from veilstat.sdc.synthesis.relations.formulas import (
    CALENDAR,
    Calendar,
    Formula,
    LinearSum,
    Product,
)
from veilstat.sdc.synthesis.relations.regression import LinearFit, Stepwise
from veilstat.sdc.synthesis.relations.zones import find_zone

_SAMPLED_CELLS = 600_000
_SAMPLED_ROWS = 600, 1_500
_PROMISING = 0.2
"""A fit that leaves no more of the variance may be exact but for a few wrong rows."""
_TRIMS = 3
_STANDARD_ERRORS = 6, 2, 0
_SINGLE_PRECISION = 3e-7
_LEAST_SPREAD = 5
"""The target's standard deviation, in tolerances. Anything predicts a column within its range."""
_MOST_TIMES = 12
_FEW_VALUES = 12
"""A product has more."""


class Exactness(IntEnum):
    """Any column of a formula follows from the others. The best one to compute is the least."""

    EXACT = 0
    ROUNDED = 1
    WITHIN_ROUNDING = 2
    TERMS_ROUNDED = 3


@dataclass(frozen=True)
class _Candidate:
    formula: Formula
    slips: Flags
    exactness: Exactness
    cancellation: float
    """The terms' spread over the target's. A small difference of large terms is better modelled."""

    @property
    def rank(self) -> tuple[bool, int, float]:
        return bool(self.slips.any()), self.exactness, self.cancellation


class FormulaSearch:
    def __init__(self, evidence: Evidence, shared: set[str], fixed: set[str]) -> None:
        """Columns in `fixed` are never computed, and `shared` ones only from their like."""
        self._evidence, self._names = evidence, evidence.numeric
        self._shared, self._fixed = shared, fixed
        rows = int(np.clip(_SAMPLED_CELLS // max(1, len(self._names)), *_SAMPLED_ROWS))
        self._rows = evidence.some_rows(rows)
        self._times = [name for name in self._names if evidence.unit(name)]
        self._sampled = cache(lambda logarithms: self._design(self._rows, logarithms=logarithms))
        self._zone = cache(self._find_zone)

    @np.errstate(all="ignore")  # what overflows or has no value is no formula
    def formulas(self) -> list[Formula]:
        """Each column is the target of one at most, and none follows from itself."""
        if len(self._names) < 2:
            return []
        targets = [n for n in self._names if self._evidence.columns[n].variable.ordered]
        best = (self._best(name, {name}) for name in targets if name not in self._fixed)
        found: list[Formula] = []
        for candidate in sorted(filter(None, best), key=lambda each: each.rank):
            formula = candidate.formula
            barred = _consequences(formula.target, found)
            if not barred.isdisjoint(formula.expression.terms):
                if not (other := self._best(formula.target, barred)):
                    continue
                formula = other.formula
            found.append(formula)
        return found

    def _best(self, target: str, barred: set[str]) -> _Candidate | None:
        terms = {*self._names} - barred
        terms &= self._shared if target in self._shared else terms
        found = [*self._calendar(target, terms), *self._regress(target, terms, logarithms=False)]
        if target not in self._times and self._evidence.columns[target].variable.size > _FEW_VALUES:
            found += self._regress(target, terms - {*self._times}, logarithms=True)
        return min(found, key=_simplicity, default=None)

    def _calendar(self, target: str, terms: set[str]) -> Iterator[_Candidate]:
        evidence, times = self._evidence, [name for name in self._times if name in terms]
        some = self._rows[:100]
        numbers = evidence.frame[target].numbers[some]
        if target in self._times or (numbers % 1 > 0).any() or (np.abs(numbers) > 9999).any():
            return
        for expression in self._date_parts(times[:_MOST_TIMES]):
            misses = np.abs(expression.evaluate(evidence.numbers(expression.terms, some)) - numbers)
            if np.count_nonzero(misses > 0) <= 2:
                grid = evidence.columns[target].reserved.grid
                formula = Formula(target, expression, grid, lambda t: np.zeros(len(t)))
                if candidate := self._tested(formula, Exactness.EXACT, 0):
                    yield candidate

    def _date_parts(self, times: list[str]) -> Iterator[Calendar]:
        for part in CALENDAR:
            for names in map(list, permutations(times, part.count("{}"))):
                are_seconds = np.array([self._evidence.unit(name) == "second" for name in names])
                expression = Calendar(names, part, np.where(are_seconds, SECONDS_PER_DAY, 1.0))
                if len(names) == 1 and are_seconds[0] and (zone := self._zone(names[0])):
                    yield replace(expression, zone=zone)
                yield expression

    def _find_zone(self, time: str) -> str | None:
        seconds, *columns = self._evidence.numbers([time, *self._names], self._rows).T
        return next(filter(None, (find_zone(seconds, hours) for hours in columns)), None)

    def _design(self, rows: Integers, *, logarithms: bool) -> Stepwise:
        """Empty cells count as 0 in a sum, and as 1 in a product."""
        numbers = np.nan_to_num(self._evidence.numbers(self._names, rows)).clip(-1e40, 1e40)
        return Stepwise(np.log(np.abs(numbers) + (numbers == 0)) if logarithms else numbers)

    def _regress(self, target: str, terms: set[str], *, logarithms: bool) -> list[_Candidate]:
        fits = partial(self._fitted, target, terms, logarithms=logarithms)
        found = [fits(self._rows, self._sampled(logarithms))]
        if found[0] and found[0].slips.any():
            # The sample may have missed a term that few rows have.
            rows = np.union1d(self._rows, np.flatnonzero(found[0].slips)[: len(self._rows) // 4])
            if len(rows) > len(self._rows):
                found.append(fits(rows, self._design(rows, logarithms=logarithms)))
        return list(filter(None, found))

    def _fitted(
        self, target: str, terms: set[str], rows: Integers, design: Stepwise, *, logarithms: bool
    ) -> _Candidate | None:
        """The best formula that these rows suggest."""
        numbers = self._evidence.frame[target].numbers[rows]
        if np.isnan(numbers).all():
            return None
        weights = _weights(numbers, logarithms=logarithms)
        candidates = np.array([name in terms for name in self._names])
        found: list[_Candidate] = []
        for _ in range(_TRIMS):
            fit = design.fit(self._names.index(target), weights, candidates)
            if fit is None or fit.unexplained > _PROMISING:
                break
            settled = (self._settle(target, fit, width, logarithms) for width in _STANDARD_ERRORS)
            found += filter(None, settled)
            # Where there are slips, needless terms may have been taken in to explain them.
            if any(not candidate.slips.any() for candidate in found):
                break
            misses = np.abs(fit.residuals)
            weights = weights * (misses <= np.quantile(misses[weights > 0], 1 - 2 * SLIPS))
        return min(found, key=_simplicity, default=None)

    def _settle(
        self, target: str, fit: LinearFit, width: float, logarithms: bool
    ) -> _Candidate | None:
        """The fit as a formula, with the roundest coefficients within `width` standard errors."""
        evidence, order = self._evidence, np.argsort(fit.columns)
        names = [self._names[index] for index in fit.columns[order]]
        slack = width * fit.errors + 1e-9 * np.abs(fit.coefficients)
        powers = np.array([*map(_simplest, fit.coefficients[order], slack[order])])
        if not powers.all():
            return None
        numbers = evidence.frame[target].numbers[self._rows]
        terms = evidence.numbers(names, self._rows)[~np.isnan(numbers)]
        numbers = numbers[~np.isnan(numbers)]
        grid = evidence.columns[target].reserved.grid
        half = grid.step / 2
        halves = np.array([evidence.columns[n].reserved.grid.step / 2 for n in names])
        expression = (_product if logarithms else _sum)(names, powers, terms, numbers, half)
        if expression is None:
            return None

        # Numbers that were never rounded may still have passed through single precision.
        is_unrounded = 50 * half < _SINGLE_PRECISION * np.abs(numbers).mean() and half < 1e-3
        noise = _SINGLE_PRECISION if is_unrounded else 1e-13
        own = partial(_tolerance, expression, half, 0 * halves, noise)
        misses = np.abs(expression.evaluate(terms) - numbers)
        exactness, tolerance = Exactness.WITHIN_ROUNDING, own
        if np.mean(misses > own(terms)) > SLIPS:
            exactness = Exactness.TERMS_ROUNDED
            tolerance = partial(_tolerance, expression, half, halves, noise)
            if np.mean(misses > tolerance(terms)) > 4 * SLIPS:
                return None
        elif is_unrounded or _stays_on_grid(expression, terms, half):
            exactness = Exactness.EXACT
        elif np.mean(misses > 0.8 * half) > 0.05:
            exactness = Exactness.ROUNDED
        if exactness and len(names) == 1 and not evidence.columns[names[0]].variable.scale:
            return None  # a rounded function of one count is a band
        if exactness and numbers.std() < _LEAST_SPREAD * np.nanmedian(tolerance(terms)):
            return None
        both = np.nan_to_num(np.column_stack([numbers, terms]))
        spreads = (np.log(np.abs(both) + (both == 0)) if logarithms else both).std(axis=0)
        cancellation = np.abs(powers) @ spreads[1:] / spreads[0]
        # A coefficient that was fitted to a few households would tell their amounts.
        fitted = [name for name, power in zip(names, powers, strict=True) if abs(power) != 1]
        if any(evidence.households(_unusual(evidence.frame[n].numbers)) < COMMON for n in fitted):
            return None
        formula = Formula(target, expression, None if is_unrounded else grid, tolerance)
        return self._tested(formula, exactness, cancellation)

    def _tested(
        self, formula: Formula, exactness: Exactness, cancellation: float
    ) -> _Candidate | None:
        frame = self._evidence.frame
        numbers = frame[formula.target].numbers
        known = ~np.isnan(numbers)
        computed = ~np.isnan(formula.expression.evaluate(formula.terms(frame)))
        telling = _unusual(np.where(computed, numbers, np.nan))
        slips = formula.broken(frame, self._evidence.layout)
        if slips.sum() > SLIPS * telling.sum():
            return None
        if self._evidence.households(telling) < LEAST_HOUSEHOLDS:
            return None
        formula = replace(
            formula, needs_terms=bool(computed[known].all()), is_filled=bool(known[computed].all())
        )
        return _Candidate(formula, slips, exactness, cancellation)


def _weights(numbers: Floats, *, logarithms: bool) -> Floats:
    """Rounding moves the logarithm of a small number most, and a slip may make a number huge."""
    sizes = np.abs(numbers if logarithms else numbers - np.nanmedian(numbers))
    if not len(positive := sizes[sizes > 0]):
        return np.zeros(len(numbers))
    shares = sizes / np.median(positive) if logarithms else np.quantile(positive, 0.95) / sizes
    weights: Floats = np.nan_to_num(np.minimum(shares, 1))
    return weights


def _simplicity(candidate: _Candidate) -> tuple[bool, int, int]:
    """Orders the formulas for one target."""
    return *candidate.rank[:2], len(candidate.formula.expression.terms)


def _consequences(name: str, formulas: list[Formula]) -> set[str]:
    """The column, and those that are computed from it, however indirectly."""
    names = {name}
    while more := {f.target for f in formulas if names & {*f.expression.terms}} - names:
        names |= more
    return names


def _unusual(numbers: Floats) -> Flags:
    """The rows with a number other than the commonest, which is often 0."""
    distinct, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    unusual: Flags = np.abs(numbers - (distinct[counts.argmax()] if len(counts) else 0)) > 0
    return unusual


def _simplest(number: float, slack: float) -> float:
    """The roundest nearby number, or the reciprocal of one, as 1 / 3600 is."""
    low, high = number - slack, number + slack
    if not (plain := roundest(low, high)):
        return 0.0
    divisor = roundest(1 / high, 1 / low)
    return 1 / divisor if _digits(divisor) < _digits(plain) else plain


def _digits(number: float) -> int:
    return len(np.format_float_scientific(number, trim="-").partition("e")[0])


def _agreed(lows: Floats, highs: Floats) -> tuple[float, float]:
    """The numbers that lie within nearly every row's bounds, or else those of the middle rows."""
    for share in (0, SLIPS, 0.25, 0.5):
        low, high = np.quantile(lows, 1 - share), np.quantile(highs, share)
        if low <= high:
            break
    return float(low), float(high)


def _sum(
    names: list[str], coefficients: Floats, terms: Floats, numbers: Floats, half: float
) -> LinearSum | None:
    rests = numbers - np.nan_to_num(terms) @ coefficients
    slack = half + 1e-13 * np.abs(numbers)
    if 2 * np.count_nonzero(np.abs(rests) <= slack) > len(rests):
        constant = 0.0
    else:
        constant = roundest(*_agreed(rests - slack, rests + slack))
    return LinearSum(names, coefficients, constant, skips_empty=bool(np.isnan(terms).any()))


def _product(
    names: list[str], exponents: Floats, terms: Floats, numbers: Floats, half: float
) -> Product | None:
    bare = Product(names, exponents, 1).evaluate(terms)
    usable = np.isfinite(numbers / bare) & (numbers != 0)
    if not usable.any():
        return None
    factors = numbers[usable] / bare[usable]
    slack = half / np.abs(bare[usable]) + _SINGLE_PRECISION * np.abs(factors)
    low, high = _agreed(factors - slack, factors + slack)
    return Product(names, exponents, _simplest(low / 2 + high / 2, high / 2 - low / 2))


def _tolerance(
    expression: LinearSum | Product, half: float, halves: Floats, noise: float, terms: Floats
) -> Floats:
    """`half` is half a unit in the target's last place, and `halves` are those of the terms."""
    errors = halves + noise * np.abs(np.nan_to_num(terms))
    if isinstance(expression, LinearSum):
        return half * (1 + 1e-6) + errors @ np.abs(expression.coefficients)
    relative = errors / np.where(np.abs(terms) > 0, np.abs(terms), np.inf)
    spread = np.expm1(relative @ np.abs(expression.exponents))
    tolerance: Floats = half * (1 + 1e-6) + np.abs(expression.evaluate(terms)) * spread
    return tolerance


def _stays_on_grid(expression: LinearSum | Product, terms: Floats, half: float) -> bool:
    """Whether it needs no rounding even for terms that no real row has together."""
    mixed = np.column_stack([np.roll(term, shift) for shift, term in enumerate(terms.T)])
    units = expression.evaluate(mixed) / (2 * half)
    return not (np.abs(units - np.rint(units)) > 1e-3).any()

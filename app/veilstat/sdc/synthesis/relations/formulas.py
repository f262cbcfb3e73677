"""A column that is computed from others: a sum, a product of powers, or a part of a date."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.sdc.synthesis.amounts import Precision
from veilstat.sdc.synthesis.constraints import Allowed
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.relations.dates import calendar_parts
from veilstat.sdc.synthesis.relations.zones import local_seconds
from veilstat.sdc.synthesis.variables import Frame, Variable


class Expression(Protocol):
    @property
    def terms(self) -> list[str]: ...

    def evaluate(self, numbers: Floats) -> Floats:
        """`numbers` has a column for each term. The result is NaN where there is none."""


@dataclass(frozen=True)
class LinearSum:
    terms: list[str]
    coefficients: Floats
    constant: float
    skips_empty: bool = False

    def evaluate(self, numbers: Floats) -> Floats:
        terms = np.nan_to_num(numbers) if self.skips_empty else numbers
        return terms @ self.coefficients + self.constant

    def __str__(self) -> str:
        parts = [
            (factor, name if abs(factor) == 1 else f"{abs(factor):.6g} * {name}")
            for name, factor in zip(self.terms, self.coefficients, strict=True)
        ]
        parts.sort(key=lambda part: part[0] < 0)
        parts += [(self.constant, f"{abs(self.constant):.10g}")] if self.constant else []
        text = " ".join(f"{'-' if factor < 0 else '+'} {part}" for factor, part in parts)
        return text.removeprefix("+ ")


@dataclass(frozen=True)
class Product:
    terms: list[str]
    exponents: Floats
    factor: float

    def evaluate(self, numbers: Floats) -> Floats:
        with np.errstate(all="ignore"):
            products = self.factor * np.prod(numbers**self.exponents, axis=1)
        return np.where(np.isfinite(products), products, np.nan)

    def __str__(self) -> str:
        powers = sorted(zip(self.terms, self.exponents, strict=True), key=lambda p: p[1] < 0)
        text = " ".join(
            f"{'/' if power < 0 else '*'} {name}" + f"^{abs(power):.6g}" * bool(abs(power) != 1)
            for name, power in powers
        )
        return f"{self.factor:.6g} {text}".removeprefix("1 * ")


def _whole_years(days: Floats) -> Floats:
    first, last = (np.dot([10_000, 100, 1], calendar_parts(column)) for column in days.T)
    years: Floats = (last - first) // 10_000
    return years


CALENDAR: Mapping[str, Callable[[Floats], Floats]] = {
    "year of {}": lambda days: calendar_parts(days[:, 0])[0],
    "quarter of {}": lambda days: (calendar_parts(days[:, 0])[1] + 2) // 3,
    "month of {}": lambda days: calendar_parts(days[:, 0])[1],
    "day of {}": lambda days: calendar_parts(days[:, 0])[2],
    "weekday of {}, from Monday as 1": lambda days: (np.floor(days[:, 0]) + 3) % 7 + 1,
    "weekday of {}, from Monday as 0": lambda days: (np.floor(days[:, 0]) + 3) % 7,
    "hour of {}": lambda days: np.floor(days[:, 0] % 1 * 24 + 1e-7),
    "whole years from {} to {}": _whole_years,
}


@dataclass(frozen=True)
class Calendar:
    terms: list[str]
    part: str
    units_a_day: Floats
    zone: str | None = None
    """For a single timestamp, the time zone in which the part is read."""

    def evaluate(self, numbers: Floats) -> Floats:
        if self.zone:
            numbers = local_seconds(numbers[:, 0], self.zone)[:, None]
        return CALENDAR[self.part](numbers / self.units_a_day)

    def __str__(self) -> str:
        return self.part.format(*self.terms) + (f", as in {self.zone}" if self.zone else "")


@dataclass(frozen=True)
class Formula:
    """A model says whether the target has a number, and the expression says which."""

    target: str
    expression: Expression
    grid: Precision | None
    """What the target is rounded to, if anything."""
    tolerance: Callable[[Floats], Floats]
    """Of the terms: how far rounding may have taken the target from the expression."""
    needs_terms: bool = False
    """Whether no real row has a number where the expression has none."""
    is_filled: bool = False
    """Whether every real row has a number where the expression has one."""

    @property
    def columns(self) -> set[str]:
        return {self.target, *self.expression.terms}

    def __str__(self) -> str:
        return f"{self.target} = {self.expression}"

    def terms(self, frame: Frame, rows: Integers | slice = slice(None)) -> Floats:
        return np.column_stack([frame[name].numbers[rows] for name in self.expression.terms])

    def broken(self, frame: Frame, layout: Layout) -> Flags:
        terms = self.terms(frame)
        misses = np.abs(self.expression.evaluate(terms) - frame[self.target].numbers)
        return misses > self.tolerance(terms)

    def allowed(self, variable: Variable, frame: Frame, layout: Layout, rows: Integers) -> Allowed:
        lacking = np.isnan(self.expression.evaluate(self.terms(frame, rows)))[:, None]
        empty = np.isnan(variable.lows)
        return Allowed(
            np.where(lacking, empty | (not self.needs_terms), ~empty | (not self.is_filled))
        )

    def compute(self, frame: Frame) -> Floats:
        numbers = self.expression.evaluate(self.terms(frame))
        return self.grid.number(self.grid.index(numbers)) if self.grid else numbers

"""Where a value falls along an axis, and which values get a tick."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.core.reports import formats

_MOST_STEPS = 5


def plain(value: float) -> str:
    """Short enough for a tick, and exact enough to tell it from the next."""
    for size, suffix in ((1e9, "bn"), (1e6, "M"), (1e4, "k")):
        if size <= abs(value) < 1e13:
            return f"{value / (1e3 if suffix == 'k' else size):.8g}{suffix}"
    return f"{value + 0.0:.8g}"


def share(value: float) -> str:
    return f"{100 * value + 0.0:.6g}%"


@dataclass(frozen=True)
class Axis:
    label: str
    format: Callable[[float], str] = plain
    """`share` shows 0.25 as 25%."""
    low: float | None = None
    high: float | None = None
    """By default the ends are round numbers that take in the data."""
    log: bool = False
    whole: bool = False
    """Put ticks on whole numbers only."""


class Scale:
    """An axis fitted to its values."""

    def __init__(self, axis: Axis, values: Floats) -> None:
        self.axis = axis
        limits = [limit for limit in (axis.low, axis.high) if limit is not None]
        known = self._linear(np.append(values, limits))
        known = known[np.isfinite(known)].clip(-1e300, 1e300)
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        if high - low <= max(1e-12 * abs(high), 1e-100):
            high = low + max(1.0, abs(low) / 10)
        self._step = _round_step((high - low) / _MOST_STEPS, whole=axis.whole or axis.log)
        self._low = math.floor(low / self._step + 1e-9) * self._step if axis.low is None else low
        self._high = math.ceil(high / self._step - 1e-9) * self._step if axis.high is None else high

    def position(self, values: Floats) -> Floats:
        """From 0 at the low end to 100 at the high end; NaN for what cannot be drawn."""
        linear = self._linear(values)
        linear = np.where(np.isfinite(linear), linear, np.nan).clip(self._low, self._high)
        return np.round(100 * ((linear - self._low) / (self._high - self._low)), 2)

    def ticks(self) -> list[tuple[float, str]]:
        first = math.ceil(self._low / self._step - 1e-9)
        last = math.floor(self._high / self._step + 1e-9)
        values = np.arange(first, last + 1, dtype=np.float64) * self._step
        if self.axis.log:
            values = 10.0 ** values[abs(values) <= 300]
        return list(zip(self.position(values).tolist(), map(self.axis.format, values), strict=True))

    def describe(self, value: float) -> str:
        return formats.percent(value) if self.axis.format is share else self.axis.format(value)

    def _linear(self, values: Floats) -> Floats:
        return np.log10(np.where(values > 0, values, np.nan)) if self.axis.log else values


def _round_step(least: float, *, whole: bool) -> float:
    least = max(least, 1.0) if whole else least
    power = 10.0 ** math.floor(math.log10(least))
    factors = (1, 2, 5, 10) if whole else (1, 2, 2.5, 5, 10)
    return next(factor * power for factor in factors if factor * power >= least * (1 - 1e-9))

"""A few values of a variable that stand for all the others.

Tests such as `age >= 18` change their outcome only at certain cuts. Each cut, and one value
between each two, therefore give every outcome that any value can. Parts of a date come round
again, so one cycle of the calendar after each cut gives every one of them.
"""

import math
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any

from veilstat.core.columns import ColumnType
from veilstat.core.values import Value
from veilstat.privacy.plan.expressions import Period

MAX_SAMPLES = 500_000
EARLIEST = datetime.fromisoformat("0001-01-01")

_ALL_TIME = datetime.fromisoformat("9999-12-31T23:59:59.999999") - EARLIEST
_DAY = timedelta(days=1)
_CLOCK = {Period.MINUTE: timedelta(minutes=1), Period.HOUR: timedelta(hours=1)}
_CYCLES: list[tuple[set[Period], timedelta]] = [
    (set(), _DAY),
    ({Period.DOW, Period.ISODOW}, 7 * _DAY),
    ({Period.DAY}, 62 * _DAY),
    ({Period.MONTH, Period.QUARTER}, 366 * _DAY),
    (set(Period), 41 * 366 * _DAY),  # by then every kind of year has come round
]


@dataclass
class SampledVariable:
    type: ColumnType
    cuts: set[Any] = field(default_factory=set)
    parts: set[Period] = field(default_factory=set)
    """The recurring parts of it that are used, if it is a date or a time."""

    def samples(self) -> list[Value | None] | None:
        """None if that would take too many."""
        values: list[Any] | None
        match self.type:
            case ColumnType.BOOLEAN:
                values = [False, True]
            case ColumnType.TEXT:
                values = ["", *self.cuts, *(cut + "\0" for cut in self.cuts)]
            case ColumnType.INTEGER:
                near = {math.floor(cut) + step for cut in self._numbers() for step in (-1, 0, 1)}
                values = [min(max(value, -(2**63)), 2**63 - 1) for value in near]
            case ColumnType.NUMBER:
                cuts = sorted(map(float, self._numbers()))
                between = (low / 2 + high / 2 for low, high in pairwise(cuts))
                values = [-math.inf, *cuts, *between, math.inf]
            case ColumnType.DATE | ColumnType.TIMESTAMP:
                values = self._times()
        return None if values is None else [*values, None]

    def _numbers(self) -> set[float]:
        return {0, *filter(math.isfinite, self.cuts)}

    def _times(self) -> list[date] | None:
        is_date = self.type is ColumnType.DATE
        tick = _DAY if is_date else timedelta.resolution
        step = next((_CLOCK[part] for part in _CLOCK if part in self.parts and not is_date), _DAY)
        cycle = next(length for parts, length in _CYCLES if self.parts - set(_CLOCK) <= parts)
        cuts = {datetime.fromisoformat(cut.isoformat()) - EARLIEST for cut in self.cuts}

        times: set[timedelta] = set()
        for low, high in pairwise(sorted({timedelta(), *cuts, _ALL_TIME})):
            times |= {low, min(low + tick, high), high}
            end = min(high, low + cycle + step) if self.parts else low
            counts = range(low // step + 1, end // step + 1)
            if len(times) + len(counts) > MAX_SAMPLES:
                return None
            times.update(step * count for count in counts)
        return [(date.min if is_date else EARLIEST) + time for time in times]

"""Stata and SPSS store dates, times and durations as numbers, which a display format explains."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_DAY = 86_400
_STATA_EPOCH = np.datetime64("1960-01-01", "s")
_SPSS_EPOCH = np.datetime64("1582-10-14", "s")
# The months before which a second was inserted. Stata's %tC counts those seconds.
_LEAP_MONTHS = np.array(
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 "  # noqa: SIM905
    "1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01".split(),
    "datetime64[M]",
)
_STATA = re.compile(r"%-?(?:t([cCdwmqh])|(d))(.*)")
_STATA_CLOCK = re.compile(r"(?:!.|[Hh][Hh]|MM|mm|SS|ss|\.s+|[aA]\.?[mM]\.?|[-.,:_/\\+ ])+")
_SPSS_DATES = {"DATE", "ADATE", "EDATE", "JDATE", "SDATE", "QYR", "MOYR", "WKYR"}
_SPSS_TIMESTAMPS = {"DATETIME", "YMDHMS"}
_SPSS_DURATIONS = {"TIME", "DTIME", "MTIME"}


@dataclass(frozen=True)
class TimeFormat:
    shows: Literal["date", "timestamp", "duration"]
    epoch: np.datetime64
    seconds: Callable[[Numbers], Numbers]
    """From the stored numbers to seconds since the epoch. A period gives its start."""


def stata_format(display: str) -> TimeFormat | None:
    """None for a plain number, as are a year (%ty) and a business or generic date (%tb, %tg)."""
    if not (found := _STATA.fullmatch(display)):
        return None
    unit = found[1] or found[2]
    if unit in "cC":
        seconds = _without_leap_seconds if unit == "C" else lambda stored: stored / 1000
        is_clock = _STATA_CLOCK.fullmatch(found[3])
        return TimeFormat("duration" if is_clock else "timestamp", _STATA_EPOCH, seconds)
    periods: dict[str, Callable[[Numbers], Numbers]] = {
        "d": lambda days: days * _DAY,
        # Every year has 52 weeks, of which the first starts on 1 January.
        "w": lambda weeks: _months(weeks // 52 * 12) + weeks % 52 * 7 * _DAY,
        "m": _months,
        "q": lambda quarters: _months(quarters * 3),
        "h": lambda halves: _months(halves * 6),
    }
    return TimeFormat("date", _STATA_EPOCH, lambda stored: periods[unit](np.floor(stored)))


def spss_format(display: str) -> TimeFormat | None:
    """None for a plain number, as are a weekday (WKDAY) and a month (MONTH)."""
    name = display.upper().rstrip("0123456789.")
    if name in _SPSS_DATES:
        return TimeFormat("date", _SPSS_EPOCH, np.asarray)
    if name in _SPSS_TIMESTAMPS:
        return TimeFormat("timestamp", _SPSS_EPOCH, np.asarray)
    return TimeFormat("duration", _SPSS_EPOCH, np.asarray) if name in _SPSS_DURATIONS else None


def _months(count: Numbers) -> Numbers:
    within_reach = np.clip(count, -1e6, 1e6).astype("timedelta64[M]")
    return _since_1960(_STATA_EPOCH.astype("datetime64[M]") + within_reach)


def _without_leap_seconds(milliseconds: Numbers) -> Numbers:
    """A leap second reads as the second before it."""
    starts = _since_1960(_LEAP_MONTHS) + np.arange(len(_LEAP_MONTHS))
    seconds = milliseconds / 1000
    return seconds - np.searchsorted(starts, seconds, side="right")


def _since_1960(months: NDArray[np.datetime64]) -> Numbers:
    return np.asarray(months.astype("datetime64[s]") - _STATA_EPOCH).astype(np.float64)

"""Statistics packages store dates, times and durations as numbers, which a format explains."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_DAY = 86_400
_STATA_EPOCH = np.datetime64("1960-01-01", "s")
_SAS_EPOCH = _STATA_EPOCH
_R_EPOCH = np.datetime64("1970-01-01", "s")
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
# Three letters before DF name a language. Some that show only a day, as DTDATE, are of timestamps.
_SAS_TIMESTAMPS = re.compile(
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WEEKV|WKDATX|YEAR|YYQC)|NLDATM\w*|\w{3}DFDT"
    r"|(B|E|IS)8601(D[NTXZ]|LX)"
)
_SAS_DATES = re.compile(
    r"DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|JULDAY|JULIAN|PDJUL[GI]"
    r"|MONNAME|MONTH|MONYY|QTRR?|WEEKDAY|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]|YEAR|YYMON|NENGO|MINGUO"
    r"|H(EB)?DATE|NLDATE\w*|\w{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(B|E|IS)8601DA"
)
_SAS_DURATIONS = re.compile(
    r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIME|NLTIMAP|(B|E|IS)8601(T[MXZ]|LZ)"
)
_R_UNITS = {"secs": 1, "mins": 60, "hours": 3600, "days": _DAY, "weeks": 7 * _DAY}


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
        "d": _days,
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


def sas_format(display: str) -> TimeFormat | None:
    """None for a plain number, and for a format of the user's own."""
    name = display.upper().rstrip("0123456789.")
    if _SAS_TIMESTAMPS.fullmatch(name):
        return TimeFormat("timestamp", _SAS_EPOCH, np.asarray)
    if _SAS_DATES.fullmatch(name):
        return TimeFormat("date", _SAS_EPOCH, _days)
    is_duration = _SAS_DURATIONS.fullmatch(name)
    return TimeFormat("duration", _SAS_EPOCH, np.asarray) if is_duration else None


def r_format(classes: Sequence[str], units: Sequence[str]) -> TimeFormat | None:
    if "Date" in classes:
        return TimeFormat("date", _R_EPOCH, _days)
    if "POSIXct" in classes:
        return TimeFormat("timestamp", _R_EPOCH, np.asarray)
    if "difftime" in classes or "ITime" in classes:
        unit = _R_UNITS[units[0]] if units else 1
        return TimeFormat("duration", _R_EPOCH, lambda stored: stored * unit)
    return None


def _days(count: Numbers) -> Numbers:
    return np.floor(count) * _DAY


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

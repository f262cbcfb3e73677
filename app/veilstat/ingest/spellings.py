"""The ways in which numbers, truth values and dates are written, and the SQL that reads them.

Each pattern means the same to Python, which chooses a spelling from examples, and to DuckDB,
which holds every cell to it.
"""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property

from veilstat.core.columns import ColumnType
from veilstat.ingest.cells import SURE_POINT, literal
from veilstat.ingest.options import DateOrder, DecimalMark

FIRST_SHORT_YEAR = 1940
COMPACT_DATE = "[1-9][0-9]{3}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])"

_TRUE = "true|wahr|vrai|verdadero|verdadeiro|vero|waar|prawda|pravda|истина"
_FALSE = "false|falsch|faux|falso|onwaar|fałsz|nepravda|ложь"

_SPACES = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})"

_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_MONTH = "(?:0?[1-9]|1[0-2])"
_YEAR = "[0-9]{4}"
_MONTH_NAME = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_MARK = r"(?:[-/]|\. ?)"
_ZONE = " ?(?:Z|UTC|GMT|([-+])([01][0-9]):?([0-5][0-9])?)"
_CLOCK = r"([0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?)(?:[.,]([0-9]{1,9}))?(?: ?([aApP][mM]))?"
_TIME = f"(?:T|,? +){_CLOCK}(?:{_ZONE})?"
_ISO_DATE = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"


@dataclass(frozen=True)
class Spelling(ABC):
    type: ColumnType
    """The narrowest type that holds what is written in this way."""
    pattern: str
    convention: DecimalMark | DateOrder | None = None
    """What must be known to read it, where another convention would read it differently."""

    def matches(self, cell: str) -> bool:
        return self._compiled.fullmatch(cell) is not None

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def matches_sql(self, cell: str) -> str:
        return f"regexp_full_match({cell}, {literal(self.pattern)})"

    @abstractmethod
    def value_sql(self, cell: str, into: ColumnType) -> str:
        """The value of a cell that matches, or NULL if `into` cannot hold it."""

    def shortcut_sql(self, cell: str, into: ColumnType) -> str:
        """The same value at a fraction of the cost for the commonest cells, else NULL."""
        return "NULL"


class Truth(Spelling):
    def value_sql(self, cell: str, into: ColumnType) -> str:
        return (
            f"regexp_full_match({cell}, {literal(f'(?i:{_TRUE}|yes|y|t|1([.,{SURE_POINT}]0)?)')})"
        )

    def shortcut_sql(self, cell: str, into: ColumnType) -> str:
        return (
            f"CASE WHEN {cell} IN ('true', 'True', 'TRUE') THEN true "
            f"WHEN {cell} IN ('false', 'False', 'FALSE') THEN false END"
        )


class Numeral(Spelling):
    def value_sql(self, cell: str, into: ColumnType) -> str:
        thousands = _SPACES + ("." if self.convention == "," else ",")
        marks = _MINUS + SURE_POINT + ("," if self.convention == "," else ".")
        digits = f"translate({cell}, {literal(marks + thousands)}, '-..')"
        number = f"TRY_CAST({digits} AS DOUBLE)"
        if into is ColumnType.NUMBER:
            return f"CASE WHEN isfinite({number}) OR {cell} ILIKE '%inf%' THEN {number} + 0.0 END"
        return (
            rf"CASE WHEN regexp_full_match({digits}, '[-+]?[0-9]+(\.0*)?') "
            f"OR ({number} = floor({number}) AND {cell} ILIKE '%e%' AND abs({number}) < 1e15) "
            f"THEN TRY_CAST({digits} AS BIGINT) END"
        )

    def shortcut_sql(self, cell: str, into: ColumnType) -> str:
        # A pattern costs more than the cast that it guards, and DuckDB's casts need a guard: they
        # take `007`, `+1`, `1_0` and `0x1F`, and round `1.5` to an integer.
        if into is ColumnType.INTEGER:
            integer = f"TRY_CAST({cell} AS BIGINT)"
            return f"CASE WHEN {integer}::VARCHAR = {cell} THEN {integer} END"
        mark = self.convention
        if mark is None:
            return "NULL"
        digits = cell if mark == "." else f"replace(replace({cell}, '.', 'x'), ',', '.')"
        number = f"TRY_CAST({digits} AS DOUBLE)"
        starts_well = (
            f"{cell} >= '1' OR prefix({cell}, '0{mark}') OR {cell} = '0' "
            f"OR ({cell} >= '-1' AND {cell} < '-:') OR prefix({cell}, '-0{mark}')"
        )
        return (
            f"CASE WHEN abs({number}) < 1e15 AND ({starts_well}) AND NOT contains({cell}, '_') "
            f"THEN {number} + 0.0 END"
        )


@dataclass(frozen=True)
class Moment(Spelling):
    short_years: bool = False

    def value_sql(self, cell: str, into: ColumnType) -> str:
        moment = self._day_sql(cell)
        if self.type is ColumnType.TIMESTAMP:
            moment = f"({moment} + {_time_sql(cell)})"
        if into is ColumnType.DATE and self.type is ColumnType.TIMESTAMP:
            return _stored_as(moment, into)
        return f"CASE WHEN year({moment}) BETWEEN 1 AND 9999 THEN {moment}::{into.value} END"

    def shortcut_sql(self, cell: str, into: ColumnType) -> str:
        plain, commonest = _ISO_DATE, ["____-__-__"]
        if into is ColumnType.TIMESTAMP and self.type is ColumnType.TIMESTAMP:
            # No other offset: the cast would drop it.
            plain += r"[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?(?:Z|\+00(?::00)?)?"
            commonest = ["____-__-__ __:__:__", "____-__-__T__:__:__Z"]
        shapes = " OR ".join(f"{cell} LIKE '{shape}'" for shape in commonest)
        return (
            f"CASE WHEN {cell} BETWEEN '1' AND '9' "
            f"AND ({shapes} OR regexp_full_match({cell}, '{plain}')) "
            f"THEN TRY_CAST({cell} AS {into.value}) END"
        )

    def _day_sql(self, cell: str) -> str:
        day = f"regexp_replace({cell}, '{_TIME}$', '')"
        words = f"regexp_replace({day}, '[-/., ]+', ' ', 'g')"
        named = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y"]
        numeric = {"dmy": ["%d %m %Y"], "mdy": ["%m %d %Y"]}.get(self.convention or "", [])
        full = (
            f"CASE WHEN regexp_matches({cell}, '^{_YEAR}') THEN try_strptime({words}, '%Y %m %d') "
            f"ELSE try_strptime({words}, {numeric + named}) END"
        )
        if not self.short_years:
            return full
        formats = [" ".join(f"%{part}" for part in self.convention or "dmy"), "%d %b %y"]
        short = f"try_strptime({words}, {formats})"
        centuries = f"(year({short}) >= {FIRST_SHORT_YEAR + 100})::INTEGER"
        return (
            f"CASE WHEN regexp_matches({day}, '{_YEAR}') THEN {full} "
            f"ELSE {short} - to_centuries({centuries}) END"
        )


class CompactMoment(Moment):
    """`20210403`, and `20210403T101500` with or without its T."""

    def value_sql(self, cell: str, into: ColumnType) -> str:
        digits = f"regexp_replace(split_part({cell}, '{SURE_POINT}', 1), '[^0-9]', '', 'g')"
        return _stored_as(f"try_strptime(rpad({digits}, 14, '0'), '%Y%m%d%H%M%S')", into)


class UnixTime(Moment):
    """Seconds since 1970, or with three, six or nine more digits their fractions."""

    def value_sql(self, cell: str, into: ColumnType) -> str:
        parts = f"regexp_extract({cell}, '^([0-9]{{9,10}})[^0-9]?([0-9]*)$', ['whole', 'part'])"
        digits = f"{parts}.whole || rpad({parts}.part, 6, '0')"
        return _stored_as(f"make_timestamp(({digits})::BIGINT)", into)


def _stored_as(moment: str, into: ColumnType) -> str:
    if into is ColumnType.DATE:
        return f"CASE WHEN {moment} = {moment}::DATE THEN {moment}::DATE END"
    return moment


def _time_sql(cell: str) -> str:
    """The interval from the day's midnight in UTC."""

    def part(group: int) -> str:
        return f"regexp_extract({cell}, '{_TIME}$', {group})"

    clock = f"coalesce(nullif({part(1)} || upper({part(3)}), ''), '0:00')"
    formats = ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p"]
    offset = f"('0' || {part(5)})::INTEGER * 60 + ('0' || {part(6)})::INTEGER"
    return (
        f"(try_strptime({clock}, {formats}) - TIMESTAMP '1900-01-01' "
        f"+ to_microseconds(rpad({part(2)}, 6, '0')::INTEGER) "
        f"- to_minutes(({part(4)} || '1')::INTEGER * ({offset})))"
    )


@cache
def spellings(*, declared: bool) -> tuple[Spelling, ...]:
    """Every spelling, the plainest first. Those for a `declared` type ask fewer questions."""
    truth = f"{_TRUE}|{_FALSE}" + (f"|yes|no|[yntf]|[01](?:[.,{SURE_POINT}]0)?" if declared else "")
    return (*_numerals(declared), Truth(ColumnType.BOOLEAN, f"(?i:{truth})"), *_moments(declared))


@cache
def widest_spellings(conventions: tuple[str | None, ...] = ()) -> tuple[Spelling, ...]:
    """Those that between them match all that any spelling does, under these conventions or all."""
    return tuple(
        spelling
        for spelling in spellings(declared=False)
        if not conventions or spelling.convention in conventions
        if isinstance(spelling, Truth) or spelling.convention
        if not isinstance(spelling, Moment)
        or (spelling.short_years and spelling.type is ColumnType.TIMESTAMP)
    )


def _numerals(declared: bool) -> list[Spelling]:
    # Left to itself, a column stays text if a number would lose something: the zeros of `007`,
    # the plus of a telephone number, or the last digits of a long identifier.
    sign = f"[-+{_MINUS}]?"
    digits = "[0-9]+" if declared else "(?:0|[1-9][0-9]*)"

    def whole(length: int) -> str:
        if declared:
            return sign + digits
        return rf"[-{_MINUS}]?(?:0|[1-9][0-9]{{0,{length - 1}}})|\+(?:0|[1-9][0-9]{{0,5}})"

    def grouped(thousands: str) -> str:
        return f"[1-9][0-9]{{0,2}}(?:[{_SPACES}{thousands}][0-9]{{3}}){{1,4}}"

    def integer(thousands: str) -> str:
        return rf"{whole(19)}|[-{_MINUS}]?(?:{grouped(thousands)}|[1-9]e\+0[5-9])"  # R's 1e+05

    def number(decimal: str, thousands: str) -> str:
        point = f"[{decimal}{SURE_POINT}]"
        fraction = f"(?:{digits}|{grouped(thousands)})?{point}[0-9]+|{digits}{point}"
        return (
            f"{whole(15)}|[-{_MINUS}]?{grouped(thousands)}|"
            f"{sign}(?:(?:{fraction}){_EXPONENT}?|{digits}{_EXPONENT}|(?i:inf|infinity))"
        )

    return [
        Numeral(ColumnType.INTEGER, integer("")),
        Numeral(ColumnType.NUMBER, number("", "")),
        Numeral(ColumnType.INTEGER, integer(","), "."),
        Numeral(ColumnType.INTEGER, integer("."), ","),
        Numeral(ColumnType.NUMBER, number(".", ","), "."),
        Numeral(ColumnType.NUMBER, number(",", "."), ","),
    ]


def _moments(declared: bool) -> list[Spelling]:
    sure = (
        f"{_YEAR}{_MARK}{_MONTH}{_MARK}{_DAY}|"
        rf"{_DAY}(?:[- ]|\. )?{_MONTH_NAME}(?:[- ]|[.,] )?{_YEAR}|"
        rf"{_MONTH_NAME}\.? {_DAY},? {_YEAR}"
    )
    named_short = f"{_DAY}[- ]{_MONTH_NAME}[- ][0-9]{{2}}"
    dmy, mdy = (f"{a}{_MARK}{b}{_MARK}{_YEAR}" for a, b in ((_DAY, _MONTH), (_MONTH, _DAY)))

    def short(*parts: str) -> str:
        # With dots, only `01.02.10` is a date: `1.2.10` is more often a program's version.
        dotted = parts if declared else [part.replace("0?", "0") for part in parts]
        return "|".join(["[-/]".join(parts), r"\.".join(dotted), named_short])

    forms: list[tuple[str, DateOrder | None, bool]] = [
        (sure, None, False),
        (f"{sure}|{named_short}", None, True),
        (f"{sure}|{dmy}", "dmy", False),
        (f"{sure}|{mdy}", "mdy", False),
        (f"{sure}|{dmy}|{short(_DAY, _MONTH, '[0-9]{2}')}", "dmy", True),
        (f"{sure}|{mdy}|{short(_MONTH, _DAY, '[0-9]{2}')}", "mdy", True),
        (f"{sure}|{short('[0-9]{2}', _MONTH, _DAY)}", "ymd", True),
    ]
    written: list[Spelling] = [
        Moment(kind, f"(?:{date}){time}", order, short_years)
        for date, order, short_years in forms
        for kind, time in ((ColumnType.DATE, ""), (ColumnType.TIMESTAMP, f"(?:{_TIME})?"))
    ]
    if not declared:  # digits alone are a number
        return written
    compact = f"{COMPACT_DATE}(?:{SURE_POINT}0|[T ]?[0-9]{{6}}Z?)?"
    unix = (
        f"[1-9][0-9]{{8,9}}(?:[.,{SURE_POINT}][0-9]{{1,9}})?|[1-9][0-9]{{9}}(?:[0-9]{{3}}){{1,3}}"
    )
    return [
        *written,
        CompactMoment(ColumnType.TIMESTAMP, compact),
        UnixTime(ColumnType.TIMESTAMP, unix),
    ]


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, in any spelling."""
    return _any_value().fullmatch(cell) is not None


@cache
def _any_value() -> re.Pattern[str]:
    values = (s for s in spellings(declared=True) if not isinstance(s, Truth))
    return re.compile("|".join(spelling.pattern for spelling in values))

"""Time frames: steps along the calendar of a time zone, or a cycle that repeats."""

import calendar
import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

MAX_FRAMES = 1000
HOUR = 3600
DAY = 24 * HOUR

_STEP = re.compile(
    r"P(?:(\d{1,3})Y)?(?:(\d{1,4})M)?(?:(\d{1,4})W)?(?:(\d{1,5})D)?"
    r"(?:T(?:(\d{1,6})H)?(?:(\d{1,7})M)?(?:(\d{1,9})S)?)?",
    re.ASCII,
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Cycle(StrEnum):
    HOUR_OF_DAY = "hour_of_day"
    DAY_OF_WEEK = "day_of_week"
    HOUR_OF_WEEK = "hour_of_week"

    @property
    def frame_seconds(self) -> int:
        return DAY if self is Cycle.DAY_OF_WEEK else HOUR

    @property
    def labels(self) -> list[str]:
        hours = [f"{hour:02}:00" for hour in range(24)]
        if self is Cycle.HOUR_OF_WEEK:
            return [f"{day} {hour}" for day in _WEEKDAYS for hour in hours]
        return hours if self is Cycle.HOUR_OF_DAY else list(_WEEKDAYS)


@dataclass(frozen=True)
class Frames:
    """The period from `start` up to `end`, cut at `cuts` or folded into a `cycle`.

    Instants are in UTC. With neither cuts nor a cycle there is one frame.
    """

    zone: ZoneInfo
    start: datetime | None = None
    end: datetime | None = None
    cuts: tuple[datetime, ...] = ()
    cycle: Cycle | None = None

    def __len__(self) -> int:
        return len(self.cycle.labels) if self.cycle else len(self.cuts) + 1

    @property
    def spans(self) -> list[tuple[datetime | None, datetime | None]]:
        """Each frame's start and end in the zone. The frames of a cycle have none."""
        if self.cycle:
            return [(None, None)] * len(self)
        edges = [edge and edge.astimezone(self.zone) for edge in (self.start, *self.cuts, self.end)]
        return list(pairwise(edges))

    @property
    def labels(self) -> list[str]:
        if self.cycle:
            return self.cycle.labels
        if not self.cuts:
            return ["Whole period"]
        starts = [start for start, _ in self.spans if start]
        if any(start.hour or start.minute or start.second for start in starts):
            seconds = ":%S" * any(start.second for start in starts)
            return [f"{start:%Y-%m-%d %H:%M{seconds} %Z}" for start in starts]
        monthly = all(start.day == 1 for start in starts)
        return [f"{start:%Y-%m}" if monthly else f"{start:%Y-%m-%d}" for start in starts]


def instant(moment: datetime, zone: ZoneInfo) -> datetime:
    """In UTC. A time without an offset is read on the zone's clock."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def calendar_cuts(
    start: datetime, end: datetime, step: str, zone: ZoneInfo
) -> tuple[datetime, ...]:
    """Months and days follow the zone's clock; hours, minutes and seconds are elapsed time."""
    match = _STEP.fullmatch(step)
    if not match or not any(int(part or 0) for part in match.groups()):
        raise ValueError("The step must be an ISO 8601 duration such as PT1H, P1D, P7D or P1M.")
    years, months, weeks, days, hours, minutes, seconds = (int(n or 0) for n in match.groups())
    clock = start.astimezone(zone)
    cuts: list[datetime] = []
    for count in range(1, MAX_FRAMES + 1):
        day = _add_months(clock, count * (12 * years + months))
        if days or weeks:
            day += count * timedelta(weeks=weeks, days=days)
        cut = day.astimezone(UTC) + count * timedelta(hours=hours, minutes=minutes, seconds=seconds)
        if cut >= end:
            return tuple(cuts)
        cuts.append(cut)
    raise ValueError(f"There are more than {MAX_FRAMES:,} frames. Lengthen the step.")


@lru_cache(maxsize=32)
def offset_changes(zone: ZoneInfo) -> tuple[list[int], list[int]]:
    """When the zone's clocks change from 1900 to 2100, and the offsets before and after.

    Both are in seconds, the first since 1970. Handing these to the engine as numbers keeps its
    own time zone tables, which may lack the zone, from failing on a row.
    """

    def offset(second: int) -> int:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=second)
        return int((moment.astimezone(zone).utcoffset() or timedelta()).total_seconds())

    days = range(-25567 * DAY, 47482 * DAY, 2 * DAY)
    changes, offsets = [], [offset(days.start)]
    for day in days:
        if offset(day) != offsets[-1]:
            before = range(day - days.step, day + 1)
            changes.append(
                before[bisect_left(before, True, key=lambda s: offset(s) != offsets[-1])]
            )
            offsets.append(offset(day))
    return changes, offsets


def _add_months(clock: datetime, months: int) -> datetime:
    """The 31st becomes the last day of a shorter month."""
    year, month = divmod(12 * clock.year + clock.month - 1 + months, 12)
    day = min(clock.day, calendar.monthrange(year, month + 1)[1])
    return clock.replace(year=year, month=month + 1, day=day)

"""Where and when a row is, as total SQL expressions."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

from sqlglot import exp

from veilstat.core.columns import ColumnType
from veilstat.core.spatial.areas import MAX_LONGITUDE
from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.frames import DAY, Frames, offset_changes
from veilstat.engines.censoring import double, wrapped
from veilstat.engines.expressions import Sql, binary, case, cast, integer

_MICROSECONDS = 10**6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Cycles are counted from a Monday before the year 1, so that no count is negative.
_FIRST_MONDAY = -719_169 * DAY


def has_fix(latitude: Sql, longitude: Sql) -> Sql:
    """A receiver with no fix writes (0, 0). Missing coordinates give NULL."""
    return exp.and_(
        latitude.between(integer(-90), integer(90)),
        longitude.between(integer(-MAX_LONGITUDE), integer(MAX_LONGITUDE)),
        exp.or_(latitude.neq(0), longitude.neq(0)),
    )


def in_box(latitude: Sql, longitude: Sql, box: Box) -> Sql:
    return exp.and_(
        latitude.between(double(box.south), double(box.north)),
        wrapped(longitude, box.seam).between(double(box.west), double(box.east)),
    )


def grid_cell(latitude: Sql, longitude: Sql, box: Box, columns: int, rows: int) -> Sql:
    """As `Grid.locate`, for a point in the box. It stays a double, since a cast could fail."""

    def index(offset: Sql, count: int, extent: float) -> Sql:
        position = exp.Floor(this=offset * double(count / extent))
        return case([(position < integer(count), position.copy())], double(count - 1))

    row = index(latitude - double(box.south), rows, box.height)
    column = index(wrapped(longitude, box.seam) - double(box.west), columns, box.width)
    return row * integer(columns) + column


def microseconds(time: Sql) -> Sql:
    """Since 1970. A date stands for its midnight."""
    return exp.UnixMicros(this=cast(time, ColumnType.TIMESTAMP))


def in_period(moment: Sql, frames: Frames, kind: ColumnType) -> Sql:
    conditions: list[Sql] = [moment.is_(exp.Null()).not_()]
    if frames.start:
        conditions.append(moment >= integer(_edge(frames.start, frames, kind)))
    if frames.end:
        conditions.append(moment < integer(_edge(frames.end, frames, kind)))
    return exp.and_(*conditions)


def frame_index(moment: Sql, frames: Frames, kind: ColumnType) -> Sql:
    """For a moment in the period."""
    if frames.cycle is None:
        cuts = [_edge(cut, frames, kind) for cut in frames.cuts]
        if frames.start and frames.end and cuts:
            start, end = (_edge(edge, frames, kind) for edge in (frames.start, frames.end))
            step = cuts[0] - start
            if step and list(islice(range(start + step, end, step), len(frames))) == cuts:
                elapsed = binary(exp.Sub, moment, integer(start))
                return binary(exp.IntDiv, elapsed, integer(step))
        return _steps(moment, cuts, range(len(frames)))
    changes, offsets = offset_changes(frames.zone) if kind is ColumnType.TIMESTAMP else ([], [0])
    shift = _steps(
        moment,
        [change * _MICROSECONDS for change in changes],
        [(offset - _FIRST_MONDAY) * _MICROSECONDS for offset in offsets],
    )
    clock = binary(exp.Add, moment.copy(), shift)
    elapsed = binary(exp.IntDiv, clock, integer(frames.cycle.frame_seconds * _MICROSECONDS))
    return binary(exp.Mod, elapsed, integer(len(frames)))


def _edge(instant: datetime, frames: Frames, kind: ColumnType) -> int:
    """Dates are days of the zone's calendar, so they are compared with its clock."""
    if kind is ColumnType.DATE:
        instant = instant.astimezone(frames.zone).replace(tzinfo=UTC)
    return (instant - _EPOCH) // timedelta(microseconds=1)


def _steps(value: Sql, cuts: Sequence[int], results: Sequence[int]) -> Sql:
    """`results[i]`, where `i` cuts are at or below the value, by binary search."""
    if not cuts:
        return integer(results[0])
    middle = len(cuts) // 2
    below = _steps(value, cuts[:middle], results[: middle + 1])
    above = _steps(value, cuts[middle + 1 :], results[middle + 1 :])
    return case([(value < integer(cuts[middle]), below)], above)

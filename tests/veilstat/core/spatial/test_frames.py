from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from veilstat.core.spatial.frames import Frames, calendar_cuts, instant, offset_changes

NEW_YORK = ZoneInfo("America/New_York")


def frames(start, end, step, zone=NEW_YORK):
    start, end = (instant(datetime.fromisoformat(edge), zone) for edge in (start, end))
    return Frames(zone, start, end, calendar_cuts(start, end, step, zone))


def hours(cut):
    edges = (cut.start, *cut.cuts, cut.end)
    return [(end - start) / timedelta(hours=1) for start, end in pairwise(edges)]


def test_days_follow_the_clock_and_hours_do_not():
    assert hours(frames("2010-03-13", "2010-03-16", "P1D")) == [24, 23, 24]
    autumn = frames("2010-11-07T00:00", "2010-11-07T03:00", "PT1H")
    assert hours(autumn) == [1, 1, 1, 1]
    assert autumn.labels[1:3] == ["2010-11-07 01:00 EDT", "2010-11-07 01:00 EST"]


def test_months_do_not_drift_after_a_short_one():
    labels = frames("2012-01-31", "2012-04-15", "P1M").labels
    assert labels == ["2012-01-31", "2012-02-29", "2012-03-31"]
    assert frames("2010-11-01", "2011-02-01", "P1M").labels == ["2010-11", "2010-12", "2011-01"]


def test_the_last_frame_ends_with_the_period():
    assert hours(frames("2010-01-01", "2010-01-10", "P1W")) == [168, 48]


@pytest.mark.parametrize("step", ["", "P", "PT", "P0D", "-P1D", "1 day", "P1.5D", "PT1M1H"])
def test_a_step_must_be_a_positive_duration(step):
    with pytest.raises(ValueError, match="ISO 8601"):
        frames("2010-01-01", "2011-01-01", step)


def test_too_many_frames_are_refused():
    with pytest.raises(ValueError, match="more than 1,000 frames"):
        frames("2010-01-01", "2099-01-01", "PT1S")


def test_offset_changes_are_exact_to_the_second():
    changes, offsets = offset_changes(NEW_YORK)
    position = changes.index(datetime(2010, 3, 14, 7, tzinfo=UTC).timestamp())
    assert offsets[position : position + 2] == [-5 * 3600, -4 * 3600]
    assert offset_changes(ZoneInfo("UTC")) == ([], [0])

import time
from datetime import datetime

import numpy as np
import pytest

from tests.support.service import unique_name
from tests.veilstat.dp.ldp.fleet import DAY, MONTH, SHIFT_DAY, live_a_month


def test_daily_intervals_follow_a_shift_though_devices_go_offline(curator):
    before, after = ["yes"] * 15 + ["no"] * 135, ["yes"] * 75 + ["no"] * 75
    points = live_a_month(
        curator.collections, unique_name("poll"), before, after, epsilon=2, values=["yes", "no"]
    )
    assert [point["reports"] for point in points] == [150] * MONTH
    rows = [point["estimates"][0] for point in points]
    truths = [0.1] * SHIFT_DAY + [0.5] * (MONTH - SHIFT_DAY)
    # At 95%, ten of thirty miss about once in a million runs. With stale values, fifteen would.
    assert (
        sum(not row["low"] <= truth <= row["high"] for row, truth in zip(rows, truths, strict=True))
        < 10
    )
    assert np.mean([row["share"] for row in rows[SHIFT_DAY:]]) == pytest.approx(0.5, abs=0.06)


def test_a_report_counts_in_the_window_that_it_names_within_the_delay(make):
    window = 100 * DAY  # so that none ends during the test
    poll, present = (
        make(window_seconds=window, max_delay_seconds=window),
        int(time.time()) // window * window,
    )

    def post(**place):
        return poll.post({"values": [0]} | place)

    assert post(window=present - 1).status_code == 200
    assert post(window=present + 5 * window).status_code == 200
    for place in ({"window": present - window - 1}, {"window": 0, "windows_late": 2}):
        assert (post(**place).status_code, post(**place).json()["field"]) == (422, "window")
    points = poll.owner.collections.series(poll.name)["points"]
    starts = [
        (datetime.fromisoformat(point["start"]).timestamp(), point["reports"]) for point in points
    ]
    assert starts == [(present - window, 1), (present, 1)]


def test_estimates_say_since_when_devices_have_kept_their_values(make):
    poll = make(epoch_seconds=36_600 * DAY)
    assert poll.owner.collections.estimates(poll.name)["values_since"] is None
    poll.post({"values": [0]})
    assert poll.owner.collections.estimates(poll.name)["values_since"] == "1970-01-01T00:00:00Z"

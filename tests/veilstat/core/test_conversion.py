from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from veilstat.core.conversion import is_ordered, to_numbers, to_text, to_weights
from veilstat.core.errors import InvalidRequest

MIDNIGHT = 1_709_164_800  # of 29 February 2024


@pytest.fixture(params=["array", "chunks", "dictionary"])
def column(request):
    def make(values, kind=None):
        cells = pa.array(values, kind)
        if request.param == "array":
            return cells
        chunks = pa.chunked_array([cells[:1], cells[1:]])
        return chunks if request.param == "chunks" else chunks.dictionary_encode()

    return make


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_are_seconds_in_utc_whatever_their_unit_and_zone(column, unit, zone):
    times = column([datetime(2024, 2, 29, 0, 0, 7), None], pa.timestamp(unit, zone))
    assert_array_equal(to_numbers(times), [MIDNIGHT + 7, nan])


@pytest.mark.parametrize(
    ("values", "kind", "numbers"),
    [
        ([date(2024, 2, 29), date(1969, 12, 31)], pa.date32(), [MIDNIGHT, -86_400]),
        ([date(2024, 2, 29), None], pa.date64(), [MIDNIGHT, nan]),
        ([datetime(1970, 1, 1, 0, 0, 1, 250_000)], None, [1.25]),
        ([time(0, 1, 30)], pa.time32("ms"), [90]),
        ([timedelta(minutes=2)], None, [120]),
        ([1.5, inf, -inf, nan, None], None, [1.5, inf, -inf, nan, nan]),
        ([2**60 + 1, None], None, [2.0**60, nan]),
        ([Decimal("1.25"), None], None, [1.25, nan]),
        ([True, False, None], None, [1, 0, nan]),
        (["-2.5", "1e3", "N", "", "inf", None], None, [-2.5, 1000, nan, nan, nan, nan]),
        (["7", "7 days"], pa.large_string(), [7, nan]),
    ],
)
def test_every_type_becomes_numbers_by_one_rule(column, values, kind, numbers):
    assert_array_equal(to_numbers(column(values, kind)), numbers)


def test_a_column_of_no_type_is_all_empty():
    assert_array_equal(to_numbers(pa.nulls(2)), [nan, nan])


def test_numbers_and_dates_are_ordered_and_labels_are_not(column):
    samples = [[1], [Decimal(1)], [date(2024, 1, 1)], ["1"], [True]]
    assert [is_ordered(column(cells)) for cells in samples] == [True, True, True, False, False]


def test_times_are_spelt_with_a_fraction_only_if_they_have_one(column):
    times = column([datetime(2024, 2, 29), datetime(2024, 2, 29, 0, 0, 0, 500_000), None])
    assert to_text(times).to_pylist() == ["2024-02-29 00:00:00", "2024-02-29 00:00:00.500000", None]


def test_weights_come_from_their_column_or_are_one(column):
    table = pa.table({"w": column([2, 0, 3])})
    assert_array_equal(to_weights(table, "w"), [2, 0, 3])
    assert_array_equal(to_weights(table, None), np.ones(3))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        *(([1.0, bad], "first in row 1") for bad in (None, nan, inf, -1.0, 1e13)),
        ([0, 0], "are all 0"),
        (["1", "2"], "must be numbers"),
        ([date(2024, 1, 1)] * 2, "must be numbers"),
    ],
)
def test_unusable_weights_are_refused(column, weights, message):
    with pytest.raises(InvalidRequest, match=message):
        to_weights(pa.table({"w": column(weights)}), "w")

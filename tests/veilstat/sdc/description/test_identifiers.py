import numpy as np
import pyarrow as pa
import pytest

from veilstat.core.coding import code_column
from veilstat.sdc.description.identifiers import find_identifiers


def kinds(values, units=None):
    return [found.kind for found in find_identifiers(pa.table({"x": values}), units)]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("someone@example.org", "email"),
        ("write to почта@пример.рф today", "email"),
        ("+44 20 7946 0958", "phone"),
        ("call +1 (202) 555-0143 first", "phone"),
        ("(202) 555-0143", "phone"),
        ("202-555-0143", "phone"),
        ("020 7946 0958", "phone"),
        ("8 (495) 000-00-00", "phone"),
        ("192.0.2.17", "ip_address"),
    ],
)
def test_contact_details_are_recognised(value, kind):
    assert kinds([value, value, None]) == [kind]


@pytest.mark.parametrize("value", ["2021-04-03", "03.04.2021", "03/04/2021", "01-01301", "00123"])
def test_dates_and_short_codes_are_not_phone_numbers(value):
    assert kinds([value] * 30) == []


def test_serial_numbers_are_near_unique_and_measurements_are_not():
    assert kinds(np.arange(100)) == ["near_unique"]
    assert kinds(np.arange(100) / 7) == []


def test_a_value_that_is_rare_only_in_the_sample_is_not_near_unique():
    assert kinds(np.arange(500_000) // 2) == []


def test_a_name_repeated_in_one_persons_rows_is_near_unique():
    people = np.arange(100) // 4
    names = [f"name {person}" for person in people]
    assert kinds(names) == []
    assert kinds(names, code_column(pa.array(people))) == ["near_unique"]

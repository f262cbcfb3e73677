import re
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import veilstat.privacy
from veilstat.privacy.contributions import ContributionBound, WeightedRows

PRIVACY = Path(veilstat.privacy.__file__).parent


def test_only_the_privacy_package_states_a_sensitivity():
    makers = {
        file.parent
        for file in PRIVACY.parent.parent.rglob("*.py")
        if re.search(r"\bBounded\(", file.read_text(encoding="utf-8"))
    }
    assert makers == {PRIVACY}


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(1, 40))
def test_a_units_items_come_close_to_its_limit_and_never_pass_it(items_of_row, cap):
    bound = ContributionBound(cap)
    rows = WeightedRows.of_units(np.zeros(len(items_of_row), dtype=int), bound)
    items = rows.split(np.repeat(np.arange(len(items_of_row)), items_of_row))
    histogram = items.histogram(np.arange(sum(items_of_row)) % 3, 3)
    expected = bound.limit * min(1, len(items_of_row) / cap)
    assert 0.9999 * expected < histogram.values.sum() <= min(expected, histogram.l1)

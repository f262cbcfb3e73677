import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilstat.privacy.timing import FIRST_STEP_SECONDS, next_step, randomised_limit


@given(st.floats(0, 86_400))
def test_a_wait_is_never_short_and_at_most_a_fifth_longer(elapsed):
    assert elapsed * (1 - 1e-12) <= next_step(elapsed) <= max(1.2 * elapsed, FIRST_STEP_SECONDS)


def test_the_steps_are_few_and_geometric():
    steps = np.unique([next_step(elapsed) for elapsed in np.geomspace(0.1, 1, 5000)])
    assert len(steps) == 14
    assert steps[1:] / steps[:-1] == pytest.approx(1.2)


def test_a_limit_is_spread_evenly_over_the_next_quarter():
    counts, _ = np.histogram([randomised_limit(600) for _ in range(5000)], 5, (600, 750))
    assert counts.sum() == 5000
    assert counts == pytest.approx(1000, abs=200)  # seven standard deviations

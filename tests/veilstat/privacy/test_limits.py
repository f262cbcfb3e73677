from fractions import Fraction

import numpy as np
import pytest

from tests.support.distributions import typical
from tests.support.local_release import meter_for
from veilstat.privacy.limits import Goal, measure_unit_sizes

TENTH = Fraction(1, 10)
SKEWS = {
    "lognormal": lambda random, units: np.ceil(random.lognormal(1.5, 1.3, units)).astype(int),
    "geometric": lambda random, units: random.geometric(0.1, units),
    "quota": lambda random, units: np.full(units, 12),
    "robots": lambda random, units: np.append(random.geometric(0.3, units), [2000] * 400),
}


@pytest.mark.parametrize("skew", SKEWS)
def test_the_chosen_cap_counts_nearly_as_well_as_the_best_fixed_one(skew):
    groups, rows = 50, SKEWS[skew](np.random.default_rng(1), 100_000)
    sizes, units = np.unique(rows, return_counts=True)

    def error(cap, epsilon):
        excess = np.maximum(sizes - cap, 0.0)
        lost = (excess @ units / groups) ** 2 + excess**2 @ units / groups
        return np.sqrt(lost + 2 * (cap / epsilon) ** 2)

    def chosen_error():
        picture = measure_unit_sizes(meter_for(), sizes, units, TENTH, TENTH)
        return error(picture.cap(Goal.TOTAL, groups, np.sqrt(2) / 0.9), 0.9)

    assert typical(chosen_error) < 1.5 * min(error(cap, 1) for cap in range(1, 3000))


def test_a_mean_gets_a_lower_cap_than_a_total():
    sizes, units = np.unique(
        SKEWS["lognormal"](np.random.default_rng(2), 50_000), return_counts=True
    )

    def caps():
        picture = measure_unit_sizes(meter_for(), sizes, units, TENTH, TENTH)
        dropped = np.maximum(sizes - 8, 0) @ units / (sizes @ units)
        return [*(picture.cap(goal, 100, 1.6) for goal in Goal), picture.dropped_share(8) - dropped]

    total, shape, misjudged = typical(caps)
    assert total > 4 * shape
    assert abs(misjudged) < 0.05

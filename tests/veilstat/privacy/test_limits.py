from fractions import Fraction

import numpy as np
import pytest

from tests.support.distributions import typical
from tests.support.local_release import meter_for
from veilstat.privacy.contributions import unit_counts
from veilstat.privacy.limits import OCTAVES, Goal, estimate_bounds, measure_unit_sizes
from veilstat.privacy.plan.terms import LOWEST_OCTAVE

TENTH = Fraction(1, 10)
SKEWS = {
    "lognormal": lambda random, units: np.ceil(random.lognormal(1.5, 1.3, units)).astype(int),
    "geometric": lambda random, units: random.geometric(0.1, units),
    "quota": lambda random, units: np.full(units, 12),
    "robots": lambda random, units: np.append(random.geometric(0.3, units), [2000] * 400),
}


def bounds_of(values, epsilon=1):
    octaves = np.ceil(np.log2(np.maximum(np.abs(values), 2.0**LOWEST_OCTAVE))) - LOWEST_OCTAVE
    places = (np.sign(values) * np.minimum(octaves, OCTAVES[-1]) - OCTAVES[0]).astype(int)
    exact = np.bincount(places, minlength=len(OCTAVES))
    return estimate_bounds(
        meter_for(epsilon=epsilon), unit_counts(exact), TENTH, TENTH, groups=1, noise=1.6
    )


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


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (17, 90, (0, 128)),
        (-900, -3, (-1024, 0)),
        (-0.02, 0.4, (-1 / 32, 0.5)),
        (0, 1e12, (0, 2**40)),
    ],
)
def test_bounds_enclose_the_values_and_ignore_a_lone_outlier(low, high, expected):
    values = np.append(np.random.default_rng(3).uniform(low, high, 40_000), 1e300)

    def ends():
        bounds = bounds_of(values)
        return bounds.low, bounds.high

    found = typical(ends)
    assert found[0] <= low < high <= found[1] <= 2 * expected[1]
    assert found[0] >= 2 * expected[0]


def test_with_no_values_the_bounds_are_marked_as_a_guess():
    guesses = [bounds_of(np.array([])) for _ in range(9)]
    assert all(guess.low < guess.high for guess in guesses)
    assert sum(guess.clamped_share is None for guess in guesses) >= 6

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from tests.support.distributions import fits
from veilstat.privacy.noise import (
    Gaussian,
    Laplace,
    Mechanism,
    _sampler,
    add_noise,
    margin,
    noisy_max,
)

FAMILIES = {"laplace": Laplace, "gaussian": Gaussian}


def probabilities(mechanism, scale):
    support = np.arange(-int(100 * scale) - 9, int(100 * scale) + 10)
    exponent = np.abs(support) / scale if mechanism == "laplace" else (support / scale) ** 2 / 2
    return support, np.exp(-exponent) / np.exp(-exponent).sum()


@pytest.mark.parametrize("mechanism", FAMILIES)
@pytest.mark.parametrize("scale", [0.8, 40.0])
def test_noise_has_its_stated_distribution_and_no_other(mechanism, scale):
    draws = add_noise(FAMILIES[mechanism](scale), np.full(20_000, 7)) - 7
    assert fits(draws, mechanism, scale)
    assert not fits(draws, mechanism, scale * 1.3)
    assert not fits(draws, mechanism, scale * 0.7)


@pytest.mark.parametrize("mechanism", FAMILIES)
@pytest.mark.parametrize("scale", [0.05, 0.7, 3.0, 250.0])
@pytest.mark.parametrize("delta", [0.025, 1e-6, 1e-30])
def test_a_tail_point_is_the_least_with_so_small_a_tail(mechanism, scale, delta):
    support, mass = probabilities(mechanism, scale)
    point = FAMILIES[mechanism](scale).tail_point(delta)
    assert mass[support >= point].sum() <= delta < mass[support >= point - 1].sum()


def test_the_tail_of_a_wide_gaussian_is_bounded_from_above():
    support, mass = probabilities("gaussian", 5000.0)
    point = Gaussian(5000.0).tail_point(1e-7)
    assert mass[support >= point].sum() <= 1e-7 < mass[support >= point - 3].sum()


@pytest.mark.parametrize("mechanism", FAMILIES)
def test_margin_and_deviation_describe_the_distribution(mechanism):
    support, mass = probabilities(mechanism, 6.5)
    noise = FAMILIES[mechanism](6.5)
    reach = margin(noise, 0.05)
    assert mass[abs(support) <= reach].sum() >= 0.95 > mass[abs(support) < reach].sum()
    assert noise.standard_deviation == pytest.approx(math.sqrt(mass @ support**2))


def test_scales_are_rounded_towards_more_noise():
    for denominator in range(1, 300):
        amount = Fraction(7, denominator)
        assert Fraction(Laplace.calibrated(2**30, amount).scale) >= 2**30 / amount
        assert 2 * amount * Fraction(Gaussian.calibrated(3, amount).scale) ** 2 >= 9


@pytest.mark.parametrize("mechanism", FAMILIES)
@pytest.mark.parametrize("sensitivity", [1, 3, 7 * 2**30])
@pytest.mark.parametrize("amount", [Fraction(1, 10**6), Fraction(1, 3), Fraction(100)])
def test_opendp_agrees_on_what_a_draw_costs(mechanism, sensitivity, amount):
    loss = _sampler(FAMILIES[mechanism].calibrated(sensitivity, amount)).map(sensitivity)
    assert amount * (1 - 1e-9) < loss <= amount


@pytest.mark.parametrize("size", [1, 64, 65, 127, 128, 1001])
def test_each_cell_keeps_its_place_and_has_a_draw_of_its_own(size):
    exact = np.arange(size) * 2**52
    draws = add_noise(Laplace(2.0**44), exact) - exact
    assert np.abs(draws).max() < 2**51
    assert len({0, *draws}) == size + 1


def test_noise_is_refused_to_floats():
    with pytest.raises(TypeError):
        add_noise(Laplace(1.0), np.array([1.5]))


def test_noise_saturates_and_does_not_wrap_around():
    assert (add_noise(Laplace(10.0), np.full(50, 2**63 - 1)) > 2**62).all()


@pytest.mark.parametrize(
    ("mechanism", "budget", "chance_of_worse"),
    [
        # Permute-and-flip at epsilon 2, and the exponential mechanism at rho = 2^2 / 8.
        (Mechanism.LAPLACE, Fraction(2), math.exp(-2) / 2),
        (Mechanism.GAUSSIAN, Fraction(1, 2), 1 / (1 + math.exp(2))),
    ],
)
def test_a_noisy_choice_loses_no_more_than_it_is_charged(mechanism, budget, chance_of_worse):
    """Scores [0, 0] give a fair coin, and one person later they may be [1, -1]."""
    draws = 5000
    worse = sum(noisy_max(np.array([1, -1]), 1, mechanism, budget) for _ in range(draws))
    assert stats.binomtest(worse, draws, chance_of_worse).pvalue > 1e-9
    assert stats.binomtest(worse, draws, chance_of_worse / 3).pvalue < 1e-9

    after, before = np.array([1 - chance_of_worse, chance_of_worse]), np.array([0.5, 0.5])
    if mechanism is Mechanism.LAPLACE:
        assert np.abs(np.log(after / before)).max() <= budget + 1e-12
    else:
        for order in (1.01, 2, 5, 20):
            for p, q in ((after, before), (before, after)):
                assert np.log(p**order @ q ** (1 - order)) / (order - 1) <= order * budget

from fractions import Fraction

import numpy as np
import pytest
from dp_accounting.pld import privacy_loss_distribution, privacy_loss_mechanism
from dp_accounting.rdp import compute_epsilon
from hypothesis import given
from hypothesis import strategies as st

from veilstat.core.errors import InvalidRequest
from veilstat.privacy.accounting import (
    Accounting,
    Budget,
    Cost,
    RequestedBudget,
    accountant_for,
    exact,
)
from veilstat.privacy.beliefs import posterior_range
from veilstat.privacy.noise import Gaussian, Mechanism
from veilstat.privacy.zcdp import epsilon_from_rho, rho_from_epsilon

LAPLACE, GAUSSIAN = Mechanism
BUDGET = Budget(Fraction(1), exact(1e-6))


def how_many_fit(accountant, requested, selects_keys=False):
    cost, total, count = accountant.price(requested, selects_keys=selects_keys), Cost(), 0
    while accountant.covers(total + cost):
        total, count = total + cost, count + 1
    return count, total


@pytest.mark.parametrize("rho", [1e-6, 0.0002, 0.02, 1.5])
@pytest.mark.parametrize("delta", [1e-4, 1e-9])
def test_the_conversion_agrees_with_googles_renyi_accountant(rho, delta):
    orders = 1 + np.geomspace(0.1, 1e5, 4000)
    theirs, _ = compute_epsilon(orders, orders * rho, delta)
    assert epsilon_from_rho(rho, delta) == pytest.approx(theirs, rel=1e-4)


@given(st.floats(1e-6, 1000), st.floats(1e-30, 1e-3))
def test_converting_there_and_back_never_passes_the_budget(epsilon, delta):
    back = epsilon_from_rho(rho_from_epsilon(epsilon, delta), delta)
    assert back <= epsilon
    assert back == pytest.approx(epsilon, rel=1e-3)


@pytest.mark.parametrize("epsilon", [0.1, 1, 8])
def test_a_discrete_gaussian_query_keeps_within_its_delta(epsilon):
    requested = RequestedBudget(GAUSSIAN, exact(epsilon), exact(1e-6))
    cost = accountant_for(Accounting.BASIC, BUDGET).price(requested, selects_keys=False)
    sigma = Gaussian.calibrated(1, cost.rho).scale
    loss = privacy_loss_mechanism.DiscreteGaussianPrivacyLoss(sigma)
    assert 1e-8 < loss.get_delta_for_epsilon(epsilon) <= 1e-6


def test_a_zcdp_budget_takes_over_110_gaussian_counts_and_still_holds():
    accountant = accountant_for(Accounting.ZCDP, BUDGET)
    count, total = how_many_fit(accountant, RequestedBudget(GAUSSIAN, rho=exact(0.0002)))
    assert count >= 110
    one = privacy_loss_distribution.from_discrete_gaussian_mechanism(50)
    spent = accountant.spent(total)
    assert one.self_compose(count).get_epsilon_for_delta(float(spent.delta)) <= spent.epsilon <= 1


@pytest.mark.parametrize("accounting", Accounting)
def test_laplace_queries_that_fit_a_budget_compose_within_it(accounting):
    count, _ = how_many_fit(
        accountant_for(accounting, BUDGET), RequestedBudget(LAPLACE, exact(0.02))
    )
    one = privacy_loss_distribution.from_discrete_laplace_mechanism(0.02)
    assert count >= 50
    assert one.self_compose(count).get_epsilon_for_delta(1e-6) <= 1


@pytest.mark.parametrize("accounting", Accounting)
@pytest.mark.parametrize("mechanism", Mechanism)
@pytest.mark.parametrize("selects_keys", [False, True])
def test_whatever_fits_is_shown_as_within_the_budget(accounting, mechanism, selects_keys):
    accountant = accountant_for(accounting, BUDGET)
    count, total = how_many_fit(accountant, RequestedBudget(mechanism, exact(0.1)), selects_keys)
    spent = accountant.spent(total)
    assert count == 10 if accounting is Accounting.BASIC else count > 0
    assert Fraction(8, 10) < spent.epsilon <= BUDGET.epsilon
    assert spent.delta <= BUDGET.delta
    assert (total.selection_delta > 0) == selects_keys
    assert accountant.spent(Cost()) == Budget(0, 0)


def test_selection_is_paid_for_before_the_gaussian_scale_is_set():
    requested = RequestedBudget(GAUSSIAN, Fraction(1), exact(1e-6))
    cost = accountant_for(Accounting.BASIC, BUDGET).price(requested, selects_keys=True)
    assert cost.selection_delta == exact(5e-7)
    assert epsilon_from_rho(float(cost.rho), 5e-7) <= 1


def test_selection_under_zcdp_may_use_half_of_delta_and_no_more():
    requested = RequestedBudget(LAPLACE, exact(0.01), exact(2e-7))
    assert (
        how_many_fit(accountant_for(Accounting.ZCDP, BUDGET), requested, selects_keys=True)[0] == 2
    )


def test_a_delta_that_is_not_needed_is_not_charged():
    requested = RequestedBudget(LAPLACE, Fraction(1), exact(1e-6))
    assert accountant_for(Accounting.BASIC, BUDGET).price(requested, selects_keys=False).delta == 0


def test_a_budget_without_delta_explains_what_it_cannot_buy():
    accountant = accountant_for(Accounting.BASIC, Budget(Fraction(1), Fraction(0)))
    with pytest.raises(InvalidRequest, match="Gaussian noise need a delta"):
        accountant.price(RequestedBudget(GAUSSIAN, Fraction(1)), selects_keys=False)
    with pytest.raises(InvalidRequest, match="does not declare need a delta"):
        accountant.price(RequestedBudget(LAPLACE, Fraction(1)), selects_keys=True)


def test_beliefs_move_by_at_most_the_odds_that_epsilon_allows():
    assert posterior_range(0.5, np.log(3)) == pytest.approx((0.25, 0.75))
    assert posterior_range(0.1, np.log(9)) == pytest.approx((1 / 82, 0.5))
    assert posterior_range(0.1, 1000) == (0, 1)

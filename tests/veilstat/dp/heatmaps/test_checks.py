import numpy as np
import pytest
from scipy import ndimage, optimize

from veilstat.dp.heatmaps.checks.comparison import DecisionRule, rates
from veilstat.dp.heatmaps.checks.quality import score
from veilstat.dp.heatmaps.checks.reconstruction import Surroundings, World, attack
from veilstat.dp.heatmaps.checks.transport import earth_movers_distance


@pytest.mark.parametrize("shape", [(6, 7), (1, 9), (5, 1)])
def test_the_distance_agrees_with_a_linear_program(shape):
    first, second = np.random.default_rng(3).dirichlet(np.full(np.prod(shape), 0.3), 2)
    places = np.indices(shape).reshape(2, -1).T * [250, 100]
    costs = np.abs(places[:, None] - places).sum(axis=2)
    eye, ones = np.eye(len(first)), np.ones(len(first))
    sums = np.vstack([np.kron(eye, ones), np.kron(ones, eye)])
    best = optimize.linprog(costs.ravel(), A_eq=sums, b_eq=np.concatenate([first, second])).fun
    found = earth_movers_distance(first.reshape(shape), second.reshape(shape), 100, 250)
    assert found == pytest.approx(best, rel=0.011)


def test_scores_of_a_perfect_a_shifted_and_a_blank_map():
    exact, open_cells = np.zeros((2, 8, 8)), np.ones((8, 8), bool)
    exact[:, 2, 2] = 5

    def scores(released):
        return tuple(score(exact, released, open_cells, (100, 200)).model_dump().values())

    assert scores(3 * exact) == pytest.approx((0, 0, 1, 1))
    assert scores(np.roll(exact, 3, axis=2)) == pytest.approx((300, 2, -1 / 63, 0), rel=0.011)
    assert scores(0 * exact)[1:3] == pytest.approx((2 - 2 / 64, 0))


def test_a_difference_counts_as_found_only_in_the_right_direction():
    rule = DecisionRule(np.ones((1, 4), bool), zones_across=4, threshold=0.1)
    exact = rule.decide(np.array([[[4.0, 2, 2, 2]]]), np.array([[[4.0, 8, 4, 4]]]))
    assert exact.tolist() == [-1, 1, 0, 0]
    found = rates(1, exact, [np.array([1, 1, 0, 0]), np.array([-1, 1, 1, 0])])
    assert (found.power, found.false_alarm_rate, found.agreement) == (0.75, 0.25, 0.75)


def attacked(publish):
    random, withheld = np.random.default_rng(0), np.zeros((14, 14), bool)
    withheld[6:9, 6:9] = True
    empty = random.gamma(2, 3, withheld.shape) * ~withheld
    surroundings = Surroundings(~withheld, withheld)

    def world(exact):
        noisy = (publish(exact, random.laplace(size=exact.shape), withheld) for _ in range(50))
        return World(exact, np.array([surroundings.observe(m[None] * ~withheld) for m in noisy]))

    return attack(surroundings, world(empty + withheld * 100 / 9), world(empty))


def test_both_attacks_flag_a_map_that_is_masked_after_smoothing():
    kriging, learned = attacked(lambda exact, noise, _: ndimage.gaussian_filter(exact + noise, 1.5))
    assert kriging.leaks
    assert learned.leaks
    assert learned.recovered > 0.8


def test_the_learned_attack_flags_a_total_that_includes_the_hidden_people():
    def scaled(exact, noise, withheld):
        return (exact + noise) * exact.sum() / exact[~withheld].sum()

    assert attacked(scaled)[1].leaks


def test_neither_attack_flags_a_map_whose_points_were_dropped_first():
    def dropped(exact, noise, withheld):
        return ndimage.gaussian_filter(exact * ~withheld + noise, 1.5)

    for outcome in attacked(dropped):
        assert not outcome.leaks
        assert outcome.recovered < 0.15

"""The algebra of margins, against dense matrices, on geographies whose areas differ in size."""

from functools import reduce

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array

from veilstat.dp.tables import fitting
from veilstat.dp.tables.least_squares import LeastSquares
from veilstat.dp.tables.margins import JointAxis, Margins, WantedTable
from veilstat.dp.tables.strategy import choose_shares
from veilstat.privacy.noise import Mechanism


def axis(*levels):
    return JointAxis([np.zeros(len(levels[0]), int), *map(np.array, levels)])


PLACE = axis([0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 2, 3], range(7))
AGE = axis([0, 1, 1, 1], range(4))
SEX = axis(range(2))
MARGINS = Margins([PLACE, AGE, SEX])


def margin(levels, margins=MARGINS, weight=1):
    pairs = zip(margins.axes, levels, strict=True)
    return WantedTable([own.sums[level] for own, level in pairs], levels, weight)


def matrix(table):
    return reduce(np.kron, [members.toarray() for members in table.members])


def draws_to_cells(estimator, table):
    """The weight of each draw in each cell, with the draws' standard deviations."""
    shapes = {
        levels: margin(levels).of(np.zeros(MARGINS.shape)).shape for levels in estimator.noise
    }
    weights, deviations = [], []
    for levels, shape in shapes.items():
        for one in np.eye(np.prod(shape)):
            weights.append(table.of(estimator.joint({levels: one.reshape(shape)})).ravel())
            deviations.append(estimator.noise[levels])
    return np.array(weights).T, np.array(deviations)


@pytest.mark.parametrize("seed", range(3))
def test_estimates_are_unbiased_and_have_the_stated_variance(seed):
    random = np.random.default_rng(seed)
    measured = [(2, 2, 0), *(tuple(random.integers(MARGINS.level_counts)) for _ in range(3))]
    estimator = LeastSquares(MARGINS, {levels: random.uniform(1, 9) for levels in measured})
    ranges = csr_array(np.array([[1, 1, 0, 0], [0, 1, 1, 1]]))
    for table in (
        WantedTable([PLACE.sums[1], ranges, SEX.sums[0]], (1, 2, 0)),
        margin(measured[1]),
    ):
        weights, deviations = draws_to_cells(estimator, table)
        strategy = np.vstack([matrix(margin(levels)) for levels in estimator.noise])
        assert weights @ strategy == pytest.approx(matrix(table), abs=1e-9)
        variances = (weights**2) @ deviations**2
        assert estimator.variances(table).ravel() == pytest.approx(variances)
        assert estimator.standard_error(table) == pytest.approx(variances.mean() ** 0.5)


@pytest.mark.parametrize("mechanism", Mechanism)
def test_shares_add_up_show_every_table_and_follow_the_weights(mechanism):
    def errors(weight):
        tables = [margin((3, 0, 0), weight=weight), margin((0, 2, 1)), margin((1, 0, 1))]
        shares = choose_shares(MARGINS, tables, mechanism)
        assert sum(shares.values()) == 1
        power = 0.5 if mechanism is Mechanism.GAUSSIAN else 1
        estimator = LeastSquares(MARGINS, {k: float(s) ** -power for k, s in shares.items()})
        assert all(estimator.precisions[table.levels] > 0 for table in tables)
        return np.array([estimator.standard_error(table) for table in tables]) / 3**power

    assert np.mean(errors(1) ** 2) < 1  # which is the error of a third for each table
    assert errors(1000)[0] < errors(1)[0] < errors(1e-3)[0]


def test_the_fit_is_the_nearest_table_with_no_negative_cell(monkeypatch):
    monkeypatch.setattr(fitting, "_MAIN_WEIGHT", 1)
    monkeypatch.setattr(fitting, "_TOTAL_WEIGHT", 1)
    random, margins = np.random.default_rng(0), Margins([axis(range(6)), axis(range(5))])
    noise = {(1, 1): 4.0, (1, 0): 2.0, (0, 0): 1.0}
    truth = random.poisson(10, margins.shape) * (random.random(margins.shape) < 0.3)
    noisy = {k: random.normal(margin(k, margins).of(truth), s) for k, s in noise.items()}
    estimator, zeros = LeastSquares(margins, noise), np.zeros(margins.shape)
    fitted = fitting.fit(margins, estimator.joint(noisy), estimator.precisions, zeros, zeros + 1e9)
    design = np.vstack([matrix(margin(k, margins)) / s for k, s in noise.items()])
    best, _ = nnls(design, np.concatenate([noisy[k].ravel() / s for k, s in noise.items()]))
    assert (best == 0).sum() > 5
    assert fitted.ravel() == pytest.approx(best, abs=0.01)


def test_rounding_many_fractions_hardly_moves_their_margins():
    margins = Margins([axis(range(12)), axis(range(20)), axis(range(40))])
    joint = np.random.default_rng(0).exponential(0.3, margins.shape)
    published = [(1, 1, 0), (0, 1, 1), (1, 0, 0), (0, 0, 0)]
    whole = fitting.rounded(margins, joint, published)
    assert np.abs(whole - joint).max() < 1
    for levels in published:  # rounding each at random would move these by 1.5 to 40
        errors = margin(levels, margins).of(whole - joint)
        assert np.sqrt(np.mean(errors**2)) < (1.2 if errors.size > 100 else 5)

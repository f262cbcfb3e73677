from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.distributions import could_cover
from tests.support.local_release import quick_meters
from veilstat.privacy import ladder_reading
from veilstat.privacy.contributions import ContributionBound, WeightedRows, median_scores
from veilstat.privacy.estimate import ALPHA
from veilstat.privacy.ladder import NUMBER_RUNGS, Ladder
from veilstat.privacy.plan.terms import GRID

ALL = Fraction(1)
SHAPES = {
    "even": lambda random: random.uniform(0, 70, 5000),
    "lognormal": lambda random: random.lognormal(3, 1.5, 5000),
    "pareto": lambda random: 1 + random.pareto(1.3, 20_000),
    "both signs": lambda random: random.standard_t(2, 5000),
    "sparse": lambda random: random.exponential(900, 20_000) * (random.random(20_000) < 0.01),
    "a few losses": lambda random: np.repeat([3.0, -7e5], [9000, 60]),
}


def ladder_of(*groups):
    def one(values):
        rows = WeightedRows(np.full(len(values), GRID), ContributionBound(1))
        return Ladder.of_values(np.asarray(values, float), rows, NUMBER_RUNGS).cells.values

    cells = ContributionBound(1).totals(np.concatenate([one(values) for values in groups]))
    return Ladder(NUMBER_RUNGS, cells, GRID)


def intervals(ladder, draws, mechanism="laplace"):
    totals = (ladder.measure(meter, ALL).total() for meter in quick_meters(draws, mechanism))
    return np.array([total.estimate().interval(ALPHA) for total in totals]).swapaxes(0, 1)


def covered(shape, mechanism="laplace"):
    found = []
    for seed in range(10):
        values = SHAPES[shape](np.random.default_rng(seed))
        lows, highs = intervals(ladder_of(values), 15, mechanism)
        assert np.isfinite(highs - lows).mean() > 0.7
        found += list((lows <= values.sum()) & (values.sum() <= highs))
    return found


@given(st.lists(st.floats(-1e15, 1e15), max_size=20))
def test_heights_times_cells_are_the_unclipped_total(values):
    [cells] = ladder_of(values).cells.values
    assert (cells >= 0).all()
    assert cells.sum() == len(values) * GRID
    positive, negative = cells @ NUMBER_RUNGS.heights / GRID
    assert positive - negative == pytest.approx(sum(values), abs=1e-8 * (1 + np.abs(values).sum()))


@given(st.lists(st.floats(allow_nan=False), max_size=9), st.floats(allow_nan=False), st.floats(0))
def test_a_unit_moves_a_shortened_ladder_by_its_weight_and_no_more(others, value, near):
    rungs = NUMBER_RUNGS.around(min(near, 1e300))
    before, after = (ladder_of(rows)._shortened(rungs) for rows in (others, [*others, value]))
    assert np.abs(after.cells.values - before.cells.values).sum() == after.cells.l1


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_the_true_total(shape, mechanism):
    assert could_cover(covered(shape, mechanism), 0.95)


def test_the_coverage_test_catches_an_interval_that_forgets_the_unseen_tail(monkeypatch):
    monkeypatch.setattr(ladder_reading._Cells, "tail", lambda _self, top: np.zeros(top.shape))
    assert not could_cover(covered("pareto"), 0.95)


@pytest.mark.parametrize("groups", [1, 15, 300])
@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_noise_alone_gives_no_number(groups, mechanism):
    ladder = ladder_of(*[[0.0] * 500] * groups)
    for meter in quick_meters(100, mechanism):
        assert np.isnan(ladder.measure(meter, ALL).total().values).all()


@pytest.mark.parametrize(("groups", "outlier"), [(1, np.inf), (1, 1e300), (100, 1e12)])
def test_values_beyond_the_last_rung_open_the_interval(groups, outlier):
    ladder = ladder_of([5.0] * 900 + [outlier] * 60, *[[5.0] * 900] * (groups - 1))
    lows, highs = intervals(ladder, 20)
    assert np.isinf(highs[:, 0]).all()
    assert np.isfinite(lows[:, 0]).mean() > 0.8


def test_outliers_that_only_the_groups_together_show_are_shared_among_them():
    ladder = ladder_of(*[[2.0] * 400 + [3000.0] * 6] * 20)
    totals = [ladder.measure(meter, ALL).total().values.sum() for meter in quick_meters(25)]
    assert np.median(totals) == pytest.approx(20 * 18_800, rel=0.1)


@given(
    st.lists(st.integers(0, 50), min_size=12, max_size=12),
    st.lists(st.integers(0, 9), min_size=12, max_size=12),
)
def test_a_unit_moves_a_groups_median_scores_by_no_more_than_it_adds_there(others, added):
    others, added = np.reshape(others, (2, 6)), np.reshape(added, (2, 6))
    before, after = (
        median_scores(ContributionBound(1).totals(x)) for x in (others, others + added)
    )
    assert (np.abs(after.values - before.values).max(axis=1) <= added.sum(axis=1)).all()
    assert (before.values.max(axis=1) == 0).all()


def test_a_faint_groups_tail_is_no_larger_than_that_of_all_groups():
    small = [1.0, 2.0, 4.0] * 2
    ladder = ladder_of(small, *[small * 60] * 3)
    _, highs = intervals(ladder, 25)
    assert sum(small) < np.median(highs[:, 0]) < 10 * sum(small)

"""What a private file keeps of each column's values, and what its result says was lost."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.local_release import (
    quick_meters,
)
from veilstat.core.columns import ColumnType
from veilstat.dp.histograms import Measurer
from veilstat.dp.synthesis import aim
from veilstat.dp.synthesis.bins import Rounding, Span, make_scale
from veilstat.dp.synthesis.ranges import find_span
from veilstat.privacy.contributions import ContributionBound, WeightedRows
from veilstat.privacy.unit_sizes import NoisySizes

NO_HEAPS = np.zeros(0)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def one_round(monkeypatch):
    """That is enough for looking at single columns."""
    monkeypatch.setattr(aim, "round_count", lambda _: 1)


def test_a_wide_survey_keeps_its_heaps_its_spread_and_its_codes(synthesise, random):
    heights, rows = random.normal(169, 10, 5000), 5000
    heights = np.where(random.random(rows) < 0.35, heights.round(-1), heights.round()).astype(int)
    smoked = random.choice([-8, 5, 10, 20, 30], rows, p=[0.72, 0.06, 0.06, 0.1, 0.06])
    answers = {f"q{number}": random.choice(["y", "n"], rows) for number in range(30)}
    made, _ = synthesise({"height": heights, "smoked": smoked, **answers})
    assert made.height.std() == pytest.approx(heights.std(), rel=0.4)
    assert (made.height == 170).mean() == pytest.approx((heights == 170).mean(), abs=0.06)
    assert (made.smoked == -8).mean() == pytest.approx(0.72, abs=0.12)
    assert set(made.smoked) == set(smoked)


@pytest.mark.parametrize("kind", [int, str])
def test_numbers_that_are_nearly_all_frequent_keep_their_order(synthesise, random, kind):
    """Only four ages are too rare to be selected, and they say nothing of the column's span."""
    ages = np.arange(1, 91).repeat(np.where(np.arange(90) < 60, 500, 400))
    ages = ages[(ages < 5) | (ages > 8) | (random.random(len(ages)) < 0.2)]
    made, _ = synthesise({"age": ages.astype(kind), "retired": ages >= 65})
    assert made.retired[made.age >= 70].mean() > 0.9
    assert made.retired[made.age < 60].mean() < 0.05


def test_declared_bounds_keep_a_code_apart_from_its_neighbours(synthesise, random):
    smoked = np.where(random.random(5000) < 0.7, -8, random.integers(1, 41, 5000))
    made, _ = synthesise({"smoked": smoked}, columns={"smoked": {"bounds": [-8, 40]}})
    assert (made.smoked == -8).mean() == pytest.approx(0.7, abs=0.05)
    assert made.smoked.between(-7, -1).mean() < 0.02


def test_a_code_far_beyond_the_amounts_stays_a_code(synthesise, random):
    hours = np.where(random.random(8000) < 0.1, 9999, random.normal(38, 8, 8000).round(1))
    made, _ = synthesise({"hours": hours})
    assert (made.hours == 9999).mean() == pytest.approx(0.1, abs=0.02)
    assert made.hours[made.hours != 9999].std() == pytest.approx(8, rel=0.2)


@pytest.mark.parametrize(
    "policy", [{}, {"price": {"bounds": [0, 1000]}}], ids=["found", "declared"]
)
def test_prices_keep_two_decimals_and_their_share_of_round_ones(synthesise, random, policy):
    prices = random.lognormal(3, 1, 20_000)
    prices = np.where(random.random(20_000) < 0.4, np.ceil(prices), prices.round(2))
    made = synthesise({"price": prices}, columns=policy)[0].price.dropna()
    assert (made == made.round(2)).all()
    assert (made % 1 == 0).mean() == pytest.approx(0.4, abs=0.15)
    assert made.mean() == pytest.approx(prices.mean(), rel=0.2)


def test_a_small_group_far_above_the_rest_is_kept(synthesise, random):
    pay = np.append(random.normal(40_000, 5000, 20_000), random.normal(600_000, 50_000, 300))
    made, _ = synthesise({"pay": pay.round()})
    assert (made.pay > 300_000).sum() == pytest.approx(300, rel=0.4)
    assert made.pay.min() >= 0


def test_a_tail_that_the_range_misses_is_left_empty_and_reported(synthesise, random):
    # Spread over so many magnitudes that none of them stands out.
    amounts = np.append(random.normal(100, 10, 20_000), 10 ** random.uniform(5, 15, 600))
    made, result = synthesise({"amount": amounts.round(2)})
    assert made.amount.isna().sum() + (made.amount > 10**4).sum() == pytest.approx(600, rel=0.2)
    assert result.domains[0].lost_share == pytest.approx(made.amount.isna().mean(), abs=0.005)
    assert "too far from the rest" in result.notes[0]


def test_values_too_rare_to_release_are_counted_in_the_result(synthesise, random):
    popularity = 1 / np.arange(1, 581) ** 1.7
    jobs = random.choice([f"job {n}" for n in range(580)], 50_000, p=popularity / popularity.sum())
    made, result = synthesise({"job": jobs})
    lost = 1 - np.isin(jobs, made.job.dropna().unique()).mean()
    assert lost < 0.1
    assert result.domains[0].lost_share == pytest.approx(lost, abs=0.005)
    assert f"leaves {result.domains[0].levels} values" in result.notes[0]


def test_declared_values_that_the_noise_hides_are_counted_too(synthesise, random):
    names = [f"job {n}" for n in range(580)]
    columns = {"job": {"values": names}}
    _, result = synthesise({"job": random.choice(names, 1000)}, columns=columns)
    assert f"{result.domains[0].levels} of the 580 declared values" in result.notes[0]


def test_a_cap_that_the_service_chose_does_not_shrink_the_file(synthesise, random, monkeypatch):
    monkeypatch.setattr(NoisySizes, "cap_for_counts", lambda *_: 4)  # which keeps a third
    users = np.arange(3000).repeat(random.geometric(0.1, 3000))
    table = {"user": users, "paid": random.random(len(users)) < 0.5}
    made, _ = synthesise(table, epsilon=8, privacy_unit="user")
    assert len(made) == pytest.approx(len(users), rel=0.3)


@pytest.mark.parametrize("ends", [(2001, 2010), (1.58e9, 1.64e9), (-74.3, -73.7)])
def test_numbers_far_from_zero_always_get_a_span_of_their_own_size(random, ends):
    numbers = random.uniform(*ends, 3000)
    rows = WeightedRows.of_units(np.arange(3000), ContributionBound(1))
    for meter in quick_meters(50, "gaussian"):
        span = find_span(Measurer(meter, rows), numbers, ColumnType.NUMBER, Fraction(1, 40))
        assert 0.5 < (span.high - span.low) / np.ptp(numbers) < 4


@pytest.mark.parametrize("step", [Fraction(1), Fraction(1, 100)])
@pytest.mark.parametrize(
    "bounds", [(0, 99), (17, 90), (-1e4, 1.5e6), (0, 1), (-5e9, -3), (1990, 2025), (-1e12, 1e12)]
)
def test_ranges_tile_the_bounds_and_a_draw_stays_in_its_range(random, bounds, step):
    heaps = np.unique(random.uniform(*bounds, 3).round() + np.array([0, 0, 0.125])).clip(*bounds)
    rounding = Rounding(step, {Fraction(10): 0.3})
    scale = make_scale(Span(*bounds, True), rounding, np.unique(heaps), count=20, limits=bounds)
    assert (scale.lows[0], scale.highs[-1]) == bounds
    assert (scale.lows <= scale.highs).all()
    assert (scale.lows[1:] > scale.highs[:-1]).all()
    assert len(scale.lows) < 70
    assert np.array_equal(scale.highs[scale.locate(heaps)], heaps)
    assert scale.locate(random.uniform(*bounds, 1000)).max() < len(scale.lows)
    ranges = np.arange(len(scale.lows)).repeat(50)
    assert np.array_equal(scale.locate(scale.draw(ranges, random)), ranges)


def test_zero_has_a_range_of_its_own_among_amounts():
    span, rounding = Span(0, 250_000, True), Rounding(Fraction(1, 100), {})
    scale = make_scale(span, rounding, NO_HEAPS, count=20, limits=(0, 250_000))
    assert scale.lows[0] == scale.highs[0] == 0

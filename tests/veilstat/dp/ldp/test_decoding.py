from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from tests.veilstat.dp.ldp.populations import (
    PAPER,
    coverage,
    l1_error,
    names,
    one_time_rappor,
    rappor_tally,
    sparse_shares,
    trials,
)
from veilstat.dp.ldp.candidates import hash_candidates
from veilstat.dp.ldp.decoding import (
    RapporDecoder,
    decode_dictionary,
    detections,
    intervals,
    most_repeats,
)
from veilstat.dp.ldp.design import plan
from veilstat.dp.ldp.schemas import CollectionPlanRequest
from veilstat.dp.ldp.simulation import zipf_shares
from veilstat.dp.ldp.tally import Tally, shape
from veilstat_client.randomizers import Dictionary, Rappor


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize(
    ("randomizer", "size", "runs", "most"),
    [
        (Dictionary("rr", 1, names(100)), 100, 60, 0.27),
        (Dictionary("oue", 1, names(100)), 100, 20, 0.13),
        (one_time_rappor(1), 100, 15, 0.17),
        (one_time_rappor(3), 1000, 6, 0.29),
    ],
)
def test_zipf_shares_are_close_and_their_intervals_cover(randomizer, size, runs, most):
    shares = zipf_shares(size)
    results = trials(randomizer, shares, runs)
    assert l1_error(results, shares) <= most
    assert 0.93 <= coverage(results, shares) <= 0.98


def test_rappor_detects_the_common_values_and_few_absent_ones():
    shares = sparse_shares()
    detected = np.array([one.detected for one in trials(PAPER, shares, 20)])
    assert detected.sum(axis=1).mean() >= 42
    assert detected[:, shares == 0].sum() / detected.sum() <= 0.05


@pytest.mark.parametrize("randomizer", [Dictionary("rr", 2, names(8)), replace(PAPER, k=16, m=4)])
def test_intervals_allow_for_the_same_devices_in_every_window(randomizer):
    shares, crowd = zipf_shares(8), {"devices": 50_000, "windows": 30}
    assert 0.93 <= coverage(trials(randomizer, shares, 70, **crowd), shares) <= 0.98
    if isinstance(randomizer, Dictionary):
        assert coverage(trials(randomizer, shares, 20, repeats=1, **crowd), shares) < 0.5


@pytest.mark.parametrize("windows", [1, 30])
def test_a_large_rappor_filter_shows_whether_devices_repeated(windows):
    shares = zipf_shares(100)
    results = trials(PAPER, shares, 10, devices=10**5, windows=windows, repeats=30)
    assert 0.93 <= coverage(results, shares) <= 0.98


def test_windows_share_no_more_devices_than_the_smaller_has():
    assert most_repeats([500] * 30) == 30
    assert most_repeats([1000, 10]) == pytest.approx((990 + 10 * 2**2) / 1010)
    assert most_repeats([]) == 1


@pytest.mark.parametrize("listed", [slice(3, None), slice(1, None, 2), slice(0, 40)])
def test_values_that_the_candidates_miss_are_unexplained_and_do_no_harm(listed):
    shares = zipf_shares(200)
    results = trials(one_time_rappor(3), shares, 10, listed=listed)
    assert coverage(results, shares[listed]) >= 0.92
    assert np.mean([one.high - one.low for one in results]) < 0.005
    unexplained = np.mean([one.unexplained.share for one in results])
    assert unexplained == pytest.approx(1 - shares[listed].sum(), abs=0.03)


def test_common_values_that_nobody_listed_are_not_taken_for_candidates():
    rappor, random, alarms = one_time_rappor(3), np.random.default_rng(5), 0
    decoder = RapporDecoder(rappor, hash_candidates(rappor, names(100, "absent")))
    for run in range(60):
        tally = rappor_tally(rappor, names(50, f"real{run}-"), zipf_shares(50), 10**6, random)
        alarms += decoder.decode(tally).detected.any()
    assert alarms <= 6


def test_more_candidates_than_equations():
    shares = np.concatenate([zipf_shares(20), np.zeros(9980)])
    [result] = trials(one_time_rappor(3), shares, 1)
    assert result.detected[:20].all()
    assert result.detected[20:].sum() <= 4
    assert 0.93 <= coverage([result], shares) <= 0.98
    assert result.shares[:20] == pytest.approx(shares[:20], abs=0.005)


def test_candidates_with_the_same_filters_are_named_and_share_one_estimate():
    rappor = one_time_rappor(4, k=16, h=1, m=1)
    same = (
        pair
        for pair in combinations(names(20), 2)
        if len({*map(bytes, hash_candidates(rappor, pair))}) == 1
    )
    values = [*next(same), "another"]
    tally = rappor_tally(rappor, values, [0.7, 0, 0.3], 10**5, np.random.default_rng(1))
    result = RapporDecoder(rappor, hash_candidates(rappor, values)).decode(tally)
    assert result.indistinguishable == [[0, 1]]
    assert result.shares == pytest.approx([0.35, 0.35, 0.3], abs=0.02)
    assert result.detected.tolist() == [False, False, True]
    assert result.low[:2].tolist() == [0, 0]
    assert result.high[:2] == pytest.approx([0.7, 0.7], abs=0.02)


def test_candidates_whose_filters_add_up_alike_are_named_too():
    rappor = one_time_rappor(4, k=32, h=2, m=1)
    square = np.array([[0, 1], [2, 3], [0, 2], [1, 3], [8, 9]])
    ones = np.where(np.arange(32) < 4, 500, 1000 * rappor.rates[0]).astype(int)
    result = RapporDecoder(rappor, square).decode(Tally(np.array([[1000, *ones]])))
    assert result.indistinguishable == [[0, 1, 2, 3]]


@pytest.mark.parametrize("shares", [[0.4, 0.3, 0.2, 0.1], [0.3], [0]])
def test_a_map_with_a_bit_for_each_value_decodes(shares):
    rappor = one_time_rappor(2, k=len(shares), h=1, m=1)
    absent, present = rappor.rates
    ones = np.round(10**6 * (absent + (present - absent) * np.array(shares))).astype(int)
    decoder = RapporDecoder(rappor, np.arange(len(shares))[:, None])
    result = decoder.decode(Tally(np.array([[10**6, *ones]])))
    assert result.shares == pytest.approx(shares, abs=0.002)
    assert (result.indistinguishable, result.unexplained.high) == ([], 1)


def test_nobody_says_yes():
    results = trials(Dictionary("rr", 1, ("yes", "no")), [0, 1], 200, devices=10_000)
    assert max(one.shares[0] for one in results) < 0.04
    assert min(one.high[0] for one in results) > 0.001
    assert np.mean([one.detected[0] for one in results]) < 0.1


@pytest.mark.parametrize("truth", [0, 0.0003, 0.001, 0.002, 0.5, 0.999, 1])
def test_intervals_cover_95_percent_even_at_the_ends(truth):
    estimates = np.random.default_rng(3).normal(truth, 0.001, 100_000)
    low, high = intervals(estimates, np.full_like(estimates, 0.001))
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.95, abs=0.004)
    assert (high > low).all()


def test_detection_steps_up():
    # One-sided p-values of 0.023, 0.024, 0.04 and 0.5, against bars of 0.0125, 0.025, 0.0375, 0.05.
    found = detections(np.array([2.0, 1.98, 1.75, 0]), np.ones(4))
    assert found.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("design", "randomizer"),
    [
        ({"mechanism": "rr", "epsilon": 1}, Dictionary("rr", 1, names(20))),
        ({"epsilon": 1}, Dictionary("oue", 1, names(20))),
        ({"epsilon": 3, "rappor": {"h": 2, "m": 16}}, one_time_rappor(3)),
    ],
)
def test_the_planned_reports_give_the_wanted_margin(design, randomizer):
    shares = zipf_shares(20)
    planned = plan(CollectionPlanRequest(**design, size=20, margin=0.01, share=shares[0]))
    [result] = trials(randomizer, shares, 1, devices=planned.reports)
    assert (result.high[0] - result.low[0]) / 2 == pytest.approx(0.01, rel=0.06)


@settings(max_examples=80)
@given(
    randomizer=st.one_of(
        st.builds(Dictionary, st.just("oue"), st.sampled_from([0.001, 1, 100]), st.just(names(3))),
        st.builds(
            Rappor,
            k=st.integers(1, 9),
            h=st.integers(1, 16),
            m=st.integers(1, 3),
            p=st.sampled_from([0, 0.5, 0.9]),
            q=st.sampled_from([0.75, 1]),
            f=st.sampled_from([0.1, 0.99]),
        ),
    ),
    candidates=st.integers(1, 40),
    data=st.data(),
)
def test_any_tally_even_a_forged_one_gives_ordered_shares(randomizer, candidates, data):
    cohorts, width = shape(randomizer)
    sizes = [data.draw(st.sampled_from([0, 1, 7, 10**12])) for _ in range(cohorts)]
    rows = [[n, *(data.draw(st.sampled_from([0, n // 2, n])) for _ in range(width))] for n in sizes]
    if isinstance(randomizer, Rappor):
        decoder = RapporDecoder(randomizer, hash_candidates(randomizer, names(candidates)))
        result = decoder.decode(Tally(np.array(rows)))
    else:
        result = decode_dictionary(randomizer, Tally(np.array(rows)))
    ends = np.zeros_like(result.low), np.ones_like(result.low)
    assert (np.diff([ends[0], result.low, result.shares, result.high, ends[1]], axis=0) >= 0).all()
    if result.unexplained:
        assert result.shares.sum() + result.unexplained.share <= 1 + 1e-9
    else:
        assert result.shares.sum() == pytest.approx(1)


def test_with_no_reports_no_share_is_said_to_be_unexplained():
    decoder = RapporDecoder(PAPER, hash_candidates(PAPER, ["a", "b"]))
    unexplained = decoder.decode(Tally.empty(PAPER)).unexplained
    assert (unexplained.share, unexplained.low, unexplained.high) == (0, 0, 1)

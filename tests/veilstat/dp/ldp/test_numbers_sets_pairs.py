"""Estimates of numbers, sets and pairs. Tallies are drawn from seeds."""

import math

import numpy as np
import pytest

from tests.veilstat.dp.ldp.populations import (
    best_known_variance,
    coverage,
    dictionary_tally,
    names,
    wave_tally,
)
from veilstat.dp.ldp.decoding import decode_dictionary, decode_question
from veilstat.dp.ldp.design import usual_width
from veilstat.dp.ldp.numbers import decode_numbers
from veilstat.dp.ldp.schemas import ReportBatch
from veilstat.dp.ldp.tally import Tally, check_batch, sum_batches
from veilstat_client import InvalidRequest
from veilstat_client.randomizers import (
    Choices,
    ItemSet,
    Pair,
    SquareWave,
    from_config,
    uniform_draws,
)

_random = np.random.default_rng(0)
POPULATIONS = {
    "skewed": _random.lognormal(3.8, 0.8, 5000).clip(0, 600),
    "central": _random.normal(300, 40, 5000),
    "even": _random.uniform(0, 600, 5000),
    "piled": _random.choice([0, 240, 600], 5000, p=[0.3, 0.5, 0.2]),
    "on both bounds": np.array([0, 600]),
}


@pytest.mark.parametrize("numbers", POPULATIONS.values(), ids=POPULATIONS)
def test_the_mean_is_about_as_good_as_the_better_of_duchis_and_the_piecewise_mechanism(numbers):
    random, devices = np.random.default_rng(1), 10**6
    for epsilon in (0.5, 1, 1.5, 2, 3, 4):
        wave = SquareWave(epsilon, (0, 600), usual_width(epsilon))
        mean, _ = decode_numbers(wave, wave_tally(wave, numbers, devices, random), [])
        error = (mean.high - mean.low) / 2 / 1.96
        best = best_known_variance(epsilon, wave.bounds, numbers) + numbers.var()
        assert error <= 1.1 * math.sqrt(best / devices)
        assert mean.value == pytest.approx(numbers.mean(), abs=4 * error)


@pytest.mark.parametrize("epsilon", [1.5, 2, 3, 4])
def test_numbers_on_one_bound_cost_the_mean_little_more(epsilon):
    wave, numbers = SquareWave(epsilon, (0, 600), usual_width(epsilon)), np.array([0] * 999 + [600])
    mean, _ = decode_numbers(wave, wave_tally(wave, numbers, 10**6, np.random.default_rng(1)), [])
    best = best_known_variance(epsilon, wave.bounds, numbers) + numbers.var()
    assert (mean.high - mean.value) / 1.96 <= 1.14 * math.sqrt(best / 10**6)


@pytest.mark.parametrize(
    ("population", "epsilon", "devices"), [("skewed", 1, 3000), ("piled", 4, 10**5)]
)
def test_the_intervals_of_the_mean_and_quantiles_hold(population, epsilon, devices):
    numbers, random = POPULATIONS[population], np.random.default_rng(2)
    wave, wanted = SquareWave(epsilon, (0, 600), usual_width(epsilon)), [0.1, 0.5, 0.9]
    tallies = (wave_tally(wave, numbers, devices, random) for _ in range(50))
    means, quantiles = zip(*(decode_numbers(wave, tally, wanted) for tally in tallies), strict=True)
    scores = [(mean.value - numbers.mean()) / (mean.high - mean.low) * 2 * 1.96 for mean in means]
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.25
    for found, truth in zip(
        zip(*quantiles, strict=True), np.quantile(numbers, wanted), strict=True
    ):
        assert np.mean([one.low <= truth <= one.high for one in found]) >= 0.94
    medians = [median for _, median, _ in quantiles]
    assert np.mean([median.high - median.low for median in medians]) < 600 * 12 / math.sqrt(devices)
    assert np.mean([median.value for median in medians]) == pytest.approx(
        np.median(numbers), abs=12
    )


@pytest.mark.parametrize("epsilon", [0.001, 1, 100])
@pytest.mark.parametrize("position", [0, 128, 256])
def test_a_single_report_gives_an_answer_within_the_bounds(epsilon, position):
    wave = SquareWave(epsilon, (-5, 5), usual_width(epsilon))
    mean, quantiles = decode_numbers(wave, Tally.of_positions(wave, np.array([position])), [0.5])
    assert all(-5 <= one.low <= one.value <= one.high <= 5 for one in (mean, *quantiles))
    assert mean.high - mean.low > 1


@pytest.mark.parametrize("mechanism", ["rr", "oue"])
def test_each_questions_intervals_hold(mechanism):
    pair, random = (
        Pair(mechanism, 2, (Choices(names(2)), Choices(names(3)))),
        np.random.default_rng(3),
    )
    shares = np.array([[0.4, 0.1, 0.1], [0.05, 0.15, 0.2]])
    tallies = [dictionary_tally(pair.dictionary, shares.ravel(), 5000, random) for _ in range(100)]
    for question in (0, 1):
        results = [decode_question(pair, question, tally) for tally in tallies]
        assert 0.9 <= coverage(results, shares.sum(axis=1 - question)) <= 0.99


@pytest.mark.parametrize("mechanism", ["set_rr", "set_oue"])
def test_the_shares_of_a_sets_items_may_add_up_to_more_than_one(mechanism):
    item_set, draws = ItemSet(mechanism, 3, names(4), None, 3), uniform_draws(b"seed")
    sets = [["v0", "v1", "v2"], ["v0", "v1"], ["v0"], []] * 1000
    batches = [check_batch(item_set, ReportBatch(**item_set.respond(s, draws)), 1) for s in sets]
    decoded = decode_dictionary(item_set, sum_batches(item_set, batches))
    assert decoded.shares == pytest.approx([0.75, 0.5, 0.25, 0], abs=0.07)
    assert decoded.detected.tolist() == [True, True, True, False]


@pytest.mark.parametrize(("size", "mechanism"), [(10, "set_rr"), (200, "set_oue")])
def test_auto_picks_the_mechanism_for_sets_with_less_error(make, size, mechanism):
    assert make(mechanism="auto", values=names(size), most_items=5).config["mechanism"] == mechanism


def test_the_service_estimates_numbers(make):
    poll, draws = make(epsilon=8, bounds=[0, 600]), uniform_draws(b"seed")
    collections, wave = poll.owner.collections, from_config(poll.config)
    unknown = collections.estimates(poll.name)["mean"]
    assert (unknown["value"], unknown["low"], unknown["high"]) == (None, 0, 600)
    values = [wave.respond(number, draws)["values"][0] for number in [42.5, 42.5, 42.5, 9999] * 500]
    collections.add_reports(poll.name, {"values": values})
    result = collections.estimates(poll.name, quantiles=[0.5])
    assert result["mean"]["value"] == pytest.approx(181.9, abs=3)
    assert [(q["quantile"], q["value"]) for q in result["quantiles"]] == [
        (0.5, pytest.approx(42.5, abs=4))
    ]
    with pytest.raises(InvalidRequest, match="has bounds"):
        collections.estimates(poll.name, candidates=["a"])
    with pytest.raises(InvalidRequest, match="Only numbers"):
        collections.estimates(make().name, quantiles=[0.5])

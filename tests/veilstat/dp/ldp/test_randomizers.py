import gc
import hashlib
import itertools
import math
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom, chisquare

from tests.veilstat.dp.ldp.populations import PAPER, names
from veilstat.dp.ldp.schemas import ReportBatch
from veilstat.dp.ldp.simulation import SimulatedDevices
from veilstat.dp.ldp.tally import Tally, check_batch, sum_batches
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import (
    LEVELS,
    Choices,
    Dictionary,
    ItemSet,
    Pair,
    Rappor,
    SquareWave,
    Staircase,
    instantaneous_response,
    privacy_loss,
    uniform_draws,
)

DEVICES = 3000
SMALL = Rappor(k=12, h=2, m=1, p=0.3, q=0.8, f=0.3)
MECHANISMS = [Dictionary("rr", 1, names(5)), Dictionary("oue", 1, names(12)), SMALL]


def seed(*parts):
    return hashlib.sha256(repr(parts).encode()).digest()


def tally_of(randomizer, reports):
    batches = [check_batch(randomizer, ReportBatch(**report), 10**5) for report in reports]
    return sum_batches(randomizer, batches)


def sent(randomizer, value, secrets):
    reports = (
        instantaneous_response(
            randomizer,
            randomizer.respond(value, uniform_draws(seed(secret))),
            uniform_draws(seed("fresh", number)),
        )
        for number, secret in enumerate(secrets)
    )
    return tally_of(randomizer, reports)


def fits(tally, rates):
    low, high = binom.interval(1 - 1e-7, tally.reports, rates)
    return bool(((low <= tally.ones[0]) & (tally.ones[0] <= high)).all())


def true_bits(randomizer, value):
    if isinstance(randomizer, Rappor):
        return np.isin(np.arange(randomizer.k), randomizer.bloom_bits(value, 0))
    return np.array(randomizer.values) == value


@pytest.mark.parametrize(
    ("randomizer", "absent", "present"),
    [
        (MECHANISMS[0], 1 / (math.e + 4), math.e / (math.e + 4)),
        (MECHANISMS[1], 1 / (math.e + 1), 0.5),
        (SMALL, 0.375, 0.725),
        (replace(SMALL, f=0), 0.3, 0.8),
    ],
)
def test_every_bit_has_its_stated_rate_true_bits_included(randomizer, absent, present):
    tally, bits = sent(randomizer, "v3", range(DEVICES)), true_bits(randomizer, "v3")
    assert randomizer.rates == pytest.approx((absent, present))
    assert fits(tally, np.where(bits, present, absent))
    assert not fits(tally, np.where(bits, present + 0.1, absent))


def test_one_devices_reports_average_to_its_permanent_response_and_not_to_its_value():
    rappor = replace(SMALL, k=64)
    tally = sent(rappor, "v3", ["the same"] * 600)
    permanent = tally.ones[0] / tally.reports > 0.55
    assert fits(tally, np.where(permanent, rappor.q, rappor.p))
    assert (permanent != true_bits(rappor, "v3")).sum() > 2


def test_an_unlisted_value_counts_as_other_or_else_as_a_random_value():
    dictionary = MECHANISMS[0]
    absent, present = dictionary.rates
    assert fits(sent(dictionary, "?", range(DEVICES)), np.full(5, 0.2))
    with_other = sent(replace(dictionary, other="v4"), "?", range(DEVICES))
    assert fits(with_other, [absent] * 4 + [present])


@pytest.mark.parametrize("randomizer", MECHANISMS)
def test_simulated_devices_have_the_rates_of_real_ones(randomizer):
    crowd = SimulatedDevices(randomizer, getattr(randomizer, "values", names(4)), seed=1)
    held = np.array(crowd.shares) @ [true_bits(randomizer, value) for value in crowd.values]
    absent, present = randomizer.rates
    assert fits(tally_of(randomizer, crowd.batches(50_000)), absent + (present - absent) * held)


def quick_draws():
    random = np.random.default_rng(0)
    return itertools.chain.from_iterable(random.random(10**4).tolist() for _ in itertools.count())


def set_probabilities(item_set, items):
    """Of each report, from the definition: subsets that meet the padded set weigh e^epsilon."""
    size, most, law = len(item_set.values), item_set.most_items, Counter()
    for kept in itertools.combinations(map(item_set.values.index, items), min(len(items), most)):
        members = {*kept, *range(size + len(kept), size + most)}
        if item_set.mechanism == "set_rr":
            subsets = [({one}, 1, min(one, size)) for one in range(size + most)]
        else:
            rate, subsets = item_set.rates[0], []
            for bits in range(2 ** (size + most)):
                subset = {bit for bit in range(size + most) if bits >> bit & 1}
                subsets.append((subset, (rate / (1 - rate)) ** len(subset), bits % 2**size))
        for subset, weight, report in subsets:
            law[report] += weight * math.exp(item_set.epsilon * bool(subset & members))
    return np.array([law[report] for report in range(len(law))]) / law.total()


@pytest.mark.parametrize("mechanism", ["set_rr", "set_oue"])
def test_a_set_of_any_size_is_reported_by_a_law_with_the_stated_epsilon(mechanism):
    item_set, draws = ItemSet(mechanism, 1, names(4), None, 2), quick_draws()
    sets = [[], ["v2"], ["v0", "v3"], ["v0", "v1", "v2"]]
    laws = np.array([set_probabilities(item_set, items) for items in sets])
    assert np.log(laws.max(axis=0) / laws.min(axis=0)).max() == pytest.approx(1)
    for items, law in zip(sets, laws, strict=True):
        reports = [item_set.respond(items, draws) for _ in range(5000)]
        numbers = [r["values"][0] if "values" in r else int(r["bits"][0], 16) for r in reports]
        counts = np.bincount(numbers, minlength=len(law))
        laxer = set_probabilities(replace(item_set, epsilon=1.4), items)
        assert chisquare(counts, 5000 * law).pvalue > 1e-6 > chisquare(counts, 5000 * laxer).pvalue
    tally = tally_of(item_set, (item_set.respond(sets[2], draws) for _ in range(DEVICES)))
    assert fits(Tally(tally.counts[:, :5]), np.array(item_set.rates)[[1, 0, 0, 1]])


@pytest.mark.parametrize(("number", "level"), [(-math.inf, 0), (4.5, 2.25), (9999, LEVELS)])
def test_a_number_is_clamped_rounded_at_random_and_hidden_in_a_wave(number, level):
    wave, draws = SquareWave(4, (0, 2 * LEVELS), 3), quick_draws()
    tally = tally_of(wave, (wave.respond(number, draws) for _ in range(10_000)))
    covered = np.convolve((1 - abs(np.arange(LEVELS + 1) - level)).clip(0), np.ones(3))
    weights = 1 + math.expm1(4) * covered
    assert fits(tally, weights / weights.sum())
    assert not fits(tally, np.roll(weights, 1) / weights.sum())


def test_an_unlisted_answer_of_a_pair_leaves_the_other_answer_alone():
    pair, draws = Pair("rr", 50, (Choices(names(2)), Choices(names(3)))), quick_draws()
    assert {pair.respond(("?", "v1"), draws)["values"][0] for _ in range(60)} == {1, 4}


def steps_taken(action):
    """The lines of Python that it runs."""
    lines, outer = [], sys.gettrace()

    def trace(frame, event, _):
        lines.append((frame.f_code.co_name, event))
        return trace

    gc.disable()  # a collection runs others' callbacks
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(outer)
        gc.enable()
    return tuple(lines)


@pytest.mark.parametrize(
    ("randomizer", "values"),
    [
        *((one, ["v0", "v4", "?"]) for one in MECHANISMS),
        (Staircase(1, CellGrid((0, 0, 1, 1), 5, 4), (2, 6)), ["0", "12", "outside"]),
        (SquareWave(1, (0, 9), 100), [-1, 4.5, math.inf]),
        (ItemSet("set_oue", 1, names(5), None, 2), [["v0"] * 3, ["?"] * 3, names(3)]),
    ],
)
def test_a_truthful_report_and_a_lie_take_the_same_steps_for_every_value(randomizer, values):
    randomizer.respond(values[0], uniform_draws(b"fills the caches"))
    runs = [
        partial(randomizer.respond, v, uniform_draws(seed(n))) for v in values for n in range(12)
    ]
    assert len(set(map(steps_taken, runs))) == 1


def test_rappors_epsilons_are_those_of_the_paper():
    assert (PAPER.epsilon, PAPER.lifetime_epsilon) == pytest.approx((1.0743, 4.394), abs=5e-4)


@pytest.mark.parametrize("reports", [1, 2, 3, 5, 40])
def test_the_loss_charged_for_repeats_covers_the_exact_loss(reports):
    def chance(ones, bit):
        kept = SMALL.f / 2 + (1 - SMALL.f) * bit
        return kept * binom.pmf(ones, reports, SMALL.q) + (1 - kept) * binom.pmf(
            ones, reports, SMALL.p
        )

    ratios = np.log(chance(np.arange(reports + 1), 1) / chance(np.arange(reports + 1), 0))
    exact = SMALL.h * (ratios.max() - ratios.min())
    assert exact - 1e-9 <= privacy_loss(SMALL, reports) < 1.5 * exact

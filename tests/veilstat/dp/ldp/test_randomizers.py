import hashlib
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from tests.veilstat.dp.ldp.populations import PAPER, names
from veilstat.dp.ldp.schemas import ReportBatch
from veilstat.dp.ldp.simulation import SimulatedDevices
from veilstat.dp.ldp.tally import check_batch, sum_batches
from veilstat_client.randomizers import Dictionary, Rappor, privacy_loss, randomize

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
        randomize(randomizer, "poll", value, secret=seed(secret), fresh=seed("fresh", number))[1]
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

from fractions import Fraction

import numpy as np
import pytest

from tests.support.distributions import could_cover
from tests.support.local_release import meter_for
from veilstat.privacy.contributions import Bounded, unit_counts
from veilstat.privacy.meter import ALL, Overdrawn

CELLS = unit_counts(np.zeros(3, dtype=np.int64))


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_shares_can_add_up_to_the_charge_and_no_further(mechanism):
    meter = meter_for(mechanism)
    meter.noise(CELLS, Fraction(1, 3))
    meter.choose(CELLS, Fraction(2, 3))
    with pytest.raises(Overdrawn):
        meter.noise(CELLS, Fraction(1, 10**9))


@pytest.mark.parametrize("share", [Fraction(0), Fraction(-1), 0.5])
def test_a_share_is_a_positive_exact_fraction(share):
    with pytest.raises(Overdrawn):
        meter_for().noise(CELLS, share)


def test_a_quarter_of_the_cost_gives_four_times_the_laplace_scale_and_twice_the_gaussian():
    for mechanism, factor in (("laplace", 4), ("gaussian", 2)):
        meter = meter_for(mechanism)
        scales = [meter.calibrate(5, share).scale for share in (ALL, Fraction(1, 4))]
        assert scales[1] == pytest.approx(factor * scales[0])


def test_selection_needs_a_delta_and_spends_it_once():
    with pytest.raises(Overdrawn):
        meter_for().select_keys(CELLS, ALL)
    meter = meter_for(selects_keys=True)
    meter.select_keys(CELLS, Fraction(1, 2))
    with pytest.raises(Overdrawn):
        meter.select_keys(CELLS, Fraction(1, 2))


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_a_key_that_one_person_brings_in_passes_no_more_often_than_delta(mechanism):
    counts = np.tile([1, 2], 20_000)
    meter = meter_for(mechanism, epsilon=2, delta=0.02, selects_keys=True)
    selection = meter.select_keys(unit_counts(counts), ALL)
    assert (counts[selection.indices] == 2).all()
    withheld = ~np.isin(np.flatnonzero(counts == 2), selection.indices)
    assert could_cover(withheld, 1 - float(meter.cost.selection_delta), 0.9999)


@pytest.mark.parametrize(("mechanism", "sensitivity"), [("laplace", 9), ("gaussian", 3)])
def test_each_mechanism_is_calibrated_to_its_own_norm(mechanism, sensitivity):
    meter = meter_for(mechanism)
    wanted = meter.calibrate(sensitivity, ALL)
    assert meter.noise(Bounded(CELLS.values, 9, 3), ALL).noise == wanted

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.distributions import typical
from tests.support.local_release import RecordingMeter, meter_for
from veilstat.dp.heatmaps.checks.quality import score
from veilstat.dp.heatmaps.checks.simulation import SimulatedMeter
from veilstat.dp.heatmaps.mechanism import release_maps
from veilstat.dp.heatmaps.plans import MapDesign
from veilstat.privacy.contributions import ContributionBound
from veilstat.privacy.plan.terms import GRID


def release(people, meter=None, *, open_cells=None, method="adaptive"):
    source = SimpleNamespace(
        weights=lambda cap: ContributionBound(cap).totals((people * GRID).astype(np.int64))
    )
    open_cells = np.ones(people.shape[1:], bool) if open_cells is None else open_cells
    design = MapDesign(open_cells, len(people), method, 1)
    return release_maps(source, design, meter or meter_for(kind=SimulatedMeter))


def error(people, values):
    return np.abs(values.clip(0) / values.clip(0).sum() - people / people.sum()).sum()


def city(people, frames=1, side=48, seed=0):
    """Uneven neighbourhoods around a centre, the same in every frame."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices((side, side)) / side - 0.4
    density = np.exp(-40 * (rows**2 + columns**2)) * random.lognormal(0, 1.2, (side, side))
    return random.poisson(5 * people * density / density.sum() / frames, (frames, side, side)) / 5


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 1, 7), (1, 19, 11), (5, 12, 9)])
@pytest.mark.parametrize("each", [0, 3, 10**6])
def test_any_map_is_finite_and_spends_the_whole_charge(mechanism, shape, each):
    meter = meter_for(mechanism, kind=SimulatedMeter)
    maps = release(np.full(shape, float(each)), meter)
    assert meter.remaining == 0
    assert maps.values.shape == shape
    assert (maps.values >= 0).all()
    assert maps.values.sum() == pytest.approx(each * np.prod(shape), abs=3000, rel=0.003)


@pytest.mark.parametrize("method", ["adaptive", "plain"])
@pytest.mark.parametrize("frames", [1, 6])
def test_each_round_reads_one_unit_once_and_withheld_cells_never(method, frames):
    people = city(300, frames, side=16)
    open_cells = np.ones((16, 16), bool)
    open_cells[5:8, 6:9] = False
    first, second = meter_for(kind=RecordingMeter), meter_for(kind=RecordingMeter)
    maps = release(people, first, open_cells=open_cells, method=method)

    neighbour = people.copy()
    neighbour[:, ~open_cells] += 1000
    neighbour[0, 0, 0] += 0.5
    neighbour[-1, 8, 8] += 0.5
    second.script = first.records
    again = release(neighbour, second, open_cells=open_cells, method=method)

    assert np.array_equal(again.values, maps.values), "an output depends on more than noisy values"
    assert not maps.values[:, ~open_cells].any()
    for (before, sensitivity, _), (after, *_) in zip(first.records, second.records, strict=True):
        assert np.abs(after - before).sum() == pytest.approx(sensitivity, abs=2)


def test_plain_noise_is_unbiased_and_as_large_as_stated():
    maps = release(np.zeros((1, 100, 100)), meter_for(epsilon=0.5), method="plain")
    assert maps.cell_deviation == pytest.approx(2 * 2**0.5)
    assert maps.values.mean() == pytest.approx(0, abs=0.17)
    assert maps.values.std() == pytest.approx(maps.cell_deviation, rel=0.08)


def test_the_default_beats_plain_noise_by_far():
    people, open_cells = city(4000), np.ones((48, 48), bool)
    adaptive, plain = (
        score(people, release(people, method=method).values, open_cells, (100, 100))
        for method in ("adaptive", "plain")
    )
    assert adaptive.l1_error < 0.65 * plain.l1_error
    assert adaptive.earth_movers_distance < plain.earth_movers_distance / 2.5


def test_frames_borrow_from_one_another():
    people = city(3000, frames=12, side=32)
    one_by_one = np.concatenate([release(frame[None]).values for frame in people])
    assert error(people, release(people).values) < 0.9 * error(people, one_by_one)


def test_a_crowd_stays_in_its_cell_and_frame():
    people = np.zeros((8, 40, 40))
    people[2, 7, 30] = people[6, 8, 31] = people[6, 25, 3] = 500
    assert typical(lambda: error(people, release(people).values), times=7) < 0.15


def test_a_village_survives_beside_a_metropolis():
    people = np.zeros((1, 16, 16))
    people[0, 2, 2], people[0, 12, 12] = 10**6, 300
    assert release(people).values[0, 12, 12] == pytest.approx(300, abs=30)

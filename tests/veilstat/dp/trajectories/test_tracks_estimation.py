"""What is made of the noisy counts. All noise here is seeded."""

from types import SimpleNamespace

import numpy as np
import pytest

from veilstat.core.spatial.boxes import Box
from veilstat.core.spatial.tilings import Grid
from veilstat.dp.histograms import NoisyCounts
from veilstat.dp.trajectories.estimation import NoisyHistogram, likeliest
from veilstat.dp.trajectories.itineraries import Itineraries, resample
from veilstat.dp.trajectories.places import merged
from veilstat.dp.trajectories.scores import divergence
from veilstat.dp.trajectories.sites import CellSites

BOX = Box(10, 50, 11, 51)
SITES = CellSites(Grid(BOX, 32, 32), np.ones((32, 32), bool))
EVEN = np.full(len(SITES), 1 / len(SITES))
TOWN = np.exp(-((np.abs(SITES.centres - (20_000 + 40_000j)) / 15_000) ** 2))
TOWN /= TOWN.sum()


def reading(counts, blocks, standard_deviation, seed):
    cells = merged(SITES, EVEN, blocks).of_site
    noise = np.random.default_rng(seed).laplace(0, standard_deviation / 2**0.5, blocks)
    return NoisyHistogram(
        cells, NoisyCounts(np.bincount(cells, counts) + noise, standard_deviation)
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_fitted_density_is_far_nearer_the_truth_than_its_noisy_counts(seed):
    noisy = reading(2000 * TOWN, 256, 5, seed)
    clipped = noisy.tally.above(0)[noisy.cells]
    fitted = likeliest(EVEN, SITES.vary, [noisy], 2000)
    assert divergence(TOWN, fitted) < divergence(TOWN, clipped / clipped.sum()) / 2


def test_an_earlier_reading_still_counts_when_the_last_is_all_noise():
    readings = [reading(2000 * TOWN, 64, 5, seed=0), reading(2000 * TOWN, 256, 500, seed=1)]
    assert divergence(TOWN, likeliest(EVEN, SITES.vary, readings, 2000)) < 0.05


def test_counts_far_above_the_noise_are_kept_however_rough():
    counts = np.random.default_rng(0).lognormal(8, 1.5, len(SITES))
    fitted = likeliest(EVEN, SITES.vary, [reading(counts, len(SITES), 0.1, 1)], counts.sum())
    assert fitted == pytest.approx(counts / counts.sum(), rel=0.02)


def test_the_prior_is_symmetric_around_withheld_cells_as_the_search_assumes():
    random = np.random.default_rng(0)
    sites = CellSites(Grid(BOX, 7, 5), random.random((5, 7)) < 0.8)
    matrix = np.array([sites.vary(unit) for unit in np.eye(len(sites))])
    assert matrix == pytest.approx(matrix.T)


def test_each_flow_gets_its_due_of_the_drawn_trips_to_within_one():
    random, zones = np.random.default_rng(0), merged(SITES, EVEN, 8)
    sites, weights = random.integers(len(SITES), size=(5000, 2)), random.exponential(size=5000)
    trips = Itineraries(sites, SITES.centres[sites], np.ones(5000))
    model = SimpleNamespace(zones=zones, places=merged(SITES, TOWN, 30))
    flows = zones.of_site[sites] @ (8, 1)
    drawn = np.bincount(flows[resample(model, trips, weights, 1000, random)], minlength=64)
    assert drawn == pytest.approx(1000 * np.bincount(flows, weights) / weights.sum(), abs=1)

"""Unicity against brute force."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pytest

from veilstat.core.coding import Coded
from veilstat.sdc.risk import unicity as measure


def visits(seed):
    """Some codes are unused, some points are popular and some rows repeat."""
    rng = np.random.default_rng(seed)
    people, points, rows = rng.integers(1, 30), rng.integers(1, 14), rng.integers(1, 200)
    popular = np.minimum(*rng.integers(points, size=(2, rows)))
    return Coded(rng.integers(people, size=rows), int(people)), Coded(popular, int(points))


def tracks_of(people, points):
    tracks = defaultdict(Counter)
    for person, point in zip(people.codes, points.codes, strict=True):
        tracks[person][point] += 1
    return [*tracks.values()]


def brute_force(people, points):
    tracks = [{*track} for track in tracks_of(people, points)]

    def chance(track, known):
        sets = combinations(track, min(known, len(track)))
        return np.mean([sum(other.issuperset(one) for other in tracks) == 1 for one in sets])

    return [np.mean([chance(track, known) for track in tracks]) for known in range(1, 6)]


@pytest.mark.parametrize("seed", range(30))
def test_unicity_equals_brute_force(seed):
    found = measure.unicity(*visits(seed))
    assert found.exact
    assert found.singled_out == pytest.approx(brute_force(*visits(seed)), abs=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_the_estimate_is_within_five_standard_errors(seed, monkeypatch):
    monkeypatch.setattr(measure, "MAX_EXACT_SETS", 0)
    found = measure.unicity(*visits(seed))
    assert not found.exact
    assert found.singled_out == pytest.approx(brute_force(*visits(seed)), abs=0.025)


@pytest.mark.parametrize("seed", range(30))
def test_home_and_work_equal_brute_force(seed):
    pairs = Counter(
        tuple(sorted(track, key=lambda place: (-track[place], place))[:2])
        for track in tracks_of(*visits(seed))
    )
    expected = [*pairs.values()].count(1) / pairs.total()
    assert measure.home_and_work_unicity(*visits(seed)) == pytest.approx(expected)

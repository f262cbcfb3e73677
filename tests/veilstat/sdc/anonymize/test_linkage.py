import numpy as np
import pytest

from veilstat.core.coding import Coded, combine, densify
from veilstat.sdc.anonymize import linkage

ROWS = 6000


@pytest.mark.parametrize("noise", [0, 0.002, 0.05])
@pytest.mark.parametrize("has_units", [False, True])
def test_the_tree_finds_what_comparing_every_pair_does(monkeypatch, noise, has_units):
    random = np.random.default_rng(0)
    truth = random.normal(size=(ROWS, 2)).round(1)
    released = (truth + random.normal(0, noise, truth.shape)).round(2)
    town, sex = random.integers(9, size=ROWS), random.integers(2, size=ROWS)
    reported = np.where(random.random(ROWS) < 0.1, 1 - sex, sex)
    costs = np.array([[-0.001, 0.002], [0.002, -0.001]])
    space = linkage.Space(
        np.vstack([truth, released]), [(np.tile(town, 2), 2.0), (np.append(sex, reported), costs)]
    )
    places = np.unique(released, axis=0, return_inverse=True)[1]
    distinct = combine([Coded(places, ROWS), Coded(town, 9), Coded(reported, 2)])
    units = densify(np.arange(ROWS) // 2, ROWS) if has_units else None
    targets = np.arange(0, ROWS, 5)
    file = linkage.File.of(distinct, units, targets, random)

    monkeypatch.setattr(linkage, "_TREE_PAIR_COST", 0)
    by_tree = linkage.linkage_rate(space, targets, file)
    monkeypatch.setattr(linkage, "_FIRST_LOOK", ROWS)
    assert by_tree == pytest.approx(linkage.linkage_rate(space, targets, file), abs=1e-12)
    assert 0.1 < by_tree < 1

from itertools import combinations
from math import comb, factorial

import numpy as np
import pyarrow as pa
import pytest

from veilstat.core.coding import code_column
from veilstat.core.equivalence import equivalence_classes
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk import wildcard
from veilstat.sdc.risk.uniques import find_uniques, members, suda_scores

MISSING = -1


def coded(cells):
    return [code_column(pa.array(column, mask=column == MISSING)) for column in cells.T]


def random_table(seed):
    """Cells, each row's person, and the coded units: None where every row is a person."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(1, 40), rng.integers(1, 7)
    cells = rng.integers(rng.integers(1, 6, size=columns), size=(rows, columns))
    cells[rng.random(cells.shape) < rng.choice([0, 0.1, 0.5])] = MISSING
    if seed % 3:
        return cells, np.arange(rows), None
    people = rng.integers(rows // 2 + 1, size=rows)
    return cells, people, code_column(pa.array(people))


def unique_sets(cells, people, row, max_size, skip_missing):
    usable = [j for j, cell in enumerate(cells[row]) if not (skip_missing and cell == MISSING)]
    return {
        frozenset(chosen)
        for size in range(1, max_size + 1)
        for chosen in map(list, combinations(usable, size))
        if len(set(people[(cells[:, chosen] == cells[row, chosen]).all(axis=1)])) == 1
    }


@pytest.mark.parametrize("seed", range(90))
def test_the_search_equals_brute_force(seed, monkeypatch):
    monkeypatch.setattr("veilstat.sdc.risk.uniques._BATCH_ENTRIES", [1, 60, 2**15][seed // 30])
    cells, people, units = random_table(seed)
    width, skip_missing, limit = cells.shape[1], seed % 2 == 1, 2 if seed % 5 == 0 else None
    keys = coded(cells)
    classes = equivalence_classes(keys, units)
    found = find_uniques(keys, classes, skip_missing=skip_missing, max_size=limit)
    scores = suda_scores(found, width, classes.sizes, 0.01)
    subsets = [frozenset(members(mask)) for mask in found.subsets.tolist()]

    unique_people = {subset: set() for subset in subsets}
    for row, group in enumerate(classes.of_row.codes):
        unique = unique_sets(cells, people, row, limit or width, skip_missing)
        minimal = {one for one in unique if not any(other < one for other in unique)}
        assert {subsets[at] for at in found.msu_subsets[found.msu_classes == group]} == minimal
        sizes = [len(one) for one in minimal]
        assert scores.suda[group] == sum(factorial(width - size) for size in sizes)
        assert scores.mu_suda[group] == pytest.approx(
            sum((2 ** (width - size) - 1) / comb(width, size) for size in sizes)
        )
        assert scores.smallest_msu[group] == min(sizes, default=0)
        for subset in subsets:
            if any(one <= subset for one in minimal):
                unique_people[subset].add(people[row])
    assert found.people.tolist() == [len(unique_people[subset]) for subset in subsets]


@pytest.mark.parametrize("seed", range(60))
def test_wildcard_sizes_equal_brute_force(seed, monkeypatch):
    monkeypatch.setattr(wildcard, "_BATCH_ENTRIES", [1, 2**20][seed % 2])
    cells, people, units = random_table(seed)
    keys = coded(cells)
    classes = equivalence_classes(keys, units)
    sizes, weighted_sizes = wildcard.wildcard_sizes(keys, classes, people + 1.5)
    for row, group in zip(cells, classes.of_row.codes, strict=True):
        matches = ((cells == row) | (cells == MISSING) | (row == MISSING)).all(axis=1)
        matched = np.unique(people[matches])
        assert sizes[group] == len(matched)
        assert weighted_sizes[group] == pytest.approx(np.sum(matched + 1.5))


def test_a_wide_table_is_searched_as_deep_as_the_limits_allow():
    keys = coded(np.random.default_rng(1).integers(4, size=(60, 40)))
    classes = equivalence_classes(keys)
    found = find_uniques(keys, classes)
    scores = suda_scores(found, 40, classes.sizes, 0.01)
    assert found.max_size == 3
    assert scores.suda.min() >= float(factorial(37))
    with pytest.raises(InvalidRequest, match="Set max_msu_size to 3 or less"):
        find_uniques(keys, classes, max_size=4)

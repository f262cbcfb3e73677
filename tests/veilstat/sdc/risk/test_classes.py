import math
from collections import Counter
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from veilstat.core.coding import Coded, code_column, code_values, combine
from veilstat.core.equivalence import equivalence_classes
from veilstat.sdc.risk.diversity import value_counts
from veilstat.sdc.risk.individual import household_risk, individual_risk


def coded(values):
    return code_column(pa.array(values))


@pytest.mark.parametrize(
    "values",
    [
        ["b", "a", None, "b"],
        [1.7, 1.2, float("nan"), 1.7],
        [0.0, -1.0, None, -0.0],
        [2**62 + 1, 2**62, None, 2**62 + 1],
        [True, False, None, True],
        [date(2021, 1, 1), date(1999, 1, 1), None, date(2021, 1, 1)],
    ],
)
def test_codes_follow_the_order_of_values_with_missing_last(values):
    column, labels = code_values(pa.chunked_array([values[:2], values[2:]]))
    assert (column.codes.tolist(), column.size, column.missing) == ([1, 0, 2, 1], 3, 2)
    assert labels.to_pylist() == [values[1], values[0], None]


def test_empty_columns_can_be_coded():
    assert coded([None, None]).missing == 0
    assert equivalence_classes([code_column(pa.chunked_array([], pa.string()))]).k == 0


@pytest.mark.parametrize("size", [3, 1000, 2**31 - 1])
def test_combinations_are_numbered_in_order_however_many_are_possible(size):
    rng = np.random.default_rng(size)
    rows = rng.integers(size, size=(40, 9))[rng.integers(40, size=200)]
    expected = np.unique(rows, axis=0, return_inverse=True)[1]
    assert combine(Coded(column, size) for column in rows.T).codes.tolist() == expected.tolist()


def test_classes_count_people_and_not_rows():
    classes = equivalence_classes([coded(list("aaabbcc"))], coded([1, 1, 1, 2, 3, None, None]))
    assert classes.fk.tolist() == [1, 1, 1, 2, 2, 1, 1]
    weights = np.array([10.0, 10, 10, 5, 7, 2, 4])
    assert classes.weighted_sizes(weights).tolist() == pytest.approx([10, 12, 3])
    assert value_counts(classes, coded(list("xyzxyxx"))).distinct_l().tolist() == [1, 2, 1]


@pytest.mark.parametrize("values", range(2, 12))
def test_equally_frequent_values_have_a_whole_entropy_l(values):
    classes = equivalence_classes([coded([0] * 3 * values)])
    assert value_counts(classes, coded(list(range(values)) * 3)).entropy_l().tolist() == [values]


@pytest.mark.parametrize("seed", range(20))
def test_diversity_and_closeness_follow_their_definitions(seed):
    rng = np.random.default_rng(seed)
    key, secret = rng.integers(8, size=60), rng.integers(1 + seed, size=60) ** 2
    counts = value_counts(equivalence_classes([coded(key)]), coded(secret))
    levels = np.unique(secret)
    for index, group in enumerate(np.unique(key)):
        inside = secret[key == group]
        gap = np.array([np.mean(inside == level) - np.mean(secret == level) for level in levels])
        ranked = sorted(Counter(inside).values(), reverse=True)
        entropy = -sum(n / len(inside) * math.log(n / len(inside)) for n in ranked)
        assert counts.distinct_l()[index] == len(ranked)
        assert counts.entropy_l()[index] == pytest.approx(math.exp(entropy))
        assert counts.recursive_c(3)[index] == (
            ranked[0] / sum(ranked[2:]) if len(ranked) > 2 else math.inf
        )
        assert counts.t(ordered=False)[index] == pytest.approx(np.abs(gap).sum() / 2)
        assert counts.t(ordered=True)[index] == pytest.approx(
            np.abs(gap.cumsum()).sum() / max(len(levels) - 1, 1)
        )


def test_individual_risk_follows_its_three_formulas():
    odds = 0.01 / 0.99
    assert individual_risk(np.array([1, 2, 3]), np.array([100.0, 200, 300])) == pytest.approx(
        [odds * math.log(100), odds - odds**2 * math.log(100), 0.01 / 2.01], rel=1e-12
    )


@pytest.mark.parametrize("weight", [0.2, 1, 1 + 1e-13, 1 + 1e-9])
def test_weights_of_about_one_or_less_give_the_unweighted_risk(weight):
    sizes = np.array([1, 2, 3])
    assert individual_risk(sizes, sizes * weight) == pytest.approx([1, 1 / 2, 1 / 3])


def test_people_with_no_household_live_alone():
    risk = household_risk(np.array([0.5, 0.5, 1, 0.1, 0.2]), coded([1, 1, 2, None, None]))
    assert risk.tolist() == pytest.approx([0.75, 0.75, 1, 0.1, 0.2])

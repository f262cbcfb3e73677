import numpy as np
import pyarrow as pa
import pytest

from veilstat.core.coding import densify
from veilstat.core.equivalence import count_people
from veilstat.sdc.anonymize.methods.sampling import surplus_rows


@pytest.mark.parametrize("seed", range(20))
def test_a_class_is_left_whole_or_parted_into_two_sets_of_k_people(seed):
    random = np.random.default_rng(seed)
    k, rows = int(random.integers(2, 6)), 3000
    classes = densify(random.geometric(0.05, rows), 10**4)
    units = densify(random.zipf(1.2, rows) % 400, 400) if seed % 2 else None
    surplus = surplus_rows(classes, units, k, columns=2, rng=np.random.default_rng(seed))

    aside, left = (
        count_people(classes.take(part), units and units.take(part)) for part in (surplus, ~surplus)
    )
    assert aside.any()
    assert (aside + left == count_people(classes, units)).all()
    assert min(aside[aside > 0].min(), left[aside > 0].min()) >= k


@pytest.mark.parametrize("method", ["suppress", "microaggregate"])
def test_a_crowd_lends_only_the_rows_that_its_outliers_need(run, method):
    table = pa.table({"a": [0] * 500 + [1, 0], "b": [0] * 500 + [0, 1]})
    done = run(
        table,
        {"method": method, "columns": ["a", "b"], "k": 4},
        description={name: {"scale": "quantity"} for name in "ab"},
    )
    sizes = sorted(map(len, done.classes("a", "b").values()))
    assert sizes[0] >= 4
    assert sizes[-1] >= 502 - 2 * 4

import math
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cityblock

from veilstat.core.errors import InvalidRequest
from veilstat.sdc.utility.charts import correspondence_maps
from veilstat.sdc.utility.comparison import Original
from veilstat.sdc.utility.released import Labels
from veilstat.sdc.utility.report import utility_report, verdict
from veilstat.sdc.utility.variables import ComparedVariable


def people(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    age = random.integers(20, 80, rows)
    status = np.where(age + random.normal(0, 4, rows) > 55, "retired", "working")
    return pa.table(
        {
            "age": age,
            "status": status,
            "region": random.choice(["north", "south", "east"], rows, p=[0.6, 0.3, 0.1]),
            "income": random.lognormal(10 - 0.7 * (status == "retired"), 0.4),
        }
    )


def with_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def compare(original, released, **options):
    return Original(pa.table(original)).compare(pa.table(released), **options)


def test_the_four_distances_match_a_worked_example():
    # Scaled to the original's 10 records: (6, 3, 1, 0) against (4, 4, 0, 2).
    [column] = compare({"x": list("aaaaaabbbc")}, {"x": list("aabbd")}).utility.columns
    assert column.total_variation == pytest.approx(0.3)
    assert column.mean_absolute_deviation == pytest.approx(6 / 4)
    assert column.summed_relative_deviation == pytest.approx(2 / 6 + 1 / 3 + 1)
    assert column.hellinger == pytest.approx(math.sqrt(1 - math.sqrt(0.24) - math.sqrt(0.12)))


@pytest.mark.parametrize("seed", range(3))
def test_three_way_distance_matches_a_plain_cross_tabulation(seed):
    random = np.random.default_rng(seed)
    sides = [random.integers(0, (2, 3, 5), (rows, 3)) for rows in (300, 170)]
    tables = [{name: side[:, at] for at, name in enumerate("abc")} for side in sides]
    cells = [np.histogramdd(side, (2, 3, 5))[0].ravel() / len(side) for side in sides]
    assert compare(*tables).utility.three_way.total_variation == pytest.approx(
        cityblock(*cells) / 2
    )


def test_a_shuffled_copy_has_lost_nothing():
    table = people()
    utility = compare(table, table.take(np.random.default_rng(1).permutation(4000))).utility
    assert utility.three_way.hellinger == utility.entropy_lost == 0
    assert utility.classifier.auc < 0.53
    assert verdict(utility).tone == "good"


def test_the_classifier_cannot_tell_another_sample_but_sees_a_broken_relation():
    table, other = people(), people(seed=1)
    assert compare(table, other).utility.classifier.auc < 0.54
    utility = compare(table, with_column(table, "status", other["status"].to_numpy())).utility
    assert utility.one_way.total_variation < 0.01
    assert utility.two_way.worst[0].columns == ["age", "status"]
    assert utility.classifier.auc > 0.68
    assert "region" not in list(utility.classifier.telling_columns)[:3]
    assert verdict(utility).tone != "good"


def test_weights_count_as_repeated_rows():
    repeated = {"x": list("aaabbc"), "y": [1, 1, 1, 2, 2, 1]}
    weighted = pa.table({"x": list("abc"), "y": [1, 2, 1], "w": [30, 20, 10]})
    assert compare(repeated, weighted, weights="w").score.two_way == pytest.approx(0)
    assert Original(weighted, weights="w").compare(
        pa.table(repeated)
    ).score.two_way == pytest.approx(0)
    assert compare(repeated, weighted).score.two_way == pytest.approx(1 / 6)


def test_the_classifier_heeds_weights():
    table, sample = people(), people(8000, seed=2)
    is_north = sample["region"].to_numpy() == "north"
    kept = ~is_north | (np.arange(8000) % 4 == 0)
    weights = np.where(is_north, 4, 1)[kept]
    assert compare(table, sample.filter(kept)).utility.classifier.auc > 0.62
    assert compare(table, sample.filter(kept), weights=weights).utility.classifier.auc < 0.55


def test_a_suppressed_column_loses_all_its_entropy_and_its_shape():
    [column] = compare({"x": list("aaab") * 25}, {"x": ["*"] * 100}).utility.columns
    assert column.entropy_lost == pytest.approx(column.entropy) == pytest.approx(0.811, abs=1e-3)
    assert column.total_variation == pytest.approx(0.25)
    assert column.generalised == 1


def test_a_few_suppressed_cells_lose_entropy_though_they_add_a_value():
    [column] = compare({"x": [1, 2] * 50}, {"x": ["1", "2"] * 45 + ["*"] * 10}).utility.columns
    assert column.entropy_lost == pytest.approx(0.1)
    assert column.total_variation == 0


def test_rounding_and_banding_lose_the_same_bits():
    values = np.arange(64)
    bands = [f"{value // 4 * 4}-{value // 4 * 4 + 3}" for value in values]
    for released in (values // 4 * 4, bands):
        assert compare({"x": values}, {"x": released}).score.entropy_lost == pytest.approx(2 / 6)


def test_a_hierarchy_places_labels_that_would_otherwise_be_new_values():
    original, released = {"x": ["oak", "elm", "fir"] * 2}, {"x": ["leafy", "leafy", "fir"] * 2}
    hierarchies = {"x": [["oak", "leafy"], ["elm", "leafy"], ["ash", "leafy"]]}
    assert compare(original, released).score.one_way == pytest.approx(2 / 3)
    assert compare(original, released, hierarchies=hierarchies).score.one_way == 0


def test_a_number_can_be_a_hierarchys_label():
    hierarchies = {"x": [["101", "1"], ["102", "1"], ["201", "2"], ["202", "2"]]}
    comparison = compare({"x": [101, 102, 201, 202]}, {"x": [1, 1, 2, 2]}, hierarchies=hierarchies)
    assert (comparison.score.one_way, comparison.score.entropy_lost) == (0, 0.5)


NUMBERS = [-10, -5, 0, 15, 19, 20, 150]
DATES = [date(2019, 12, 31), date(2020, 1, 1), date(2020, 3, 31), date(2020, 4, 1)]


@pytest.mark.parametrize(
    ("values", "label", "covered"),
    [
        (NUMBERS, "15-19", [15, 19]),
        (NUMBERS, "-10--5", [-10, -5]),
        (NUMBERS, "'-5 to 0", [-5, 0]),
        (NUMBERS, "[15, 20)", [15, 19]),
        (NUMBERS, "(15, 20]", [19, 20]),
        (NUMBERS, "<0", [-10, -5]),
        (NUMBERS, "<=0", [-10, -5, 0]),
        (NUMBERS, ">20", [150]),
        (NUMBERS, "20+", [20, 150]),
        (NUMBERS, "15*", [15, 150]),
        (NUMBERS, "young", []),
        (["a", "b", None], "*", ["a", "b", None]),
        (["a", "b", "c"], "a|c", ["a", "c"]),
        (["01", "02", "10", "x"], "1-9", ["01", "02"]),
        (DATES, "2020", DATES[1:]),
        (DATES, "2020-Q1", DATES[1:3]),
        (DATES, "2020-03", DATES[2:3]),
        (DATES, "2010-2019", DATES[:1]),
        (DATES, "2019-12-31 to 2020-01-01", DATES[:2]),
        (DATES, "2020-13", []),
        (
            [datetime(2020, 1, 1, 23, 59), datetime(2020, 1, 2)],
            "2020-01-01",
            [datetime(2020, 1, 1, 23, 59)],
        ),
    ],
)
def test_a_label_covers_the_values_that_it_names(values, label, covered):
    variable = ComparedVariable(
        "x", pa.chunked_array([values]), np.ones(len(values)), nominal=False
    )
    assert variable.values.take(Labels(variable, ()).cover(label)).to_pylist() == covered


@pytest.mark.parametrize(
    "values", [[1, 2, None], [0.5, 2.0], [True, False], DATES, [datetime(2020, 1, 2, 3, 4), None]]
)
def test_a_column_that_became_text_is_unchanged(values):
    assert compare({"x": values}, {"x": pa.array(values).cast(pa.string())}).score.one_way == 0


def test_amounts_with_a_code_for_none_are_banded_as_numbers():
    amounts = [str(value) for value in range(0, 3000, 10)] + ["N"] * 100
    nudged = [str(value + 1) for value in range(0, 3000, 10)] + ["N"] * 100
    assert compare({"x": amounts}, {"x": nudged}).score.one_way == 0


def test_a_very_common_value_leaves_bands_for_the_rest():
    gains = np.append(np.zeros(9500), np.arange(1, 501))
    halved = compare({"x": gains}, {"x": np.ceil(gains / 2)})
    assert halved.score.one_way > 0.02


def test_identifiers_are_neither_compared_nor_quoted():
    table = people(200).append_column("name", pa.array([f"Person {n}" for n in range(200)]))
    comparison = compare(table, table.drop_columns("age").append_column("extra", table["age"]))
    assert set(comparison.left_out) == {"name", "age", "extra"}
    assert "Person" not in utility_report(comparison, "").html()


def test_the_original_map_agrees_with_prince():
    prince = pytest.importorskip("prince")
    table = people(500).select(["status", "region"])
    table = table.append_column(
        "band", pa.array([f"b{a // 20}" for a in people(500)["age"].to_pylist()])
    )
    both = compare(table, table).tabulation
    maps = correspondence_maps(both.original, both.released)
    frame = table.to_pandas()
    expected = prince.MCA(n_components=2, engine="scipy").fit(frame).column_coordinates(frame)
    for name, categories, points in zip(both.names, both.categories, maps.original, strict=True):
        theirs = expected.loc[[f"{name}__{label}" for label in categories.labels[:-2]]]
        np.testing.assert_allclose(abs(points[:-2]), abs(theirs), atol=1e-8)
    np.testing.assert_allclose(np.concatenate(maps.released), np.concatenate(maps.original))


AWKWARD = {
    "one row": {"a": [1], "b": ["x"]},
    "empty cells": {"a": pa.array([None] * 60, pa.float64()), "b": pa.nulls(60), "c": [1] * 60},
    "extremes": {"a": [math.inf, -math.inf, math.nan, 1e308, *range(80)], "b": [2**62, 0] * 42},
    "times": {
        "a": pa.array(np.arange(90) * 3600, pa.timestamp("s", "UTC")),
        "b": [date(1 + 111 * n, 1, 1) for n in range(90)],
    },
    "dictionary": {"a": pa.array(list("abc") * 30).dictionary_encode(), "b": [True, False] * 45},
}


@pytest.mark.parametrize("columns", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize("cell", ["same", "*", "unheard of", None])
def test_awkward_tables_get_defined_measures_and_a_report(columns, cell):
    table = pa.table(columns)
    cells = pa.array([cell] * table.num_rows, pa.string())
    released = table if cell == "same" else dict.fromkeys(columns, cells)
    comparison = compare(table, released)
    assert "nan" not in repr(comparison.utility)
    assert "nan" not in utility_report(comparison, "").html()
    assert cell != "same" or comparison.score.two_way == 0


@pytest.mark.parametrize(
    ("released", "weights", "message"),
    [
        ({"x": pa.array([], pa.int64())}, None, "released table has no rows"),
        ({"y": [1]}, None, "no column to compare"),
        ({"x": [1, 2], "w": [1, None]}, "w", "weights in 'w' must be present"),
        ({"x": [1], "w": ["heavy"]}, "w", "must be numbers"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_the_cause(released, weights, message):
    with pytest.raises(InvalidRequest, match=message):
        compare({"x": [1]}, released, weights=weights)

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from veilstat.core.coding import Coded, code_values, cross_tabulate, run_starts
from veilstat.core.equivalence import households_of


@pytest.mark.parametrize("encode", [lambda cells: cells, pa.ChunkedArray.dictionary_encode])
def test_null_and_nan_share_the_last_code_and_both_zeros_share_one(encode):
    cells = pa.chunked_array([[np.inf, None, 0.0], [np.nan, -0.0, -np.inf]])
    coded, values = code_values(encode(cells))
    assert values.to_pylist() == [-np.inf, 0, np.inf, None]
    assert (coded.codes.tolist(), coded.missing) == ([2, 3, 1, 3, 1, 0], 3)


def test_a_dictionary_is_coded_by_the_values_that_occur_and_not_by_its_indices():
    chunks = [
        pa.DictionaryArray.from_arrays([0, 2], ["b", "unused", "a"]),
        pa.DictionaryArray.from_arrays([0, 1, None], ["a", None]),
    ]
    coded, values = code_values(pa.chunked_array(chunks))
    assert (coded.codes.tolist(), values.to_pylist()) == ([1, 0, 0, 2, 2], ["a", "b", None])


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("rows", [0, 300])
def test_a_cross_tabulation_has_every_cell_even_from_narrow_codes(order, rows):
    rng = np.random.default_rng(order)
    sizes, weights = [100, 3, 7][:order], rng.random(rows)
    codes = [rng.integers(size, size=rows, dtype=np.int8) for size in sizes]
    columns = [Coded(column.copy(), size) for column, size in zip(codes, sizes, strict=True)]
    counts, totals = np.zeros((2, *sizes))
    np.add.at(counts, tuple(codes), 1)
    np.add.at(totals, tuple(codes), weights)
    assert_array_equal(cross_tabulate(columns), counts, strict=True)
    assert_allclose(cross_tabulate(columns, weights, np.empty(rows, np.intp)), totals)
    assert_array_equal([column.codes for column in columns], codes)


@pytest.mark.parametrize(("values", "starts"), [([], []), ([4], [0]), ([1, 1, 2, 1], [0, 2, 3])])
def test_runs_start_where_the_value_changes(values, starts):
    assert run_starts(np.array(values, np.intp)).tolist() == starts


def test_rows_without_a_household_each_live_alone():
    households = households_of(pa.table({"home": [None, "b", "a", None, "b"]}), "home")
    assert (households.codes.tolist(), households.size) == ([2, 1, 0, 3, 1], 4)


@pytest.mark.parametrize("kind", [np.int8, np.int64])
def test_whole_numbers_are_coded_in_order_up_to_the_ends_of_their_type(kind):
    least, most = np.iinfo(kind).min, np.iinfo(kind).max
    for numbers in ([most, most - 2], [least + 1, least], [most, least, 0]):
        cells = np.array(numbers * 40, dtype=kind)
        coded, values = code_values(pa.chunked_array([cells[:3], cells[3:]]))
        assert values.equals(pa.array(np.unique(cells)))
        assert_array_equal(values.to_numpy()[coded.codes], cells)

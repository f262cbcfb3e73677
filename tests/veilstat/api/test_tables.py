"""Each kind of table comes back as it went in, and takes nothing else with it."""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import veilstat

TIMES = pd.to_datetime(["2020-01-01 12:00", "2021-07-01 13:00", None])
TYPED = pd.DataFrame(
    {
        "id": np.arange(3, dtype="int8"),
        "category": pd.Categorical(["a", "b", None]),
        "ordered": pd.Categorical(["low", "high", "mid"], ["low", "mid", "high"], ordered=True),
        "code": pd.Categorical([10, 35, 20]),
        "integer": pd.array([2**60 + 1, None, 1], "Int64"),
        "flag": pd.array([True, None, False], "boolean"),
        "single": np.array([0.1, np.nan, 3], "float32"),
        "text": pd.array(["=1+1", " a", None], "string"),
        "day": [date(2020, 1, 1), None, date(1900, 2, 3)],
        "naive": TIMES.as_unit("ns"),
        "zoned": TIMES.tz_localize("Europe/Berlin"),
        "money": [Decimal("1.10"), Decimal("20.25"), None],
        "long": [Decimal("12345678901234567890.12"), Decimal("1.01"), None],
        "unsigned": np.array([2**64 - 1, 0, 3], "uint64"),
        "duration": [timedelta(days=1), timedelta(hours=2), None],
        "hour": [time(1), time(2, 30), None],
    }
)


def kept(table, names):
    steps = [{"method": "round", "columns": ["id"], "base": 1}]
    return veilstat.anonymize(table, steps=steps, keep=list(names)).data


def test_pandas_types_come_back_and_the_index_does_not():
    frame = TYPED.assign(
        backed=pd.array([1, None, 5], "int16[pyarrow]"),
        moment=pd.Categorical(TIMES.tz_localize("Asia/Tokyo")),
    )
    named = frame.set_axis(pd.Index(["ann", "bob", "ann"], name="who"))
    before = named.copy(deep=True)
    data = kept(named, frame.columns)
    assert data.index.tolist() == [0, 1, 2]
    pd.testing.assert_frame_equal(data.sort_values("id", ignore_index=True), frame)
    pd.testing.assert_frame_equal(named, before)


def test_arrow_types_come_back_without_the_metadata():
    whole = pa.Table.from_pandas(TYPED)
    table = pa.concat_tables([whole[:1], whole[1:]])
    data = kept(table, table.column_names).sort_by("id")
    assert data.to_pylist() == table.to_pylist()
    assert data.schema.metadata is None
    for got, field in zip(data.schema, table.schema, strict=True):
        if pa.types.is_dictionary(field.type):
            assert got.type == pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered)
        else:
            assert got.type == field.type


def test_polars_types_come_back():
    order = pl.col("ordered").cast(pl.String).cast(pl.Enum(["low", "mid", "high"]))
    frame = pl.from_pandas(TYPED.drop(columns="code")).with_columns(order)
    data = kept(frame, frame.columns).sort("id")
    assert data.schema == frame.schema
    assert data.equals(frame)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table, pl.from_pandas])
def test_categories_do_not_list_what_was_suppressed(kind, ordered):
    jobs = pd.Categorical(["clerk"] * 5 + ["king", "pope"], ordered=ordered)
    steps = [{"method": "suppress", "columns": ["job"], "k": 2}]
    data = veilstat.anonymize(kind(pd.DataFrame({"job": jobs})), steps=steps).data
    assert sorted(pa.table(data)["job"].chunk(0).dictionary.to_pylist()) == ["*", "clerk"]


def test_new_values_are_never_squeezed_into_the_old_type():
    frame = pd.DataFrame({"n": pd.array([1, 2, 126, 127], "Int8")})
    rounded = veilstat.anonymize(frame, steps=[{"method": "round", "columns": ["n"], "base": 10}])
    assert sorted(rounded.data["n"]) == [0, 0, 130, 130]


def test_bins_and_mixed_values_are_read_as_text():
    frame = pd.DataFrame({"id": [0, 1, 2], "mixed": [1, "a", None]})
    frame["bin"] = pd.cut([15, 5, 15], [0, 10, 20])
    data = kept(frame, frame.columns).sort_values("id")
    assert data["mixed"].fillna("-").tolist() == ["1", "a", "-"]
    assert data["bin"].tolist() == ["(10, 20]", "(0, 10]", "(10, 20]"]
    assert data["bin"].cat.ordered


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from([None, 1, 2]), st.sampled_from([None, "a"])), min_size=1))
def test_class_sizes_do_not_depend_on_how_values_are_held(rows):
    plain = pd.DataFrame(rows, columns=["x", "y"])
    for table in plain, plain.astype("category"), plain.convert_dtypes(), pl.from_pandas(plain):
        sizes = veilstat.risk(table, quasi_identifiers=["x", "y"]).data["fk"]
        assert list(sizes) == [rows.count(row) for row in rows]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.DataFrame([[1, 2]]), "column name 0 is not text"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "'a' occurs twice"),
        (pd.DataFrame(), "no columns"),
        (pd.DataFrame({"a": pd.Categorical([])}), "no rows"),
        (pa.Table.from_batches([], pa.schema({"a": pa.dictionary("int8", "string")})), "no rows"),
        (pd.Series([1]), "cannot be read as rows|of type Series"),
        (pl.LazyFrame({"a": [1]}), "of type LazyFrame"),
        (pl.DataFrame({"a": pl.Series([object()], dtype=pl.Object)}), "of type Object"),
        ("people.csv", "of type str"),
    ],
)
def test_what_is_not_a_table_is_refused_with_the_cause(table, cause):
    with pytest.raises(veilstat.InvalidRequest, match=cause):
        veilstat.risk(table, quasi_identifiers=["a"])

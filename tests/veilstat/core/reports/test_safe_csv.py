import csv
import io
from datetime import datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from veilstat.core.reports.safe_csv import csv_text, safe_text, write_csv


def written(table, folder, delimiter=","):
    write_csv(table, folder / "data.csv")
    with (folder / "data.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tA1", "\rA1", "  =1", "\xa0=1", "＝1", "-1e"]
)
def test_a_formula_becomes_text(text):
    assert safe_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["-5", "-0.25", "-1e-9", "-", "*", "15-19", "a=b", "[-9;-5]", ""])
def test_numbers_and_labels_are_left_alone(text):
    assert safe_text(text) == text


@pytest.mark.parametrize("text", ["x;=A1", "x;-cmd|' /C calc'!A0", "x\n=A1", 'x;"=A1'])
def test_no_formula_appears_where_semicolons_separate_cells(tmp_path, text):
    rows = written(pa.table({"id": [1], "note": [text]}), tmp_path, delimiter=";")
    assert not any(cell.startswith(("=", "-")) for row in rows for cell in row)


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
def test_headers_and_every_type_of_text_are_guarded(tmp_path, kind):
    text = pa.chunked_array([pa.array(["=a", None], kind), pa.array(["b", "-3"], kind)])
    rows = written(pa.table({"=name": text, "n": [-1, 2, None, -4]}), tmp_path)
    assert rows == [["'=name", "n"], ["'=a", "-1"], ["", "2"], ["b", ""], ["-3", "-4"]]


def test_plain_values_are_written_plainly(tmp_path):
    table = pa.table(
        {"a": ["x", "*"], "b": [-1.5, float("nan")], "c": [datetime(2020, 1, 2), None]}
    )
    write_csv(table, tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "a,b,c\nx,-1.5,2020-01-02 00:00:00\n*,,\n"


def test_batches_can_be_appended_under_one_header(tmp_path):
    for batch in range(2):
        write_csv(pa.table({"a": [batch]}), tmp_path / "data.csv", append=batch > 0)
    assert (tmp_path / "data.csv").read_text() == "a\n0\n1\n"


def test_a_lone_column_keeps_its_empty_rows(tmp_path):
    assert written(pa.table({"a": [1, None, 3]}), tmp_path) == [["a"], ["1"], [""], ["3"]]


def test_a_row_of_empty_cells_is_not_a_blank_line(tmp_path):
    write_csv(pa.table({"a": [None, None, 3], "b": [None, 2, None]}), tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == 'a,b\n"",\n,2\n"3",\n'


def test_whole_numbers_do_not_turn_into_integers(tmp_path):
    table = pa.table({"a": [1.0, -20.0], "b": [1, -20]})
    assert written(table, tmp_path)[1:] == [["1.0", "1"], ["-20.0", "-20"]]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.text(" \t\r\n\x0b\x85\u2003;,\"'=+-@＋(|1a.é", max_size=6), max_size=6))
def test_both_writers_agree_with_safe_text(tmp_path_factory, texts):
    expected = [["a", "b"], *([safe_text(text), "1"] for text in texts)]
    table = pa.table({"a": pa.array(texts, pa.string()), "b": [1] * len(texts)})
    small = csv_text(["a", "b"], [[text, 1] for text in texts])
    assert written(table, tmp_path_factory.getbasetemp()) == expected
    assert list(csv.reader(io.StringIO(small, newline=""))) == expected

"""The fast way through large files must give what the careful way gives."""

import random
import re

import pytest

from veilstat.ingest import survey

ROWS = "1,0.5,a\n" * 8000


@pytest.fixture
def both_ways(read, monkeypatch):
    def both_ways(text):
        results = []
        for smallest in (0, 2**40):
            monkeypatch.setattr(survey, "_SMALLEST_FILE_BYTES", smallest)
            result = read(text)
            results.append(repr((result.types, result.rows[-3:], result.notes, len(result.rows))))
        return results

    return both_ways


@pytest.mark.parametrize(
    "late_row",
    [
        '"-12", -0.0,',
        "007,00.5,a",
        "1.5,NaN,a",
        "9007199254740993,inf,a",
        "0x1F,1e999,a",
        '"1,5",1.000,a',
        "1,1, padded ",
        ",,",
        "n,x,text",
    ],
)
def test_an_odd_row_far_down_gives_the_same_table_either_way(both_ways, late_row):
    fast, careful = both_ways(f"n,x,text\n{ROWS}{late_row}\n2,1.25,b\n")
    assert fast == careful


def test_a_late_thousand_is_not_taken_for_one(read, monkeypatch):
    monkeypatch.setattr(survey, "_SMALLEST_FILE_BYTES", 0)
    assert read("n;m\n" + "1;2\n" * 11_000 + "1.000;0,5\n").cells[-1] == 1000


def test_the_search_of_bytes_agrees_with_a_regular_expression(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_BLOCK_BYTES", 5)
    monkeypatch.setattr(survey, "_SMALLEST_FILE_BYTES", 0)
    untidy = re.compile(r'(^|[,\n]) | ($|[,\n])|"')
    false_number = re.compile(r'(^|[,\n"])(-?0\d|\+| [\x00-@])|\d_\d')
    chance, file, found = random.Random(0), tmp_path / "table.csv", 0
    for _ in range(600):
        text = "".join(chance.choices('0001119,,\n" -+_.a', k=12))
        file.write_text(text)
        expected = survey.ByteSurvey(
            bool(false_number.search(text + "\n")), bool(untidy.search(text))
        )
        assert survey.survey(file, ",") == expected, text
        found += expected.false_numbers
    assert 100 < found < 500

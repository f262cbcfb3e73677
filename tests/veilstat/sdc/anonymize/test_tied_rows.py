"""The verdict on a file that shows which rows are one person's."""

from itertools import combinations

import pandas as pd
import pytest

import veilstat

REACH_K = {"method": "suppress", "columns": ["stop"], "k": 5}
HARMLESS = {"gadget": {"role": "other"}}


def replaced(name):
    return {"method": "tokenize", "columns": [name]}


@pytest.fixture(scope="module")
def table():
    """Five people use each stop, and no two use the same pair of stops."""
    pairs = enumerate(combinations("abcdef", 2))
    rows = pd.DataFrame([(n, stop) for n, pair in pairs for stop in pair], columns=["who", "stop"])
    return rows.assign(user_id=rows["who"], gadget=rows["who"] + 100)


@pytest.mark.parametrize(
    ("column", "steps", "fields"),
    [
        ("who", [replaced("who")], {}),
        ("who", [replaced("who")], {"privacy_unit": "who"}),
        ("user_id", [], {"keep": ["user_id"]}),
        ("user_id", [], {"household": "user_id"}),
        ("gadget", [], {"keep": ["gadget"], "privacy_unit": "who", "description": HARMLESS}),
        ("gadget", [], {"household": "gadget", "privacy_unit": "who"}),
    ],
)
def test_a_file_that_meets_k_is_red_if_two_rows_single_people_out(table, column, steps, fields):
    done = veilstat.anonymize(table, steps=[*steps, REACH_K], **fields)
    assert (done.result["k"], done.result["tone"]) == (5, "danger")
    assert done.result["tied_rows"] == [
        {"column": column, "singled_out": [0, 1, 1, 1, 1], "exact": True}
    ]
    assert "2 known rows single out 100" in done.result["verdict"]
    assert "Rows tied by" in done._repr_html_()


def test_the_same_rows_are_green_without_the_id(table):
    found = veilstat.anonymize(table, steps=[REACH_K], privacy_unit="who").result
    assert (found["tone"], found["tied_rows"]) == ("good", [])


def test_a_pseudonym_that_is_stated_to_be_no_persons_ties_nothing(table):
    roles = {"who": {"role": "other"}}
    found = veilstat.anonymize(table, steps=[replaced("who"), REACH_K], description=roles).result
    assert (found["tone"], found["tied_rows"]) == ("good", [])


def test_tracks_that_others_share_are_amber(table):
    twice = pd.concat([table, table.assign(who=table["who"] + 50)])
    found = veilstat.anonymize(twice, steps=[replaced("who"), REACH_K]).result
    assert (found["tone"], found["tied_rows"][0]["singled_out"]) == ("caution", [0] * 5)


def test_an_id_in_a_table_of_its_own_singles_nobody_out(table):
    apart = {"method": "decompose", "tables": {"ids": ["who"]}}
    found = veilstat.anonymize(table, steps=[replaced("who"), REACH_K, apart]).result
    assert found["tied_rows"][0]["singled_out"] == [0] * 5


@pytest.mark.parametrize(("risk", "tone"), [(0.5, "danger"), (1, "caution")])
def test_a_stated_risk_is_held_against_the_share_singled_out(table, risk, tone):
    done = veilstat.anonymize(table, steps=[replaced("who"), REACH_K], target={"risk": risk})
    assert done.result["tone"] == tone


def test_a_search_recommends_no_file_of_tied_rows(table):
    fields = {"keep": ["user_id"], "target": {"k": 5}, "grid": [{"method": "suppress", "k": [5]}]}
    found = veilstat.search(table, quasi_identifiers=["stop"], **fields).result
    assert (found["best"], found["tone"]) == (None, "danger")

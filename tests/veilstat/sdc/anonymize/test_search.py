"""The search ranks alike each time, and recommends only what it measured on the whole table."""

import numpy as np
import pandas as pd
import pytest

import veilstat
from veilstat.sdc.anonymize import screening

ROWS, KEYS = 6000, ["age", "town"]
GRID = [
    {"method": "k_anonymize", "recoding": ["local"]},
    {"method": "suppress", "k": [3, 6]},
    {"method": "generalize", "level": [1]},
]


@pytest.fixture(scope="module")
def visits():
    rng, person = np.random.default_rng(0), np.arange(ROWS) // 2
    return pd.DataFrame(
        {
            "person": person,
            "age": rng.integers(20, 60, ROWS)[person],
            "town": rng.choice(list("abcdefgh"), ROWS),
            "illness": rng.choice(["none", "flu"], ROWS, p=[0.8, 0.2]),
        }
    )


@pytest.fixture
def screened(monkeypatch):
    monkeypatch.setattr(screening, "MOST_UNSCREENED_ROWS", ROWS - 1)
    monkeypatch.setattr(screening, "SAMPLE_ROWS", 1200)


def search(table, **fields):
    fields = {"target": {"k": 3}, "grid": GRID, "privacy_unit": "person"} | fields
    return veilstat.search(table, quasi_identifiers=KEYS, **fields)


def test_a_search_gives_the_same_result_each_time(visits):
    few = visits.head(600).assign(person=range(600), age=visits["age"] // 10)
    first, second = (search(few, sensitive=["illness"]).result for _ in "ab")
    assert first == second


def test_screening_finds_the_best_and_calls_no_estimate_green(visits, request):
    exact = {one["description"]: one for one in search(visits).result["candidates"]}
    request.getfixturevalue("screened")
    done = search(visits)
    found, candidates = done.result, done.result["candidates"]
    assert found == search(visits).result
    assert found["best"]["loss"] == min(c["loss"] for c in exact.values() if c["tone"] == "good")
    assert [one["number"] for one in candidates] == [*range(1, len(exact) + 1)]
    assert {one["sampled_rows"] for one in candidates} == {None, 1200}
    for one in candidates:
        if one["sampled_rows"]:
            assert one["tone"] != "good"
            assert one["verdict"].startswith("This was tried only on a sample of 1,200 rows.")
        else:
            for figure in ("k", "risk", "loss", "verdict"):
                assert one[figure] == exact[one["description"]][figure]
    assert "Tried only on a sample" in done._repr_html_()


@pytest.mark.usefixtures("screened")
def test_a_recipe_that_only_the_whole_table_makes_safe_is_recommended(visits):
    grid = [{"method": "generalize", "level": [1, 9]}]
    best = search(visits, target={"k": 15}, grid=grid).result["best"]
    assert (best["description"], best["sampled_rows"]) == ("generalize, level 1", None)


@pytest.mark.usefixtures("screened")
def test_a_recipe_that_only_the_sample_makes_safe_is_not(visits):
    even = visits.assign(age=30, town="a")
    even.loc[ROWS - 1, "town"] = "b"
    found = search(even, grid=[{"method": "generalize", "level": [0, 9]}]).result
    assert found["best"]["description"] == "generalize, level 9"
    assert [one["k"] for one in found["candidates"]] == [1, ROWS // 2]


def test_pandas_categories_are_searched_as_their_values_are(visits):
    plain = visits.head(200).drop(columns="person")
    results = [
        veilstat.search(table, quasi_identifiers=["town", "illness"], target={"k": 3}).result
        for table in (plain, plain.astype({"town": "category", "illness": "category"}))
    ]
    assert results[0] == results[1]
    assert not results[1]["failed"]

"""Bands, merged categories, hierarchies as people write them, and the ways to suppress."""

from collections import Counter
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

import veilstat
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.risk.individual import individual_risk

AGES = {"age": [3, 15, 40, 62, 65, 70, 80, 95, None]}


def step(method, *columns, **options):
    return {"method": method, "columns": columns} | options


@pytest.mark.parametrize(
    ("options", "bands"),
    [
        ({}, ["<15", *["[15, 65)"] * 3, *[">=65"] * 4]),
        ({"closed": "right"}, [*["<=15"] * 2, *["(15, 65]"] * 3, *[">65"] * 3]),
        ({"labels": ["child", "adult", "old"]}, ["child", *["adult"] * 3, *["old"] * 4]),
    ],
)
def test_recoding_puts_numbers_between_the_breaks_and_leaves_missing_cells(run, options, bands):
    done = run(AGES, step("recode", "age", breaks=[15, 65], **options))
    assert done.column("age") == [*bands, ""]
    assert 0 < done.result.information_loss < 0.5


@pytest.mark.parametrize("options", [{"breaks": [5, 5]}, {"breaks": [5], "labels": ["a"]}])
def test_breaks_must_rise_and_have_a_label_for_each_band(options):
    with pytest.raises(ValidationError, match=r"above the one before|make 2 bands"):
        Recipe(steps=[step("recode", "age", **options)])


@pytest.mark.parametrize("replacement", ["threshold", "mean"])
@pytest.mark.parametrize(
    "banding",
    [
        step("generalize", "age", hierarchies={"age": {"kind": "intervals", "widths": [10]}}),
        step("k_anonymize", "age", k=4, recoding="global", max_dropped=0.5,
             hierarchies={"age": {"kind": "intervals", "widths": [10]}}),
    ],
)  # fmt: skip
def test_the_band_of_a_top_coded_value_is_open(run, banding, replacement):
    done = run(AGES, step("top_bottom_code", "age", top=65, replacement=replacement), banding)
    assert Counter(row["age"] for row in done.rows)[">=60"] == 5


def test_given_bands_are_opened_at_both_coded_ends(run):
    rows = [[age, f"{age // 10}0-{age // 10}9"] for age in range(10, 70)]
    coding = step("top_bottom_code", "age", bottom=18, top=65)
    done = run(AGES, coding, step("generalize", "age", hierarchies={"age": rows}))
    assert done.column("age") == ["<=19", "<=19", "40-49", *[">=60"] * 5, "*"]


def test_a_break_beyond_a_top_code_is_refused(run):
    coding = step("top_bottom_code", "age", top=65)
    assert run(AGES, coding, step("recode", "age", breaks=[65])).column("age")[7] == ">=65"
    with pytest.raises(InvalidRequest, match="wrong band"):
        run(AGES, coding, step("recode", "age", breaks=[65, 80]))


def test_merging_changes_only_the_listed_categories(run):
    table = {"water": [1, 2, 3, 4, None, 9]}
    done = run(table, step("merge_categories", "water", groups={"well": [3, 4], "1": [1, 9]}))
    assert done.column("water") == ["1", "2", "well", "well", "", "1"]
    done = run(table, step("merge_categories", "water", groups={"other": [9, None]}))
    assert done.column("water")[-2:] == ["other", "other"]


@pytest.mark.parametrize(
    ("groups", "fault"),
    [({"x": ["a", "bb"]}, "No row has the value 'bb'"), ({"x": ["a"], "y": ["a"]}, "two groups")],
)
def test_a_misspelt_or_repeated_category_is_refused(run, groups, fault):
    with pytest.raises(InvalidRequest, match=fault):
        run({"job": ["a", "b"]}, step("merge_categories", "job", groups=groups))


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ([1.5, 2.25], ["1,5", "2,25"]),
        ([1000, 2500], ["1.000", "2.500"]),
        ([1234.5, 2.0], ["1,234.5", "2"]),
        ([date(2001, 3, 24), date(1999, 12, 31)], ["24.03.2001", "31.12.1999"]),
        ([date(2001, 3, 24), date(1999, 2, 1)], ["3/24/01", "2/1/99"]),
        ([datetime(2001, 3, 24, 8, 30), datetime(2001, 3, 25)], ["24.03.2001 08:30", "25.03.2001"]),
        ([True, False], ["WAHR", "FALSCH"]),
    ],
)
def test_listed_values_may_be_spelt_as_the_file_was(run, values, written):
    table, rows = {"x": values}, [["a title", "level 1"], [written[0], "a"], [written[1], "b"]]
    assert run(table, step("generalize", "x", hierarchies={"x": rows})).column("x") == ["a", "b"]
    merged = run(table, step("merge_categories", "x", groups={"a": written}))
    assert merged.column("x") == ["a", "a"]
    exchange = {written[0]: {written[1]: 1}, written[1]: {written[0]: 1}}
    plain = run(table, step("shuffle", "x", within=["id"])).column("x")
    assert run(table, step("pram", "x", matrices={"x": exchange})).column("x") == plain[::-1]


def test_utility_reads_a_hierarchy_in_local_spelling():
    original, released = pa.table({"x": [1.5, 2.25] * 9}), pa.table({"x": ["a", "b"] * 9})
    found = veilstat.utility(original, released, hierarchies={"x": [["1,5", "a"], ["2,25", "b"]]})
    assert found.result["one_way"]["total_variation"] == 0


def test_dates_that_fit_in_two_orders_are_refused(run):
    table = {"x": [date(2001, 2, 1), date(2001, 1, 2)]}
    rows = [["01/02/2001", "a"], ["02/01/2001", "b"]]
    with pytest.raises(InvalidRequest, match="either of two values"):
        run(table, step("generalize", "x", hierarchies={"x": rows}))


@pytest.mark.parametrize("unit", [None, "person"])
@pytest.mark.parametrize("seed", range(3))
def test_suppression_to_a_risk_spares_those_whom_their_weights_hide(run, people, seed, unit):
    rng = np.random.default_rng(seed)
    person = np.arange(600) // (2 if unit else 1)
    weights = rng.choice([2.0, 500.0], 600)[person]
    table = people.append_column("w", [weights]).append_column("person", [person])
    keys = ("age", "sex", "job")
    options = {"weight": "w", "unit": unit, "keep": ["id", "w", "person"]}
    done = run(table, step("suppress_to_risk", *keys, risk=0.05), **options)
    for rows in done.classes(*keys).values():
        its = {row["person"]: float(row["w"]) for row in rows}
        assert individual_risk(np.array([len(its)]), np.array([sum(its.values())])) <= 0.05
    assert done.result.guarantees[-1].measure == "individual_risk"
    unweighted = run(table, step("suppress_to_risk", *keys, risk=0.05), unit=unit)
    assert unweighted.result.k >= 20
    assert 0 < done.result.suppressed_cells < 0.6 * unweighted.result.suppressed_cells


def test_a_risk_that_no_suppression_reaches_is_refused(run):
    with pytest.raises(InvalidRequest, match="every cell suppressed"):
        run(AGES, step("suppress_to_risk", "age", risk=0.01))


@pytest.mark.parametrize("method", ["suppress", "k_anonymize"])
def test_linked_columns_are_blanked_wherever_their_key_shows_less(run, people, method):
    table = people.append_column("born", [2020 - people["age"].to_numpy()])
    done = run(table, step(method, "age", "sex", "job", k=3, linked={"age": ["born"]}))
    assert {row["age"].isdigit() for row in done.rows} == {True, False}
    for row in done.rows:
        assert row["born"] == (str(2020 - int(row["age"])) if row["age"].isdigit() else "*")
    assert {loss.name: loss.suppressed for loss in done.result.losses}["born"] > 0


def test_the_column_of_greater_importance_is_suppressed_less(run):
    table = dict(zip("ab", np.random.default_rng(0).integers(20, size=(2, 400)), strict=True))
    for spared, other in ("ab", "ba"):
        done = run(table, step("suppress", "a", "b", k=3, importance={spared: 5, other: 1}))
        assert 3 * done.column(spared).count("*") < done.column(other).count("*")


def test_more_than_forty_keys_are_refused_but_a_saved_recipe_still_opens():
    table = pa.table({f"c{number}": [1, 1] for number in range(41)})
    steps = [step("suppress", *table.column_names, k=2)]
    assert len(Recipe(steps=steps).steps[0].columns) == 41
    with pytest.raises(InvalidRequest, match="the limit is 40"):
        veilstat.anonymize(table, steps=steps)
    with pytest.raises(InvalidRequest, match="the limit is 40"):
        veilstat.search(
            table,
            quasi_identifiers=table.column_names,
            target={"k": 2},
            grid=[{"method": "generalize"}],
        )

"""Identifiers, codes and weights in recipes, and the verdict on a file and on a search."""

import numpy as np
import pandas as pd
import pytest

import veilstat

ROWS, KEYS = 300, ["age", "sex", "water"]
REACH_K = {"method": "k_anonymize", "columns": KEYS, "k": 5}
QUICK = [{"method": "k_anonymize", "k": [3, 5]}, {"method": "suppress", "k": [5]}]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, ROWS)
    return pd.DataFrame(
        {
            "surname": rng.choice(["Adler", "Brandt", "Czerny"], ROWS),
            "contact": [f"p{row}@example.org" for row in range(ROWS)],
            "age": age,
            "sex": rng.integers(1, 3, ROWS),
            "water": rng.choice([1, 2, 3, 4, 9], ROWS, p=[0.6, 0.3, 0.04, 0.03, 0.03]),
            "status": np.where(age > 75, "retired", rng.choice(["a", "b", "c"], ROWS)),
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.permutation(ROWS) * 50, "D"),
            "w": rng.uniform(50, 150, ROWS),
        }
    )


def search(table, **fields):
    return veilstat.search(table, **{"quasi_identifiers": KEYS, "target": {"k": 5}} | fields).result


@pytest.mark.parametrize("name", ["surname", "contact"])
@pytest.mark.parametrize("field", ["sensitive", "quasi_identifiers"])
def test_a_search_refuses_to_pass_an_identifier_through(table, name, field):
    with pytest.raises(veilstat.InvalidRequest, match=f"'{name}' is a direct identifier"):
        search(table, **{field: [name]})


@pytest.mark.parametrize(
    "step",
    [
        REACH_K | {"sensitive": ["surname"]},
        {"method": "suppress", "columns": ["surname"], "k": 5},
        {"method": "shuffle", "columns": ["contact"]},
        {"method": "pram", "columns": ["sex"], "within": ["surname"]},
    ],
)
def test_an_identifier_leaves_only_if_it_is_kept_by_name_and_then_the_verdict_is_red(table, step):
    with pytest.raises(veilstat.InvalidRequest, match="is a direct identifier"):
        veilstat.anonymize(table, steps=[step])
    kept = veilstat.anonymize(table, steps=[step], keep=["surname", "contact"]).result
    assert (kept["tone"], kept["identifiers_left"]) == ("danger", ["surname", "contact"])


def test_a_replaced_identifier_or_a_corrected_role_is_green(table):
    steps = [{"method": "tokenize", "columns": ["contact"]}, REACH_K]
    description = {"surname": {"role": "other"}}
    done = veilstat.anonymize(table, steps=steps, keep=["surname"], description=description)
    assert done.result["tone"] == "good"


def test_no_candidate_that_keeps_an_identifier_is_recommended(table):
    found = search(table, keep=["contact"], grid=QUICK)
    assert (found["best"], found["tone"]) == (None, "danger")
    assert "'contact'" in found["findings"][0]


@pytest.mark.parametrize(
    "step",
    [
        {"method": "microaggregate", "k": 3},
        {"method": "add_noise", "level": 0.1},
        {"method": "round", "base": 2},
        {"method": "generalize", "hierarchies": {"water": {"kind": "intervals"}}},
    ],
)
def test_codes_are_not_computed_with_unless_they_are_stated_to_be_quantities(table, step):
    steps = [step | {"columns": ["water"]}]
    with pytest.raises(veilstat.InvalidRequest, match="codes of categories"):
        veilstat.anonymize(table, steps=steps)
    done = veilstat.anonymize(table, steps=steps, description={"water": {"scale": "quantity"}})
    assert len(done.data) == ROWS


def test_no_candidate_averages_or_bands_a_code(table):
    found = search(table)
    assert not found["failed"]
    for candidate in found["candidates"]:
        if candidate["k"] in (1, 5):
            recipe = candidate["recipe"] | {"accept_miss": True}
            cells = veilstat.anonymize(table, **recipe).data[["sex", "water"]].astype(str).stack()
            assert cells.str.fullmatch(r"\*|\d(\|\d)*").all(), candidate["description"]


def test_the_loss_of_pram_on_codes_is_the_share_that_changed(table):
    [loss] = veilstat.anonymize(table, steps=[{"method": "pram", "columns": ["water"]}]).result[
        "losses"
    ]
    assert (loss["measure"], loss["loss"]) == ("changed", pytest.approx(0.2, abs=0.15))


def test_a_file_that_gives_a_value_away_is_red_and_not_recommended(table):
    roles = {"status": {"role": "sensitive"}}
    leaky = veilstat.anonymize(table, steps=[REACH_K], keep=["status"], description=roles)
    uniform = leaky.data.groupby(KEYS)["status"].transform("nunique") == 1
    assert leaky.result["people_disclosed"]["status"] == uniform.sum() > 0
    assert (leaky.result["tone"], "gives it away" in leaky.result["verdict"]) == ("danger", True)

    best = search(table, keep=["status"], grid=QUICK, description=roles)["best"]
    made = veilstat.anonymize(table, **best["recipe"])
    assert made.data.groupby(KEYS)["status"].nunique().min() >= 2
    assert (made.result["tone"], made.result["verdict"]) == ("good", best["verdict"])
    assert "status" in made.result["people_disclosed"]


@pytest.mark.parametrize("loss", ["information_loss", "two_way"])
def test_equal_files_score_alike_and_a_lost_column_is_lost(table, loss):
    grid = [{"method": "suppress", "k": [2, 3]}, {"method": "pram"}]
    fields = {"quasi_identifiers": ["born", "sex"], "grid": grid, "loss": loss}
    first, second = (
        {c["description"]: c["loss"] for c in search(table, **fields)["candidates"]} for _ in "ab"
    )
    assert first["suppress, k 2"] == first["suppress, k 3"] == 0.5
    assert first == second


def test_the_miss_of_a_candidate_is_the_verdict_on_its_file(table):
    weak = next(c for c in search(table, grid=QUICK)["candidates"] if c["k"] == 3)
    done = veilstat.anonymize(table, **weak["recipe"])
    assert done.result["tone"] == weak["tone"] == "danger"
    assert done.result["verdict"].endswith("the recipe's target states 5.")
    with pytest.raises(veilstat.InvalidRequest, match="there is no file"):
        veilstat.anonymize(table, **weak["recipe"] | {"accept_miss": False})


@pytest.mark.parametrize("fields", [{"weight": "w"}, {"description": {"w": {"role": "weight"}}}])
def test_weights_are_released_as_the_means_of_their_classes(table, fields):
    done = veilstat.anonymize(table, steps=[REACH_K], **fields)
    assert done.data["w"].sum() == pytest.approx(table["w"].sum())
    assert (done.data.groupby(KEYS)["w"].nunique() == 1).all()
    report = done._repr_html_()
    assert "if known to be in the file" in report
    assert "if not known to be in it" in report
    assert "expected to be re-identified" not in report.lower()


def test_a_stated_key_that_a_recipe_passes_through_is_measured(table):
    recipe = {"steps": [REACH_K], "keep": ["born"]}
    assert veilstat.anonymize(table, **recipe).result["tone"] == "caution"
    stated = veilstat.anonymize(table, description={"born": {"role": "quasi_identifier"}}, **recipe)
    assert (stated.result["k"], stated.result["tone"]) == (1, "danger")


@pytest.mark.parametrize(
    "recipe",
    [
        {"steps": [REACH_K, {"method": "tokenize", "columns": ["contact"]}], "weight": "w"},
        {"steps": [{"method": "sample", "fraction": 0.5}], "keep": ["born"]},
        {"steps": [{"method": "shuffle", "columns": ["age"], "key": "k", "within": ["sex"]}]},
    ],
)
def test_the_preview_lists_the_files_columns(table, recipe):
    preview, file = veilstat.preview(table, **recipe), veilstat.anonymize(table, **recipe).data
    assert [*preview.data["name"]] == [*file]
    assert {*preview.result["left_out"]} == {*table} - {*file}
    for name in preview.data.query("treatment == 'unchanged'")["name"]:
        assert file[name].isin(table[name]).all()

import numpy as np
import pandas as pd
import pytest

import veilstat

ROWS = 300
RNG = np.random.default_rng(0)


def drawn(*values):
    return RNG.choice(values, ROWS)


def described(columns, description=None):
    found = veilstat.describe(pd.DataFrame(columns), description).result["columns"]
    return {column["name"]: column for column in found}


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("first_name", drawn("Xaver", "Yvonne", "Zenzi"), "identifier"),
        ("Prénom", drawn("Xavier", "Yvonne", "Zoé"), "identifier"),
        ("v7", drawn("Maria", "John", "Ahmed", "Olga", "Wei", "Zenzi"), "identifier"),
        ("v8", [f"p{n % 40}@example.org" for n in range(ROWS)], "identifier"),
        ("patientNo", 5000 + np.arange(ROWS) // 3, "identifier"),
        ("v9", np.arange(ROWS), "identifier"),
        ("person_id", np.where(np.arange(ROWS) == 3, np.nan, np.arange(ROWS)), "identifier"),
        ("phone_expenses", RNG.integers(0, 500, ROWS), "other"),
        ("has_phone", drawn(0, 1), "other"),
        ("person_no", drawn(1, 2, 3, 4), "other"),
        ("product_name", drawn("tea", "rice", "soap"), "other"),
        ("colour", drawn("White", "Brown", "Green", "Black", "Grey"), "other"),
        ("expenses", RNG.integers(0, 10**7, ROWS), "other"),
        ("postcode", [f"AB{n} 1CD" for n in range(ROWS)], "quasi_identifier"),
        ("netIncome", RNG.integers(0, 10**7, ROWS), "sensitive"),
    ],
)
def test_a_role_is_proposed_from_the_name_and_the_values(name, values, role):
    assert described({name: values})[name]["role"] == role


@pytest.mark.parametrize(
    ("name", "values", "scale"),
    [
        ("water", drawn(1, 2, 3, 9), "category"),
        ("water", drawn(1.0, 2.0, np.nan), "category"),
        ("zip", RNG.integers(1000, 9999, ROWS), "category"),
        ("children", drawn(0, 1, 2, 3), "quantity"),
        ("dose", drawn(0.5, 1.0, 1.5), "quantity"),
        ("fee", drawn(10_000, 50_000), "quantity"),
        ("v1", RNG.integers(0, 90, ROWS), "quantity"),
    ],
)
def test_small_whole_numbers_are_codes_unless_they_are_counts(name, values, scale):
    assert described({name: values})[name]["scale"] == scale


def test_labels_tell_what_the_names_do_not():
    codes = {str(code): f"trade {code}" for code in range(50)}
    found = described(
        {"a": drawn("Xaver", "Zenzi"), "b": RNG.integers(0, 50, ROWS), "c": np.arange(ROWS) % 91},
        {
            "a": {"label": "Name of respondent"},
            "b": {"value_labels": codes},
            "c": {"value_labels": {"90": "90 and over"}},
        },
    )
    assert found["a"]["role"] == "identifier"
    assert (found["b"]["scale"], found["c"]["scale"]) == ("category", "quantity")


@pytest.mark.parametrize("is_household", [True, False])
def test_a_household_is_told_from_a_person_with_several_rows(is_household):
    group = np.arange(ROWS) // 3
    sex = drawn("male", "female")
    found = described(
        {"v1": group, "v2": drawn(1, 2, 3)[group], "v3": sex if is_household else sex[group]}
    )
    assert (found["v1"]["role"] == "household") == found["v2"]["household_level"] == is_household
    assert not found["v3"]["household_level"]


def test_a_slip_does_not_hide_a_households_column_and_a_rare_flag_is_not_one():
    group = np.arange(ROWS) // 3
    roof = drawn(1, 2, 3)[group]
    roof[1] = 4
    found = described({"hh_id": group, "roof": roof, "flag": np.arange(ROWS) % 100 == 1})
    assert (found["roof"]["household_level"], found["flag"]["household_level"]) == (True, False)


def test_a_weight_lowers_the_risk_only_once_it_is_stated():
    table = pd.DataFrame({"age": np.arange(ROWS) // 2, "weight": np.full(ROWS, 70.5)})
    assert described(table)["weight"]["role"] == "weight"
    assert veilstat.risk(table).result["global_risk"] == 0.5
    stated = veilstat.risk(table, description={"weight": {"role": "weight"}}).result
    assert stated["global_risk"] < 0.05
    assert (stated["weight"], stated["quasi_identifiers"]) == ("weight", ["age"])


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"agee": {"role": "other"}}, "Did you mean 'age'"),
        ({"town": {"scale": "quantity"}}, "is of type text"),
        ({"town": {"role": "household"}, "age": {"role": "household"}}, "both the household"),
        ({"age": {"role": "key"}}, "quasi_identifier"),
    ],
)
def test_a_faulty_description_is_refused(description, message):
    with pytest.raises(veilstat.InvalidRequest, match=message):
        described({"age": [1, 2], "town": ["a", "b"]}, description)


def test_names_that_recur_are_seen_and_never_copied():
    names = ["Rosa", "Xaver", "Zenzi"]
    table = pd.DataFrame({"first_name": drawn(*names), "sex": drawn("f", "m")})
    risk = veilstat.risk(table, quasi_identifiers=["sex"]).result
    assert (risk["tone"], risk["verdict"]) == (
        "danger",
        "People may be named outright by first_name.",
    )
    assert not veilstat.synthesize(table, report=False).data["first_name"].isin(names).any()


def test_synthesis_and_utility_use_the_description():
    group = np.arange(ROWS) // 3
    table = pd.DataFrame({"hh_id": group, "zip": drawn(*range(1000, 9000, 250))[group], "w": 2.0})
    table["age"] = RNG.integers(0, 90, ROWS)
    roles = {"w": {"role": "weight"}, "zip": {"scale": "category"}}
    made = veilstat.synthesize(table, description=roles, report=False)
    assert made.result["households"] == pytest.approx(200, abs=5)
    assert {*made.data["zip"]} <= {*table["zip"]}
    compared = veilstat.utility(table, made.data, description=roles).result
    assert [column["name"] for column in compared["columns"]] == ["zip", "age"]


def test_households_as_the_privacy_unit_are_called_households():
    table = pd.DataFrame({"hh_id": np.arange(ROWS) // 3, "age": np.arange(ROWS) // 3})
    risk = veilstat.risk(table, quasi_identifiers=["age"], privacy_unit="hh_id")
    assert risk.result["verdict"].startswith("100 of 100 households")
    assert "100 people" not in risk._repr_html_()

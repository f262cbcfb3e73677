import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import veilstat
from benchmarks import relations as tables
from benchmarks.relations import breaches, broken_share
from tests.veilstat.sdc.synthesis.people import condition, run
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis import encoding
from veilstat.sdc.synthesis.schemas import ModelRequest, output_columns

PATIENTS, SALES, FAMILIES = tables.patients(1_200), tables.sales(1_200), tables.families(500)
KINSHIP = "household", "kinship", "age"


def said(result):
    return {relation.name: relation.relation for relation in result.relations if relation.kept}


def nights(people):
    return (pd.to_datetime(people.discharged) - pd.to_datetime(people.admitted)).dt.days


def stays(rows=1_000):
    rng = np.random.default_rng(0)
    admitted = [date(2019, 1, 1) + timedelta(int(day)) for day in rng.integers(730, size=rows)]
    lengths = [timedelta(int(days)) for days in rng.integers(15, size=rows)]
    return pd.DataFrame({"discharged": np.add(admitted, lengths), "admitted": admitted})


@pytest.fixture(scope="module")
def patients():
    return run(PATIENTS)


def test_patients_keep_every_relation_that_the_real_ones_keep(patients):
    people, result = patients
    assert broken_share(breaches(PATIENTS, people)) <= 0.001
    assert (
        said(result).items()
        >= {
            "date:born": "born is a date, as YYYYMMDD",
            "formula:bmi": "bmi = 10000 * weight / height^2",
            "formula:age": "age = whole years from born to admitted",
            "formula:month": "month = month of admitted",
            "dependency:bmi:build": "build is a band of bmi",
            "order:admitted:discharged": "admitted <= discharged",
        }.items()
    )
    admitted = pd.to_datetime(people.admitted).dt.strftime("%Y%m%d").astype(int)
    assert (people.age == (admitted - people.born) // 10_000).all()
    assert (people.bmi.isna() == people.height.isna()).all()
    assert people.bmi.isna().mean() == pytest.approx(PATIENTS.bmi.isna().mean(), abs=0.015)


def test_the_length_of_a_stay_still_depends_on_the_ward(patients):
    made, real = (nights(table).groupby(table.ward).mean() for table in (patients[0], PATIENTS))
    assert np.allclose(made, real, rtol=0.12)


def test_the_check_sees_what_a_model_without_relations_breaks():
    people, result = run(PATIENTS, relations=False, method="logit")
    broken = {name for name, rows in breaches(PATIENTS, people).items() if rows.mean() > 0.02}
    assert broken >= {
        "admitted <= discharged",
        "born is a date",
        "build is a band of bmi",
        "bmi = 10000 * (weight / height^2)",
    }
    assert result.relations == []


STATED = {
    "relations": False,
    "rules": [{"then": [condition("admitted", "<=", other="discharged")]}],
}


@pytest.mark.parametrize("options", [{}, STATED], ids=["found", "stated"])
def test_stays_are_in_order_and_have_their_real_lengths(options):
    real = stays()
    made = nights(run(real, **options)[0])
    assert (made.min(), made.max()) == (0, 14)
    assert made.mean() == pytest.approx(nights(real).mean(), abs=0.3)


def test_timestamps_at_midnight_stay_at_midnight():
    people, _ = run(stays(300).astype("datetime64[s]"))
    assert all((times == times.dt.normalize()).all() for _, times in people.items())
    assert nights(people).between(0, 14).all()


def test_local_parts_of_a_timestamp_in_utc_follow_it_through_summer_time():
    def parts(times):
        local = times.dt.tz_localize("UTC").dt.tz_convert("America/New_York").dt
        return pd.DataFrame({"month": local.month, "day": local.day, "hour": local.hour})

    hours = np.random.default_rng(0).integers(8_760, size=600)
    times = pd.Series(pd.to_datetime(hours, unit="h", origin="2013"))
    people, _ = run(parts(times).assign(time=times), method="logit")
    assert np.array_equal(people[["month", "day", "hour"]], parts(people.time))


def test_a_mistyped_date_does_not_hide_the_order():
    real = stays()
    real.loc[0, "discharged"] = date(2018, 12, 1)
    people, result = run(real)
    assert nights(people).min() == 0
    assert [(r.real_rows, r.synthetic_rows) for r in result.relations] == [(1, 0)]


def test_a_code_for_an_open_stay_is_not_taken_for_a_length():
    real = stays()
    real.loc[:59, "discharged"] = date(9999, 12, 31)
    people, _ = run(real)
    closed = people[people.discharged != date(9999, 12, 31)]
    assert len(closed) == pytest.approx(940, abs=15)
    assert nights(closed).between(0, 14).all()


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m"])
def test_dates_that_are_written_as_numbers_are_dates(pattern):
    days = pd.to_datetime(stays(400).admitted).dt.strftime(pattern).astype(int)
    people, _ = run({"day": np.append(days, [0] * 40)})
    assert (people.day == 0).sum() == pytest.approx(40, abs=3)
    texts = people.day[people.day > 0].astype(str).str.zfill(len(date.max.strftime(pattern)))
    assert pd.to_datetime(texts, format=pattern).between("2018-11-01", "2021-03-01").all()


def test_a_rule_names_such_a_date_as_the_file_writes_it():
    days = pd.to_datetime(stays(400).admitted).dt.strftime("%Y%m%d").astype(int)
    people, _ = run({"day": days}, rules=[{"then": [condition("day", "<", 20200315)]}])
    assert pd.Timestamp("2020-03-01") < pd.to_datetime(people.day.astype(str)).max()
    assert people.day.max() < 20200315


@pytest.mark.parametrize("most_categories", [2_000, 100])
def test_sums_products_and_codes_are_kept_however_many_codes_there_are(
    most_categories, monkeypatch
):
    monkeypatch.setattr(encoding, "MAX_CATEGORIES", most_categories)
    people, result = run(SALES)
    found = breaches(SALES, people)
    assert {"gross = net + tax + postage", "delivery_zone determines district"} <= found.keys()
    assert broken_share(found) <= 0.001
    assert said(result)["formula:tax"] == "tax = 0.19 * net"
    assert people.delivery_zone.nunique() > 120
    assert people.gross.median() == pytest.approx(SALES.gross.median(), rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_formula_is_found_among_unrelated_columns(seed):
    rng = np.random.default_rng(seed)
    real = pd.DataFrame(rng.lognormal(4, 0.5, (300, 4)).round(seed % 3), columns=[*"abcd"])
    factor = rng.choice([0.5, 1, 2.5])
    formula = [f"a + b - {factor} * c", f"{factor} * a * b / c", "a ** 0.5 * b"][seed // 2]
    real.insert(seed % 4, "e", real.eval(formula).round(2))
    people, result = run(real, method="logit")
    assert "formula:e" in said(result)
    assert (people.e - people.eval(formula)).abs().max() < 0.00501


def test_unrelated_columns_have_no_relations():
    rng = np.random.default_rng(0)
    real = {"a": rng.normal(size=60), "b": rng.normal(size=60), "c": rng.integers(-2, 3, 60)}
    assert run(real | {"d": rng.choice([*"xyz"], 60)})[1].relations == []


def test_a_total_with_a_few_wrong_rows_adds_up():
    parts = np.random.default_rng(0).lognormal(8, 1, (1_000, 3)).round()
    real = pd.DataFrame(parts, columns=[*"abc"]).assign(total=parts.sum(axis=1))
    real.loc[:2, "total"] *= 10
    people, result = run(real, method="logit")
    assert (people.total == people.a + people.b + people.c).all()
    assert result.relations[0].real_rows == 3


def test_a_miscoded_district_does_not_hide_that_zones_lie_in_districts():
    right = SALES[["delivery_zone", "district"]]
    real = right.copy()
    real.loc[right.delivery_zone.eq(right.delivery_zone.mode()[0]).idxmax(), "district"] = "D1"
    people, result = run(real, method="logit")
    assert broken_share(breaches(right, people)) == 0
    assert result.relations[0].real_rows == 1


def test_members_ages_suit_their_kinship_and_no_bound_is_one_households():
    real = FAMILIES.copy()
    child = real.index[real.kinship == "child"][0]
    real.loc[child, "age"] = real[real.household == real.household[child]].age.iloc[0] - 3
    people, result = run(real, household="household")
    assert broken_share(breaches(FAMILIES, people, KINSHIP)) == 0
    assert "child: -41 to -18" in said(result)["ages:age:kinship"]
    shares = [table.kinship.value_counts(normalize=True).sort_index() for table in (people, real)]
    assert np.allclose(*shares, atol=0.02)


def test_a_code_that_few_households_have_does_not_give_away_what_goes_with_it():
    clinic = np.append(np.arange(300) % 10, [77, 77])
    real = {"clinic": clinic, "treats": np.array([*"abc"])[clinic % 3]}
    people, result = run(real, categorical=["clinic"], rows=5_000)
    assert "dependency:clinic:treats" in said(result)
    assert set(people.clinic) == set(range(10))


def test_an_amount_that_goes_with_a_code_is_still_not_written_if_few_have_it():
    grade = np.append(np.arange(300) % 20, [20] * 5)
    salaries = np.random.default_rng(0).integers(20_000, 90_000, 21)
    people, _ = run({"grade": grade, "salary": salaries[grade], "n": np.arange(305) % 7})
    assert set(people.salary) == set(salaries[:20])


def test_a_dependency_that_nearly_always_rests_on_two_households_is_not_kept():
    rng = np.random.default_rng(0)
    plot = np.arange(600) // 2
    real = pd.DataFrame({"plot": plot, "faith": rng.choice([*"abcd"], 300)[plot]})
    people, result = run(real.astype(str).replace(r"^(\d)", r"s\1", regex=True), rows=3_000)
    assert said(result) == {}
    assert "plot determines faith" in result.notes[0]
    assert (people.groupby("plot").faith.nunique() > 1).mean() > 0.8


def test_a_band_of_ages_does_not_cost_the_rare_ages():
    ages = np.append(np.arange(400) % 80, [91, 97])
    people, _ = run(
        {"age": ages, "stage": np.array([*"abc"])[np.digitize(ages, [18, 65])]}, rows=4_000
    )
    assert set(people[people.age > 79].age) == {91, 97}
    assert set(people[people.age >= 65].stage) == {"c"}


def test_a_rule_cannot_compare_days_with_seconds():
    real = stays(40).astype({"discharged": "datetime64[s]"})
    with pytest.raises(InvalidRequest, match="these differ"):
        run(real, **STATED)


def test_a_relation_is_switched_off_by_its_name_or_its_kind():
    real = PATIENTS[["admitted", "discharged", "height", "weight", "bmi"]].head(400)
    people, result = run(real, ignore_relations=["formula:bmi", "order"], method="logit")
    assert {"formula:bmi", "order:admitted:discharged"} <= {r.name for r in result.relations}
    assert said(result) == {}
    assert broken_share(breaches(real, people)) > 0.5
    with pytest.raises(InvalidRequest, match="No relation is called 'formula:BMI'"):
        run(real, ignore_relations=["formula:BMI"])


def test_a_rule_for_one_group_leaves_the_others_as_they_were():
    rng = np.random.default_rng(0)
    real = pd.DataFrame({"group": [*"ab"] * 1_000, "pay": rng.lognormal(10, 0.5, 2_000).round()})
    rule = {"if": [condition("group", "=", "a")], "then": [condition("pay", "<", 20_000)]}
    people, _ = run(real, rules=[rule])
    wanted = real[(real.group == "b") | (real.pay < 20_000)].groupby("group").pay.mean()
    assert np.allclose(people.groupby("group").pay.mean(), wanted, rtol=0.04)
    assert (people.group == "a").sum() == pytest.approx(1_000, abs=5)


def test_a_rule_outranks_a_relation_that_it_contradicts():
    parts = np.random.default_rng(0).uniform(100, 900, (100, 2)).round()
    real = pd.DataFrame(parts, columns=[*"ab"]).assign(total=parts.sum(axis=1))
    limits = [condition("a", ">", 600), condition("total", "<", 600)]
    people, result = run(real, rules=[{"then": limits}], method="logit")
    assert (people.total < people.a).all()
    assert (result.relations[0].name, result.relations[0].synthetic_rows) == ("formula:total", 100)


def test_a_wide_table_keeps_what_ties_its_far_columns():
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.integers(2, size=(300, 60))).add_prefix("q")
    real["echo"] = real.q0 ^ (rng.random(300) < 0.1)
    people, _ = run(real, method="logit")
    assert (people.echo == people.q0).mean() > 0.8


def test_a_thousand_columns_are_taken_and_one_more_is_refused():
    names = [f"q{number}" for number in range(1_001)]
    assert output_columns(ModelRequest(), names[:-1]) == names[:-1]
    with pytest.raises(InvalidRequest, match="has 1,001 columns"):
        output_columns(ModelRequest(), names)


def test_no_rule_names_a_column_of_a_reference_table():
    source = " ".join(file.read_text() for file in Path(veilstat.__file__).parent.rglob("*.py"))
    own = r"agep|pincp|rac1p|pwgtp|puma|[dr]b0\d0|p[lby]\d{3}[an]?|ori_hid|urbrur|fnlwgt"
    assert not re.findall(rf"\b({own})\b", source, re.IGNORECASE)


@pytest.mark.parametrize(("name", "is_age"), [("AGEYRS", True), ("agency", False)])
def test_ages_are_known_by_their_name_and_their_values(name, is_age):
    real = FAMILIES.head(400).rename(columns={"age": name})
    real[name] %= 200 if is_age else 12
    _, result = run(real, household="household", method="logit")
    assert any("No column of ages" in note for note in result.notes) != is_age

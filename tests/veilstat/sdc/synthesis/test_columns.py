from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.veilstat.sdc.synthesis.people import run, survey
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.amounts import ParetoTail, Precision, Reserved
from veilstat.sdc.synthesis.draws import even_shares

PEOPLE = survey(800)[["age", "sex", "status", "income"]]
MODELS = ["xgboost", "forest", "logit"]


@pytest.mark.parametrize("amounts", ["classes", "regression"])
@pytest.mark.parametrize("method", MODELS)
def test_each_model_keeps_relations_zeros_and_gaps_without_households(method, amounts):
    people, _ = run(PEOPLE, method=method, amounts=amounts, rows=5_000)
    assert (people.income.isna() == (people.age < 16)).all()
    assert ((people.status == "retired") == (people.age >= 65)).mean() > 0.99
    assert (people.income == 0).mean() == pytest.approx((PEOPLE.income == 0).mean(), abs=0.02)
    medians = [table.groupby("status").income.median() for table in (people, PEOPLE)]
    assert np.allclose(*medians, rtol=0.15)
    assert set(people.income.dropna()) & set(PEOPLE.income) == {0}


@pytest.mark.parametrize("method", MODELS)
def test_four_equally_frequent_categories_get_a_quarter_each(method):
    people, _ = run({"n": np.arange(400) % 3, "kind": list("abcd") * 100}, method=method)
    assert np.allclose(people.kind.value_counts(normalize=True), [0.25] * 4, atol=0.03)


@pytest.mark.parametrize("method", MODELS)
def test_a_stratum_with_one_category_works(method):
    real = {"area": ["a"] * 60 + ["b"] * 60, "kind": ["x"] * 60 + ["x", "y"] * 30, "one": [1] * 120}
    people, _ = run(real, method=method, stratum="area")
    assert set(people[people.area == "a"].kind) == {"x"}
    assert set(people[people.area == "b"].kind) == {"x", "y"}
    assert set(people.one) == {1}


def test_a_marker_among_numbers_stays_with_the_children_whatever_the_column_order():
    income = PEOPLE.income.map(lambda amount: "N" if np.isnan(amount) else f"{amount:.0f}")
    status = PEOPLE.status.fillna("N")
    people, _ = run(
        pd.DataFrame({"pay": income, "status": status, "years": PEOPLE.age}), rows=9_000
    )
    assert ((people.pay == "N") == (people.years < 16)).all()
    assert ((people.status == "N") == (people.years < 16)).all()
    assert people.pay.str.fullmatch(r"N|-?\d+").all()


def test_a_question_that_applies_to_a_combination_stays_with_it():
    def asked(people):
        return (people.sex == "male") | (people.age < 50)

    real = PEOPLE[["age", "sex"]].assign(answer=np.where(asked(PEOPLE), PEOPLE.index % 3, np.nan))
    people, _ = run(real, method="logit", rows=9_000)
    assert (people.answer.notna() == asked(people)).all()


def test_heaps_are_kept_and_the_tail_goes_beyond_the_real_maximum():
    rng = np.random.default_rng(1)
    real = np.append(np.full(500, 20_000), (10_000 * (1 + rng.pareto(3, 4_500))).round())
    people, _ = run({"pay": real.astype(int)}, rows=50_000)
    assert (people.pay == 20_000).mean() == pytest.approx(0.1, abs=0.01)
    assert np.allclose(*(np.quantile(v, [0.5, 0.9, 0.995]) for v in (people.pay, real)), rtol=0.1)
    assert real.max() < people.pay.max() < 2 * real.max()
    assert set(people.pay) & set(real) <= {v for v in set(real) if (real == v).sum() >= 10}


def test_one_huge_amount_does_not_show_in_the_tail():
    real = np.append(np.random.default_rng(0).lognormal(10, 0.5, 2_000).round(2), 3e9)
    assert run({"pay": real}, rows=20_000)[0].pay.max() < 1e6


def test_the_gaps_in_a_large_population_do_not_list_the_real_amounts():
    real = np.random.default_rng(0).integers(1_000, 6_000, 400)
    people, _ = run({"pay": real}, rows=100_000)
    gaps = set(range(1_100, 5_900)) - set(people.pay)
    assert len(gaps & set(real)) < 0.4 * len(gaps)


@pytest.mark.parametrize("shape", [-0.3, 0.0, 0.3])
def test_the_tail_recovers_a_generalised_pareto_distribution(shape):
    from scipy.stats import genpareto

    tail = ParetoTail.fit(genpareto.rvs(shape, scale=2, size=20_000, random_state=0), cutoff=1e9)
    shares = np.array([0.5, 0.9, 0.99])
    assert np.allclose(tail.quantile(shares), genpareto.ppf(shares, shape, scale=2), rtol=0.06)


def test_a_reserved_amount_gives_way_to_its_nearest_free_neighbour():
    reserved = Reserved(Precision(-1), np.array([3.0, 4.0, 9.0]))
    assert reserved.nearest_free(np.array([0.21, 0.3, 0.4, 0.9]), 0.9).tolist() == [
        0.2,
        0.5,
        0.5,
        0.8,
    ]


def test_every_type_comes_back_as_it_went_in():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 20_000, 300).tolist()
    real = pa.table(
        {
            "born": [date(1950, 1, 1) + timedelta(day) for day in days],
            "seen": [datetime(2020, 1, 1) + timedelta(seconds=97.5 * day) for day in days],
            "flag": [True, False, None] * 100,
            "share": rng.random(300),
            "odd": [np.nan, np.inf, 1e308, *rng.normal(size=297)],
            "code": ["007", "010", "A1"] * 100,
            "empty": pa.nulls(300, pa.string()),
            "constant": [1234.5] * 300,
        }
    )
    people, _ = run(real, report=True)
    assert people.born.between(date(1945, 1, 1), date(2010, 1, 1)).all()
    assert people.seen.between("2019-12-29", "2020-01-26").all()
    assert set(people.flag) == {True, False, None}
    assert people.share.between(0, 1).all()
    assert people.odd.abs().median() < 2
    assert set(people.code) == {"007", "010", "A1"}
    assert people["empty"].isna().all()
    assert set(people.constant) == {1234.5}


def test_dates_stay_within_the_calendar():
    days = np.random.default_rng(0).integers(0, 3_000, 300).tolist()
    people, _ = run({"until": [date.max - timedelta(day) for day in days]}, rows=5_000)
    assert people.until.max().year == 9999


def test_numbers_that_are_declared_codes_are_never_invented():
    real = {"zip": np.random.default_rng(0).choice(np.arange(1_000, 9_000, 37), 900)}
    assert set(run(real, categorical=["zip"])[0].zip) <= set(real["zip"])


def test_numbers_that_mostly_repeat_are_not_invented_either():
    codes = np.random.default_rng(0).choice(np.arange(1_000, 3_000, 37), 900)
    people, _ = run({"industry": np.append(codes, [1_500, 2_222, 9_999])}, rows=20_000)
    assert set(people.industry) <= set(codes)


def identified():
    rng = np.random.default_rng(0)
    return {
        "person_id": rng.choice(10**6, 200, replace=False) + 1_000,
        "email": [f"user{i}@example.org" for i in range(200)],
        "surname": [f"name {i if i % 2 else i % 20}" for i in range(200)],
        "profit": rng.integers(-900_000, 9_000_000, 200),
        "town": ["Lonely"] + ["Here"] * 99 + ["There"] * 100,
    }


def test_identifiers_get_serial_numbers_and_amounts_do_not():
    people, result = run(identified(), rows=2_000)
    replaced = [column.column for column in result.columns if column.treatment == "replaced"]
    assert replaced == ["person_id", "email", "surname"]
    assert all(list(people[name]) == list(range(1, 2_001)) for name in replaced)


def test_names_are_never_copied_however_often_they_recur():
    names = {"first_name": ["Rosa", "Ilse", "Kurt"] * 40, "surname": ["Schwarz", "Gruber"] * 60}
    people, _ = run(names | {"age": np.arange(120) % 60})
    assert all(list(people[name]) == list(range(1, 121)) for name in names)


def test_a_label_that_one_person_has_is_never_output():
    people, result = run(identified(), columns=["town"], rows=5_000)
    assert set(people.town) == {"Here", "There"}
    assert "1 value" in result.notes[0]


def test_identifiers_can_be_refused():
    with pytest.raises(InvalidRequest, match="'person_id' looks like an identifier"):
        run(identified(), identifiers="refuse")


@pytest.mark.parametrize("rows", [0, 1, 19])
def test_too_few_rows_get_a_clear_message(rows):
    with pytest.raises(InvalidRequest, match="at least 20 rows"):
        run(PEOPLE.head(rows))


def test_comparison_ranks_a_linear_model_last_where_columns_interact():
    a, b = np.random.default_rng(0).integers(2, size=(2, 1_000))
    _, result = run({"a": a, "b": b, "c": a ^ b}, method="compare")
    assert [score.method for score in result.ranking][-1] == "logit"
    assert result.method == result.ranking[0].method


def test_even_shares_balance_each_group_yet_are_independent_between_calls():
    rng = np.random.default_rng(0)
    groups = rng.integers(20, size=20_000)
    first, second = (even_shares([groups], 20_000, rng) < 0.3 for _ in range(2))
    # Plain draws would miss by about 14 in each group.
    assert np.abs(np.bincount(groups, first) - 0.3 * np.bincount(groups)).max() < 6
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05

import numpy as np
import pandas as pd
import pytest

from tests.veilstat.sdc.synthesis.people import HOUSEHOLDS, SOURCES, TOTALS, run, survey
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis import population
from veilstat.sdc.synthesis.households import Layout, Structure

REAL = survey()


@pytest.fixture(scope="module")
def made():
    return run(REAL.sample(frac=1, random_state=0), **HOUSEHOLDS, totals=TOTALS, report=True)


@pytest.fixture(scope="module")
def people(made):
    return made[0]


def compositions(people):
    members = people.sort_values(["age", "sex"]).groupby("home")
    return members.region.first() + members.age.agg(tuple).map(str) + members.sex.sum()


def test_there_are_as_many_households_of_each_kind_as_the_weights_imply(people):
    implied = REAL.drop_duplicates("home").groupby(["region", "size"]).weight.sum()
    counted = people.drop_duplicates("home").groupby(["region", "size"]).size()
    assert (counted - implied).abs().max() < 4
    assert len(people) == round(REAL.weight.sum())


def test_totals_by_stratum_and_sex_are_the_weighted_ones(people):
    ratio = people.groupby(["region", "sex"]).size() / REAL.groupby(["region", "sex"]).weight.sum()
    assert (ratio - 1).abs().max() < 0.01


def test_households_are_numbered_afresh_and_the_weight_is_dropped(people):
    assert list(people) == [name for name in REAL if name != "weight"]
    assert list(people.home.unique()) == list(range(1, people.home.nunique() + 1))


def test_household_columns_are_the_same_for_all_members(people):
    homes = people.groupby("home")
    assert (homes[["region", "tenure", "size"]].nunique() == 1).all(axis=None)
    assert (homes.size() == homes["size"].first()).all()


def test_every_household_has_one_head(people):
    assert ((people.role == "head").groupby(people.home).sum() == 1).all()


def test_members_depend_on_each_other(people):
    couples = people[people["size"] == 2].groupby("home")
    assert (couples.sex.nunique() == 2).mean() > 0.98
    assert (couples.age.max() - couples.age.min()).median() <= 4


def test_income_is_missing_exactly_for_children(people):
    for name in ["status", "income", *SOURCES]:
        assert (people[name].isna() == (people.age < 16)).all()


def test_components_add_up_and_follow_their_owner(people):
    adults = people.dropna()
    assert np.allclose(adults[SOURCES].sum(axis=1), adults.income, rtol=0, atol=1e-6)
    assert (adults[adults.status == "retired"].pension > 0).mean() > 0.95
    assert (adults[["wages", "pension"]] >= 0).all(axis=None)
    for name in ["wages", "pension", "income"]:
        real = np.average(REAL[name].fillna(0), weights=REAL.weight)
        assert people[name].fillna(0).mean() == pytest.approx(real, rel=0.06)


def test_no_rare_amount_is_copied(people):
    real = set(REAL[["income", *SOURCES]].stack().dropna()) - {0}
    assert not real & set(people[["income", *SOURCES]].stack())


def test_the_report_finds_no_more_copies_than_chance(made):
    disclosure = made[1].disclosure
    assert disclosure.copied_records.excess < 0.02
    assert disclosure.copied_households.excess < 0.05
    assert disclosure.nearest_record.closer < 0.6


@pytest.mark.parametrize("guarded", [True, False])
def test_rare_households_are_not_reproduced(guarded, monkeypatch):
    if not guarded:
        monkeypatch.setattr(population, "LEAST_MEMBERS", 99)
    real = REAL[REAL["size"] == 3]
    people, _ = run(real, **HOUSEHOLDS, columns=["region", "age", "sex"], rows=9_000)
    assert compositions(people).isin(compositions(real)).any() != guarded


def test_batches_continue_each_other(monkeypatch):
    monkeypatch.setattr(population, "BATCH_ROWS", 700)
    people, result = run(REAL, **HOUSEHOLDS, columns=["region", "size", "sex", "age"], rows=2_501)
    assert len(people) == result.rows == 2_501
    assert (people.groupby("home").size() == people.groupby("home")["size"].first()).all()
    assert people.home.max() == result.households


def test_a_very_large_household_is_drawn():
    hostel = pd.concat([REAL.head(40).assign(home=1, region="east"), REAL.tail(300)])
    people, _ = run(hostel, household="home", columns=["age", "sex", "region"])
    assert people.groupby("home").size().max() == 40


@pytest.mark.parametrize("seed", range(20))
def test_household_counts_give_exactly_the_people_asked_for(seed):
    rng = np.random.default_rng(seed)
    sizes = np.append(1, rng.integers(1, 9, 60))
    structure = Structure.estimate(rng.integers(4, size=61), sizes, rng.uniform(1, 50, 61))
    people = int(rng.integers(1, 5_000))
    counts = structure.counts(people, rng)
    assert counts @ structure.sizes == people
    assert counts.min() >= 0


def test_a_signature_ignores_the_order_of_members_but_not_who_has_what():
    ages, sexes = np.array([30, 40, 40, 30, 30, 40]), np.array([0, 1, 1, 0, 1, 0])
    first, reordered, swapped = Layout(np.array([2, 2, 2])).signatures([ages, sexes])
    assert first == reordered != swapped


def test_people_with_no_household_live_alone():
    real = REAL.assign(home=REAL.home.where(REAL.region != "east"))
    people, _ = run(real, **HOUSEHOLDS, columns=["region", "age"])
    assert people[people.region == "east"].home.is_unique
    assert not people[people.region == "north"].home.is_unique


def test_households_with_no_weight_are_left_out():
    real = REAL.assign(weight=np.where(REAL.region == "east", 0, 1))
    people, _ = run(real, **HOUSEHOLDS, columns=["region", "age"])
    assert set(people.region) == {"north", "south"}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"weight": -1.0}, {}, "empty, negative"),
        ({"weight": np.nan}, {}, "empty, negative"),
        ({"weight": 1e9}, {}, "over the limit"),
        ({"weight": 1e-3}, {}, "far fewer"),
        ({"home": 1}, {}, "at least 20 households"),
        ({}, {"stratum": "sex"}, "differ in 'sex'"),
        ({}, {"totals": [{"total": "income", "components": SOURCES[1:]}]}, "add up"),
    ],
)
def test_unusable_structure_is_refused_with_its_cause(change, options, message):
    with pytest.raises(InvalidRequest, match=message):
        run(REAL.assign(**change), **HOUSEHOLDS | options)
